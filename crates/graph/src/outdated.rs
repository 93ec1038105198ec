//! What makes a built partition out of date, apart from changes to its inputs' rows.

use plimsoll_contract::{Build, Window};
use plimsoll_invalidation::Rule;

use crate::feed::Feed;
use crate::wish::Subject;
use crate::{Need, OnFailure};

impl Subject<'_> {
    /// Why an edit to the project calls for the partition to be built again, if one does.
    pub(crate) fn edited_since(&self, build: &Build) -> Option<Need> {
        if self.is_cut_off(build) {
            return Some(Need::BeforeStart);
        }
        if build.logic == self.node.logic || self.is_irreplaceable(build) {
            return None;
        }
        if let Some(input) = self.feeds.iter().position(|feed| has_new_gate(feed, build)) {
            return Some(Need::NewGate(input));
        }
        (!self.is_frozen(build)).then_some(Need::NewLogic)
    }

    /// The input on whose rows a verdict has flipped since the partition was built, if there is one.
    pub(crate) fn flipped_since(&self, build: &Build) -> Option<usize> {
        let has_flip = |feed: &Feed<'_>| {
            let has_new_verdicts = build
                .stale
                .iter()
                .any(|stale| stale.input == feed.input.dataset && stale.version.is_none());
            has_new_verdicts && feed.has_flip_since(&build.read, feed.range(build.window))
        };
        self.feeds
            .iter()
            .position(has_flip)
            .filter(|_| !self.is_irreplaceable(build))
    }

    /// The input whose gate is shut for the partition by findings that belong to no partition, if there is one.
    pub(crate) fn shut_by_unplaced(&self, window: Window) -> Option<usize> {
        self.feeds.iter().position(|feed| {
            feed.has_unplaced_findings()
                && feed
                    .range(window)
                    .is_some_and(|range| feed.objection(Some(range)).is_some())
        })
    }

    /// Whether the partition is to be removed, because the node's `start` has moved past it.
    pub(crate) fn is_cut_off(&self, build: &Build) -> bool {
        let start = self
            .node
            .builds()
            .and_then(|partitioning| partitioning.start);
        start.is_some_and(|start| build.window.from < start) && !self.is_frozen(build)
    }

    /// Whether the rule `never` applies to the partition, for any input.
    /// A rebuild would take in what that rule ignores.
    pub(crate) fn is_frozen(&self, build: &Build) -> bool {
        let rule = |feed: &Feed<'_>| {
            feed.policy()
                .judge(build.at, Some(build.window.to), self.now)
                .rule
        };
        self.feeds.iter().any(|feed| rule(feed) == Rule::Never)
    }

    /// Whether the partition is frozen and its inputs no longer have it. A rebuild would destroy the only copy.
    fn is_irreplaceable(&self, build: &Build) -> bool {
        self.is_frozen(build) && self.lacking(build.window).is_some()
    }
}

/// Whether the input has a gate that can stop rows, and that the build did not pass through.
fn has_new_gate(feed: &Feed<'_>, build: &Build) -> bool {
    let Some(gate) = &feed.input.gate else {
        return false;
    };
    let is_new_check = !build.read.contains_key(&gate.check);
    let is_new_mode = build
        .gates
        .get(&feed.input.dataset)
        .is_some_and(|mode| *mode != gate.mode());
    gate.on_failure != OnFailure::Warn && (is_new_check || is_new_mode)
}
