//! The graph, as it is drawn.

use plimsoll_contract::Timestamp;
use plimsoll_graph::{Action, Decision, Node, Pause};
use plimsoll_runtime::Product;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Departed, Health, Issue, JobReport, Survey};

/// The graph, with the health of each node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Flow {
    /// In dependency order.
    pub nodes: Vec<Card>,
    /// Each from a dataset to its reader.
    pub edges: Vec<Edge>,
    /// The nodes that have left the project, and whose state is still stored.
    pub departed: Vec<Departed>,
}

/// A node at a glance.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Card {
    /// Its name.
    pub node: String,
    /// The key that names its handler.
    pub kind: String,
    /// `sources`, `models`, `functions` or `destinations`.
    pub lane: &'static str,
    /// Where it delivers to.
    pub target: Option<String>,
    /// What makes it due.
    pub trigger: String,
    /// As a decision's.
    pub state: &'static str,
    /// Why.
    pub reason: String,
    /// How it is.
    pub health: Health,
    /// The worst first.
    pub issues: Vec<Issue>,
    /// Whether it has an active job, or has been asked to run.
    pub syncing: bool,
    /// Whether someone has paused it.
    pub resumable: bool,
    /// Those that it has, judges or has delivered.
    pub rows: Option<u64>,
    /// How far it is complete.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub complete_through: Option<Timestamp>,
    /// Its latest job.
    pub last_job: Option<JobReport>,
}

/// An input.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Edge {
    /// The dataset.
    pub from: String,
    /// Its reader.
    pub to: String,
    /// `block`, `quarantine` or `warn`.
    pub gate: Option<String>,
    /// The gate's check.
    pub check: Option<String>,
}

impl Survey {
    /// The graph.
    pub fn flow(&self) -> Flow {
        let nodes = self.plan.dag.nodes();
        let inputs = nodes
            .iter()
            .flat_map(|node| node.inputs.iter().map(move |input| (node, input)));
        let edges = inputs
            .filter(|(_, input)| self.plan.dag.place(&input.dataset).is_some())
            .map(|(node, input)| Edge {
                from: input.dataset.clone(),
                to: node.name.clone(),
                gate: input
                    .gate
                    .as_ref()
                    .map(|gate| format!("{:?}", gate.on_failure).to_lowercase()),
                check: input.gate.as_ref().map(|gate| gate.check.clone()),
            });
        Flow {
            nodes: nodes
                .iter()
                .zip(&self.plan.decisions)
                .map(|(node, decision)| self.card(node, decision))
                .collect(),
            edges: edges.collect(),
            departed: self.departed(),
        }
    }

    fn card(&self, node: &Node, decision: &Decision) -> Card {
        let (name, state, (health, issues)) =
            (&node.name, self.state(&node.name), self.health(decision));
        let (kind, target) = (
            self.project.kind(name).unwrap_or_default(),
            self.project.target(name),
        );
        let lane = match self.project.product(name) {
            _ if target.is_some() => "destinations",
            _ if kind == "model" => "models",
            Some(Product::Table(_)) if node.is_source => "sources",
            _ => "functions",
        };
        let step = self.step(decision);
        Card {
            node: name.clone(),
            kind: kind.into(),
            lane,
            target,
            trigger: match node.trigger.follows_upstream() {
                true if node.takes_pushes => "on push".into(),
                true if node.is_source => "on change".into(),
                _ => node.trigger.to_string(),
            },
            state: step.state,
            reason: step.reason,
            health,
            issues,
            syncing: state.active_jobs().next().is_some()
                || state.agenda.request.is_some() && matches!(decision.action, Action::Run(_)),
            resumable: decision.action == Action::Paused(Pause::Ordered),
            rows: self.rows(name),
            complete_through: decision.completeness.as_ref().and_then(|own| own.time()),
            last_job: state.latest().map(JobReport::of),
        }
    }
}
