//! What is due and what waits.

use plimsoll_contract::{Timestamp, Work};
use plimsoll_graph::{Action, Decision, Need, Node};
use schemars::JsonSchema;
use serde::Serialize;

use crate::words::{code, holdings, ignored_change};
use crate::{Survey, standing};

const IGNORED: &str = "ignored";

/// What the plan says of a node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DecisionReport {
    /// The node.
    pub node: String,
    /// The partition, if it is said of only one.
    pub partition: Option<String>,
    /// `current`, `due`, `idle`, `waiting`, `running`, `blocked`, `paused`, `failed`, `outdated` or
    /// `ignored`.
    pub state: &'static str,
    /// Why.
    pub reason: String,
    /// Why it is paused, as a code.
    pub code: Option<String>,
    /// The node that holds it up.
    pub waits_for: Option<String>,
    /// When time alone changes that.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub due_at: Option<Timestamp>,
}

impl DecisionReport {
    /// The report of a decision.
    pub fn of(decision: &Decision) -> Self {
        let Decision {
            node,
            action,
            reason,
            waits_for,
            due_at,
            ..
        } = decision;
        Self {
            node: node.clone(),
            partition: None,
            state: standing(action),
            reason: reason.clone(),
            code: code(action),
            waits_for: waits_for.clone(),
            due_at: *due_at,
        }
    }
}

/// A node, or one of its partitions, that is not up to date.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanEntry {
    /// The node.
    pub node: String,
    /// The partition.
    pub partition: Option<String>,
    /// As a decision's.
    pub state: &'static str,
    /// Why.
    pub reason: String,
    /// Why it is paused, as a code.
    pub code: Option<String>,
    /// The node that holds it up.
    pub waits_for: Option<String>,
    /// When it falls due.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub due_at: Option<Timestamp>,
    /// When it last succeeded.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub last_processed_at: Option<Timestamp>,
    /// The upstream change behind it.
    pub change: Option<Change>,
    /// The invalidation rule that was applied.
    pub rule: Option<String>,
}

/// A change to an input.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// The input.
    pub dataset: String,
    /// Its partition.
    pub partition: Option<String>,
    /// When it was committed.
    #[schemars(with = "crate::schema::Time")]
    pub at: Timestamp,
}

/// What is due and what waits.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanReport {
    /// What is due.
    pub runs: Vec<PlanEntry>,
    /// What waits.
    pub waiting: Vec<PlanEntry>,
    /// What has changes that the rule `never` ignores.
    pub ignored: Vec<PlanEntry>,
}

impl Survey {
    /// The plan, partition by partition.
    pub fn report(&self) -> PlanReport {
        let each = self.plan.dag.nodes().iter().zip(&self.plan.decisions);
        let all = each.flat_map(|(node, decision)| entries(self, node, decision));
        let (runs, rest): (Vec<_>, Vec<_>) = all.partition(|entry| entry.state == "due");
        let (ignored, waiting) = rest.into_iter().partition(|entry| entry.state == IGNORED);
        PlanReport {
            runs,
            waiting,
            ignored,
        }
    }
}

fn entries(survey: &Survey, node: &Node, decision: &Decision) -> Vec<PlanEntry> {
    let plan = &survey.plan;
    let state = survey.state(&node.name);
    let failures = survey.failures(&node.name);
    let change = |dataset: &str, partition: Option<Timestamp>, at| {
        let calendar = plan
            .dag
            .node(dataset)
            .and_then(|own| own.partitioning.as_ref())
            .map(|own| &own.calendar);
        Change {
            dataset: dataset.into(),
            partition: calendar
                .zip(partition)
                .map(|(calendar, start)| calendar.name(start)),
            at,
        }
    };
    let next = if let Action::Run(spec) = &decision.action {
        spec.scope.partition.as_ref()
    } else {
        None
    };
    let whole = PlanEntry {
        node: node.name.clone(),
        partition: next.map(|own| own.name.clone()),
        state: standing(&decision.action),
        reason: decision.reason.clone(),
        code: code(&decision.action),
        waits_for: decision.waits_for.clone(),
        due_at: decision.due_at,
        last_processed_at: state.last_success.as_ref().and_then(|job| job.ended_at),
        change: state
            .stale
            .first()
            .map(|stale| change(&stale.input, None, stale.since)),
        rule: None,
    };
    let mut changes = survey.ignored_changes(node, decision);
    changes.dedup_by_key(|(build, _)| build.map(|build| build.window));
    let ignored = changes.into_iter().map(|(build, stale)| PlanEntry {
        partition: node
            .builds()
            .zip(build)
            .map(|(cut, build)| cut.calendar.name(build.window.from)),
        last_processed_at: build.map(|build| build.at).or(whole.last_processed_at),
        state: IGNORED,
        reason: ignored_change(stale),
        change: Some(change(&stale.input, stale.partition, stale.since)),
        rule: Some("never".into()),
        due_at: None,
        ..whole.clone()
    });
    // Nothing is due for these, so the plan itself does not mention them.
    let failed = failures
        .iter()
        .filter(|_| decision.action == Action::UpToDate)
        .map(|failure| PlanEntry {
            partition: failure.partition.clone(),
            state: standing(&Action::Failed),
            reason: failure.reason.clone(),
            ..whole.clone()
        });
    let Some(calendar) = node.builds().map(|own| &own.calendar) else {
        let entry = match decision.action {
            Action::UpToDate => holdings(plan, decision).map(|reason| PlanEntry {
                state: "waiting",
                reason,
                ..whole.clone()
            }),
            _ => Some(whole.clone()),
        };
        return entry.into_iter().chain(failed).chain(ignored).collect();
    };
    let is_pending = |window| {
        decision
            .partitions
            .binary_search_by_key(&window, |own| own.window)
            .is_ok()
    };
    let is_told = match decision.action {
        Action::Run(_) => next.is_some_and(|own| is_pending(own.window)),
        Action::NotDue | Action::Wait => !decision.partitions.is_empty(),
        _ => decision.action == Action::UpToDate,
    };
    let pending = decision.partitions.iter().map(|own| {
        let mut entry = PlanEntry {
            partition: Some(calendar.name(own.window.from)),
            reason: own.reason(&plan.dag, node),
            code: None,
            ..whole.clone()
        };
        (entry.due_at, entry.last_processed_at) = (own.due_at, own.built_at);
        if let Need::Changed {
            input,
            partition,
            since,
            rule,
        } = own.need
        {
            (entry.change, entry.rule) = (
                Some(change(&node.inputs[input].dataset, partition, since)),
                Some(rule.to_string()),
            );
        }
        entry.state = match (own.is_due, &decision.action) {
            (true, Action::Run(_)) => "due",
            (false, _) if matches!(own.need, Need::Gate(_)) => "blocked",
            _ => "waiting",
        };
        if let Some(failure) = failures
            .iter()
            .find(|failure| failure.work == Work::Partition(own.window))
        {
            entry.reason = format!("{}; its last job failed: {}", entry.reason, failure.error);
            if entry.state == "waiting" {
                entry.state = standing(&Action::Failed);
            }
        }
        if decision.action == Action::Wait {
            entry.reason = format!("{}; it {}", entry.reason, decision.reason);
        }
        entry
    });
    (!is_told)
        .then(|| whole.clone())
        .into_iter()
        .chain(pending)
        .chain(failed)
        .chain(ignored)
        .collect()
}
