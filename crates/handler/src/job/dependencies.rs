//! What a node's rows depend on, so that a job can recompute only those that a change affects.
//!
//! A [`DependencyKey`] is a hash that stands for something that a job looked at, such as one row of
//! an input. A job notes which keys each of its rows depends on. A later job turns its inputs'
//! changes into keys, and asks for their *dependents*.

use std::collections::BTreeMap;

use plimsoll_contract::{ClockReading, DependencyKey, JobError};

use crate::JobContext;

/// What a node's rows depend on, from [`JobContext::dependencies`].
///
/// A job adds to this with [`Output::note_dependencies`](crate::Output::note_dependencies).
#[derive(Clone, Copy)]
pub struct Dependencies<'a> {
    pub(super) job: &'a JobContext,
}

impl Dependencies<'_> {
    /// Returns the keys of the node's rows that were noted to depend on any of `dependencies`.
    /// It may return other keys too.
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn dependents(self, dependencies: &[DependencyKey]) -> Result<Vec<String>, JobError> {
        let pairs = self.job.store().dependants(self.job.node(), dependencies)?;
        Ok(pairs.into_iter().map(|(_, row_key)| row_key).collect())
    }

    /// Like [`dependents`](Self::dependents), with an entry for each of `dependencies`.
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn dependents_of_each(
        self,
        dependencies: &[DependencyKey],
    ) -> Result<BTreeMap<DependencyKey, Vec<String>>, JobError> {
        if dependencies.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut dependents: BTreeMap<_, _> = dependencies
            .iter()
            .map(|&dependency| (dependency, Vec::new()))
            .collect();
        for (dependency, row_key) in self.job.store().dependants(self.job.node(), dependencies)? {
            dependents.entry(dependency).or_default().push(row_key);
        }
        Ok(dependents)
    }

    /// Notes that the job's result depends on the time, so that its node falls due as time passes.
    ///
    /// The handler must have declared that it [may](crate::Description::may_read_clock).
    pub fn note_clock(self, reading: ClockReading) {
        self.job.shared.heartbeat.note_clock(reading);
    }
}
