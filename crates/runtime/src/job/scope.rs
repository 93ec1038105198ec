//! The part of its inputs and of its own dataset that a job is about.

use std::sync::Arc;

use plimsoll_contract::{Job, JobError, JobSpec, Partition, Timestamp};
use plimsoll_graph::{Input, Partitioning};
use plimsoll_invalidation::Calendar;

use super::{Heartbeat, JobEnv};
use crate::{InputReader, JobContext};

impl JobEnv {
    pub(super) fn partitioning(&self, node: &str) -> Option<&Partitioning> {
        self.project.dag().node(node)?.partitioning.as_ref()
    }

    /// Whether the stored rows are partitioned as the project says.
    pub(super) fn is_cut_as_declared(&self, reader: &InputReader) -> bool {
        reader.schema().partitioning == self.partitioning(reader.name()).map(Partitioning::stamp)
    }
}

pub(super) fn input(
    around: &JobEnv,
    spec: &JobSpec,
    input: &Input,
    life: &Arc<Heartbeat>,
) -> Result<InputReader, JobError> {
    let (name, mut reader) = (
        &input.dataset,
        InputReader::pinned(Arc::clone(&around.store), input, &spec.inputs)?.for_job(life),
    );
    reader.range = spec.scope.ranges.get(name).copied();
    if reader.range.is_some() && !around.is_cut_as_declared(&reader) {
        return Err(JobError::permanent(format!(
            "{name} has not run since its `partition` changed; try `plimsoll sync {name}`"
        )));
    }
    match spec.scope.horizons.get(name) {
        Some(&horizon) => reader.holding(horizon, &spec.scope),
        None => Ok(reader),
    }
}

pub(super) fn previous(around: &JobEnv, job: &Job) -> Result<InputReader, JobError> {
    let mut reader = InputReader::open(Arc::clone(&around.store), &job.spec.node, job.base)?;
    reader.range = job.spec.scope.partition.as_ref().map(|own| own.window);
    Ok(reader)
}

impl JobContext {
    /// The partition that it builds, with its calendar.
    pub fn partition(&self) -> Option<(&Partition, &Calendar)> {
        Some((
            self.0.job.spec.scope.partition.as_ref()?,
            &self.0.around.partitioning(self.node())?.calendar,
        ))
    }

    /// What a key is [stored](crate::Output::put) as. In a partition it starts with that one's name, and gets it in
    /// front if need be, so that partitions cannot replace or delete each other's rows.
    pub fn stored_key(&self, key: String) -> String {
        match &self.0.job.spec.scope.partition {
            Some(partition) if !key.starts_with(&partition.name) => {
                format!("{}/{key}", partition.name)
            }
            _ => key,
        }
    }

    /// Whether a row that a whole reading no longer finds is to be deleted.
    pub fn tracks_deletions(&self) -> bool {
        self.0.around.project.tracks_deletions(self.node())
    }

    /// The time through which an input reflects everything from all of its origins, or from one dataset upstream of
    /// it. It is `None` while there is no such time.
    ///
    /// # Errors
    /// If the handler did not [say](crate::Description::asks_completeness) that it asks, `dataset` is no input, or
    /// `upstream` is not upstream of it.
    pub fn completeness(
        &self,
        dataset: &str,
        upstream: Option<&str>,
    ) -> Result<Option<Timestamp>, JobError> {
        let known = self.0.job.spec.scope.completeness.get(dataset);
        let known = known.ok_or_else(|| {
            JobError::permanent(format!(
                "{dataset} is not an input whose completeness {} asks for",
                self.node()
            ))
        })?;
        let (Some(upstream), dag) = (upstream, self.0.around.project.dag()) else {
            return Ok(known.time());
        };
        if dag.leading_to(&[dataset.into()]).node(upstream).is_none() {
            return Err(JobError::permanent(format!(
                "{upstream} is not upstream of {dataset}"
            )));
        }
        let above = dag.leading_to(&[upstream.into()]);
        Ok(known.only(|origin| above.node(origin).is_some()).time())
    }
}
