//! `plimsoll validate`: validates RDF files or tables against SHACL shapes, without a project.

mod junit;
mod shared_args;
mod summary;

use anyhow::Result;
use plimsoll::operations::validate::{ValidateOptions, validate};
use plimsoll::shacl::Severity;

pub(super) use self::shared_args::{InputArgs, IterationArgs};
use super::Exit;
use crate::context::Context;
use crate::host::Terminal;
use crate::output::{Format, write_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run the rules of the shapes first, and also validate what they infer
    #[arg(long)]
    rules: bool,
    /// Validate only this node, given as an IRI or a prefixed name
    #[arg(long, value_name = "NODE")]
    focus: Vec<String>,
    /// Validate against only this shape. With --focus, the shape's targets are ignored
    #[arg(long = "only-shape", alias = "shape", value_name = "SHAPE")]
    only_shapes: Vec<String>,
    /// Exit with status 1 if a result has this severity or a higher one
    #[arg(
        long,
        default_value = "info",
        value_name = "SEVERITY",
        ignore_case = true
    )]
    fail_on: Threshold,
    #[command(flatten)]
    iteration: IterationArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Violation,
    Warning,
    Info,
}

impl Args {
    fn options(&self) -> ValidateOptions {
        let mut options = ValidateOptions {
            rules: None,
            focus_nodes: self.focus.clone(),
            only_shapes: self.only_shapes.clone(),
        };
        if self.rules || self.iteration.iterate {
            options.rules = Some(self.iteration.passes());
        }
        options
    }

    fn threshold(&self) -> Severity {
        match self.fail_on {
            Threshold::Violation => Severity::Violation,
            Threshold::Warning => Severity::Warning,
            Threshold::Info => Severity::Info,
        }
    }
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let inputs = args.inputs.to_inputs();
    let validation = validate(&inputs, &args.options(), context.clock.now(), &Terminal)?;

    let threshold = args.threshold();
    let out = &mut context.out;
    match context.format {
        Format::Json => write_json(out, &validation)?,
        Format::Turtle => validation.report.write_turtle(out)?,
        Format::Junit => junit::write_report(&validation, &threshold, out)?,
        _ => summary::write_report(&validation, out)?,
    }
    Ok(Exit::success_if(!validation.report.fails_at(&threshold)))
}
