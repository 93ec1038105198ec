//! `plimsoll products`: deploys data products, which are versioned groups of rules.

use anyhow::Result;

use super::Exit;
use super::historic::describe_entry;
use crate::context::Context;
use crate::output::Listing;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Deploy each data product that has a new version, and queue the scans of its checks
    Sync {
        /// Also redeploy the data products whose version is unchanged, without a scan
        #[arg(long)]
        force: bool,
    },
}

pub(super) fn execute(action: &Action, context: &mut Context<'_>) -> Result<Exit> {
    let Action::Sync { force } = action;
    let results = context.open_refreshed()?.sync_products(*force)?;

    let header = ["data product", "version", "status", "reason"];
    let mut listing = Listing::new(&mut context.out, context.format, "results", &header)?;
    for result in &results {
        let scans: Vec<String> = result.scans.scans.iter().map(describe_entry).collect();
        let cells = [
            result.data_product.as_str(),
            &result.version,
            result.status,
            &result.reason.replace('_', " "),
            &scans.join("; "),
        ];
        listing.row(&cells, result)?;
    }
    listing.finish()?;
    Ok(Exit::Success)
}
