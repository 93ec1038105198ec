//! Follows a plan from a node to the root cause of its being late.

use std::collections::HashMap;

use plimsoll_contract::{ErrorCode, JobError, JobStatus, NodeState, Task, Version, Window};

use crate::gate::Counts;
use crate::{Action, Dag, Decision, Input, Need, Pause, State, Trigger};

/// Why a node's data is as old as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation<'a> {
    /// From the node asked about to the one at the root.
    pub chain: Vec<&'a Decision>,
    /// What is the matter there.
    pub cause: String,
    /// The command that mends it, or that shows what to mend.
    pub remedy: String,
    /// Whether the plan knows of nothing amiss, so that the cause is only the age of the oldest source.
    pub is_calm: bool,
}

impl Input {
    /// Whether its check's standing verdicts shut its gate for a reader of the whole dataset.
    pub fn is_shut(&self, state: &State) -> bool {
        let Some(gate) = &self.gate else { return false };
        let success = state
            .nodes
            .get(&gate.check)
            .and_then(|check| check.last_success.as_ref());
        let counts = success
            .and_then(|job| job.outcome.tally.as_ref())
            .map(Counts::of);
        counts.is_some() && gate.objection(&self.dataset, counts).is_some()
    }
}

/// `decisions` is the [plan](crate::plan) for this graph and state. `None` if there is no such node.
pub fn why<'a>(
    dag: &Dag,
    state: &State,
    decisions: &'a [Decision],
    name: &str,
) -> Option<Explanation<'a>> {
    let (never_run, decision) = (NodeState::default(), |place: usize| decisions.get(place));
    let state_of = |place: usize| {
        state
            .nodes
            .get(&dag.nodes()[place].name)
            .unwrap_or(&never_run)
    };
    let mut chain = vec![dag.place(name)?];
    if decision(chain[0])?.action == Action::UpToDate {
        // Nothing holds it up, so the cause is the first trouble above it, or else its stalest source.
        chain = path_to_least(dag, chain[0], |place| {
            let is_fine = decision(place).is_some_and(|own| own.action == Action::UpToDate)
                && state_of(place).agenda.streams.is_empty()
                && state_of(place).agenda.gap().is_none();
            let loaded_at = state_of(place)
                .last_success
                .as_ref()
                .and_then(|job| job.ended_at);
            (is_fine, !dag.upstream[place].is_empty(), loaded_at)
        });
    }
    while let Some(last) = chain.last().and_then(|&place| decision(place))
        && let Some(next) = last.waits_for.as_deref().and_then(|name| dag.place(name)).filter(|next| !chain.contains(next))
        // A check that is up to date is not at fault: the rows are.
        && decision(next)?.action != Action::UpToDate
    {
        chain.push(next);
    }
    let root = *chain.last()?;
    let (mut cause, mut remedy) =
        diagnose(decision(root)?, &dag.nodes()[root].trigger, state_of(root));
    let mut is_calm = decision(root)?.action == Action::UpToDate
        && state_of(root).agenda.gap().is_none()
        && state_of(root).agenda.streams.is_empty();
    if let Some((words, origin)) = chain
        .iter()
        .find_map(|&place| awaited(dag, decisions, place, state))
        && matches!(decision(root)?.action, Action::UpToDate | Action::NotDue)
        && state_of(root).agenda.gap().is_none()
        && state_of(root).agenda.streams.is_empty()
    {
        let gap = dag
            .place(origin)
            .and_then(|place| state_of(place).agenda.gap());
        (cause, remedy) = (
            words,
            gap.map_or(format!("plimsoll sync {origin}"), |gap| {
                resuming(origin, gap)
            }),
        );
        is_calm = false;
    }
    Some(Explanation {
        chain: chain.into_iter().filter_map(decision).collect(),
        cause,
        remedy,
        is_calm,
    })
}

/// How a node waits for completeness or for an input's partition, if it does, and the origin that is furthest behind.
fn awaited<'a>(
    dag: &Dag,
    decisions: &'a [Decision],
    place: usize,
    state: &State,
) -> Option<(String, &'a str)> {
    let (node, decision) = (&dag.nodes()[place], decisions.get(place)?);
    let origin = |dataset: &str| {
        decisions
            .get(dag.place(dataset)?)?
            .completeness
            .as_ref()?
            .laggard()
    };
    let is_held = |(dataset, horizon): &(&String, &Version)| {
        state
            .nodes
            .get(*dataset)
            .is_some_and(|own| **horizon < own.version)
    };
    if let Some((dataset, _)) = decision.horizons.iter().find(is_held) {
        let origin = origin(dataset)?;
        return Some((
            format!(
                "{} holds back the latest changes of {dataset}, until {origin} is complete through them",
                node.name
            ),
            origin,
        ));
    }
    let first = decision
        .partitions
        .first()
        .filter(|own| own.due_at.is_none() && decision.action == Action::NotDue)?;
    let (Need::Missing(input) | Need::Open(input)) = first.need else {
        return None;
    };
    Some((
        format!("{} is behind: {}", node.name, decision.reason),
        origin(&node.inputs.get(input)?.dataset)?,
    ))
}

/// The commands that a reason quotes.
fn commands(reason: &str) -> impl Iterator<Item = &str> {
    reason
        .split('`')
        .skip(1)
        .step_by(2)
        .filter(|quoted| quoted.starts_with("plimsoll "))
}

fn resuming(node: &str, gap: Window) -> String {
    format!(
        "plimsoll backfill {node} --from {} --to {}",
        gap.from, gap.to
    )
}

