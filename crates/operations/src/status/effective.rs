//! A node's *effective* state: the planner's decision, corrected by what is unresolved.
//!
//! The planner only says what to do next. To it a node is up to date even though a failure is
//! unresolved, rows are held back, or a change is ignored. Reports must not say that.

use plimsoll_contract::Timestamp;
use plimsoll_graph::{Action, Decision, Node};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Survey, action_state_name, counted, phrases, reason_with_pause_code};

/// The warnings of this many partitions are given in full. The other partitions are counted.
const MAX_LISTED_PARTITIONS: usize = 5;

/// The state of a node, and the reason for it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DecisionReport {
    /// The node's name.
    pub node: String,
    /// The partition's name, if the state is that of one partition.
    pub partition: Option<String>,
    /// `current`, `due`, `idle`, `waiting`, `running`, `blocked`, `paused`, `failed` or `outdated`.
    pub state: &'static str,
    /// Why the node is in that state.
    pub reason: String,
    /// For a paused node, a code that says why.
    pub code: Option<String>,
    /// The node that this one waits for.
    pub waits_for: Option<String>,
    /// When the state will change, if nothing happens but that time passes.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub due_at: Option<Timestamp>,
}

impl From<&Decision> for DecisionReport {
    fn from(decision: &Decision) -> Self {
        Self {
            node: decision.node.clone(),
            partition: None,
            state: action_state_name(&decision.action),
            reason: decision.reason.clone(),
            code: phrases::pause_code(&decision.action),
            waits_for: decision.waits_for.clone(),
            due_at: decision.due_at,
        }
    }
}

/// A node that has left the project file, and whose state is still stored.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Departed")]
#[non_exhaustive]
pub struct DepartedReport {
    /// The name that the state is stored under.
    pub node: String,
    /// The nodes that may not run until that state is renamed or dropped.
    pub holds: Vec<String>,
    /// What to do about it.
    pub advice: String,
}

impl Survey {
    /// Returns the planner's decision about a node, corrected by what is unresolved.
    pub(crate) fn effective_decision(&self, decision: &Decision) -> DecisionReport {
        let name = &decision.node;
        let mut report = DecisionReport::from(decision);
        let is_up_to_date = decision.action == Action::UpToDate;
        if !is_up_to_date && !matches!(decision.action, Action::NotDue | Action::Failed) {
            return report;
        }

        if let Some(failure) = self.failures(name).pop() {
            report.state = "failed";
            report.partition = failure.partition;
            report.reason = failure.reason;
        } else if let Some(hold) = self.stream_hold(name) {
            report.state = "failed";
            report.reason = hold;
        } else if is_up_to_date && let Some(ignored) = self.ignored_by_input(name).first() {
            report.state = "outdated";
            report.reason.clone_from(&ignored.reason);
        } else if is_up_to_date && let Some(held) = phrases::held_inputs(&self.plan, decision) {
            report.state = "waiting";
            report.reason = held;
        }
        report
    }

    /// Says why the results of a node's last success are out of date, if they are.
    pub(crate) fn outdated_reason(&self, decision: &Decision) -> Option<String> {
        let effective = self.effective_decision(decision);
        match decision.action {
            Action::Paused(pause) if pause.is_error() => Some(reason_with_pause_code(decision)),
            Action::Failed => Some(format!(
                "its last job did not succeed: {}",
                effective.reason
            )),
            _ if effective.state == "current" => None,
            _ => Some(effective.reason),
        }
    }

    /// Returns a sentence for each way in which a node lacks data, although nothing may be due.
    pub(crate) fn shortfalls(&self, decision: &Decision) -> Vec<String> {
        let agenda = &self.state(&decision.node).agenda;
        let mut shortfalls = Vec::new();
        for ignored in self.ignored_by_input(&decision.node) {
            shortfalls.push(ignored.to_string());
        }
        for stream in agenda.failing_streams.keys() {
            shortfalls.push(format!("the stream `{stream}` is failing"));
        }
        shortfalls.extend(agenda.backfill_gap().map(phrases::stopped_backfill));
        shortfalls.extend(phrases::held_inputs(&self.plan, decision));
        shortfalls
    }

    /// Returns the warnings of the jobs that made a node's current output. The warning of a
    /// partition starts with its name.
    pub(crate) fn warnings(&self, node: &Node) -> Vec<String> {
        let state = self.state(&node.name);
        let mut warnings = Vec::new();

        if let Some(partitioning) = node.job_partitioning() {
            let builds = state.builds.iter();
            let mut builds = builds.filter(|build| !build.warnings.is_empty());
            for build in builds.by_ref().take(MAX_LISTED_PARTITIONS) {
                let partition = partitioning.calendar.partition_name(build.window.from);
                for warning in &build.warnings {
                    warnings.push(format!("{partition}: {warning}"));
                }
            }
            let remaining_count = builds.count() as u64;
            if remaining_count > 0 {
                let partitions = counted(remaining_count, "more partition");
                warnings.push(format!("warnings in {partitions}"));
            }
        }

        // Without warnings of partitions, those of the last success are used. That also serves a
        // store of format 1, which kept no warnings for each partition.
        if warnings.is_empty()
            && let Some(job) = &state.last_success
        {
            warnings.clone_from(&job.outcome.warnings);
        }
        warnings
    }

    /// Returns the nodes that have left the project file, and whose state is still stored.
    pub fn departed(&self) -> Vec<DepartedReport> {
        let reports = self.plan.departed.iter().map(|departed| DepartedReport {
            node: departed.node.clone(),
            holds: departed.held_nodes.clone(),
            advice: departed.advice(),
        });
        reports.collect()
    }
}
