//! Lists what is due, what waits and what is ignored, with one entry for each partition.
//!
//! An input's *invalidation rule* says what a change to it causes to be rebuilt. Under the rule
//! `never`, a change is *ignored*.

use plimsoll_contract::{Timestamp, WorkUnit};
use plimsoll_graph::{Action, Decision, Node, PendingPartition, PendingReason};
use plimsoll_invalidation::Calendar;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{FailureReport, Survey, action_state_name, phrases};

/// The work that is due, waits or is ignored.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanReport {
    /// The nodes and partitions that are due.
    pub runs: Vec<PlanEntry>,
    /// The nodes and partitions that are not up to date, and cannot run now.
    pub waiting: Vec<PlanEntry>,
    /// The nodes and partitions that lack changes which the invalidation rule `never` ignores.
    pub ignored: Vec<PlanEntry>,
}

/// A node, or one of its partitions, that is not up to date.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanEntry {
    /// The node's name.
    pub node: String,
    /// The partition's name, if the entry is about one.
    pub partition: Option<String>,
    /// `due`, `idle`, `waiting`, `running`, `blocked`, `paused`, `failed` or `ignored`.
    pub state: &'static str,
    /// Why the node or partition is in that state.
    pub reason: String,
    /// For a paused node, a code that says why.
    pub code: Option<String>,
    /// The node that this one waits for.
    pub waits_for: Option<String>,
    /// When the node or partition becomes due.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub due_at: Option<Timestamp>,
    /// When the node last succeeded, or the partition was last built.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub last_processed_at: Option<Timestamp>,
    /// The upstream change that has made it out of date.
    pub change: Option<InputChange>,
    /// The invalidation rule that was applied to the change.
    pub rule: Option<String>,
}

/// A change to one of a node's inputs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Change")]
#[non_exhaustive]
pub struct InputChange {
    /// The name of the input.
    pub dataset: String,
    /// The name of the input's partition that changed.
    pub partition: Option<String>,
    /// When the change was committed.
    #[schemars(with = "crate::schema::Time")]
    pub at: Timestamp,
}

impl Survey {
    /// Returns the plan, partition by partition.
    pub fn plan_report(&self) -> PlanReport {
        let mut report = PlanReport::default();
        for (node, decision) in self.nodes_with_decisions() {
            let node_plan = NodePlan {
                survey: self,
                node,
                decision,
                failures: self.failures(&node.name),
            };
            for entry in node_plan.planned_entries() {
                if entry.state == "due" {
                    report.runs.push(entry);
                } else {
                    report.waiting.push(entry);
                }
            }
            report.waiting.extend(node_plan.failure_entries());
            report.ignored.extend(node_plan.ignored_entries());
        }
        report
    }
}

/// Builds the entries of one node.
struct NodePlan<'a> {
    survey: &'a Survey,
    node: &'a Node,
    decision: &'a Decision,
    failures: Vec<FailureReport>,
}

