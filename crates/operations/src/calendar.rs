//! A node's partitions, each with its state.

use std::collections::BTreeMap;

use plimsoll_contract::Timestamp;
use plimsoll_graph::Need;
use schemars::JsonSchema;
use serde::Serialize;

use crate::survey::Result;
use crate::{OperationError, Survey};

/// A page of a node's partitions.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CalendarPage {
    /// `hour`, `day` or `month`.
    pub by: String,
    /// Newest first.
    pub partitions: Vec<PartitionState>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

/// How a partition stands.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PartitionState {
    /// Its name.
    pub name: String,
    /// `current`, `provisional`, `outdated`, `due`, `waiting` or `blocked`.
    pub state: &'static str,
    /// Why it is not current.
    pub reason: Option<String>,
    /// How many it has.
    pub rows: u64,
    /// When it was last built.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub built_at: Option<Timestamp>,
}

impl Survey {
    /// Up to `limit` of a node's partitions, from a cursor or from the newest.
    pub fn calendar(&self, name: &str, cursor: Option<&str>, limit: usize) -> Result<CalendarPage> {
        let ((node, decision), state) = (self.node(name)?, self.state(name));
        let calendar = &node
            .partitioning
            .as_ref()
            .ok_or_else(|| OperationError::NotFound(format!("{name} has no partitions")))?
            .calendar;
        let newest = cursor
            .map(|text| calendar.parse(text).map_err(OperationError::Invalid))
            .transpose()?
            .map_or(Timestamp::MAX, |own| own.from);
        let mut all = BTreeMap::<_, (u64, Option<_>, Option<_>)>::new();
        state.filled.iter().for_each(|own| all.entry(own.window.from).or_default().0 = own.len);
        state.builds.iter().for_each(|own| all.entry(own.window.from).or_default().1 = Some(own));
        decision.partitions.iter().for_each(|own| all.entry(own.window.from).or_default().2 = Some(own));
        let mut each = all.range(..=newest).rev().map(|(&start, &(rows, build, pending))| {
            let (state, reason) = match (pending, build) {
                (Some(own), _) => {
                    let state = match own.need {
                        _ if own.is_due => "due",
                        Need::Gate(_) => "blocked",
                        Need::Provisional(_) => "provisional",
                        _ => "waiting",
                    };
                    (state, Some(own.reason(&self.plan.dag, node)))
                }
                (_, Some(own)) if own.logic != node.logic => {
                    ("outdated", Some("older logic made it; a backfill builds it again".into()))
                }
                (_, Some(own)) if let Some(stale) = own.stale.first() => (
                    "outdated",
                    Some(format!("{} changed at {:.0}; the rule is `never`", stale.input, stale.since)),
                ),
                _ => ("current", None),
            };
            PartitionState {
                name: calendar.name(start),
                state,
                reason,
                rows,
                built_at: build.map(|own| own.at),
            }
        });
        Ok(CalendarPage {
            by: format!("{:?}", calendar.grain()).to_lowercase(),
            partitions: each.by_ref().take(limit).collect(),
            next: each.next().map(|own| own.name),
        })
    }
}
