//! An operator's orders. They only change the stored state: whoever plans next sees to them.

use std::collections::BTreeSet;

use plimsoll_contract::{Control, JobId, Timestamp, Window};
use plimsoll_graph::{Action, Decision, Node};
use plimsoll_invalidation::{Calendar, Step};
use plimsoll_runtime::suggestion;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::OperationError::{Conflict, Invalid, NotFound};
use crate::error::Result;
use crate::{DecisionReport, Survey, reason};

const MAX_PARTS: usize = 10_000;

/// A node has been asked to run.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Requested {
    /// The node.
    pub node: String,
    /// The job that was active already, and which the request has joined.
    #[schemars(with = "Option<i64>")]
    pub joined: Option<JobId>,
}

/// A range of the past to load, or of partitions to build again.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Backfill {
    /// The first date, or a time, in the node's time zone.
    pub from: String,
    /// The last date or partition, or the time before which it stops.
    pub to: String,
    /// The length of a part, such as `6 hours`. The default is a day.
    pub part: Option<String>,
    /// Whether to load the parts again that are loaded.
    #[serde(default)]
    pub force: bool,
}

/// A backfill has been asked for.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Backfilled {
    /// The node.
    pub node: String,
    /// How many parts are to be loaded.
    pub parts: usize,
    /// How many are loaded already.
    pub skipped: usize,
    /// All of those.
    #[serde(skip)]
    #[schemars(with = "Vec<crate::schema::Span>")]
    pub windows: Vec<Window>,
}

/// What is paused at or below a node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Paused {
    /// Each, with why.
    pub paused: Vec<DecisionReport>,
}

impl Survey {
    /// Refuses a node that is paused.
    fn runnable(&self, name: &str) -> Result<(&Node, &Decision)> {
        match self.node(name)? {
            (
                _,
                decision @ Decision {
                    action: Action::Paused(_),
                    ..
                },
            ) => Err(Conflict(format!(
                "{name} cannot run ({}); try `plimsoll why {name}`",
                reason(decision)
            ))),
            found => Ok(found),
        }
    }

    /// Asks a node to run now.
    pub fn request(&self, name: &str) -> Result<Requested> {
        let (node, state) = (self.runnable(name)?.0, self.state(name));
        if node.takes_pushes && state.last_success.is_none() && state.agenda.pushed.is_none() {
            return Err(Conflict(format!("nothing has been pushed to {name} yet")));
        }
        let state = self.store()?.control(name, &Control::Request)?;
        let joined = state
            .active_jobs()
            .next()
            .filter(|_| state.agenda.request.is_none())
            .map(|job| job.id);
        Ok(Requested {
            node: name.into(),
            joined,
        })
    }

    /// Lets a node's next job do what its circuit breaker has held.
    pub fn confirm(&self, name: &str) -> Result<()> {
        self.runnable(name)?;
        let deletions = self.state(name).held().ok_or_else(|| {
            Conflict(format!(
                "{name} holds nothing to confirm; see `plimsoll status`"
            ))
        })?;
        Ok(self
            .store()?
            .control(name, &Control::Confirm(deletions))
            .map(drop)?)
    }

    /// Asks for a backfill.
    pub fn backfill(&self, name: &str, order: &Backfill) -> Result<Backfilled> {
        let (node, decision) = self.node(name)?;
        let windows = node
            .builds()
            .map_or_else(
                || self.cut(name, order),
                |own| self.built(decision, order, &own.calendar),
            )
            .map_err(Invalid)?;
        let store = self.runnable(name).and_then(|_| self.store())?;
        if let Some((first, last)) = windows
            .first()
            .zip(windows.last())
            .filter(|_| order.force || node.builds().is_some())
        {
            store.control(name, &Control::Unload(Window::new(first.from, last.to)))?;
        }
        let waiting = store
            .control(name, &Control::Backfill(windows.clone()))?
            .agenda
            .backfill;
        let skipped = windows
            .iter()
            .filter(|part| waiting.binary_search(part).is_err())
            .count();
        Ok(Backfilled {
            node: name.into(),
            parts: windows.len() - skipped,
            skipped,
            windows,
        })
    }

