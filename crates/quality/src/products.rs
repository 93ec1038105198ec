//! Data products: versioned groups of checks, with their rule sets and instance spaces.

use std::collections::BTreeMap;

use plimsoll_contract::Revision;
use plimsoll_runtime::Project;
use plimsoll_store::{Store, StoreError};
use serde::Serialize;

use crate::historic::{Enqueued, enqueue};
pub use crate::spec::targeted;
use crate::spec::{Check, DataProducts, SECTION};

/// The id of the data product that a check belongs to.
pub fn of<'a>(project: &'a Project, check: &str) -> Option<&'a str> {
    Some(&project.handler_as::<Check>(check)?.product.as_ref()?.id)
}

/// What syncing did for one data product.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Synced {
    /// Its id.
    pub data_product: String,
    /// Its version.
    pub version: String,
    /// `deployed` or `skipped`.
    pub status: &'static str,
    /// `new_version`, `forced`, `up_to_date`, `no_checks`, or `changed_without_new_version`.
    pub reason: &'static str,
    /// What became of its checks' scans.
    #[serde(flatten)]
    pub scans: Enqueued,
}

/// Deploys each data product whose version is new, and queues a scan for each of its checks. With `force`, the others
/// are deployed again as they now are, and their checks go on from their standing verdicts without a scan.
///
/// # Errors
/// If the store fails.
pub fn sync(project: &Project, store: &dyn Store, force: bool) -> Result<Vec<Synced>, StoreError> {
    let (states, mut results) = (store.nodes(Revision::default())?, Vec::new());
    let declared = project
        .section::<DataProducts>(SECTION)
        .into_iter()
        .flatten()
        .map(|(id, own)| (id, &own.version));
    let published = project
        .dag()
        .nodes()
        .iter()
        .filter_map(|node| project.handler_as::<Check>(&node.name)?.product.as_ref());
    for (id, version) in
        BTreeMap::from_iter(declared.chain(published.map(|own| (&own.id, &own.version))))
    {
        let members = project
            .dag()
            .nodes()
            .iter()
            .filter(|node| of(project, &node.name) == Some(id));
        let (mut new, mut any, mut drifted) = (Vec::new(), false, false);
        for (node, mut release) in
            members.filter_map(|node| Some((node, node.scans.as_ref()?.release.clone()?)))
        {
            any = true;
            let deployed = states
                .get(&node.name)
                .and_then(|state| state.history.deployed.as_ref());
            match deployed.filter(|deployed| deployed.version == release.version) {
                None => new.push(node.name.clone()),
                Some(_) if force => release.forced = Some(node.logic.clone()),
                Some(deployed) => {
                    drifted |= deployed.rules != release.rules;
                    continue;
                }
            }
            store.deploy(&node.name, &release)?;
        }
        let (status, reason) = match (any, new.is_empty(), force, drifted) {
            (false, ..) => ("skipped", "no_checks"),
            (_, false, ..) => ("deployed", "new_version"),
            (_, _, true, _) => ("deployed", "forced"),
            (.., true) => ("skipped", "changed_without_new_version"),
            _ => ("skipped", "up_to_date"),
        };
        let scans = enqueue(project, store, &new, false)?;
        results.push(Synced {
            data_product: id.clone(),
            version: version.clone(),
            status,
            reason,
            scans,
        });
    }
    Ok(results)
}
