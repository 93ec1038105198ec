//! One input of a node, with all that the plan knows of it.
//!
//! An input is *read by partition* if its reader runs once for each partition, and each of those
//! jobs reads only the input's partitions in some range of time.
//!
//! The input's *policy* is its `invalidate` option, which may delay or ignore a change. A verdict
//! *flips* when a row that was validated before gets another status.

use plimsoll_contract::{
    Completeness, Flips, NodeState, PartitionSize, Tally, Timestamp, Version, Window,
};
use plimsoll_invalidation::{Calendar, PartitionRange, Policy};

use super::{InputVersions, Planned};
use crate::gate::{GateCounts, latest_tally};
use crate::{Input, Node};

/// One input, with the state of the node that writes it and of the check that gates it.
pub(super) struct InputState<'a> {
    /// The options with which the reader reads the input.
    pub(super) options: &'a Input,
    /// The node that writes the input.
    pub(super) producer: &'a Node,
    producer_state: &'a NodeState,
    /// How far the input is complete.
    pub(super) completeness: Completeness,
    /// The range that stopped backfills have left unloaded, in the input or upstream of it.
    backfill_gap: Option<Window>,
    /// If the input may hold rows back, the last version whose rows it lets through.
    pub(super) released_version: Option<Version>,

    /// The reader's calendar, if the input is read by partition.
    reader_calendar: Option<&'a Calendar>,
    /// Whether the reader gets a partition wherever this input has one. That is not so for a
    /// coarser input beside a finer one: a monthly table that daily jobs look values up in does not
    /// give the reader 30 daily partitions.
    pub(super) drives_partitions: bool,

    /// The counts of the verdicts at the input's gate.
    tally: Option<&'a Tally>,
    /// If the input is read by partition, the counts of the findings that belong to no partition.
    counts_outside_partitions: Option<GateCounts>,
    /// When the verdicts at the input's gate last flipped, if that is known.
    flips: Option<&'a Flips>,
}

impl<'a> InputState<'a> {
    /// Returns the state of each input of the node at `reader`.
    pub(super) fn for_reader(planned: &Planned<'a>, reader: usize) -> Vec<Self> {
        let options = &planned.dag.nodes()[reader].inputs;
        let mut inputs: Vec<Self> = options
            .iter()
            .filter_map(|input| Self::new(planned, reader, input))
            .collect();

        let has_finer_input = inputs
            .iter()
            .any(|input| input.is_read_by_partition() && !input.is_coarser());
        if has_finer_input {
            for input in inputs.iter_mut().filter(|input| input.is_coarser()) {
                input.drives_partitions = false;
            }
        }
        inputs
    }

    /// Returns `None` if the input is unknown or part of a cycle. The reader is then paused.
    fn new(planned: &Planned<'a>, reader: usize, options: &'a Input) -> Option<Self> {
        let dag = planned.dag;
        let index = dag.index_before(&options.dataset, reader)?;
        let producer = &dag.nodes()[index];

        let reader_calendar = match dag.nodes()[reader].job_partitioning() {
            Some(partitioning)
                if producer.partitioning.is_some()
                    && options.partition_range != PartitionRange::All =>
            {
                Some(&partitioning.calendar)
            }
            _ => None,
        };

        let check = options
            .gate_check()
            .and_then(|check| dag.index_before(check, reader));
        let check_state = check.map(|check| planned.states[check]);
        let tally = check_state.and_then(latest_tally);
        let counts_outside_partitions = match tally {
            Some(tally) if reader_calendar.is_some() => Some(GateCounts::outside_partitions(tally)),
            _ => None,
        };

        // Rows that have been let through are not taken back, even if completeness falls.
        let released_version = options.may_hold_back().then(|| {
            let released_before = version_last_read(planned.states[reader], &options.dataset);
            planned
                .released_version(options, index)
                .max(released_before)
        });

        Some(Self {
            options,
            producer,
            producer_state: planned.states[index],
            completeness: planned.completeness[index].clone(),
            backfill_gap: planned.summaries[index].backfill_gap,
            released_version,
            reader_calendar,
            drives_partitions: reader_calendar.is_some(),
            tally,
            counts_outside_partitions,
            flips: check_state.and_then(|check| check.agenda.flips.as_ref()),
        })
    }

