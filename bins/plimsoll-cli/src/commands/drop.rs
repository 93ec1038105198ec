//! `plimsoll drop`: deletes the stored state of a node that has left the project.
//!
//! The node's records are *retracted*: a later record says that each has stopped holding. What the
//! node kept in other systems, such as a replication slot, is *released*.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::operations::Dropped;

use super::Exit;
use crate::context::Context;
use crate::output::text::{counted, printable};
use crate::output::{Output, write_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the node. Remove it from the project file first
    node: String,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let dropped = context.open()?.drop_node(&args.node)?;
    if context.wants_json() {
        write_json(&mut context.out, &dropped)?;
    } else {
        write_text(&dropped, &mut context.out)?;
    }
    Ok(Exit::success_if(dropped.unreleased.is_empty()))
}

fn write_text(dropped: &Dropped, out: &mut Output) -> io::Result<()> {
    let rows = counted(dropped.rows, "stored row");
    writeln!(out, "Dropped {}, with {rows}.", dropped.node)?;
    if dropped.retracted > 0 {
        let records = counted(dropped.retracted as u64, "record");
        writeln!(out, "Retracted {records}.")?;
    }
    for sentence in dropped.released.iter().chain(&dropped.unreleased) {
        writeln!(out, "{}", printable(sentence))?;
    }
    Ok(())
}
