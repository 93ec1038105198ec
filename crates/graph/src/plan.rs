use std::collections::{BTreeMap, HashMap};

use plimsoll_contract::{JobSpec, JobStatus, Timestamp, Version};

use crate::{Action, Dag, Decision, Node, NodeState, State, scans};

/// An action and its reason.
pub(crate) type Step = (Action, String);
pub(crate) type Inputs = BTreeMap<String, Version>;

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
        let (own, upstream) = (state_of(&node.name), node.upstream());
        let obstacle = upstream
            .iter()
            .filter_map(|input| obstacles.get(input))
            .max_by_key(|obstacle| obstacle.lasting.is_some())
            .copied();
        let hindrance = obstacle
            .map(|Obstacle { node, lasting }| {
                (Action::Wait, format!("waits for {node}{}", lasting.unwrap_or_default()))
            })
            .or_else(|| Some((Action::Blocked, objection(node, state_of)?)));
        let inputs = upstream.iter().map(|&input| (input.to_owned(), state_of(input).version)).collect();
        let (action, reason) = match (own.lock_holder(now), own.scanning(now)) {
            (Some(job), _) => (Action::Running, format!("job {} is running", job.id)),
            (None, Some(scan)) => scans::beside(node, own, scan, hindrance.is_none().then_some(inputs)),
            (None, None) => hindrance.or_else(|| failure(node, own)).unwrap_or_else(|| {
                scans::step(node, own, &inputs).unwrap_or_else(|| update(node, own, inputs, now))
            }),
        };
        let own_obstacle = |lasting| Some(Obstacle { node: &node.name, lasting });
        let for_readers = match action {
            Action::UpToDate => None,
            Action::Wait => obstacle.filter(|obstacle| obstacle.lasting.is_some()).or(own_obstacle(None)),
            Action::Failed => own_obstacle(Some(", which failed")),
            Action::Blocked => own_obstacle(Some(", which is blocked")),
            Action::Run(_) | Action::Running | Action::Deploy(_) | Action::Enqueue => own_obstacle(None),
        };
        obstacles.extend(for_readers.map(|obstacle| (node.name.as_str(), obstacle)));
        decisions.push(Decision { node: node.name.clone(), action, reason });
    }
    scans::take_turns(&mut decisions, state, now);
    decisions
}

#[derive(Clone, Copy)]
struct Obstacle<'a> {
    node: &'a str,
    /// Why it will not clear by itself.
    lasting: Option<&'static str>,
}

fn objection<'s>(node: &Node, state_of: impl Fn(&str) -> &'s NodeState) -> Option<String> {
    node.inputs.iter().find_map(|input| {
        let gate = input.gate.as_ref()?;
        let success = state_of(&gate.check).last_success.as_ref();
        gate.objection(&input.dataset, success.and_then(|job| job.outcome.tally.as_ref()))
    })
}

fn failure(node: &Node, state: &NodeState) -> Option<Step> {
    let is_requeued = state.history.active.as_ref().is_some_and(|scan| scan.start.is_none());
    let latest =
        if node.scans.is_some() { state.latest().filter(|_| !is_requeued) } else { state.last.as_ref() };
    Some((Action::Failed, latest?.error.as_ref().filter(|_| !state.retry)?.to_string()))
}

fn update(node: &Node, state: &NodeState, inputs: Inputs, now: Timestamp) -> Step {
    match due(node, state, &inputs, now) {
        Some(reason) => (Action::Run(JobSpec::new(&node.name, node.logic.clone(), inputs, &reason)), reason),
        None => (Action::UpToDate, "up to date".into()),
    }
}

/// Which inputs differ, in words.
pub(crate) fn changes(before: &Inputs, now: &Inputs) -> Option<String> {
    let changed: Vec<_> =
        now.keys().filter(|&name| before.get(name) != now.get(name)).map(String::as_str).collect();
    (!changed.is_empty()).then(|| format!("{} changed", changed.join(", ")))
}

fn due(node: &Node, state: &NodeState, inputs: &Inputs, now: Timestamp) -> Option<String> {
    let unfinished = state.last.as_ref().filter(|job| !job.status.is_success()).map(|job| match job.status {
        JobStatus::Failed => format!("job {} failed", job.id),
        _ => format!("job {} was interrupted", job.id),
    });
    let Some(success) = &state.last_success else { return unfinished.or(Some("first run".into())) };
    if success.spec.logic != node.logic {
        Some("its options or rules changed".into())
    } else if let Some(changes) = changes(&success.spec.inputs, inputs) {
        Some(changes)
    } else if let Some(time) = success.outcome.expires_at.filter(|&time| time <= now) {
        Some(format!("its result expired at {time:.0}"))
    } else if unfinished.is_none() && state.observed.is_some() && state.observed != success.outcome.observed {
        Some("its files changed".into())
    } else {
        unfinished
    }
}
