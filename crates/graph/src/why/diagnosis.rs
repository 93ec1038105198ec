//! Says what is wrong with the node at the root of a delay, and which command mends it.

use plimsoll_contract::{Job, JobError, JobStatus, NodeState, StreamHealth, Task, Window};

use crate::{Action, Decision, Pause, Trigger};

const RUN_COMMAND: &str = "plimsoll run";

/// What is wrong with a node, and what to do about it.
pub(super) struct Diagnosis {
    /// What is wrong, in words.
    pub(super) cause: String,
    /// The command that mends it, or that shows what to mend.
    pub(super) remedy: String,
}

impl Diagnosis {
    pub(super) fn new(cause: String, remedy: impl Into<String>) -> Self {
        Self {
            cause,
            remedy: remedy.into(),
        }
    }
}

/// Diagnoses a node from the plan's decision about it and its stored state.
pub(super) fn diagnose(decision: &Decision, trigger: &Trigger, state: &NodeState) -> Diagnosis {
    let Decision { node, reason, .. } = decision;
    let job = state.active_jobs().next().or(state.latest_job());

    if let Some(diagnosis) = diagnose_backfill_gap(decision, state, job) {
        return diagnosis;
    }
    match (&decision.action, job) {
        (Action::Failed, Some(job)) => diagnose_failure(decision, job),
        (Action::Running, Some(job)) => diagnose_active_job(decision, job),
        (Action::Paused(pause), _) => diagnose_pause(decision, *pause, state),
        (Action::Blocked, _) => diagnose_block(decision),
        (Action::NotDue, _) => Diagnosis::new(
            format!("{node} is behind, and not due: {reason}"),
            suggested_command_or_sync(decision),
        ),
        (Action::UpToDate, _) => match worst_stream(state) {
            Some((stream, health)) => diagnose_stream(node, stream, health),
            None => diagnose_oldest_source(decision, trigger, state),
        },
        _ => Diagnosis::new(
            format!("{node} is due, and nothing has started it: {reason}"),
            RUN_COMMAND,
        ),
    }
}

/// A stopped backfill is the cause, unless something more pressing is wrong with the node.
fn diagnose_backfill_gap(
    decision: &Decision,
    state: &NodeState,
    job: Option<&Job>,
) -> Option<Diagnosis> {
    let gap = state.agenda.backfill_gap()?;
    let is_gap_the_cause = match decision.action {
        Action::Failed => job.is_some_and(|job| matches!(job.spec.task, Task::Backfill(_))),
        Action::UpToDate | Action::NotDue => true,
        _ => false,
    };
    if !is_gap_the_cause {
        return None;
    }

    let node = &decision.node;
    let mut cause = format!("a backfill of {node} stopped, with {gap} not loaded");
    if let Some(error) = job.and_then(Job::failure) {
        cause += &format!(": {error}");
    }
    Some(Diagnosis::new(cause, backfill_command(node, gap)))
}

fn diagnose_failure(decision: &Decision, job: &Job) -> Diagnosis {
    let Decision { node, reason, .. } = decision;
    let partition = match &job.spec.scope.partition {
        Some(partition) => format!(" for {}", partition.name),
        None => String::new(),
    };
    let ending = match job.status {
        JobStatus::Canceled => "was canceled",
        _ => "failed",
    };
    let next_run = describe_next_run(decision);
    let cause = format!(
        "job {} of {node}{partition} {ending}: {reason}{next_run}",
        job.id
    );

    let is_held = job.failure().and_then(JobError::held_deletions).is_some();
    if is_held {
        Diagnosis::new(cause, format!("plimsoll confirm {node}"))
    } else {
        Diagnosis::new(cause, sync_command(node))
    }
}

fn diagnose_active_job(decision: &Decision, job: &Job) -> Diagnosis {
    let Decision { node, reason, .. } = decision;
    let awaits_worker = job.status == JobStatus::Queued && job.not_before.is_none();
    if awaits_worker {
        let cause = format!(
            "job {} of {node} has waited for a worker on the {} queue since {:.0}",
            job.id,
            job.spec.queue(),
            job.queued_at
        );
        return Diagnosis::new(cause, RUN_COMMAND);
    }
    Diagnosis::new(
        format!("{node} is running: {reason}"),
        format!("plimsoll jobs {}", job.id),
    )
}

