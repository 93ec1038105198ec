use std::collections::{BTreeMap, HashMap};

use plimsoll_contract::{Digest, Job, JobSpec, JobStatus, Timestamp, Version};

use crate::{Dag, Node, OnFailure};

/// The state of each node, by name. A node that is missing has never run.
pub type State = HashMap<String, NodeState>;

/// What is known about one node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeState {
    /// The current version of its dataset.
    pub version: Version,
    /// Its latest job.
    pub last: Option<Job>,
    /// Its latest successful job.
    pub last_success: Option<Job>,
    /// Until when its running job holds the lease. `None` if the holder is known to be gone.
    pub lease_until: Option<Timestamp>,
    /// The state of the outside world as just seen, if anyone looked.
    pub observed: Option<Digest>,
    /// Whether a failure of its latest job is to be tried again.
    pub retry: bool,
}

/// What to do about one node, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The node.
    pub node: String,
    /// What to do.
    pub action: Action,
    /// Why, in words that follow the node's name.
    pub reason: String,
}

/// What to do about a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing: its output reflects its inputs and its logic.
    UpToDate,
    /// Start this job.
    Run(JobSpec),
    /// Wait for its running job.
    Running,
    /// Wait for a node upstream.
    Wait,
    /// Nothing, while rows fail a `block` gate.
    Blocked,
    /// Nothing, until its failure is to be tried again.
    Failed,
}

/// Decides for every node, in dependency order.
///
/// A node runs only when everything upstream of it is up to date. That is also what makes a gate fail closed:
/// a check that is up to date has judged the current version of all that it reads, under its current rules.
pub fn plan(dag: &Dag, state: &State, now: Timestamp) -> Vec<Decision> {
    let never_run = NodeState::default();
    let state_of = |name: &str| state.get(name).unwrap_or(&never_run);
    // For each node that is not up to date, what its readers wait for.
    let mut obstacles: HashMap<&str, Obstacle<'_>> = HashMap::new();
    let mut decisions = Vec::with_capacity(dag.nodes().len());
    for node in dag.nodes() {
        let own = state_of(&node.name);
        let upstream = node.upstream();
        let obstacle = upstream
            .iter()
            .filter_map(|input| obstacles.get(input))
            .max_by_key(|obstacle| obstacle.lasting.is_some())
            .copied();
        let (action, reason) = if let Some(job) =
            own.last.as_ref().filter(|_| own.lease_until.is_some_and(|until| until >= now))
        {
            (Action::Running, format!("job {} is running", job.id))
        } else if let Some(Obstacle { node, lasting }) = obstacle {
            (Action::Wait, format!("waits for {node}{}", lasting.unwrap_or_default()))
        } else if let Some(reason) = blocked(node, state_of) {
            (Action::Blocked, reason)
        } else if let Some(error) =
            own.last.as_ref().and_then(|job| job.error.as_ref()).filter(|_| !own.retry)
        {
            (Action::Failed, error.to_string())
        } else {
            let inputs = upstream.iter().map(|&input| (input.to_owned(), state_of(input).version)).collect();
            match due(node, own, &inputs) {
                Some(reason) => {
                    (Action::Run(JobSpec::new(&node.name, node.logic.clone(), inputs, &reason)), reason)
                }
                None => (Action::UpToDate, "up to date".into()),
            }
        };
        let own_obstacle = |lasting| Some(Obstacle { node: &node.name, lasting });
        let for_readers = match action {
            Action::UpToDate => None,
            Action::Wait => obstacle.filter(|obstacle| obstacle.lasting.is_some()).or(own_obstacle(None)),
            Action::Failed => own_obstacle(Some(", which failed")),
            Action::Blocked => own_obstacle(Some(", which is blocked")),
            Action::Run(_) | Action::Running => own_obstacle(None),
        };
        obstacles.extend(for_readers.map(|obstacle| (node.name.as_str(), obstacle)));
        decisions.push(Decision { node: node.name.clone(), action, reason });
    }
    decisions
}

#[derive(Clone, Copy)]
struct Obstacle<'a> {
    node: &'a str,
    /// Why it will not clear by itself.
    lasting: Option<&'static str>,
}

fn blocked<'s>(node: &Node, state_of: impl Fn(&str) -> &'s NodeState) -> Option<String> {
    node.inputs.iter().find_map(|input| {
        let gate = input.gate.as_ref()?;
        let Some(tally) =
            state_of(&gate.check).last_success.as_ref().and_then(|job| job.outcome.tally.as_ref())
        else {
            return Some(format!("{} gave no verdicts", gate.check));
        };
        let rows = if tally.failing == 1 { "1 row".into() } else { format!("{} rows", tally.failing) };
        (gate.on_failure == OnFailure::Block && tally.failing > 0)
            .then(|| format!("{} fails {rows} of {}", gate.check, input.dataset))
    })
}

fn due(node: &Node, state: &NodeState, inputs: &BTreeMap<String, Version>) -> Option<String> {
    let unfinished = state.last.as_ref().filter(|job| !job.status.is_success()).map(|job| match job.status {
        JobStatus::Failed => format!("job {} failed", job.id),
        _ => format!("job {} was interrupted", job.id),
    });
    let Some(success) = &state.last_success else { return unfinished.or(Some("first run".into())) };
    let changed: Vec<_> = inputs
        .keys()
        .filter(|&name| success.spec.inputs.get(name) != inputs.get(name))
        .map(String::as_str)
        .collect();
    if success.spec.logic != node.logic {
        Some("its options or rules changed".into())
    } else if !changed.is_empty() {
        Some(format!("{} changed", changed.join(", ")))
    } else if unfinished.is_none() && state.observed.is_some() && state.observed != success.outcome.observed {
        Some("its files changed".into())
    } else {
        unfinished
    }
}
