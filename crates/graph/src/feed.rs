//! One input, with all that the plan knows of it.

use plimsoll_contract::{Completeness, Filled, Flips, NodeState, Tally, Version, Window};
use plimsoll_invalidation::{Calendar, Policy, Reach};

use crate::flow::Upstream;
use crate::gate::Counts;
use crate::wish::Inputs;
use crate::{Input, Node, OnFailure};

pub(crate) struct Feed<'a> {
    pub(crate) input: &'a Input,
    pub(crate) node: &'a Node,
    pub(crate) state: &'a NodeState,
    tally: Option<&'a Tally>,
    /// If it is read by partition, its check's findings that belong to none.
    unplaced: Option<Counts>,
    /// When its check's verdicts last flipped, if that is known.
    flips: Option<&'a Flips>,
    pub(crate) completeness: Completeness,
    /// What stopped backfills at or above it have left out.
    gap: Option<Window>,
    /// Set if it holds entities back.
    pub(crate) horizon: Option<Version>,
    /// The reader's calendar, if the input is read by partition.
    calendar: Option<&'a Calendar>,
    /// Whether its partitions make the reader's: a month that is looked up for a day does not make 30 days.
    pub(crate) leads: bool,
}

impl<'a> Feed<'a> {
    pub(crate) fn all(above: &Upstream<'a>, place: usize) -> Vec<Self> {
        let (dag, reader) = (above.dag, &above.dag.nodes()[place]);
        let earlier = |name: &str| dag.place(name).filter(|&own| own < place);
        let sent = above.states[place]
            .last_success
            .as_ref()
            .map(|job| [&job.spec.scope.horizons, &job.spec.inputs]);
        let feed = |input: &'a Input| {
            let own = earlier(&input.dataset)?;
            let (node, check) = (
                &dag.nodes()[own],
                input.gate.as_ref().and_then(|gate| earlier(&gate.check)),
            );
            let is_ranged = node.partitioning.is_some() && input.reach != Reach::All;
            let calendar = reader
                .builds()
                .filter(|_| is_ranged)
                .map(|partitioning| &partitioning.calendar);
            let check = check.map(|check| above.states[check]);
            let tally = check.and_then(|check| check.last_success.as_ref()?.outcome.tally.as_ref());
            Some(Self {
                input,
                node,
                state: above.states[own],
                tally,
                unplaced: tally.filter(|_| calendar.is_some()).map(Counts::unplaced),
                flips: check.and_then(|check| check.agenda.flips.as_ref()),
                completeness: above.completeness[own].clone(),
                gap: above.outlooks[own].gap,
                leads: is_ranged,
                // What has gone out is not taken back.
                horizon: input.holds().then(|| {
                    above.horizon(input, own).max(
                        sent.into_iter()
                            .flatten()
                            .find_map(|sent| sent.get(&input.dataset).copied())
                            .unwrap_or_default(),
                    )
                }),
                calendar,
            })
        };
        let mut feeds = Vec::from_iter(reader.inputs.iter().filter_map(feed));
        if feeds
            .iter()
            .any(|feed| feed.is_ranged() && !feed.is_coarser())
        {
            feeds
                .iter_mut()
                .for_each(|feed| feed.leads &= !feed.is_coarser());
        }
        feeds
    }

    pub(crate) fn is_ranged(&self) -> bool {
        self.calendar.is_some()
    }

    fn is_coarser(&self) -> bool {
        self.calendar
            .zip(self.node.partitioning.as_ref())
            .is_some_and(|(reader, own)| reader.grain() < own.calendar.grain())
    }

    /// Whether a reader of this range must wait for it. One that has gone past the range has all that it will, and there
    /// is no need to wait for rows whose coming would rerun the reader anyway.
    pub(crate) fn is_missing(&self, range: Window) -> bool {
        (!self.leads || self.policy().may_ignore()) && self.first_after(range.from).is_none()
    }

    /// Whether the reader's partition would lack what a stopped backfill has left out.
    pub(crate) fn has_gap(&self, partition: Window) -> bool {
        self.gap.is_some_and(|gap| {
            self.range(partition)
                .is_some_and(|range| gap.from < range.to && range.from < gap.to)
        })
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.horizon
            .is_some_and(|horizon| horizon < self.state.version)
    }

    pub(crate) fn policy(&self) -> &Policy {
        self.input.policy.as_ref().unwrap_or(&Policy::Always)
    }

    /// The time whose partitions the reader's partition reads, or `None` for everything.
    pub(crate) fn range(&self, partition: Window) -> Option<Window> {
        self.calendar?.reach(partition, self.input.reach)
    }

    pub(crate) fn filled_in(&self, range: Window) -> &[Filled] {
        let all = &self.state.filled[self
            .state
            .filled
            .partition_point(|own| own.window.to <= range.from)..];
        &all[..all.partition_point(|own| own.window.from < range.to)]
    }

    /// The first of its partitions that ends after a time. A node that builds them has those that it has built.
    pub(crate) fn first_after(&self, time: plimsoll_contract::Timestamp) -> Option<Window> {
        let NodeState { builds, filled, .. } = self.state;
        match self.node.builds() {
            Some(_) => builds
                .get(builds.partition_point(|own| own.window.to <= time))
                .map(|own| own.window),
            None => filled
                .get(filled.partition_point(|own| own.window.to <= time))
                .map(|own| own.window),
        }
    }

    /// Why its gate stops a reader of this range.
    pub(crate) fn objection(&self, range: Option<Window>) -> Option<String> {
        let counts = self.tally.map(|tally| match range.zip(self.unplaced) {
            Some((range, unplaced)) => unplaced.with_partitions(tally, self.filled_in(range)),
            None => Counts::of(tally),
        });
        self.input
            .gate
            .as_ref()?
            .objection(&self.input.dataset, counts)
    }

    pub(crate) fn has_unplaced_findings(&self) -> bool {
        self.unplaced.is_some_and(Counts::has_findings)
    }

    /// Given that its check has new verdicts, whether one that its gate acts on may have flipped since a job read these
    /// versions.
    pub(crate) fn has_flip_since(&self, read: &Inputs, range: Option<Window>) -> bool {
        let Some(gate) = self
            .input
            .gate
            .as_ref()
            .filter(|gate| gate.on_failure != OnFailure::Warn)
        else {
            return false;
        };
        let (Some(flips), Some(&version)) = (self.flips, read.get(&gate.check)) else {
            return true;
        };
        match range {
            Some(range) => {
                let mut partitions = self.filled_in(range).iter();
                partitions
                    .any(|partition| flips.any_in_partition_after(partition.window.from, version))
            }
            None => flips.any_after(version),
        }
    }
}
