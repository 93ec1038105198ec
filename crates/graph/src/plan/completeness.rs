//! How far each node is complete, and which rows that releases.
//!
//! A dataset is complete through a time if it reflects all that its *origins* had by then. A source
//! is its own origin. Any other node *inherits* the origins of its inputs, and passes an advance on
//! without a job for as long as it is up to date.
//!
//! An input may hold rows back until its dataset is complete through their time. All the rows of a
//! version are as of one time, so it lets through everything up to its *released version*.

use std::collections::{BTreeMap, HashSet};

use plimsoll_contract::{Completeness, Job, Timestamp, Version};

use super::Planned;
use super::context::NodeContext;
use super::summary::{Activity, NodeSummary};
use crate::{CompletenessOptions, Dag, Input, Node};

/// Returns for each node whether any decision depends on its completeness.
pub(super) fn needed_for_decisions(dag: &Dag) -> Vec<bool> {
    let mut is_needed: Vec<bool> = dag.nodes().iter().map(Node::needs_completeness).collect();
    for index in (0..is_needed.len()).rev() {
        if is_needed[index] {
            for &input in dag.upstream_of(index) {
                is_needed[input] = true;
            }
        }
    }
    is_needed
}

impl NodeContext<'_> {
    /// Returns how far the node is complete now.
    ///
    /// `polled_at` is when a source's external data was last polled.
    pub(super) fn current_completeness(
        &self,
        summary: &NodeSummary,
        polled_at: Option<Timestamp>,
    ) -> Completeness {
        // A node that has failed, is busy or is paused stays where its last job left it.
        let is_at_rest =
            self.failed_job().is_none() && summary.activity != Activity::Busy && !summary.is_paused;
        let success = if is_at_rest {
            self.last_success()
        } else {
            None
        };

        let advanced = match (&self.inherited_completeness, success) {
            (Some(inherited), Some(_)) => self.advance_from_inputs(inherited),
            (Some(inherited), None) if self.node.is_view => Some(inherited.clone()),
            (None, Some(success)) => self.advance_as_origin(success, polled_at),
            (_, None) => None,
        };
        advanced.unwrap_or_else(|| self.stored_completeness())
    }

    /// A node that is up to date is as complete as its inputs. One that is behind does not advance.
    fn advance_from_inputs(&self, inherited: &Completeness) -> Option<Completeness> {
        if let Some(start) = self.backlog.up_to_date_until() {
            return Some(self.advance_no_further_than(start, inherited));
        }
        (self.node.is_view || self.is_current()).then(|| inherited.clone())
    }

    /// While a new partition waits, the node advances to that partition's start. It does not fall
    /// back if it had already come further.
    fn advance_no_further_than(&self, limit: Timestamp, inherited: &Completeness) -> Completeness {
        let stored = &self.state.agenda.completeness;
        let mut times = BTreeMap::new();
        for (origin, time) in inherited.origins() {
            let limit = stored.time_of(origin).max(Some(limit));
            times.insert(origin.to_owned(), time.min(limit));
        }
        times.into()
    }

    /// Returns how far an origin is complete, if it is up to date. A source advances with its jobs
    /// and polls, and any other origin to the start of its last success.
    fn advance_as_origin(
        &self,
        success: &Job,
        polled_at: Option<Timestamp>,
    ) -> Option<Completeness> {
        if !self.is_current() {
            return None;
        }
        let time = if self.node.is_source {
            let stored = self.state.agenda.completeness.time_of(&self.node.name);
            self.time_proved_by_poll(success, polled_at).max(stored)
        } else {
            success.started_at
        };
        Some(Completeness::for_origin(&self.node.name, time))
    }

    /// A poll that finds a source's data unchanged is as good as a job that finds nothing new.
    fn time_proved_by_poll(
        &self,
        success: &Job,
        polled_at: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let is_unchanged =
            self.observed.is_some() && self.observed == success.outcome.validity.observed.as_ref();
        if !is_unchanged || success.outcome.coverage.is_partial || !self.reacts_to_external_data() {
            return None;
        }
        Some(self.node.completeness.settling_lag.before(polled_at?))
    }

    /// A node with nothing stored counts as an origin without a time, which holds its readers back.
    fn stored_completeness(&self) -> Completeness {
        let stored = &self.state.agenda.completeness;
        if stored.is_empty() {
            Completeness::for_origin(&self.node.name, None)
        } else {
            stored.clone()
        }
    }
}

