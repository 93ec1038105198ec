//! `lint` and `shapes`.

use std::io::Write;

use anyhow::{Context, Result};
use plimsoll::runtime::{ProjectError, Review};
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Out, counted, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
}

#[derive(clap::Args)]
pub(crate) struct ShapesArgs {
    /// The check
    check: String,
}

fn review(opened: &Opened) -> Result<Review<'_>> {
    let store = opened.existing_store()?;
    Ok(opened.project.review(store.as_deref())?)
}

/// A project file that cannot be used is one more finding, unless it cannot even be read.
pub(crate) fn lint(
    opened: Result<Opened>,
    args: &Args,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let remarks = match opened {
        Ok(opened) => Vec::from_iter(
            opened
                .project
                .warnings()
                .iter()
                .map(|own| (false, None, own.clone()))
                .chain(
                    review(&opened)?
                        .remarks()
                        .iter()
                        .map(|own| (own.is_error, Some(own.node.clone()), own.message.clone())),
                ),
        ),
        Err(error)
            if error
                .downcast_ref::<ProjectError>()
                .is_some_and(|own| own.line.is_some()) =>
        {
            vec![(true, None, error.to_string())]
        }
        Err(error) => return Err(error),
    };
    let (errors, level) = (
        remarks.iter().filter(|own| own.0).count(),
        |is_error: bool| if is_error { "error" } else { "warning" },
    );
    if format == Format::Json {
        let all = remarks.iter().map(|(is_error, node, message)| json!({ "level": level(*is_error), "node": node, "message": message }));
        output::json(out, &json!({ "problems": Vec::from_iter(all) }))?;
    } else {
        for (is_error, node, message) in &remarks {
            writeln!(
                out,
                "{}: {}{}",
                level(*is_error),
                node.as_ref()
                    .map(|node| format!("{node}: "))
                    .unwrap_or_default(),
                printable(message)
            )?;
        }
        writeln!(
            out,
            "{}, {}.",
            counted(errors as u64, "error"),
            counted((remarks.len() - errors) as u64, "warning")
        )?;
    }
    Ok(if errors > 0 || args.strict && !remarks.is_empty() {
        Exit::Found
    } else {
        Exit::Fine
    })
}

pub(crate) fn shapes(
    opened: &Opened,
    args: &ShapesArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    opened.judged_by(&args.check)?;
    let turtle =
        plimsoll::quality::generated_shapes(&opened.project, &review(opened)?, &args.check)?;
    let turtle = turtle.with_context(|| {
        format!(
            "{} has no `checks`: its shapes are in the files that it names",
            args.check
        )
    })?;
    if format == Format::Json {
        output::json(out, &json!({ "turtle": turtle }))?
    } else {
        write!(out, "{turtle}")?
    }
    Ok(Exit::Fine)
}
