//! `listen`.

use std::io::Write;

use anyhow::Result;
use plimsoll::quality::listener;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Out, counted, printable, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The listener
    node: String,
    /// Only show what it would read, and leave its checkpoint alone
    #[arg(long)]
    probe: bool,
}

pub(crate) fn listen(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let (Opened { project, clock, .. }, store, name) =
        (opened, opened.store()?, &opened.node(&args.node)?.name);
    let response = if args.probe {
        listener::probe(project, &store, clock, name)
    } else {
        opened.block_on(listener::execute(project, &store, clock, name))
    };
    let response = match response {
        Err(error) if listener::names(project).contains(name) => {
            say(format_args!("error: {name}: {error}"));
            return Ok(Exit::Found);
        }
        response => response?,
    };
    if format == Format::Json {
        return output::json(out, &response).map(|()| Exit::Fine);
    }
    let texts = |field: &str| {
        response[field]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|own| own.as_str())
    };
    texts("record_external_ids").try_for_each(|id| writeln!(out, "{}", printable(id)))?;
    out.flush()?;
    texts("warnings").for_each(|warning| say(format_args!("warning: {warning}")));
    let [read, written] = ["records_read", "records_written"]
        .map(|field| counted(response[field].as_u64().unwrap_or_default(), "record"));
    let more = if response["has_more"] == true {
        "; more are waiting"
    } else {
        ""
    };
    say(
        match (
            response["status"].as_str(),
            response["ruled_out_by"].as_str(),
        ) {
            (Some("skipped"), _) => format!("{name} is running already"),
            (_, Some(filter)) => {
                format!("no new record matches: `{filter}` ruled out the last of them")
            }
            _ if args.probe => format!("{name} would read {read}{more}"),
            _ => format!("{name} read {read}, and wrote {written}{more}"),
        },
    );
    Ok(Exit::Fine)
}
