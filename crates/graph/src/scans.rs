//! When a node needs a historic scan, and when its sync may run.

use plimsoll_contract::{Cause, Job, JobStatus, Task};

use crate::state::Step;
use crate::wish::Subject;
use crate::{Action, Decision, State};

/// Whether it needs no scans, or has completed its last and has a sync.
pub(crate) fn is_covered(subject: &Subject<'_>) -> bool {
    let history = &subject.state.history;
    subject.node.scans.is_none()
        || history.active.is_none()
            && history.completed().is_some()
            && history.current_sync().is_some()
}

/// For a node with no job running. `None` if a completed scan covers it and it has a sync, or if it makes no scans.
pub(crate) fn step(subject: &Subject<'_>) -> Option<Step> {
    let Subject { node, state, .. } = subject;
    let (scans, history, name) = (node.scans.as_ref()?, &state.history, &node.name);
    let deployed = history.deployed.as_ref();
    if let Some(release) = &scans.release {
        let version = &release.version;
        match deployed.filter(|deployed| deployed.version == *version) {
            None => {
                return Some(Step::new(
                    Action::Deploy(release.clone()),
                    format!("version {version} of its rules is new"),
                ));
            }
            Some(deployed) if deployed.rules != release.rules => {
                let reason = format!(
                    "its rules changed, and its data product is still at version {version}; raise that, \
                     or keep the older verdicts with `plimsoll products sync --force`"
                );
                return Some(Step::new(Action::Blocked, reason));
            }
            Some(_) => {}
        }
    }
    let used = state.last_success.as_ref().map(|job| &job.spec.logic);
    let (cause, reason) = match used {
        None => (Cause::Logic, "first run"),
        Some(used) if *used != node.logic => (Cause::Logic, "its options or rules changed"),
        Some(_) => (Cause::Backfill, "a historic scan is due"),
    };
    if let Some(scan) = history
        .active
        .as_ref()
        .filter(|scan| scan.target.logic == node.logic)
    {
        let mut spec = subject.spec(cause, reason);
        if let (Some(start), Some(job)) = (&scan.start, state.latest()) {
            spec = subject.spec(
                Cause::Retry,
                format!("its scan was interrupted in job {}", job.id),
            );
            spec.inputs.clone_from(&start.inputs);
        }
        spec.task = Task::Scan(scan.id);
        return Some(Step::run(spec));
    }
    let forced = deployed.and_then(|deployed| deployed.forced.as_ref());
    let has_same_subject = || {
        history
            .completed()
            .is_some_and(|scan| scan.target.subject == scans.subject)
    };
    let older_verdicts_count =
        || (!scans.reprocess_on_update || forced == Some(&node.logic)) && has_same_subject();
    // The node may have been something other than this since its scan.
    let has_verdicts = state
        .last_success
        .as_ref()
        .is_some_and(|job| job.outcome.tally.is_some());
    let is_covered = has_verdicts
        && history.completed().is_some()
        && (used == Some(&node.logic) || older_verdicts_count());
    if history.active.is_some() || !is_covered {
        return Some(Step::new(Action::Enqueue, reason));
    }
    let repair = || {
        format!(
            "it has no sync, so changes go unchecked; set one up with `plimsoll historic run {name}`"
        )
    };
    history
        .current_sync()
        .is_none()
        .then(|| Step::new(Action::Blocked, repair()))
}

/// While a scan runs, the sync follows the changes made since its cutoff.
pub(crate) fn beside(
    subject: &Subject<'_>,
    scan: &Job,
    is_unhindered: impl Fn(&Step) -> bool,
) -> Step {
    let Subject { node, state, .. } = subject;
    let sync = || {
        let (start, cutoff) = (
            state.history.latest.as_ref()?.start.as_ref()?,
            &state.history.current_sync()?.initial_sync_cutoff,
        );
        let [last, success] = [&state.last, &state.last_success]
            .map(|job| job.as_ref().filter(|job| job.id > start.job));
        // A sync that has failed waits for the end of the scan.
        (node.trigger.follows_upstream() && last.is_none_or(|job| job.status.is_success()))
            .then_some(())?;
        Some(Step::run(subject.spec(
            Cause::Upstream,
            subject.changes(success.map_or(cutoff, |job| &job.spec.inputs))?,
        )))
    };
    let wish = if scan.spec.logic == node.logic {
        sync()
    } else {
        step(subject)
    };
    wish.filter(is_unhindered).unwrap_or_else(|| {
        let doing = if scan.status == JobStatus::Running {
            "scanning its rows"
        } else {
            "queued to scan its rows"
        };
        Step::new(Action::Running, format!("job {} is {doing}", scan.id))
    })
}

/// One scan runs at a time, and the oldest that is ready goes first.
pub(crate) fn take_turns(decisions: &mut [Decision], state: &State) {
    let scan_of = |decision: &Decision| match &decision.action {
        Action::Run(spec) => {
            if let Task::Scan(scan) = spec.task {
                Some(scan)
            } else {
                None
            }
        }
        _ => None,
    };
    let Some(next) = decisions
        .iter()
        .filter(|decision| scan_of(decision).is_some())
        .min_by_key(|decision| scan_of(decision))
    else {
        return;
    };
    let running = state
        .nodes
        .values()
        .flat_map(|node| node.active_jobs())
        .find(|job| matches!(job.spec.task, Task::Scan(_)));
    let first = running.map_or(&next.node, |job| &job.spec.node).clone();
    for decision in decisions
        .iter_mut()
        .filter(|decision| scan_of(decision).is_some() && decision.node != first)
    {
        (decision.action, decision.reason) = (
            Action::Wait,
            format!("waits in the historic queue, behind {first}"),
        );
        decision.waits_for = Some(first.clone());
    }
}
