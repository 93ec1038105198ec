//! The project's graph with the health of each node, which the web console draws.

use plimsoll_contract::{Completeness, Timestamp};
use plimsoll_graph::{Action, Decision, Node, Pause};
use plimsoll_handler::Product;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{DepartedReport, Health, Issue, JobReport, Survey};

/// The project's graph, with the health of each node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Flow")]
#[non_exhaustive]
pub struct HealthGraph {
    /// The nodes, in dependency order.
    pub nodes: Vec<NodeSummary>,
    /// The edges, each from a dataset to a node that reads it.
    pub edges: Vec<InputEdge>,
    /// The nodes that have left the project, and whose state is still stored.
    pub departed: Vec<DepartedReport>,
}

/// A summary of one node's state and health.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Card")]
#[non_exhaustive]
pub struct NodeSummary {
    /// The node's name.
    pub node: String,
    /// The key that names the node's handler, such as `source`.
    pub kind: String,
    /// The group that the node is drawn in: `sources`, `models`, `functions` or `destinations`.
    pub lane: &'static str,
    /// For a destination, where it delivers to.
    pub target: Option<String>,
    /// What makes the node due, such as a schedule.
    pub trigger: String,
    /// `current`, `due`, `idle`, `waiting`, `running`, `blocked`, `paused`, `failed` or `outdated`.
    pub state: &'static str,
    /// Why the node is in that state.
    pub reason: String,
    /// The node's health.
    pub health: Health,
    /// What needs attention, the worst first.
    pub issues: Vec<Issue>,
    /// Whether the node has an active job, or has been asked to run.
    pub syncing: bool,
    /// Whether an operator has paused the node, so that `resume` would undo it.
    pub resumable: bool,
    /// The number of rows that the node has, has validated or has delivered.
    pub rows: Option<u64>,
    /// The time through which the node's data is complete.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub complete_through: Option<Timestamp>,
    /// The node's latest job.
    pub last_job: Option<JobReport>,
}

/// An edge from a dataset to a node that reads it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Edge")]
#[non_exhaustive]
pub struct InputEdge {
    /// The name of the dataset.
    pub from: String,
    /// The name of the reader.
    pub to: String,
    /// If the edge has a gate, what that does on a failure: `block`, `quarantine` or `warn`.
    pub gate: Option<String>,
    /// The name of the gate's check.
    pub check: Option<String>,
}

impl Survey {
    /// Returns the graph, with the health of each node. An input that no node produces has no edge.
    pub fn health_graph(&self) -> HealthGraph {
        let mut nodes = Vec::new();
        let mut edges = Vec::new();
        for (node, decision) in self.nodes_with_decisions() {
            nodes.push(self.summarize_node(node, decision));
            for input in &node.inputs {
                if self.plan.dag.node(&input.dataset).is_none() {
                    continue;
                }
                let gate = input.gate.as_ref();
                edges.push(InputEdge {
                    from: input.dataset.clone(),
                    to: node.name.clone(),
                    gate: gate.map(|gate| format!("{:?}", gate.on_failure).to_lowercase()),
                    check: gate.map(|gate| gate.check.clone()),
                });
            }
        }
        HealthGraph {
            nodes,
            edges,
            departed: self.departed(),
        }
    }

    fn summarize_node(&self, node: &Node, decision: &Decision) -> NodeSummary {
        let name = &node.name;
        let state = self.state(name);
        let kind = self.project.kind(name).unwrap_or_default();
        let target = self.project.target(name);
        let lane = match self.project.product(name) {
            _ if target.is_some() => "destinations",
            _ if kind == "model" => "models",
            Some(Product::Table(_)) if node.is_source => "sources",
            _ => "functions",
        };

        let effective = self.effective_decision(decision);
        let issues = self.issues(node, decision);
        let has_active_job = state.active_jobs().next().is_some();
        let is_requested =
            state.agenda.pending_request.is_some() && matches!(decision.action, Action::Run(_));

        NodeSummary {
            node: name.clone(),
            kind: kind.into(),
            lane,
            target,
            trigger: describe_trigger(node),
            state: effective.state,
            reason: effective.reason,
            health: self.health(node, decision, &issues),
            issues,
            syncing: has_active_job || is_requested,
            resumable: decision.action == Action::Paused(Pause::ByOperator),
            rows: self.row_count(name),
            complete_through: decision.completeness.as_ref().and_then(Completeness::time),
            last_job: state.latest_job().map(JobReport::from_job),
        }
    }
}

/// Says what makes a node due. A source has nothing upstream, so it follows pushes or changes.
fn describe_trigger(node: &Node) -> String {
    if node.trigger.follows_upstream() {
        if node.takes_pushes {
            return "on push".into();
        }
        if node.is_source {
            return "on change".into();
        }
    }
    node.trigger.to_string()
}
