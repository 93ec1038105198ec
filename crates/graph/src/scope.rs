//! Which part of its inputs a job is to read.

use plimsoll_contract::{Partition, Provisional, Scope, View, Window};
use plimsoll_invalidation::Policy;

use crate::Need;
use crate::wish::Subject;

impl Subject<'_> {
    pub(crate) fn scope(&self, partition: Option<Window>) -> Scope {
        let mut scope = Scope::default();
        for feed in &self.feeds {
            let (name, check) = (
                &feed.input.dataset,
                feed.input.gate.as_ref().map(|gate| &gate.check),
            );
            scope
                .ranges
                .extend(partition.and_then(|window| Some((name.clone(), feed.range(window)?))));
            scope
                .horizons
                .extend(feed.horizon.map(|horizon| (name.clone(), horizon)));
            scope.completeness.extend(
                self.node
                    .counting
                    .is_asked
                    .then(|| (name.clone(), feed.completeness.clone())),
            );
            let rules = check
                .and_then(|check| self.dag.node(check))
                .filter(|_| feed.horizon.is_some());
            scope
                .rules
                .extend(rules.map(|check| (name.clone(), check.logic.clone())));
            if let (Some(gate), Some(_)) = (&feed.input.gate, partition) {
                scope.gates.insert(name.clone(), gate.mode());
            }
            if partition.is_some() || *feed.policy() != Policy::Always {
                scope.watched.extend(
                    [name]
                        .into_iter()
                        .chain(check)
                        .map(|dataset| (dataset.clone(), name.clone())),
                );
            }
        }
        if let Some(last) = self
            .state
            .last_success
            .as_ref()
            .filter(|_| !scope.horizons.is_empty())
        {
            let mut own = View::default();
            (own.inputs, own.horizons) =
                (last.spec.inputs.clone(), last.spec.scope.horizons.clone());
            own.rules.clone_from(&last.spec.scope.rules);
            scope.sent = last.outcome.sent.iter().cloned().chain([own]).collect();
            scope.sent.dedup();
        }
        scope.partition = partition.zip(self.node.builds()).map(|(window, own)| {
            let reasons = [
                (self.now < window.to, Provisional::Open),
                (!self.is_complete(window), Provisional::Incomplete),
            ];
            let provisional = reasons
                .into_iter()
                .find_map(|(holds, reason)| holds.then_some(reason));
            let mut partition = Partition::new(
                own.calendar.name(window.from),
                window,
                own.calendar.to_string(),
                provisional,
            );
            partition.is_vacant = self.lacking(window).is_some()
                || self
                    .build_of(window)
                    .is_some_and(|build| self.is_cut_off(build));
            partition
        });
        // A partition's job gets the node no further while another is pending, or may yet hold rows back.
        let is_last = partition.is_none_or(|window| {
            scope.horizons.is_empty()
                && self
                    .backlog
                    .pending
                    .iter()
                    .all(|other| other.window == window || other.need == Need::OlderLogic)
        });
        scope.reaches = self.inherited.clone().filter(|_| is_last);
        scope
    }
}
