//! How far each node is complete, and what that lets through.

use std::collections::{BTreeMap, HashSet};

use plimsoll_contract::{Completeness, Timestamp, Version};

use crate::flow::Upstream;
use crate::wish::Subject;
use crate::{Dag, Input};

/// By place, whether a decision rests on the node's completeness.
pub(crate) fn needed(dag: &Dag) -> Vec<bool> {
    let mut needed = Vec::from_iter(dag.nodes().iter().map(|node| node.needs_completeness()));
    for place in (0..needed.len()).rev() {
        if needed[place] {
            dag.upstream[place]
                .iter()
                .for_each(|&input| needed[input] = true);
        }
    }
    needed
}

impl Upstream<'_> {
    fn is_origin_of(&self, origin: &str, datasets: &[String]) -> bool {
        let mut known = datasets
            .iter()
            .filter_map(|name| self.completeness.get(self.dag.place(name)?));
        known.any(|dataset| dataset.origins().any(|(own, _)| own == origin))
    }

    /// What the node has once it is up to date. `None` if nothing above it counts, so that it is an origin itself.
    pub(crate) fn inherited(&self, place: usize) -> Option<Completeness> {
        let node = &self.dag.nodes()[place];
        let (counting, is_excluded) = (&node.counting, |own: usize| {
            node.counting.exclude.contains(&self.dag.nodes()[own].name)
        });
        let counted = self.dag.upstream[place]
            .iter()
            .filter(|&&input| !is_excluded(input));
        let mut all = counted.fold(Completeness::default(), |all, &input| {
            all.meet(&self.completeness[input])
        });
        for (input, own) in node
            .inputs
            .iter()
            .filter(|input| input.holds())
            .filter_map(|input| {
                Some((
                    input,
                    self.dag.place(&input.dataset).filter(|&own| own < place)?,
                ))
            })
        {
            // While rows are held, what is newer is missing whichever origin it came from.
            if self.horizon(input, own) < self.states[own].version {
                let through = self.released_through(input, own);
                all = self.completeness[own]
                    .origins()
                    .fold(all, |all, (origin, _)| {
                        all.meet(&Completeness::of(origin, through))
                    });
            }
        }
        if counting.include.is_some() || !counting.exclude.is_empty() {
            let is_included = |origin: &str| {
                counting
                    .include
                    .as_ref()
                    .is_none_or(|names| self.is_origin_of(origin, names))
            };
            // An origin counts while some way to it avoids all that is excluded.
            let (mut reached, mut waiting) = (HashSet::new(), vec![place]);
            while let Some(next) = waiting.pop() {
                waiting.extend(
                    self.dag.upstream[next]
                        .iter()
                        .filter(|&&input| !is_excluded(input) && reached.insert(input)),
                );
            }
            all = all.only(|origin| {
                is_included(origin)
                    && self
                        .dag
                        .place(origin)
                        .is_some_and(|own| reached.contains(&own))
            });
        }
        Some(all).filter(|all| !node.is_source && all.laggard().is_some())
    }

    /// The newest `as_of` that the input lets through, of the dataset at `place`.
    fn released_through(&self, input: &Input, place: usize) -> Option<Timestamp> {
        let own = &self.completeness[place];
        // As the dataset has them, which may be less than they have themselves.
        let time_of = |names: &[String]| {
            let listed = names
                .iter()
                .filter_map(|name| self.completeness.get(self.dag.place(name)?));
            listed
                .flat_map(Completeness::origins)
                .map(|(origin, _)| own.time_of(origin))
                .min()
                .flatten()
        };
        match input.hold.as_deref() {
            _ if !input.initial_hold.is_empty() && time_of(&input.initial_hold).is_none() => None,
            None => Some(Timestamp::MAX),
            Some([]) => own.time(),
            Some(names) => time_of(names),
        }
    }

    /// The last version whose entities that is.
    pub(crate) fn horizon(&self, input: &Input, place: usize) -> Version {
        let (through, state) = (self.released_through(input, place), self.states[place]);
        let through = state
            .versions
            .partition_point(|(_, as_of)| Some(*as_of) <= through);
        through
            .checked_sub(1)
            .map_or(Version(0), |last| state.versions[last].0)
    }
}

/// `looked_at` is when a source last looked outside.
pub(crate) fn of(
    subject: &Subject<'_>,
    is_at_rest: bool,
    looked_at: Option<Timestamp>,
) -> Completeness {
    let Subject { node, state, .. } = subject;
    let (stored, success) = (
        &state.agenda.completeness,
        state.last_success.as_ref().filter(|_| is_at_rest),
    );
    if let (Some(inherited), Some(_), Some(until)) =
        (&subject.inherited, success, subject.backlog.done_until())
    {
        let capped = |(origin, time): (&str, Option<Timestamp>)| {
            (
                origin.into(),
                time.min(stored.time_of(origin).max(Some(until))),
            )
        };
        return BTreeMap::from_iter(inherited.origins().map(capped)).into();
    }
    let success = success.filter(|_| subject.is_current());
    let own = |time| Completeness::of(&node.name, time);
    match (&subject.inherited, success) {
        (Some(inherited), _) if node.is_view || success.is_some() => inherited.clone(),
        (None, Some(job)) if node.is_source => {
            let is_unchanged = subject.heeds_looks()
                && subject.observed.is_some()
                && subject.observed == job.outcome.observed.as_ref()
                && !job.outcome.is_partial;
            own(looked_at
                .filter(|_| is_unchanged)
                .map(|time| node.counting.lag.before(time))
                .max(stored.time_of(&node.name)))
        }
        (None, Some(job)) => own(job.started_at),
        _ if stored.laggard().is_some() => stored.clone(),
        _ => own(None),
    }
}
