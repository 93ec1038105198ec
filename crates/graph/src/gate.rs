//! Gates, which let a dataset through to a reader only on a check's verdicts.
//!
//! This module decides whether the verdicts, as they are counted, let the reader run. The plan
//! separately makes sure that those verdicts are current, and the runtime filters the rows.

use plimsoll_contract::{NodeState, PartitionSize, Tally};

use crate::Tolerance;

/// Lets a dataset through to a reader only on a check's current verdicts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gate {
    /// The name of the check.
    pub check: String,
    /// What happens when entities fail the check.
    pub on_failure: OnFailure,
    /// How many entities may fail before [`OnFailure::Block`] stops the reader. Up to there the
    /// reader sees them, and warns.
    pub tolerance: Tolerance,
    /// Whether an entity that was sent, and is then quarantined, stays as it was sent.
    pub keeps_last_good: bool,
}

/// What a gate does when entities fail its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// The reader does not run.
    Block,
    /// The reader sees only the entities that pass.
    Quarantine,
    /// The reader sees every entity, and ends with a warning.
    Warn,
}

impl Gate {
    /// Creates a gate that tolerates no failures.
    pub fn new(check: impl Into<String>, on_failure: OnFailure) -> Self {
        Self {
            check: check.into(),
            on_failure,
            tolerance: Tolerance::Count(0),
            keeps_last_good: false,
        }
    }

    /// Whether the reader, if it runs, sees the entities that fail.
    pub fn lets_failures_through(&self) -> bool {
        match self.on_failure {
            OnFailure::Block => self.has_tolerance(),
            OnFailure::Quarantine => false,
            OnFailure::Warn => true,
        }
    }

    /// Whether verdicts decide what the reader gets. A gate that only warns lets everything by.
    pub(crate) fn is_enforced(&self) -> bool {
        self.on_failure != OnFailure::Warn
    }

    /// Returns text that identifies what the gate does with failing entities.
    ///
    /// It is stored with each partition, to tell whether the gate has been edited since the build.
    pub(crate) fn mode(&self) -> String {
        match self.on_failure {
            OnFailure::Block => format!("block over {}", self.tolerance),
            OnFailure::Quarantine => "quarantine".into(),
            OnFailure::Warn => "warn".into(),
        }
    }

    /// Says why these verdicts on `dataset` stop the reader, or returns `None` if it may run.
    pub(crate) fn block_reason(&self, dataset: &str, counts: Option<GateCounts>) -> Option<String> {
        let check = &self.check;

        // Every gate fails closed, even one that only warns.
        let Some(counts) = counts else {
            return Some(format!("{check} gave no verdicts"));
        };

        // Quarantining rows cannot mend a violation by the dataset as a whole.
        if counts.dataset_violations > 0 && self.is_enforced() {
            return Some(format!(
                "{dataset} fails a whole-dataset rule of {check}; see `plimsoll violations {check}`"
            ));
        }
        if self.on_failure != OnFailure::Block {
            return None;
        }

        // The tolerance is for rows that are known to fail, and not for rows of unknown quality.
        if counts.unchecked > 0 {
            let rows = describe_row_count(counts.unchecked);
            return Some(format!(
                "{check} has no verdict on {rows} of {dataset}, outside its instance spaces"
            ));
        }
        if self.tolerance.allows(counts.failing, counts.rows) {
            return None;
        }

        let rows = describe_row_count(counts.failing);
        if self.has_tolerance() {
            let tolerance = self.tolerance;
            Some(format!(
                "{check} fails {rows} of {dataset}, and the gate tolerates {tolerance}"
            ))
        } else {
            Some(format!("{check} fails {rows} of {dataset}"))
        }
    }

    fn has_tolerance(&self) -> bool {
        self.tolerance != Tolerance::Count(0)
    }
}

fn describe_row_count(count: u64) -> String {
    match count {
        1 => "1 row".into(),
        _ => format!("{count} rows"),
    }
}

/// Returns the counts of a check's verdicts as of its last success.
pub(crate) fn latest_tally(check: &NodeState) -> Option<&Tally> {
    check.last_success.as_ref()?.outcome.tally.as_ref()
}

/// The verdicts on the rows that one job would read through a gate, counted.
#[derive(Clone, Copy)]
pub(crate) struct GateCounts {
    rows: u64,
    failing: u64,
    unchecked: u64,
    dataset_violations: u64,
}

impl GateCounts {
    /// Counts the verdicts for a job that reads the whole dataset.
    pub(crate) fn whole_dataset(tally: &Tally) -> Self {
        Self {
            rows: tally.rows,
            failing: tally.failing,
            unchecked: tally.unchecked,
            dataset_violations: tally.dataset_violations,
        }
    }

    /// Counts the findings that belong to no partition.
    ///
    /// They count against every partition, since a row whose time is wrong or unreadable could
    /// belong to any.
    pub(crate) fn outside_partitions(tally: &Tally) -> Self {
        let failing = tally
            .failing
            .saturating_sub(tally.failing_by_partition.values().sum());
        let unchecked = tally
            .unchecked
            .saturating_sub(tally.unchecked_by_partition.values().sum());
        Self {
            rows: failing + unchecked,
            failing,
            unchecked,
            dataset_violations: tally.dataset_violations,
        }
    }

    /// Adds the verdicts on the rows of some partitions.
    pub(crate) fn plus_partitions(mut self, tally: &Tally, partitions: &[PartitionSize]) -> Self {
        for partition in partitions {
            let start = &partition.window.from;
            self.rows += partition.row_count;
            self.failing += tally.failing_by_partition.get(start).unwrap_or(&0);
            self.unchecked += tally.unchecked_by_partition.get(start).unwrap_or(&0);
        }
        self
    }

    /// Whether anything is counted that could shut a gate.
    pub(crate) fn has_findings(self) -> bool {
        self.failing > 0 || self.unchecked > 0 || self.dataset_violations > 0
    }
}