fn diagnose_pause(decision: &Decision, pause: Pause, state: &NodeState) -> Diagnosis {
    let Decision { node, reason, .. } = decision;
    let resume_command = format!("plimsoll resume {node}");
    match pause {
        // Resuming a node also makes it forget its *lineage*: the datasets that its jobs have
        // reported reading.
        Pause::UnknownInput | Pause::Cycle if names_reported_input(reason, state) => {
            Diagnosis::new(
                format!("{node} is paused ({pause}) by the lineage that it reported: {reason}"),
                resume_command,
            )
        }
        Pause::DepartedNode => Diagnosis::new(
            format!("{node} is held: {reason}"),
            first_quoted_command(reason).unwrap_or("plimsoll status"),
        ),
        Pause::ByOperator => Diagnosis::new(format!("{node} is paused"), resume_command),
        Pause::ByProjectFile => Diagnosis::new(
            format!("{node} is paused by the project file; remove its `paused`"),
            RUN_COMMAND,
        ),
        _ => Diagnosis::new(
            format!("{node} is paused ({pause}): {reason}; edit the project file"),
            RUN_COMMAND,
        ),
    }
}

/// Whether a reason names a dataset that the node itself has reported to depend on.
fn names_reported_input(reason: &str, state: &NodeState) -> bool {
    let Some(lineage) = &state.agenda.lineage else {
        return false;
    };
    lineage.reads.iter().any(|dataset| reason.contains(dataset))
}

/// Returns the first `plimsoll` command in backticks.
///
/// The reason in [`Node::paused`](crate::Node::paused) comes from the caller as text, so this is
/// the only way to the command that it suggests.
fn first_quoted_command(reason: &str) -> Option<&str> {
    let mut quoted = reason.split('`').skip(1).step_by(2);
    quoted.find(|text| text.starts_with("plimsoll "))
}

fn diagnose_block(decision: &Decision) -> Diagnosis {
    let Decision { node, reason, .. } = decision;
    match &decision.waits_for {
        Some(check) => Diagnosis::new(
            format!("the gate of {node} is shut: {reason}"),
            format!("plimsoll violations {check} --new"),
        ),
        None => Diagnosis::new(
            format!("{node} is blocked: {reason}"),
            suggested_command_or_sync(decision),
        ),
    }
}

/// Returns the failing stream that most needs attention: a held one, or the one that failed most.
fn worst_stream(state: &NodeState) -> Option<(&String, &StreamHealth)> {
    let streams = state.agenda.failing_streams.iter();
    streams.max_by_key(|(_, health)| (health.is_held(), health.failures))
}

fn diagnose_stream(node: &str, stream: &str, health: &StreamHealth) -> Diagnosis {
    let StreamHealth {
        error, failures, ..
    } = health;
    if health.is_held() {
        let cause = format!("the stream `{stream}` of {node} is held: {error}");
        return Diagnosis::new(cause, format!("plimsoll confirm {node}"));
    }

    let cause =
        format!("the stream `{stream}` of {node} has failed {failures} times in a row: {error}");
    if health.stopped_until().is_some() {
        Diagnosis::new(
            cause,
            format!("plimsoll resume {node} && {}", sync_command(node)),
        )
    } else {
        Diagnosis::new(cause, sync_command(node))
    }
}

/// Nothing is wrong, so the data is as old as the source that loaded longest ago.
fn diagnose_oldest_source(decision: &Decision, trigger: &Trigger, state: &NodeState) -> Diagnosis {
    let node = &decision.node;
    let loaded_at = state
        .last_success
        .as_ref()
        .and_then(|job| job.ended_at)
        .unwrap_or_default();

    let mut cause =
        format!("nothing is held up; the oldest source, {node}, last loaded at {loaded_at:.0}");
    if !trigger.follows_upstream() {
        cause += &format!(", and its trigger is {trigger}");
    }
    cause += &describe_next_run(decision);
    Diagnosis::new(cause, sync_command(node))
}

/// Returns a clause that says when the node runs next, or empty text if that is not known.
fn describe_next_run(decision: &Decision) -> String {
    match decision.due_at {
        Some(time) => format!("; it runs next at {time:.0}"),
        None => String::new(),
    }
}

fn suggested_command_or_sync(decision: &Decision) -> String {
    match &decision.suggested_command {
        Some(command) => command.clone(),
        None => sync_command(&decision.node),
    }
}

fn sync_command(node: &str) -> String {
    format!("plimsoll sync {node}")
}

/// Returns the command that loads what a stopped backfill has left.
pub(super) fn backfill_command(node: &str, gap: Window) -> String {
    format!(
        "plimsoll backfill {node} --from {} --to {}",
        gap.from, gap.to
    )
}
