//! Keeps a server's gates from staying closed for ever.
//!
//! A gate opens only while its check has validated the current version of all that it reads. If
//! those inputs change without pause, the check is always one version behind. So while a reader
//! waits for a check's sync, the check's inputs start no job of their own accord.

use plimsoll_contract::{Cause, Task};

use super::Planned;
use crate::{Action, Decision};

/// Finds each check that a reader is waiting for, and puts off the jobs of that check's inputs.
pub(super) fn let_checks_catch_up(planned: &Planned<'_>, decisions: &mut [Decision]) {
    let dag = planned.dag;
    for check in awaited_checks(planned, decisions) {
        for &input in dag.upstream_of(check) {
            // An input that is a check itself has its own gates to open.
            let is_check = dag.nodes()[input].scan_policy.is_some();
            let decision = &mut decisions[input];
            if !is_check && can_be_put_off(&decision.action) {
                let check_name = dag.name_of(check);
                decision.action = Action::Wait;
                decision.reason = format!("waits for {check_name} to validate its last changes");
                decision.waits_for = Some(check_name.into());
                decision.due_at = None;
            }
        }
    }
}

/// Returns the sorted indexes of the checks that are syncing while a reader behind them waits.
fn awaited_checks(planned: &Planned<'_>, decisions: &[Decision]) -> Vec<usize> {
    let mut checks = Vec::new();
    for (node, decision) in planned.dag.nodes().iter().zip(decisions) {
        if decision.action != Action::Wait {
            continue;
        }
        for name in node.gate_checks() {
            if let Some(check) = planned.dag.index_of(name)
                && is_syncing(planned, check, &decisions[check].action)
            {
                checks.push(check);
            }
        }
    }
    checks.sort_unstable();
    checks.dedup();
    checks
}

/// Whether a check is validating changes, or is about to.
///
/// A historic scan, or a wait for a retry, would hold the check's inputs up for too long.
fn is_syncing(planned: &Planned<'_>, check: usize, action: &Action) -> bool {
    let state = planned.states[check];
    if state.active_scan_job().is_some() {
        return false;
    }
    match action {
        Action::Run(job) => job.task == Task::Update,
        Action::Running => state
            .lock_holder()
            .is_some_and(|job| job.spec.task == Task::Update && job.not_before.is_none()),
        _ => false,
    }
}

/// Whether the action starts a job merely for new data or a schedule. Requests and edits go ahead.
fn can_be_put_off(action: &Action) -> bool {
    let Action::Run(job) = action else {
        return false;
    };
    matches!(
        job.cause,
        Cause::Poll | Cause::Push(_) | Cause::Schedule(_) | Cause::Upstream
    )
}
