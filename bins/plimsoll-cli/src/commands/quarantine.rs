//! `plimsoll quarantine`: lists the rows that a node's gates have held back.

use anyhow::Result;
use serde_json::Value;

use super::Exit;
use crate::context::Context;
use crate::output::{Format, Listing};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the node that has the gate
    node: String,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let workspace = context.open()?;
    let rows = workspace.quarantined_rows(&args.node)?;

    // A CSV file is for correcting the rows, so it has their cells too. The underscores keep the
    // added columns apart from those of the data.
    let mut header = vec!["dataset", "key", "reasons"];
    let mut data_columns = Vec::new();
    if context.format == Format::Csv {
        data_columns = rows.column_names();
        header = vec!["_dataset", "_key", "_reasons"];
        header.extend(&data_columns);
    }

    let mut listing = Listing::new(&mut context.out, context.format, "rows", &header)?;
    rows.try_for_each(|row| {
        let mut cells = vec![row.dataset.as_str(), &row.key, &row.summary];
        for &column in &data_columns {
            let cell = row.values.get(column).and_then(Value::as_str);
            cells.push(cell.unwrap_or_default());
        }
        listing.row_with_sorted_json(&cells, &row)
    })?;
    listing.finish()?;
    Ok(Exit::Success)
}
