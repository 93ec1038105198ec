//! Which inputs have changed since a node's last success, and when each change makes it due.
//!
//! Most changes make the reader due at once. An input's *policy*, which is its `invalidate` option,
//! may delay or ignore a change, and an input that holds rows back has changed only when it
//! releases more. A node that runs once for each partition follows the rules in
//! [`partitions`](super::partitions) instead.

use std::collections::HashSet;

use plimsoll_contract::{Job, Timestamp, Version};
use plimsoll_invalidation::AppliedRule;

use super::InputVersions;
use super::context::NodeContext;
use super::input_state::InputState;
use crate::Trigger;

/// A change to an input, or to a gate's check, that the node has not processed and will not ignore.
pub(super) struct InputChange<'a> {
    /// The name of the dataset that changed.
    pub(super) name: &'a str,
    /// When the change makes the node due.
    pub(super) due_at: Timestamp,
    /// How a policy arrived at that time, if one did.
    policy: Option<AppliedPolicy>,
}

struct AppliedPolicy {
    changed_at: Timestamp,
    rule: AppliedRule,
}

impl InputChange<'_> {
    /// Says when the input changed and which rule applies, if a policy decided about the change.
    pub(super) fn describe_policy(&self) -> Option<String> {
        let AppliedPolicy { changed_at, rule } = self.policy.as_ref()?;
        Some(format!(
            "{} changed at {changed_at:.0}; the rule is `{rule}`",
            self.name
        ))
    }
}

impl<'a> NodeContext<'a> {
    /// Iterates over the changes since the job `success` that are not ignored.
    pub(super) fn input_changes(&self, success: &Job) -> impl Iterator<Item = InputChange<'a>> {
        let upstream = self.upstream_versions.iter();
        upstream.filter_map(move |&(name, version)| self.change_to(name, version, success))
    }

    /// Returns the change to one dataset directly upstream, which is now at `version`.
    fn change_to(&self, name: &'a str, version: Version, success: &Job) -> Option<InputChange<'a>> {
        let due_at_once = InputChange {
            name,
            due_at: self.now,
            policy: None,
        };
        let has_new_version = success.spec.inputs.get(name) != Some(&version);

        let Some(input) = self.delaying_input_for(name) else {
            return has_new_version.then_some(due_at_once);
        };

        if let Some(released) = input.released_version
            && input.name() == name
        {
            // A new version changes nothing for the reader until its rows are released.
            if success.spec.scope.released_versions.get(name) == Some(&released) {
                return None;
            }
            // Rows that have already waited for completeness do not wait for the policy too.
            if success.outcome.withheld.until_complete.contains_key(name) {
                return Some(due_at_once);
            }
        } else {
            if !has_new_version {
                return None;
            }
            // No policy may delay a verdict whose status has flipped, or the reader would keep a
            // row that now fails.
            let is_check = input.options.gate_check() == Some(name);
            if is_check && input.may_have_flipped_since(&success.spec.inputs, None) {
                return Some(due_at_once);
            }
        }
        self.change_under_policy(name, input, success)
    }

    /// Finds the input with a policy or a hold that reads the named dataset, or is gated by it.
    fn delaying_input_for(&self, name: &str) -> Option<&InputState<'a>> {
        let mut inputs = self
            .delaying_inputs
            .iter()
            .map(|&index| &self.inputs[index]);
        inputs.find(|input| input.name() == name || input.options.gate_check() == Some(name))
    }

    /// Asks the input's policy about its first unprocessed change. `None` means that it is ignored.
    fn change_under_policy(
        &self,
        name: &'a str,
        input: &InputState<'_>,
        success: &Job,
    ) -> Option<InputChange<'a>> {
        let changes = self
            .state
            .pending_changes
            .iter()
            .filter(|change| change.input == input.name());
        let recorded_at = changes.map(|change| change.changed_at).min();

        // The store records changes only for an input that had a policy when the last job ran. If
        // the policy is newer, the change is taken to be as old as it can be.
        let changed_at = recorded_at.or(success.ended_at)?;
        let decision = input.policy().evaluate(changed_at, None, self.now);

        Some(InputChange {
            name,
            due_at: decision.due_at?,
            policy: recorded_at.map(|changed_at| AppliedPolicy {
                changed_at,
                rule: decision.rule,
            }),
        })
    }

    /// Iterates over the datasets directly upstream whose versions differ from these, whatever
    /// their policies.
    pub(super) fn changed_since(&self, previous: &InputVersions) -> impl Iterator<Item = &'a str> {
        self.upstream_versions
            .iter()
            .filter(move |(name, version)| previous.get(*name) != Some(version))
            .map(|(name, _)| *name)
    }

    /// Under the trigger `all_upstreams`, returns an input that has no new data yet.
    ///
    /// New verdicts at an input's gate count as new data. A view has none of its own to wait for.
    pub(super) fn input_without_new_data(&self, previous: &InputVersions) -> Option<&'a str> {
        if !matches!(self.node.trigger, Trigger::AllUpstreams) {
            return None;
        }
        let changed: HashSet<&str> = self.changed_since(previous).collect();
        for input in &self.inputs {
            let has_new_rows = changed.contains(input.name());
            let has_new_verdicts = input
                .options
                .gate_check()
                .is_some_and(|check| changed.contains(check));
            if !has_new_rows && !has_new_verdicts && !input.producer.is_view {
                return Some(input.name());
            }
        }
        None
    }
}

/// Says that these datasets have changed, as in `orders, customers changed`.
pub(super) fn describe_changed(names: &[&str]) -> String {
    format!("{} changed", names.join(", "))
}