impl NodePlan<'_> {
    /// Returns the entries for the work that the planner knows of, whether or not it is due.
    fn planned_entries(&self) -> Vec<PlanEntry> {
        let Some(partitioning) = self.node.job_partitioning() else {
            return self.unpartitioned_entry().into_iter().collect();
        };

        let mut entries = Vec::new();
        if !self.is_explained_by_partitions() {
            entries.push(self.node_entry());
        }
        for pending in &self.decision.partitions {
            entries.push(self.partition_entry(pending, &partitioning.calendar));
        }
        entries
    }

    fn unpartitioned_entry(&self) -> Option<PlanEntry> {
        if self.decision.action != Action::UpToDate {
            return Some(self.node_entry());
        }
        let reason = phrases::held_inputs(&self.survey.plan, self.decision)?;
        Some(PlanEntry {
            state: "waiting",
            reason,
            ..self.node_entry()
        })
    }

    /// Whether an entry for the whole node would add nothing to those of its pending partitions.
    fn is_explained_by_partitions(&self) -> bool {
        let pending = &self.decision.partitions;
        match &self.decision.action {
            Action::Run(spec) => spec.scope.partition.as_ref().is_some_and(|next| {
                let found = pending.binary_search_by_key(&next.window, |pending| pending.window);
                found.is_ok()
            }),
            Action::NotDue | Action::Wait => !pending.is_empty(),
            Action::UpToDate => true,
            _ => false,
        }
    }

    /// Returns the entry for the node as a whole, on which all of its other entries are based.
    fn node_entry(&self) -> PlanEntry {
        let decision = self.decision;
        let state = self.survey.state(&self.node.name);
        let first_change = state.pending_changes.first();
        let next_partition = match &decision.action {
            Action::Run(spec) => spec.scope.partition.as_ref(),
            _ => None,
        };
        PlanEntry {
            node: self.node.name.clone(),
            partition: next_partition.map(|partition| partition.name.clone()),
            state: action_state_name(&decision.action),
            reason: decision.reason.clone(),
            code: phrases::pause_code(&decision.action),
            waits_for: decision.waits_for.clone(),
            due_at: decision.due_at,
            last_processed_at: state.last_success.as_ref().and_then(|job| job.ended_at),
            change: first_change
                .map(|change| self.input_change(&change.input, None, change.changed_at)),
            rule: None,
        }
    }

    fn partition_entry(&self, pending: &PendingPartition, calendar: &Calendar) -> PlanEntry {
        let state = if pending.is_due && matches!(self.decision.action, Action::Run(_)) {
            "due"
        } else if !pending.is_due && matches!(pending.reason, PendingReason::GateShut(_)) {
            "blocked"
        } else {
            "waiting"
        };
        let mut entry = PlanEntry {
            partition: Some(calendar.partition_name(pending.window.from)),
            state,
            reason: pending.describe(&self.survey.plan.dag, self.node),
            code: None,
            due_at: pending.due_at,
            last_processed_at: pending.built_at,
            ..self.node_entry()
        };

        if let PendingReason::Changed {
            input,
            partition,
            since,
            rule,
        } = pending.reason
        {
            let dataset = &self.node.inputs[input].dataset;
            entry.change = Some(self.input_change(dataset, partition, since));
            entry.rule = Some(rule.to_string());
        }

        let work = WorkUnit::Partition(pending.window);
        if let Some(failure) = self.failures.iter().find(|failure| failure.work == work) {
            entry.reason += &format!("; its last job failed: {}", failure.error);
            if entry.state == "waiting" {
                entry.state = "failed";
            }
        }
        if self.decision.action == Action::Wait {
            entry.reason += &format!("; it {}", self.decision.reason);
        }
        entry
    }

    /// Returns entries for the failures of a node that has nothing due, since the planner does not
    /// mention those.
    fn failure_entries(&self) -> Vec<PlanEntry> {
        if self.decision.action != Action::UpToDate {
            return Vec::new();
        }
        let entries = self.failures.iter().map(|failure| PlanEntry {
            partition: failure.partition.clone(),
            state: "failed",
            reason: failure.reason.clone(),
            ..self.node_entry()
        });
        entries.collect()
    }

    /// Returns an entry for the first ignored change of each partition, or of the whole node.
    fn ignored_entries(&self) -> Vec<PlanEntry> {
        let mut changes = self.survey.ignored_changes(self.node, self.decision);
        changes.dedup_by_key(|ignored| ignored.build.map(|build| build.window));

        let mut entries = Vec::new();
        for ignored in changes {
            let change = ignored.change;
            let mut entry = PlanEntry {
                partition: ignored.partition_name(self.node),
                state: "ignored",
                reason: phrases::ignored_change(change),
                due_at: None,
                change: Some(self.input_change(&change.input, change.partition, change.changed_at)),
                rule: Some("never".into()),
                ..self.node_entry()
            };
            if let Some(build) = ignored.build {
                entry.last_processed_at = Some(build.planned_at);
            }
            entries.push(entry);
        }
        entries
    }

    fn input_change(
        &self,
        dataset: &str,
        partition_start: Option<Timestamp>,
        changed_at: Timestamp,
    ) -> InputChange {
        let mut partition = None;
        if let Some(start) = partition_start
            && let Some(producer) = self.survey.plan.dag.node(dataset)
            && let Some(partitioning) = &producer.partitioning
        {
            partition = Some(partitioning.calendar.partition_name(start));
        }
        InputChange {
            dataset: dataset.into(),
            partition,
            at: changed_at,
        }
    }
}
