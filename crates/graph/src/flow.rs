//! Which node upstream, if any, a node must wait for.

use plimsoll_contract::{Cause, Completeness, JobSpec, NodeState, Timestamp, Window};

use crate::{Dag, Pace, Trigger};

/// The search for a shared ancestor gives up, and assumes one, past so many nodes. That keeps a plan linear.
const SEARCH: usize = 64;

/// How a node looks to those below it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outlook {
    pub(crate) flow: Flow,
    /// The node that stops everything below, and the words for why.
    pub(crate) stop: Option<(usize, &'static str)>,
    pub(crate) is_paused: bool,
    /// Whether it or a node above it has committed news to work through.
    pub(crate) lags: bool,
    /// When it last caught up with what is above it. A settled node is caught up now.
    pub(crate) fresh_at: Option<Timestamp>,
    /// Whether a gate may rely on it: it has judged the current version of all that it reads, under its current rules.
    pub(crate) vouches: bool,
    /// Covers what the stopped backfills of sources at or above it have left out.
    pub(crate) gap: Option<Window>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Flow {
    #[default]
    Settled,
    /// It is due, or may become so when those above it are done.
    Pending,
    /// It has an active job, or a backfill.
    Busy,
}

/// The nodes that have been decided.
pub(crate) struct Upstream<'a> {
    pub(crate) dag: &'a Dag,
    pub(crate) states: Vec<&'a NodeState>,
    pub(crate) outlooks: Vec<Outlook>,
    /// Empty where it is not worked out.
    pub(crate) completeness: Vec<Completeness>,
    pub(crate) pace: Pace,
}

impl Upstream<'_> {
    /// `wish` is the job that the node would have.
    pub(crate) fn holdup(&self, place: usize, wish: Option<&JobSpec>) -> Option<usize> {
        let (inputs, flow) = (&self.dag.upstream[place], |input: usize| {
            self.outlooks[input].flow
        });
        let mut unsettled = inputs
            .iter()
            .copied()
            .filter(|&input| flow(input) != Flow::Settled);
        let Some(wish) = wish.filter(|_| self.pace == Pace::Serve) else {
            return unsettled.next();
        };
        // Half of an input's partitions is no good data, last or otherwise.
        let is_building = |&input: &usize| self.dag.nodes()[input].builds().is_some();
        if let Some(input) = unsettled.clone().find(is_building) {
            return Some(input);
        }
        if let Cause::Schedule(time) | Cause::Request(time) = wish.cause {
            // Inputs that take turns at running would keep it waiting for ever, so it waits for one job of each.
            return unsettled.find(|&input| self.outlooks[input].fresh_at < Some(time));
        }
        let used = self.states[place]
            .last_success
            .as_ref()
            .map(|job| &job.spec.inputs);
        let is_news = |&input: &usize| {
            used.and_then(|used| used.get(&self.dag.nodes()[input].name))
                != Some(&self.states[input].version)
        };
        let news = Vec::from_iter(inputs.iter().copied().filter(is_news));
        let may_go_ahead = matches!(self.dag.nodes()[place].trigger, Trigger::AnyUpstream)
            && news.iter().any(|&input| flow(input) != Flow::Busy);
        // Likewise it waits for one job of each input after the last of them first had news.
        let latest = |input: usize| self.states[input].last_success.as_ref();
        let is_first_news = |&input: &usize| {
            let version = used.and_then(|used| used.get(&self.dag.nodes()[input].name));
            latest(input)
                .zip(version)
                .is_none_or(|(job, version)| job.base <= *version)
        };
        let due_since = inputs
            .iter()
            .copied()
            .filter(is_first_news)
            .filter_map(|input| latest(input)?.ended_at)
            .max();
        unsettled.find(|&input| {
            let was_awaited = !is_first_news(&input)
                && latest(input).is_some_and(|job| job.ended_at > due_since)
                && self.states[input].agenda.backfill.is_empty();
            let (has_news, is_in_the_way) = (
                news.binary_search(&input).is_ok(),
                flow(input) == Flow::Busy && !may_go_ahead && !was_awaited,
            );
            // One that is working through the same news is not slow: to go ahead would mix its old data with the new.
            is_in_the_way
                || !(has_news && flow(input) == Flow::Pending)
                    && self.outlooks[input].lags
                    && self.descends(input, &news)
        })
    }

    fn descends(&self, place: usize, ancestors: &[usize]) -> bool {
        let (mut found, mut next) = (vec![place], 0);
        while let Some(&node) = found.get(next) {
            for &input in &self.dag.upstream[node] {
                if ancestors.binary_search(&input).is_ok() || found.len() > SEARCH {
                    return true;
                }
                // Those before the first of the ancestors cannot lead to one.
                if ancestors.first().is_some_and(|&first| first < input) && !found.contains(&input)
                {
                    found.push(input);
                }
            }
            next += 1;
        }
        false
    }
}