impl Planned<'_> {
    /// Returns the completeness that the node at `index` has once it is up to date.
    ///
    /// Returns `None` if the node is an origin: it is a source, or nothing upstream counts for it.
    pub(super) fn inherited_completeness(&self, index: usize) -> Option<Completeness> {
        let node = &self.dag.nodes()[index];
        if node.is_source {
            return None;
        }
        let options = &node.completeness;

        let mut inherited = self.unknown_completeness.clone();
        for &input in self.dag.upstream_of(index) {
            if !self.is_excluded(input, options) {
                inherited = inherited.merge_earliest(&self.completeness[input]);
            }
        }
        for input in node.inputs.iter().filter(|input| input.may_hold_back()) {
            if let Some(producer) = self.dag.index_before(&input.dataset, index) {
                inherited = self.limit_to_released(inherited, input, producer);
            }
        }
        if options.include.is_some() || !options.exclude.is_empty() {
            inherited = self.keep_counted_origins(&inherited, index, options);
        }

        if inherited.is_empty() {
            None
        } else {
            Some(inherited)
        }
    }

    /// While an input holds rows back, its reader lacks newer rows from every origin of that input.
    fn limit_to_released(
        &self,
        mut inherited: Completeness,
        input: &Input,
        producer: usize,
    ) -> Completeness {
        let is_holding_back =
            self.released_version(input, producer) < self.states[producer].version;
        if is_holding_back {
            let released_through = self.released_through(input, producer);
            for (origin, _) in self.completeness[producer].origins() {
                inherited =
                    inherited.merge_earliest(&Completeness::for_origin(origin, released_through));
            }
        }
        inherited
    }

    /// Applies the node's lists of the datasets to include and to exclude.
    fn keep_counted_origins(
        &self,
        inherited: &Completeness,
        index: usize,
        options: &CompletenessOptions,
    ) -> Completeness {
        let reachable = self.upstream_avoiding_excluded(index, options);
        inherited.filter_origins(|origin| {
            let is_included = match &options.include {
                Some(datasets) => self.origins_of(datasets).any(|included| included == origin),
                None => true,
            };
            is_included
                && self
                    .dag
                    .index_of(origin)
                    .is_some_and(|index| reachable.contains(&index))
        })
    }

    /// Returns the nodes upstream of `index` to which some path avoids all excluded datasets.
    fn upstream_avoiding_excluded(
        &self,
        index: usize,
        options: &CompletenessOptions,
    ) -> HashSet<usize> {
        let mut reachable = HashSet::new();
        let mut to_visit = vec![index];
        while let Some(node) = to_visit.pop() {
            for &input in self.dag.upstream_of(node) {
                if !self.is_excluded(input, options) && reachable.insert(input) {
                    to_visit.push(input);
                }
            }
        }
        reachable
    }

    fn is_excluded(&self, index: usize, options: &CompletenessOptions) -> bool {
        options.exclude.contains(&self.dag.nodes()[index].name)
    }

    /// Iterates over the origins of these datasets. One that has not been planned has none.
    fn origins_of(&self, datasets: &[String]) -> impl Iterator<Item = &str> {
        datasets
            .iter()
            .filter_map(|name| self.completeness.get(self.dag.index_of(name)?))
            .flat_map(Completeness::origins)
            .map(|(origin, _)| origin)
    }

    /// Returns the last version that an input lets through of the dataset at `producer`.
    pub(super) fn released_version(&self, input: &Input, producer: usize) -> Version {
        let released_through = self.released_through(input, producer);
        let versions = &self.states[producer].retained_versions;
        let count = versions.partition_point(|(_, as_of)| Some(*as_of) <= released_through);
        match versions[..count].last() {
            Some((version, _)) => *version,
            None => Version(0),
        }
    }

    /// Returns the time of the newest rows that an input lets through, or `None` for no rows.
    fn released_through(&self, input: &Input, producer: usize) -> Option<Timestamp> {
        let awaits_first_completeness = !input.initial_hold.is_empty()
            && self
                .time_reflected_by(producer, &input.initial_hold)
                .is_none();
        if awaits_first_completeness {
            return None;
        }
        match input.hold_until_complete.as_deref() {
            None => Some(Timestamp::MAX),
            Some([]) => self.completeness[producer].time(),
            Some(datasets) => self.time_reflected_by(producer, datasets),
        }
    }

    /// Returns the time through which the node at `index` reflects all these datasets upstream.
    ///
    /// That may be less than the completeness of the datasets themselves.
    fn time_reflected_by(&self, index: usize, datasets: &[String]) -> Option<Timestamp> {
        let completeness = &self.completeness[index];
        let times = self
            .origins_of(datasets)
            .map(|origin| completeness.time_of(origin));
        times.min().flatten()
    }
}