/// From `start` to the node at or above it with the least rank. Of equals it takes the nearest.
fn path_to_least<R: Ord>(dag: &Dag, start: usize, rank: impl Fn(usize) -> R) -> Vec<usize> {
    let (mut found, mut readers, mut next) = (vec![start], HashMap::new(), 0);
    while let Some(&place) = found.get(next) {
        for &input in &dag.upstream[place] {
            readers.entry(input).or_insert_with(|| {
                found.push(input);
                place
            });
        }
        next += 1;
    }
    let least = found.into_iter().min_by_key(|&place| rank(place));
    let mut path = Vec::from_iter(std::iter::successors(least, |place| {
        readers.get(place).copied()
    }));
    path.reverse();
    path
}

fn diagnose(decision: &Decision, trigger: &Trigger, state: &NodeState) -> (String, String) {
    let Decision { node, reason, .. } = decision;
    let (sync, job) = (
        format!("plimsoll sync {node}"),
        state.active_jobs().next().or(state.latest()),
    );
    let next = decision
        .due_at
        .map(|time| format!("; it runs next at {time:.0}"))
        .unwrap_or_default();
    let is_misled = state
        .agenda
        .lineage
        .iter()
        .flat_map(|lineage| &lineage.reads)
        .any(|name| reason.contains(name));
    let is_about_gap = match decision.action {
        Action::Failed => job.is_some_and(|job| matches!(job.spec.task, Task::Backfill(_))),
        _ => matches!(decision.action, Action::UpToDate | Action::NotDue),
    };
    if let Some(gap) = state.agenda.gap().filter(|_| is_about_gap) {
        let error = job
            .and_then(|job| job.failure())
            .map(|error| format!(": {error}"))
            .unwrap_or_default();
        return (
            format!("a backfill of {node} stopped, with {gap} not loaded{error}"),
            resuming(node, gap),
        );
    }
    match (&decision.action, job) {
        (Action::Paused(pause @ (Pause::UnknownInput | Pause::Cycle)), _) if is_misled => (
            format!("{node} is paused ({pause}) by the lineage that it reported: {reason}"),
            format!("plimsoll resume {node}"),
        ),
        (Action::Failed, Some(job)) => {
            let partition = job
                .spec
                .scope
                .partition
                .as_ref()
                .map(|built| format!(" for {}", built.name));
            let ending = if job.status == JobStatus::Canceled {
                "was canceled"
            } else {
                "failed"
            };
            let is_held = matches!(
                job.failure().and_then(JobError::code),
                Some(ErrorCode::Held(_))
            );
            (
                format!(
                    "job {} of {node}{} {ending}: {reason}{next}",
                    job.id,
                    partition.unwrap_or_default()
                ),
                if is_held {
                    format!("plimsoll confirm {node}")
                } else {
                    sync
                },
            )
        }
        (Action::Paused(Pause::DepartedNode), _) => {
            let command = commands(reason).next().unwrap_or("plimsoll status");
            (format!("{node} is held: {reason}"), command.into())
        }
        (Action::Paused(Pause::Ordered), _) => (
            format!("{node} is paused"),
            format!("plimsoll resume {node}"),
        ),
        (Action::Paused(Pause::Declared), _) => (
            format!("{node} is paused by the project file; remove its `paused`"),
            "plimsoll run".into(),
        ),
        (Action::Paused(pause), _) => (
            format!("{node} is paused ({pause}): {reason}; edit the project file"),
            "plimsoll run".into(),
        ),
        (Action::Blocked, _) => match (&decision.waits_for, reason.rsplit('`').nth(1)) {
            (Some(check), _) => (
                format!("the gate of {node} is shut: {reason}"),
                format!("plimsoll violations {check} --new"),
            ),
            (None, command) => (
                format!("{node} is blocked: {reason}"),
                command.map_or(sync, String::from),
            ),
        },
        (Action::Running, Some(job))
            if job.status == JobStatus::Queued && job.not_before.is_none() =>
        {
            (
                format!(
                    "job {} of {node} has waited for a worker on the {} queue since {:.0}",
                    job.id,
                    job.spec.queue(),
                    job.queued_at
                ),
                "plimsoll run".into(),
            )
        }
        (Action::Running, Some(job)) => (
            format!("{node} is at work: {reason}"),
            format!("plimsoll jobs {}", job.id),
        ),
        (Action::NotDue, _) => (
            format!("{node} is behind, and not due: {reason}"),
            commands(reason).next().map_or(sync, String::from),
        ),
        (Action::UpToDate, _) => {
            match state
                .agenda
                .streams
                .iter()
                .max_by_key(|(_, health)| (health.is_held(), health.failures))
            {
                Some((stream, health)) if health.is_held() => (
                    format!("the stream `{stream}` of {node} is held: {}", health.error),
                    format!("plimsoll confirm {node}"),
                ),
                Some((stream, health)) => {
                    let remedy = if health.stopped_until().is_some() {
                        format!("plimsoll resume {node} && {sync}")
                    } else {
                        sync
                    };
                    (
                        format!(
                            "the stream `{stream}` of {node} has failed {} times in a row: {}",
                            health.failures, health.error
                        ),
                        remedy,
                    )
                }
                None => {
                    let ended_at = state
                        .last_success
                        .as_ref()
                        .and_then(|job| job.ended_at)
                        .unwrap_or_default();
                    let rule = if trigger.follows_upstream() {
                        String::new()
                    } else {
                        format!(", and its trigger is {trigger}")
                    };
                    (
                        format!(
                            "nothing is held up; the oldest source, {node}, last loaded at {ended_at:.0}{rule}{next}"
                        ),
                        sync,
                    )
                }
            }
        }
        _ => (
            format!("{node} is due, and nothing has started it: {reason}"),
            "plimsoll run".into(),
        ),
    }
}
