//! What is due and what waits.

use plimsoll_contract::{NodeState, Stale, Timestamp};
use plimsoll_graph::{Action, Decision, Need, Node};
use plimsoll_runtime::Plan;
use schemars::JsonSchema;
use serde::Serialize;

use crate::words::{code, holdings};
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
    /// `current`, `due`, `idle`, `waiting`, `running`, `blocked`, `paused`, `failed` or `ignored`.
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
        let Decision { node, action, reason, waits_for, due_at, .. } = decision;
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
        let all =
            each.flat_map(|(node, decision)| entries(&self.plan, node, decision, self.state(&node.name)));
        let (runs, rest): (Vec<_>, Vec<_>) = all.partition(|entry| entry.state == "due");
        let (ignored, waiting) = rest.into_iter().partition(|entry| entry.state == IGNORED);
        PlanReport { runs, waiting, ignored }
    }
}

fn entries(plan: &Plan, node: &Node, decision: &Decision, state: &NodeState) -> Vec<PlanEntry> {
    let change = |dataset: &str, partition: Option<Timestamp>, at| {
        let calendar =
            plan.dag.node(dataset).and_then(|own| own.partitioning.as_ref()).map(|own| &own.calendar);
        Change {
            dataset: dataset.into(),
            partition: calendar.zip(partition).map(|(calendar, start)| calendar.name(start)),
            at,
        }
    };
    let next = if let Action::Run(spec) = &decision.action { spec.scope.partition.as_ref() } else { None };
    let whole = PlanEntry {
        node: node.name.clone(),
        partition: next.map(|own| own.name.clone()),
        state: standing(&decision.action),
        reason: decision.reason.clone(),
        code: code(&decision.action),
        waits_for: decision.waits_for.clone(),
        due_at: decision.due_at,
        last_processed_at: state.last_success.as_ref().and_then(|job| job.ended_at),
        change: state.stale.first().map(|stale| change(&stale.input, None, stale.since)),
        rule: None,
    };
    let ignored = |partition, last_processed_at, stale: &Stale| PlanEntry {
        partition,
        last_processed_at,
        state: IGNORED,
        reason: format!("{} changed at {:.0}; the rule is `never`", stale.input, stale.since),
        change: Some(change(&stale.input, stale.partition, stale.since)),
        rule: Some("never".into()),
        due_at: None,
        ..whole.clone()
    };
    let Some(calendar) = node.builds().map(|own| &own.calendar) else {
        return match decision.action {
            Action::UpToDate if let Some(reason) = holdings(plan, decision) => {
                vec![PlanEntry { state: "waiting", reason, ..whole }]
            }
            Action::UpToDate => {
                Vec::from_iter(state.stale.first().map(|stale| ignored(None, whole.last_processed_at, stale)))
            }
            _ => vec![whole],
        };
    };
    let is_pending = |window| decision.partitions.binary_search_by_key(&window, |own| own.window).is_ok();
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
        if let Need::Changed { input, partition, since, rule } = own.need {
            (entry.change, entry.rule) =
                (Some(change(&node.inputs[input].dataset, partition, since)), Some(rule.to_string()));
        }
        entry.state = match (own.is_due, &decision.action) {
            (true, Action::Run(_)) => "due",
            (false, _) if matches!(own.need, Need::Gate(_)) => "blocked",
            _ => "waiting",
        };
        let last = state
            .last
            .as_ref()
            .filter(|job| job.spec.scope.partition.as_ref().is_some_and(|built| built.window == own.window));
        if let Some(error) = last.and_then(|job| job.failure()) {
            entry.reason = format!("{}; its last job failed: {error}", entry.reason);
        }
        if decision.action == Action::Wait {
            entry.reason = format!("{}; it {}", entry.reason, decision.reason);
        }
        entry
    });
    let unheeded = state.builds.iter().filter(|build| {
        !is_pending(build.window)
            && node.paused.is_none()
            && node.builds().is_some_and(|own| own.start <= Some(build.window.from))
    });
    let unheeded = unheeded.filter_map(|build| {
        Some(ignored(Some(calendar.name(build.window.from)), Some(build.at), build.stale.first()?))
    });
    (!is_told).then(|| whole.clone()).into_iter().chain(pending).chain(unheeded).collect()
}