    /// Returns the name of the input's dataset.
    pub(super) fn name(&self) -> &'a str {
        &self.options.dataset
    }

    pub(super) fn policy(&self) -> &Policy {
        self.options.policy.as_ref().unwrap_or(&Policy::Always)
    }

    /// Whether a change to the input may reach the reader late, or never.
    pub(super) fn may_delay(&self) -> bool {
        self.released_version.is_some() || self.options.policy.is_some()
    }

    /// Whether the input is holding rows back right now.
    pub(super) fn is_holding_back(&self) -> bool {
        self.released_version
            .is_some_and(|released| released < self.producer_state.version)
    }

    pub(super) fn is_read_by_partition(&self) -> bool {
        self.reader_calendar.is_some()
    }

    /// Whether the input is read by partition, and its partitions are longer than the reader's.
    fn is_coarser(&self) -> bool {
        match (self.reader_calendar, &self.producer.partitioning) {
            (Some(reader), Some(producer)) => producer.calendar.grain() > reader.grain(),
            _ => false,
        }
    }

    /// Returns the range of time that one of the reader's partitions reads of this input, or `None`
    /// if the input is not read by partition.
    pub(super) fn range_for(&self, partition: Window) -> Option<Window> {
        self.reader_calendar?
            .input_range(partition, self.options.partition_range)
    }

    /// Returns the input's partitions that have rows and overlap a range.
    pub(super) fn partitions_in(&self, range: Window) -> &[PartitionSize] {
        let all = &self.producer_state.partition_sizes;
        let first = all.partition_point(|partition| partition.window.to <= range.from);
        let from_first = &all[first..];
        let count = from_first.partition_point(|partition| partition.window.from < range.to);
        &from_first[..count]
    }

    /// Returns the first of the input's partitions that ends after a time.
    ///
    /// A producer that runs once for each partition has those that it has built, even empty ones.
    /// Any other has those with rows.
    pub(super) fn first_partition_after(&self, time: Timestamp) -> Option<Window> {
        if self.producer.job_partitioning().is_some() {
            let builds = &self.producer_state.builds;
            let first = builds.partition_point(|build| build.window.to <= time);
            builds.get(first).map(|build| build.window)
        } else {
            let sizes = &self.producer_state.partition_sizes;
            let first = sizes.partition_point(|size| size.window.to <= time);
            sizes.get(first).map(|size| size.window)
        }
    }

    /// Whether the first build of a partition that reads this range must wait for the input's rows.
    ///
    /// There is no need to wait for rows whose arrival would rebuild the partition anyway. And an
    /// input that has gone past the range has all the rows there that it ever will.
    pub(super) fn must_be_awaited_for(&self, range: Window) -> bool {
        let may_miss_late_rows = !self.drives_partitions || self.policy().may_ignore();
        may_miss_late_rows && self.first_partition_after(range.from).is_none()
    }

    /// Whether the reader's partition would lack rows that a stopped backfill has left unloaded.
    pub(super) fn has_backfill_gap_for(&self, partition: Window) -> bool {
        let Some(gap) = self.backfill_gap else {
            return false;
        };
        self.range_for(partition)
            .is_some_and(|range| range.overlaps(&gap))
    }

    /// Says why the input's gate stops a job that reads the whole input.
    pub(super) fn block_reason_for_whole(&self) -> Option<String> {
        let gate = self.options.gate.as_ref()?;
        gate.block_reason(self.name(), self.tally.map(GateCounts::whole_dataset))
    }

    /// Says why the input's gate stops the job of one of the reader's partitions.
    ///
    /// Only the rows that the job reads count, so one bad day does not stop the others. This
    /// returns `None` for an input that is not read by partition.
    pub(super) fn block_reason_for_partition(&self, partition: Window) -> Option<String> {
        let gate = self.options.gate.as_ref()?;
        let partitions = self.partitions_in(self.range_for(partition)?);
        let counts = match (self.tally, self.counts_outside_partitions) {
            (Some(tally), Some(outside)) => Some(outside.plus_partitions(tally, partitions)),
            _ => None,
        };
        gate.block_reason(self.name(), counts)
    }

    /// Whether the gate's check has findings that count against every partition.
    pub(super) fn has_findings_outside_partitions(&self) -> bool {
        self.counts_outside_partitions
            .is_some_and(GateCounts::has_findings)
    }

    /// Whether a verdict that the gate acts on may have flipped since a job read these versions.
    ///
    /// Only the rows in `range` count, or all if it is `None`. The caller knows that the check has
    /// new verdicts, so where flips were not tracked the answer is yes.
    pub(super) fn may_have_flipped_since(
        &self,
        read_versions: &InputVersions,
        range: Option<Window>,
    ) -> bool {
        let gate = match &self.options.gate {
            Some(gate) if gate.is_enforced() => gate,
            _ => return false,
        };
        let (Some(flips), Some(&version)) = (self.flips, read_versions.get(&gate.check)) else {
            return true;
        };
        let Some(range) = range else {
            return flips.any_after(version);
        };
        let mut partitions = self.partitions_in(range).iter();
        partitions.any(|partition| flips.any_in_partition_after(partition.window.from, version))
    }
}

/// Returns the last version of a dataset whose rows the reader's last success was given.
fn version_last_read(reader: &NodeState, dataset: &str) -> Version {
    let Some(job) = &reader.last_success else {
        return Version::default();
    };
    let released = job.spec.scope.released_versions.get(dataset);
    let pinned = job.spec.inputs.get(dataset);
    released.or(pinned).copied().unwrap_or_default()
}
