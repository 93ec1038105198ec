//! When a node needs a historic scan, and when its sync may run.

use plimsoll_contract::{Job, JobSpec, Task, Timestamp};

use crate::plan::{Inputs, Step, changes};
use crate::{Action, Decision, Node, NodeState, State};

/// For a node with no job running. `None` if a completed scan covers it and it has a sync, or if it makes no scans.
pub(crate) fn step(node: &Node, state: &NodeState, inputs: &Inputs) -> Option<Step> {
    let (scans, history, name) = (node.scans.as_ref()?, &state.history, &node.name);
    let deployed = history.deployed.as_ref();
    if let Some(release) = &scans.release {
        let version = &release.version;
        match deployed.filter(|deployed| deployed.version == *version) {
            None => {
                return Some((
                    Action::Deploy(release.clone()),
                    format!("version {version} of its rules is new"),
                ));
            }
            Some(deployed) if deployed.rules != release.rules => {
                let reason = format!(
                    "its rules changed, and its data product is still at version {version}; raise that, \
                     or keep the older verdicts with `plimsoll products sync --force`"
                );
                return Some((Action::Blocked, reason));
            }
            Some(_) => {}
        }
    }
    let used = state.last_success.as_ref().map(|job| &job.spec.logic);
    let cause = match used {
        None => "first run",
        Some(used) if *used != node.logic => "its options or rules changed",
        Some(_) => "a historic scan is due",
    };
    if let Some(scan) = history.active.as_ref().filter(|scan| scan.logic == node.logic) {
        let (inputs, reason) = match (&scan.start, state.latest()) {
            (Some(start), Some(job)) => {
                (&start.inputs, format!("its scan was interrupted in job {}", job.id))
            }
            _ => (inputs, cause.into()),
        };
        let mut spec = JobSpec::new(name, node.logic.clone(), inputs.clone(), &reason);
        spec.task = Task::Scan(scan.id);
        return Some((Action::Run(spec), reason));
    }
    let forced = deployed.and_then(|deployed| deployed.forced.as_ref());
    let older_verdicts_count = !scans.reprocess_on_update || forced == Some(&node.logic);
    // The node may have been something other than this since its scan.
    let has_verdicts = state.last_success.as_ref().is_some_and(|job| job.outcome.tally.is_some());
    let is_covered =
        has_verdicts && history.completed().is_some() && (used == Some(&node.logic) || older_verdicts_count);
    if history.active.is_some() || !is_covered {
        return Some((Action::Enqueue, cause.into()));
    }
    let repair =
        || format!("it has no sync, so changes go unchecked; set one up with `plimsoll historic run {name}`");
    history.current_sync().is_none().then(|| (Action::Blocked, repair()))
}

/// While a scan runs, the sync follows the changes made since its cutoff. `inputs` is `None` if they are not ready.
pub(crate) fn beside(node: &Node, state: &NodeState, scan: &Job, inputs: Option<Inputs>) -> Step {
    if scan.spec.logic != node.logic && inputs.is_some() {
        return step(node, state, &Inputs::new())
            .unwrap_or((Action::Enqueue, "its options or rules changed".into()));
    }
    let sync = || {
        let (inputs, start) = (inputs?, state.history.latest.as_ref()?.start.as_ref()?);
        let cutoff = &state.history.current_sync()?.initial_sync_cutoff;
        let [last, success] =
            [&state.last, &state.last_success].map(|job| job.as_ref().filter(|job| job.id > start.job));
        // A sync that has failed waits for the end of the scan.
        last.is_none_or(|job| job.status.is_success()).then_some(())?;
        let reason = changes(success.map_or(cutoff, |job| &job.spec.inputs), &inputs)?;
        Some((Action::Run(JobSpec::new(&node.name, node.logic.clone(), inputs, &reason)), reason))
    };
    sync().unwrap_or_else(|| (Action::Running, format!("job {} is scanning its rows", scan.id)))
}

/// One scan runs at a time, and the oldest that is ready goes first.
pub(crate) fn take_turns(decisions: &mut [Decision], state: &State, now: Timestamp) {
    let scan_of = |decision: &Decision| match decision.action {
        Action::Run(JobSpec { task: Task::Scan(scan), .. }) => Some(scan),
        _ => None,
    };
    let Some(next) = decisions
        .iter()
        .filter(|decision| scan_of(decision).is_some())
        .min_by_key(|decision| scan_of(decision))
    else {
        return;
    };
    let mut jobs = state.values().flat_map(|node| [node.lock_holder(now), node.scanning(now)]).flatten();
    let running = jobs.find(|job| matches!(job.spec.task, Task::Scan(_)));
    let first = running.map_or(&next.node, |job| &job.spec.node).clone();
    for decision in
        decisions.iter_mut().filter(|decision| scan_of(decision).is_some() && decision.node != first)
    {
        (decision.action, decision.reason) =
            (Action::Wait, format!("waits in the historic queue, behind {first}"));
    }
}