    /// The partitions of the range that have been built, or are yet to be.
    fn built(
        &self,
        decision: &Decision,
        order: &Backfill,
        calendar: &Calendar,
    ) -> std::result::Result<Vec<Window>, String> {
        let first = calendar
            .parse(&order.from)
            .map_err(|error| error.to_string())?;
        let last = calendar
            .parse(&order.to)
            .map_err(|error| error.to_string())?;
        // A date is all of its hours.
        let range = Window::new(
            first.from,
            last.to
                .max(calendar.zone().end_of(&order.to).unwrap_or(last.to)),
        );
        let builds = self
            .state(&decision.node)
            .builds
            .iter()
            .map(|own| own.window);
        let known =
            BTreeSet::from_iter(builds.chain(decision.partitions.iter().map(|own| own.window)));
        let parts = Vec::from_iter(
            known
                .into_iter()
                .filter(|own| own.overlaps(&range) && calendar.at(own.from) == Some(*own)),
        );
        match parts.len() {
            _ if range.from >= range.to => Err("`from` must not be after `to`".into()),
            0 => Err(format!(
                "{} has no partition in that range; see `plimsoll run --plan`",
                decision.node
            )),
            1..=MAX_PARTS => Ok(parts),
            _ => Err(format!(
                "a backfill has at most {MAX_PARTS} parts; give a shorter range"
            )),
        }
    }

    fn cut(&self, name: &str, order: &Backfill) -> std::result::Result<Vec<Window>, String> {
        if !self.project.backfills(name) {
            return Err(format!(
                "{name} cannot load a range of time: only a partitioned model, or a node with `incremental`, can"
            ));
        }
        let zone = self.project.zone(name).cloned().unwrap_or_default();
        let step = order.part.as_deref().unwrap_or("1 day");
        let step = step.parse::<Step>().map_err(|error| error.to_string())?;
        let from = zone
            .start_of(&order.from)
            .map_err(|error| error.to_string())?;
        let to = zone.end_of(&order.to).map_err(|error| error.to_string())?;
        // A part that is not over would count as loaded for good.
        let range = Window::new(
            from,
            to.min(Timestamp::from_second(self.now.as_second()).unwrap_or(self.now)),
        );
        match Vec::from_iter(zone.cut(range, step).take(MAX_PARTS + 1)) {
            _ if from >= to => Err("`from` must be before `to`".into()),
            _ if from >= self.now => Err("`from` is in the future".into()),
            parts if parts.len() > MAX_PARTS => Err(format!(
                "a backfill has at most {MAX_PARTS} parts; give a longer `part`"
            )),
            parts => Ok(parts),
        }
    }

    /// Lets a node, and those below it, start no job.
    pub fn pause(&self, name: &str) -> Result<()> {
        self.node(name)?;
        Ok(self.store()?.control(name, &Control::Pause).map(drop)?)
    }

    /// Undoes a pause and reactivates the node's streams, or only reactivates one. Returns those streams.
    pub fn resume(&self, name: &str, stream: Option<&str>) -> Result<Vec<String>> {
        let (node, store, failing) = (
            self.node(name)?.0,
            self.store()?,
            self.state(name).agenda.streams.keys().map(String::as_str),
        );
        let streams = Vec::from_iter(
            failing
                .clone()
                .filter(|&own| stream.is_none_or(|stream| stream == own))
                .map(String::from),
        );
        match stream {
            Some(stream) if streams.is_empty() => {
                return Err(NotFound(format!(
                    "{name} has no failing stream `{stream}`; {}",
                    suggestion(stream, failing)
                )));
            }
            Some(_) => {}
            None => {
                store.control(name, &Control::Resume)?;
                if node
                    .paused
                    .as_ref()
                    .is_some_and(|(pause, _)| pause.is_fault())
                {
                    store.control(name, &Control::ForgetLineage)?;
                }
            }
        }
        store.control(name, &Control::Reactivate(stream.map(String::from)))?;
        Ok(streams)
    }

    /// Which of a node and those below it are paused.
    pub fn paused(&self, name: &str) -> Paused {
        let below = self.plan.dag.following_from(&[name.into()]);
        let decisions = below.iter().filter_map(|name| self.plan.decision(name));
        Paused {
            paused: decisions
                .filter(|own| matches!(own.action, Action::Paused(_)))
                .map(DecisionReport::of)
                .collect(),
        }
    }
}
