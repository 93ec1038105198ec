//! Tracks whether what a job has read has changed since.
//!
//! When a job is queued, it leaves a *watch* on each dataset that it reads, or on the range of it
//! that it reads. The first commit that changes a watched dataset or range *stamps* the watch with
//! its time and version. So a plan reads only stamps, and never has to go through a change feed.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_contract::{Job, JobId, JobSpec, PendingChange};

use super::jobs::JobRow;
use super::transaction::Transaction;
use crate::db::{DatasetVersion, NodeId, PartitionId, Result, ResultRow, values};
use crate::sql::partitions as sql;

impl Transaction<'_> {
    /// Returns whether each dataset that a job would watch is still at the version that the job was
    /// planned on. Otherwise its watch would miss the change in between.
    pub(super) fn are_watched_inputs_current(&self, spec: &JobSpec) -> Result<bool> {
        for dataset in spec.scope.watched.keys() {
            let current = self.find_or_create_node(dataset)?.version;
            if spec.inputs.get(dataset) != Some(&current) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn add_watches(&self, node: NodeId, job: &Job) -> Result<()> {
        let partition = self.partition_of_job(node, job)?;
        // The watched dataset is either the input itself, or the verdicts of a check that gates it.
        for (dataset, input) in &job.spec.scope.watched {
            let dataset = self.find_or_create_node(dataset)?.id;
            let range = job.spec.scope.ranges.get(input);
            let start = range.map(|range| range.from.as_millisecond());
            let end = range.map(|range| range.to.as_millisecond());
            self.execute(
                sql::INSERT_WATCH,
                values![node, partition, job.id, dataset, input, start, end],
            )?;
        }
        Ok(())
    }

    pub(super) fn delete_watches(&self, row: &JobRow) -> Result<()> {
        let partition = self.partition_of_job(row.node, &row.job)?;
        let values = values![row.node, partition, row.job.id];
        self.execute(sql::DELETE_WATCHES_OF_JOB, values)
    }

    /// Stamps the watches whose range overlaps a changed partition, and returns their nodes.
    pub(super) fn stamp_watches_on_range(
        &self,
        changed: DatasetVersion,
        partition_ms: Range<i64>,
        now_ms: i64,
    ) -> Result<Vec<NodeId>> {
        let Range { start, end } = partition_ms;
        let values = values![now_ms, changed.version, changed.node, start, end];
        self.query_all(self.dialect().stamp_watches_on_range, values)
    }

    /// Stamps the watches that have no range, and returns their nodes.
    pub(super) fn stamp_watches_on_whole_dataset(
        &self,
        changed: DatasetVersion,
        now_ms: i64,
    ) -> Result<Vec<NodeId>> {
        let values = values![now_ms, changed.version, changed.node];
        self.query_all(self.dialect().stamp_watches_on_whole_dataset, values)
    }

    /// Stamps every watch on a dataset, whatever its range, and returns their nodes.
    pub(super) fn stamp_all_watches(
        &self,
        changed: DatasetVersion,
        now_ms: i64,
    ) -> Result<Vec<NodeId>> {
        let values = values![now_ms, changed.version, changed.node];
        self.query_all(self.dialect().stamp_all_watches, values)
    }

    /// Returns the changes that a node's stamped watches tell of, by the partition that each makes
    /// stale. The watches of a job after `last_success` do not count, as it has not committed.
    pub(super) fn stale_inputs_by_partition(
        &self,
        node: NodeId,
        last_success: JobId,
    ) -> Result<BTreeMap<PartitionId, Vec<PendingChange>>> {
        let sql = self.dialect().select_stamped_watches;
        let mut by_partition = BTreeMap::<PartitionId, Vec<PendingChange>>::new();
        for mut row in self.query_all::<ResultRow>(sql, values![node, last_success])? {
            let partition = row.read()?;
            let input: String = row.read()?;
            let changed_at = row.read()?;
            let changed_partition_start = row.read()?;

            let mut change = PendingChange::new(input, changed_at, changed_partition_start);
            change.version = row.read()?;
            by_partition.entry(partition).or_default().push(change);
        }
        Ok(by_partition)
    }
}
