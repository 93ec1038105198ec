//! How the commands print. Results go to standard output, and all else to standard error.

mod format;
mod listing;
pub(crate) mod log;
mod progress;
mod stdout;
mod table;
pub(crate) mod text;

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

pub(crate) use self::format::Format;
pub(crate) use self::listing::Listing;
pub(crate) use self::progress::ProgressBars;
pub(crate) use self::stdout::{Output, stdout};
pub(crate) use self::table::Table;

/// Writes a value as one line of JSON, with a struct's fields in their declared order.
pub(crate) fn write_json(out: &mut Output, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)?;
    Ok(())
}

/// Writes a value as one line of JSON, with the keys of every object in alphabetical order.
pub(crate) fn write_sorted_json(out: &mut Output, value: &impl Serialize) -> Result<()> {
    write_json(out, &serde_json::to_value(value)?)
}
