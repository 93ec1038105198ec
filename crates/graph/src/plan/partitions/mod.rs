//! The plan for a node that runs one job for each partition.
//!
//! This module walks through the partitions that the node has built or should have, oldest first,
//! and collects those that are not up to date in a [`Backlog`]. [`assess`] decides about each one,
//! with the help of [`outdated`] and [`readiness`]. Then [`next_job`] picks the one to build.

mod assess;
mod next_job;
mod outdated;
mod readiness;

use plimsoll_contract::{PartitionBuild, Timestamp, Window};
use plimsoll_invalidation::{Calendar, PartitionRange};

use super::context::NodeContext;
use super::earliest;
use super::input_state::InputState;
use crate::{Partitioning, PendingPartition};

/// What a partitioned node has still to do.
#[derive(Default)]
pub(super) struct Backlog {
    /// The partitions that are due or waiting, oldest first.
    pub(super) pending: Vec<PendingPartition>,
    /// Whether some partition is due, or lacks a change to its inputs or logic. The node's
    /// completeness may then not pass that change.
    pub(super) is_behind: bool,
    /// Whether the node is behind for any reason other than new partitions that wait for an input's
    /// rows or completeness.
    is_behind_in_past: bool,
    /// Whether a built partition has rows that its gate would now stop. No reader may then run.
    pub(super) has_unchecked_build: bool,
    /// When the passing of time alone changes the backlog.
    changes_at: Option<Timestamp>,
}

impl Backlog {
    /// Returns the start of the first new partition, if the node is only behind in that new
    /// partitions wait for their inputs.
    pub(super) fn up_to_date_until(&self) -> Option<Timestamp> {
        if self.is_behind_in_past {
            return None;
        }
        let first_new = self
            .pending
            .iter()
            .find(|partition| partition.built_at.is_none())?;
        Some(first_new.window.from)
    }

    /// Records that the backlog changes at this time, if it lies in the future.
    fn reconsider_at(&mut self, time: Option<Timestamp>, now: Timestamp) {
        let future_time = time.filter(|&time| time > now);
        self.changes_at = earliest(self.changes_at, future_time);
    }
}

impl<'a> NodeContext<'a> {
    /// Assesses every partition that the node has built, and every one that it should have by now.
    pub(super) fn find_backlog(&self, partitioning: &Partitioning) -> Backlog {
        let calendar = &partitioning.calendar;
        let mut backlog = Backlog::default();
        let mut builds = self.builds_under(calendar).iter().peekable();

        // No new partition is made before `start`, but old ones may be left there.
        let mut position = partitioning.start.unwrap_or(Timestamp::MIN);
        while let Some(build) = builds.next_if(|build| build.window.from < position) {
            self.assess_built(build, &mut backlog);
        }

        loop {
            let next_build = builds.peek().copied();
            if let Some(window) = self.next_unbuilt(calendar, position, next_build) {
                if window.from > self.now {
                    backlog.reconsider_at(Some(window.from), self.now);
                    return backlog;
                }
                self.assess_unbuilt(window, &mut backlog);
                position = window.to;
            } else if let Some(build) = builds.next() {
                self.assess_built(build, &mut backlog);
                position = build.window.to;
            } else {
                return backlog;
            }
        }
    }

    /// Returns the first partition from `position` on that the node should have, unless the next
    /// build comes no later.
    fn next_unbuilt(
        &self,
        calendar: &Calendar,
        position: Timestamp,
        next_build: Option<&PartitionBuild>,
    ) -> Option<Window> {
        let is_build_first = |time| next_build.is_some_and(|build| build.window.from <= time);

        // Most builds follow each other without a gap. This spares them the calendar arithmetic.
        if is_build_first(position) {
            return None;
        }
        let window = self.first_wanted_partition(calendar, position)?;
        if is_build_first(window.from) {
            None
        } else {
            Some(window)
        }
    }

    /// Returns the first partition from `position` on that would read a partition of some input.
    ///
    /// A node that reads no input by partition wants every partition from its `start`.
    fn first_wanted_partition(&self, calendar: &Calendar, position: Timestamp) -> Option<Window> {
        let at_position = if position > Timestamp::MIN {
            calendar.partition_at(position)
        } else {
            None
        };

        let mut driving = self
            .inputs
            .iter()
            .filter(|input| input.drives_partitions)
            .peekable();
        if driving.peek().is_none() {
            return at_position;
        }
        driving
            .filter_map(|input| first_partition_reading(input, calendar, at_position))
            .min()
    }

    /// Returns the node's builds, oldest first. Those under another calendar do not count.
    fn builds_under(&self, calendar: &Calendar) -> &'a [PartitionBuild] {
        let last_built = self
            .last_success()
            .and_then(|job| job.spec.scope.partition.as_ref());
        match last_built {
            Some(partition) if partition.calendar == calendar.to_string() => &self.state.builds,
            _ => &[],
        }
    }

    /// Returns the build of the partition with exactly this period.
    pub(super) fn find_build(&self, window: Window) -> Option<&'a PartitionBuild> {
        let builds = &self.state.builds;
        let index = builds
            .binary_search_by_key(&window, |build| build.window)
            .ok()?;
        Some(&builds[index])
    }
}

/// Returns the reader's first partition, from `earliest` on, whose range includes one of the
/// input's partitions.
fn first_partition_reading(
    input: &InputState<'_>,
    calendar: &Calendar,
    earliest: Option<Window>,
) -> Option<Window> {
    let PartitionRange::Offsets(_, last_offset) = input.options.partition_range else {
        return None;
    };
    let earliest_range = earliest.and_then(|partition| input.range_for(partition));
    let search_from = earliest_range.map_or(Timestamp::MIN, |range| range.from);
    let available = input.first_partition_after(search_from)?;

    // The first partition to read it is the one whose range ends with it.
    let first_reader = calendar.partition_at_offset(available.from, last_offset.saturating_neg());
    first_reader.max(earliest)
}
