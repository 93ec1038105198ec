//! `validate` and `infer`: SHACL on files, with no project.

mod inputs;
mod json;
mod junit;
mod summary;
mod tables;

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Result;
use plimsoll::contract::Timestamp;
use plimsoll::rdf::Term;
use plimsoll::shacl::{Options, Prefixes, Severity};

use crate::Exit;
use crate::output::{self, Format, Listing, Out, say};
use inputs::Inputs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run the shapes' rules first, and validate what they infer too
    #[arg(long)]
    rules: bool,
    /// Validate only this node: an IRI or a prefixed name
    #[arg(long, value_name = "NODE")]
    focus: Vec<String>,
    /// Validate against only this shape. With --focus, whatever it targets
    #[arg(long = "only-shape", alias = "shape", value_name = "SHAPE")]
    only_shapes: Vec<String>,
    /// The least severity that makes the exit status 1
    #[arg(
        long,
        default_value = "info",
        value_name = "SEVERITY",
        ignore_case = true
    )]
    fail_on: Threshold,
    #[command(flatten)]
    common: InferArgs,
}

#[derive(clap::Args)]
pub(crate) struct InferArgs {
    /// Run the rules again and again, until they infer nothing new
    #[arg(long)]
    iterate: bool,
    /// With --iterate, it is an error to need more passes than this
    #[arg(long, default_value = "100", value_name = "N", requires = "iterate")]
    max_passes: NonZeroUsize,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Violation,
    Warning,
    Info,
}

impl InferArgs {
    fn options(&self, now: Timestamp) -> Options {
        let options = Options::new().now(now);
        if self.iterate {
            options.iterate(self.max_passes)
        } else {
            options
        }
    }
}

pub(crate) fn validate(args: &Args, now: Timestamp, format: Format, out: &mut Out) -> Result<Exit> {
    format.require(&[Format::Turtle, Format::Junit])?;
    let (shapes, mut data, prefixes) = args.common.inputs.load()?;
    let mut options = args.common.options(now);
    if args.rules || args.common.iterate {
        shapes.infer(&mut data, &options)?;
    }
    for name in &args.focus {
        let node = node(name, &prefixes);
        if data.dictionary().get(node.as_ref()).is_none() {
            say(format_args!("warning: {node} is nowhere in the data"));
        }
        options = options.focus_node(node);
    }
    let options = args
        .only_shapes
        .iter()
        .map(|name| node(name, &prefixes))
        .fold(options, Options::shape);
    let report = shapes.validate_with(&data, &options)?;
    if report.checked().all(|(_, count)| count == 0) {
        say("warning: no shape targets any node of the data, so nothing was validated");
    }
    let threshold = match args.fail_on {
        Threshold::Violation => Severity::Violation,
        Threshold::Warning => Severity::Warning,
        Threshold::Info => Severity::Info,
    };
    match format {
        Format::Json => output::json(out, &json::ReportJson::new(&report))?,
        Format::Turtle => report.write_turtle(&mut *out)?,
        Format::Junit => junit::write(out, &report, &prefixes, &threshold)?,
        _ => summary::write(out, &report, &prefixes, data.len())?,
    }
    Ok(if report.fails_at(&threshold) {
        Exit::Found
    } else {
        Exit::Fine
    })
}

fn node(name: &str, prefixes: &Prefixes) -> Term {
    name.strip_prefix("_:").map_or_else(
        || Term::Iri(prefixes.expand(name)),
        |label| Term::Blank(label.into()),
    )
}

pub(crate) fn infer(
    args: &InferArgs,
    now: Timestamp,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    format.require(&[Format::Ntriples, Format::Turtle])?;
    let (shapes, mut data, _) = args.inputs.load()?;
    let inferred = shapes.infer(&mut data, &args.options(now))?;

    let triples = inferred
        .into_iter()
        .map(|triple| triple.map(|id| data.dictionary().term(id)));
    if format == Format::Json {
        let mut listing = Listing::new(out, format, "triples", &[])?;
        for triple in triples {
            listing.row(&[], &triple.map(|term| term.to_string()))?;
        }
        listing.finish()?;
    } else {
        // N-Triples is Turtle too.
        for [subject, predicate, object] in triples {
            writeln!(out, "{subject} {predicate} {object} .")?;
        }
    }
    Ok(Exit::Fine)
}
