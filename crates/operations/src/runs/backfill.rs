//! Splits a past range of time into *parts*, and asks a node to work through them.
//!
//! For a partitioned model a part is one partition, which is built again. For an incremental node
//! it is a slice of the range, a day by default. Each part gets one job.

use std::collections::BTreeSet;
use std::fmt::Display;

use plimsoll_contract::{Control, Timestamp, Window};
use plimsoll_graph::Decision;
use plimsoll_invalidation::{Calendar, CalendarStep};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{OperationError, Survey};

const MAX_PARTS: usize = 10_000;
const DEFAULT_PART_LENGTH: &str = "1 day";

/// A past range of time to load, or a range of partitions to build again.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Backfill {
    /// The first date, partition or time, in the node's time zone.
    pub from: String,
    /// The last date or partition, which is included, or the time before which the range ends.
    pub to: String,
    /// The length of each part, such as `6 hours`. The default is a day.
    pub part: Option<String>,
    /// Whether to load a part again if an earlier backfill has loaded it.
    #[serde(default)]
    pub force: bool,
}

/// The answer to a request for a backfill.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Backfilled")]
#[non_exhaustive]
pub struct BackfillReport {
    /// The node's name.
    pub node: String,
    /// The number of parts that are to be loaded.
    pub parts: usize,
    /// The number of parts that are skipped, because they are loaded already.
    pub skipped: usize,
    /// The range of every part, whether or not it is skipped.
    #[serde(skip)]
    #[schemars(with = "Vec<crate::schema::Span>")]
    pub windows: Vec<Window>,
}

impl Survey {
    /// Stores the request for a backfill. The next plan queues its first job.
    pub fn backfill(&self, name: &str, request: &Backfill) -> Result<BackfillReport> {
        let (node, decision) = self.node(name)?;
        let windows = match node.job_partitioning() {
            Some(partitioning) => self.partitions_in(request, decision, &partitioning.calendar)?,
            None => self.split_range(request, name)?,
        };
        self.require_runnable(name)?;
        let store = self.store()?;

        // The store skips a part that it knows to be loaded, so it has to forget those first.
        let repeats_loaded_parts = request.force || node.job_partitioning().is_some();
        if repeats_loaded_parts && let Some((first, last)) = windows.first().zip(windows.last()) {
            store.control(
                name,
                &Control::ForgetBackfill(Window::new(first.from, last.to)),
            )?;
        }
        let new_state = store.control(name, &Control::Backfill(windows.clone()))?;

        let pending = &new_state.agenda.pending_backfill;
        let is_pending = |window: &&Window| pending.binary_search(window).is_ok();
        let pending_count = windows.iter().filter(is_pending).count();
        Ok(BackfillReport {
            node: name.into(),
            parts: pending_count,
            skipped: windows.len() - pending_count,
            windows,
        })
    }

    /// Returns a model's partitions in the requested range that are built, or are yet to be.
    fn partitions_in(
        &self,
        request: &Backfill,
        decision: &Decision,
        calendar: &Calendar,
    ) -> Result<Vec<Window>> {
        let first = calendar.parse_partition(&request.from).map_err(invalid)?;
        let last = calendar.parse_partition(&request.to).map_err(invalid)?;
        // With hourly partitions, a date stands for all of its hours. The name of a partition need
        // not be a date or a time at all.
        let end_of_date = calendar.zone().parse_end(&request.to).unwrap_or(last.to);
        let range = Window::new(first.from, last.to.max(end_of_date));
        if range.from >= range.to {
            return Err(invalid("`from` must not be after `to`"));
        }

        let name = &decision.node;
        let mut known = BTreeSet::new();
        known.extend(self.state(name).builds.iter().map(|build| build.window));
        known.extend(decision.partitions.iter().map(|pending| pending.window));
        // A partition that was built before the node's partitioning was edited may match none of
        // the current ones.
        known.retain(|window| {
            window.overlaps(&range) && calendar.partition_at(window.from) == Some(*window)
        });

        if known.is_empty() {
            return Err(invalid(format!(
                "{name} has no partition in that range; see `plimsoll run --plan`"
            )));
        }
        if known.len() > MAX_PARTS {
            return Err(invalid(format!(
                "a backfill has at most {MAX_PARTS} parts; give a shorter range"
            )));
        }
        Ok(known.into_iter().collect())
    }

    /// Splits the requested range into parts, for an incremental node.
    fn split_range(&self, request: &Backfill, name: &str) -> Result<Vec<Window>> {
        if !self.project.backfills(name) {
            return Err(invalid(format!(
                "{name} cannot load a range of time: only a partitioned model, or a node with \
                 `incremental`, can"
            )));
        }

        let zone = self.project.zone(name).cloned().unwrap_or_default();
        let part_length = request.part.as_deref().unwrap_or(DEFAULT_PART_LENGTH);
        let step: CalendarStep = part_length.parse().map_err(invalid)?;
        let from = zone.parse_start(&request.from).map_err(invalid)?;
        let to = zone.parse_end(&request.to).map_err(invalid)?;
        if from >= to {
            return Err(invalid("`from` must be before `to`"));
        }
        if from >= self.now {
            return Err(invalid("`from` is in the future"));
        }

        // The range ends now at the latest, or time that is yet to come would count as loaded.
        let this_second = Timestamp::from_second(self.now.as_second()).unwrap_or(self.now);
        let range = Window::new(from, to.min(this_second));
        let parts: Vec<Window> = zone.split_range(range, step).take(MAX_PARTS + 1).collect();
        if parts.len() > MAX_PARTS {
            return Err(invalid(format!(
                "a backfill has at most {MAX_PARTS} parts; give a longer `part`"
            )));
        }
        Ok(parts)
    }
}

fn invalid(message: impl Display) -> OperationError {
    OperationError::Invalid(message.to_string())
}
