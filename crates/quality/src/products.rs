//! Deploys data products: versioned groups of checks, with their rule sets and instance spaces.
//!
//! The store remembers which version of its product each check has *deployed*. [`sync`] deploys the
//! versions that are new, and queues a historic scan for each check that they concern.

use std::collections::{BTreeMap, HashMap};

use plimsoll_contract::{NodeState, Revision};
use plimsoll_runtime::Project;
use plimsoll_store::{Store, StoreError};
use serde::Serialize;

use crate::historic::{Enqueued, enqueue};
pub use crate::spec::targeted_classes;
use crate::spec::{Check, DataProducts, Membership, SECTION};

/// What [`sync`] did for one data product.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Synced {
    /// The product's id.
    pub data_product: String,
    /// The product's version.
    pub version: String,
    /// Either `deployed` or `skipped`.
    pub status: &'static str,
    /// One of `new_version`, `forced`, `up_to_date`, `no_checks` and `changed_without_new_version`.
    pub reason: &'static str,
    /// What became of the scans of its checks.
    #[serde(flatten)]
    pub scans: Enqueued,
}

/// Deploys each data product whose version is new, and queues a scan for each of its checks.
///
/// With `force`, the other products are deployed again with their current rules. Their checks go on
/// from their stored verdicts, without a scan.
///
/// # Errors
/// Fails if the store does.
pub fn sync(project: &Project, store: &dyn Store, force: bool) -> Result<Vec<Synced>, StoreError> {
    let states = store.nodes(Revision::default())?;
    let mut results = Vec::new();
    for (id, version) in product_versions(project) {
        let deployed = deploy_checks(project, store, &states, id, force)?;
        let (status, reason) = if !deployed.has_checks {
            ("skipped", "no_checks")
        } else if !deployed.checks_with_new_version.is_empty() {
            ("deployed", "new_version")
        } else if force {
            ("deployed", "forced")
        } else if deployed.has_changed_rules {
            ("skipped", "changed_without_new_version")
        } else {
            ("skipped", "up_to_date")
        };
        results.push(Synced {
            data_product: id.into(),
            version: version.into(),
            status,
            reason,
            scans: enqueue(project, store, &deployed.checks_with_new_version, false)?,
        });
    }
    Ok(results)
}

/// Returns the id of the data product that a check belongs to.
pub fn product_of<'a>(project: &'a Project, check: &str) -> Option<&'a str> {
    Some(&membership(project, check)?.id)
}

fn membership<'a>(project: &'a Project, check: &str) -> Option<&'a Membership> {
    project.handler_as::<Check>(check)?.product.as_ref()
}

/// Returns the version of each product, keyed by id: of those in the project file, and of those
/// that are published elsewhere and known only through their checks.
fn product_versions(project: &Project) -> BTreeMap<&str, &str> {
    let mut versions = BTreeMap::new();
    if let Some(products) = project.section::<DataProducts>(SECTION) {
        for (id, product) in products {
            versions.insert(id.as_str(), product.version.as_str());
        }
    }
    for node in project.dag().nodes() {
        if let Some(product) = membership(project, &node.name) {
            versions.insert(product.id.as_str(), product.version.as_str());
        }
    }
    versions
}

/// What deploying the checks of one product found.
#[derive(Default)]
struct DeployedChecks {
    has_checks: bool,
    checks_with_new_version: Vec<String>,
    /// Whether some check's rules differ from those that were deployed under the same version.
    has_changed_rules: bool,
}

/// Deploys those of a product's checks whose version is new, or with `force` all of them.
fn deploy_checks(
    project: &Project,
    store: &dyn Store,
    states: &HashMap<String, NodeState>,
    product: &str,
    force: bool,
) -> Result<DeployedChecks, StoreError> {
    let mut found = DeployedChecks::default();
    for node in project.dag().nodes() {
        if product_of(project, &node.name) != Some(product) {
            continue;
        }
        let policy = node.scan_policy.as_ref();
        let Some(mut deployment) = policy.and_then(|policy| policy.release.clone()) else {
            continue;
        };
        found.has_checks = true;

        let state = states.get(&node.name);
        match state.and_then(|state| state.scans.deployed.as_ref()) {
            Some(deployed) if deployed.version == deployment.version => {
                if !force {
                    found.has_changed_rules |= deployed.rules != deployment.rules;
                    continue;
                }
                deployment.forced = Some(node.logic.clone());
            }
            _ => found.checks_with_new_version.push(node.name.clone()),
        }
        store.deploy(&node.name, &deployment)?;
    }
    Ok(found)
}
