//! `validate`: SHACL on RDF files, with no project.

mod inputs;
mod json;
mod summary;

use anyhow::Result;

use crate::Exit;
use crate::output::{self, Format, Out, say};
use inputs::Inputs;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
}

pub(crate) fn validate(args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    format.require(&[Format::Turtle])?;
    let (shapes, data, prefixes) = args.inputs.load()?;
    let report = shapes.validate(&data)?;
    if report.checked().all(|(_, count)| count == 0) {
        say("warning: no shape targets any node of the data, so nothing was validated");
    }
    match format {
        Format::Json => output::json(out, &json::ReportJson::new(&report))?,
        Format::Turtle => report.write_turtle(&mut *out)?,
        _ => summary::write(out, &report, &prefixes, data.len())?,
    }
    Ok(if report.conforms() { Exit::Fine } else { Exit::Found })
}
