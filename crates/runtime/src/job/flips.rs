//! Finds the verdicts that a check's job *flips*: those of rows that it had validated before, and
//! whose status changes. A flip makes the nodes that the check gates due, whatever their
//! `invalidate` option says.

use plimsoll_contract::{FlippedPartitions, JobError, Row, VerdictStatus, Version};
use plimsoll_graph::{Dag, Node};
use plimsoll_handler::Product;
use plimsoll_handler::host::{PAGE_SIZE, RunMode, RunningJob, next_position};
use plimsoll_store::{FeedPosition, Store};

use crate::Project;

/// Returns the partitions in which a job flips a verdict, or `None` if its node is not a check or
/// no reader needs to know.
pub(crate) fn flipped_partitions(
    project: &Project,
    job: &RunningJob,
) -> Result<Option<FlippedPartitions>, JobError> {
    let check = job.context().node();
    let Some(Product::Verdicts(dataset)) = project.product(check) else {
        return Ok(None);
    };
    if job.mode() == RunMode::DryRun || !has_selective_reader(project.dag(), check) {
        return Ok(None);
    }

    let store = job.store();
    let state = store.node(check)?;
    let last_success = state.last_success.as_ref();
    let Some(&validated) = last_success.and_then(|success| success.spec.inputs.get(dataset)) else {
        return Ok(None);
    };
    let versions = [validated, store.node(dataset)?.version];

    let mut partitions = FlippedPartitions::new();
    let mut next = Some(FeedPosition::default());
    while let Some(after) = next {
        job.context().carry_on()?;
        let page = store.pending_changes(job.job().lease(), after, PAGE_SIZE)?;
        next = next_position(&page);

        let keys: Vec<_> = page.iter().map(|(_, change)| change.key.clone()).collect();
        let old_verdicts = store.get(check, state.version, &keys)?;
        let mut changed = Vec::new();
        for ((_, change), old_verdict) in page.into_iter().zip(old_verdicts) {
            if verdict_status(change.row.as_ref()) != verdict_status(old_verdict.as_ref()) {
                changed.push(change.key);
            }
        }
        partitions.extend(partitions_of_lasting_rows(
            store, dataset, versions, changed,
        )?);
    }
    Ok(Some(partitions))
}

/// Returns the partitions, at either version, of those keys that have a row at both versions.
fn partitions_of_lasting_rows(
    store: &dyn Store,
    dataset: &str,
    versions: [Version; 2],
    mut keys: Vec<String>,
) -> Result<FlippedPartitions, JobError> {
    for version in versions {
        let mut rows = store.get(dataset, version, &keys)?.into_iter();
        keys.retain(|_| rows.next().flatten().is_some());
    }
    let mut partitions = FlippedPartitions::new();
    for version in versions {
        let locations = store.locate(dataset, version, &keys)?.into_iter().flatten();
        partitions.extend(locations.map(|location| location.partition.map(|window| window.from)));
    }
    Ok(partitions)
}

/// Returns the status of a row with this verdict. A row with no verdict has no findings.
fn verdict_status(verdict: Option<&Row>) -> VerdictStatus {
    verdict.map_or(VerdictStatus::Passes, VerdictStatus::from_row)
}

/// Returns whether a node that the check gates may skip some of its work when verdicts change.
fn has_selective_reader(dag: &Dag, check: &str) -> bool {
    let is_selective = |node: &Node| {
        node.inputs
            .iter()
            .filter(|input| input.gate.as_ref().is_some_and(|gate| gate.check == check))
            .any(|input| input.policy.is_some() || node.job_partitioning().is_some())
    };
    dag.nodes().iter().any(is_selective)
}
