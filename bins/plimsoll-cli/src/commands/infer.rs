//! `plimsoll infer`: prints the triples that the rules in SHACL shapes infer.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::validate::infer;

use super::Exit;
use super::validate::{InputArgs, IterationArgs};
use crate::context::Context;
use crate::host::Terminal;
use crate::output::{Format, Listing};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    iteration: IterationArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let inputs = args.inputs.to_inputs();
    let passes = args.iteration.passes();
    let inference = infer(&inputs, passes, context.clock.now(), &Terminal)?;

    if context.wants_json() {
        let mut listing = Listing::new(&mut context.out, Format::Json, "triples", &[])?;
        for triple in inference.triples() {
            listing.row(&[], &triple.map(|term| term.to_string()))?;
        }
        listing.finish()?;
    } else {
        // N-Triples is a subset of Turtle, so this serves both formats.
        for [subject, predicate, object] in inference.triples() {
            writeln!(context.out, "{subject} {predicate} {object} .")?;
        }
    }
    Ok(Exit::Success)
}
