//! What stands about a node, whichever of its jobs came last: its failures, and what is old in it.

use std::collections::BTreeMap;

use plimsoll_contract::{
    Build, ErrorCode, ErrorKind, JobError, JobId, JobStatus, Stale, Timestamp, Work,
};
use plimsoll_graph::{Action, Decision, Need, Node};
use schemars::JsonSchema;
use serde::Serialize;

use crate::words::holdings;
use crate::{DecisionReport, Survey, counted, reason, standing};

/// The warnings of only so many partitions are given in full.
const LISTED_PARTITIONS: usize = 5;

/// Work of a node that failed, and has not succeeded since.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FailureReport {
    /// The job that failed.
    #[schemars(with = "i64")]
    pub job: JobId,
    /// The partition that it was to build.
    pub partition: Option<String>,
    /// What failed and why, in words.
    pub reason: String,
    /// The command that does the work again.
    pub fix: String,
    #[serde(skip)]
    pub(crate) work: Work,
    #[serde(skip)]
    pub(crate) error: JobError,
}

/// The changes to one input that a node leaves out, because the input's rule is `never`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct IgnoredChanges {
    /// The input.
    pub dataset: String,
    /// When the first of them was committed.
    #[schemars(with = "crate::schema::Time")]
    pub since: Timestamp,
    /// The node's partitions that lack them, in order. It is empty if the node has none.
    pub partitions: Vec<String>,
    /// The same in words.
    pub reason: String,
    /// The command that takes them in.
    pub fix: String,
}

impl std::fmt::Display for IgnoredChanges {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}; to take them in, run `{}`", self.reason, self.fix)
    }
}

/// A node that has left the project file, and whose state is still stored.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Departed {
    /// Its name.
    pub node: String,
    /// The nodes that may not run until it is renamed or dropped.
    pub holds: Vec<String>,
    /// What to do about it.
    pub advice: String,
}

impl Survey {
    /// The failures of a node that stand, oldest first. The success of other work ends none, and nor does a
    /// retry until it succeeds.
    pub fn failures(&self, name: &str) -> Vec<FailureReport> {
        let Ok((node, decision)) = self.node(name) else {
            return Vec::new();
        };
        let state = self.state(name);
        let stored = state
            .agenda
            .failing
            .iter()
            .filter(|failure| self.still_has(node, decision, failure.work));
        let mut failures = Vec::from_iter(
            stored.map(|failure| describe(node, failure.work, failure.job, &failure.error)),
        );

        // The agenda lacks failed orders, jobs that keep being interrupted, and all that format 1 stored.
        if let Some(job) = state.latest().filter(|job| job.status == JobStatus::Failed)
            && let Some(error) = &job.error
            && (error.kind() != ErrorKind::Interrupted || decision.action == Action::Failed)
            && failures.iter().all(|failure| failure.job != job.id)
        {
            failures.push(describe(
                node,
                Work::of(job).unwrap_or(Work::Routine),
                job.id,
                error,
            ));
        }
        failures
    }

    /// Why one of a node's streams waits for `confirm`, if one does.
    pub fn stream_hold(&self, name: &str) -> Option<String> {
        let mut streams = self.state(name).agenda.streams.iter();
        let (stream, health) = streams.find(|(_, health)| health.is_held())?;
        Some(format!("the stream `{stream}`: {}", health.error))
    }

    /// Whether some work is still a part of the node. An edit or a deletion may have taken it away.
    fn still_has(&self, node: &Node, decision: &Decision, work: Work) -> bool {
        match work {
            Work::Partition(window) => {
                let builds = &self.state(&node.name).builds;
                // The plan lists no partitions of a node that the project pauses.
                node.paused.is_some()
                    || builds
                        .binary_search_by_key(&window, |build| build.window)
                        .is_ok()
                    || decision
                        .partitions
                        .binary_search_by_key(&window, |pending| pending.window)
                        .is_ok()
            }
            Work::Backfill(_) => self.project.backfills(&node.name),
            _ => true,
        }
    }

    /// The warnings of the jobs that made what a node has now. Those of a partition come with its name.
    pub(crate) fn warnings(&self, node: &Node) -> Vec<String> {
        let state = self.state(&node.name);
        let mut warnings = Vec::new();
        if let Some(partitioning) = node.builds() {
            let mut warned = state
                .builds
                .iter()
                .filter(|build| !build.warnings.is_empty());
            for build in warned.by_ref().take(LISTED_PARTITIONS) {
                let partition = partitioning.calendar.name(build.window.from);
                warnings.extend(
                    build
                        .warnings
                        .iter()
                        .map(|warning| format!("{partition}: {warning}")),
                );
            }
            let more = warned.count() as u64;
            warnings.extend(
                (more > 0).then(|| format!("warnings in {}", counted(more, "more partition"))),
            );
        }
        // A store of format 1 has kept only the last job's.
        if warnings.is_empty() {
            warnings.extend(
                state
                    .last_success
                    .iter()
                    .flat_map(|job| job.outcome.warnings.clone()),
            );
        }
        warnings
    }

    /// The changes that the rule `never` keeps from a node, by input.
    pub fn ignored(&self, name: &str) -> Vec<IgnoredChanges> {
        let Ok((node, decision)) = self.node(name) else {
            return Vec::new();
        };
        let mut by_input = BTreeMap::<&str, (Timestamp, Vec<String>)>::new();
        for (build, change) in self.ignored_changes(node, decision) {
            let (since, partitions) = by_input
                .entry(&change.input)
                .or_insert((change.since, Vec::new()));
            *since = change.since.min(*since);
            let partition = node
                .builds()
                .zip(build)
                .map(|(cut, build)| cut.calendar.name(build.window.from));
            partitions.extend(partition);
        }
        let describe = |(dataset, (since, mut partitions)): (&str, (Timestamp, Vec<String>))| {
            partitions.dedup();
            let backfill =
                |first, last| format!("plimsoll backfill {name} --from {first} --to {last}");
            let (place, fix) = match partitions.as_slice() {
                [] => (String::new(), format!("plimsoll sync {name}")),
                [only] => (format!(" in {only}"), backfill(only, only)),
                [first, .., last] => {
                    let count = counted(partitions.len() as u64, "partition");
                    (
                        format!(" in {count} from {first} to {last}"),
                        backfill(first, last),
                    )
                }
            };
            let reason = format!(
                "the rule `never` ignores changes to {dataset}{place}, the first at {since:.0}"
            );
            IgnoredChanges {
                dataset: dataset.into(),
                since,
                partitions,
                reason,
                fix,
            }
        };
        by_input.into_iter().map(describe).collect()
    }

    /// Each change that no job is going to take in, with the partition that lacks it.
    pub(crate) fn ignored_changes(
        &self,
        node: &Node,
        decision: &Decision,
    ) -> Vec<(Option<&Build>, &Stale)> {
        let state = self.state(&node.name);
        // New verdicts have no version. Those that flip reach the node under any rule, and no other matters.
        let is_ignorable = |change: &&Stale| {
            let input = node
                .inputs
                .iter()
                .find(|input| input.dataset == change.input);
            change.version.is_some()
                && input
                    .and_then(|input| input.policy.as_ref())
                    .is_some_and(|policy| policy.may_ignore())
        };
        if node.paused.is_some() {
            return Vec::new();
        }
        if node.builds().is_none() {
            let changes = state
                .stale
                .iter()
                .filter(|_| decision.action == Action::UpToDate);
            return changes
                .filter(is_ignorable)
                .map(|change| (None, change))
                .collect();
        }
        let is_left_alone = |build: &&Build| match decision
            .partitions
            .binary_search_by_key(&build.window, |pending| pending.window)
        {
            Ok(place) => decision.partitions[place].need == Need::OlderLogic,
            Err(_) => true,
        };
        let builds = state
            .builds
            .iter()
            .filter(|build| !build.stale.is_empty())
            .filter(is_left_alone);
        builds
            .flat_map(|build| {
                build
                    .stale
                    .iter()
                    .filter(is_ignorable)
                    .map(move |change| (Some(build), change))
            })
            .collect()
    }

    /// What the plan says of a node, amended by what stands about it. The plan only says what to do next, so
    /// to the plan a node is up to date although a failure stands, rows are held or a change is ignored.
    pub fn step(&self, decision: &Decision) -> DecisionReport {
        let mut step = DecisionReport::of(decision);
        if !matches!(
            decision.action,
            Action::UpToDate | Action::NotDue | Action::Failed
        ) {
            return step;
        }
        if let Some(failure) = self.failures(&decision.node).pop() {
            step.state = standing(&Action::Failed);
            step.partition = failure.partition;
            step.reason = failure.reason;
        } else if let Some(hold) = self.stream_hold(&decision.node) {
            step.state = standing(&Action::Failed);
            step.reason = hold;
        } else if decision.action == Action::UpToDate
            && let Some(ignored) = self.ignored(&decision.node).into_iter().next()
        {
            step.state = "outdated";
            step.reason = ignored.reason;
        } else if decision.action == Action::UpToDate
            && let Some(held) = holdings(&self.plan, decision)
        {
            step.state = standing(&Action::Wait);
            step.reason = held;
        }
        step
    }

    /// Why what a node's last success found is old, if it is.
    pub fn outdated(&self, decision: &Decision) -> Option<String> {
        let step = self.step(decision);
        match decision.action {
            Action::Paused(pause) if pause.is_fault() => Some(reason(decision)),
            Action::Failed => Some(format!("its last job did not succeed: {}", step.reason)),
            _ => (step.state != standing(&Action::UpToDate)).then_some(step.reason),
        }
    }

    /// What a node lacks although nothing may be due for it, each in a sentence.
    pub fn shortfalls(&self, decision: &Decision) -> Vec<String> {
        let agenda = &self.state(&decision.node).agenda;
        let mut all = Vec::from_iter(self.ignored(&decision.node).iter().map(ToString::to_string));
        all.extend(
            agenda
                .streams
                .keys()
                .map(|stream| format!("the stream `{stream}` is failing")),
        );
        all.extend(
            agenda
                .gap()
                .map(|gap| format!("a backfill stopped, with {gap} not loaded")),
        );
        all.extend(holdings(&self.plan, decision));
        all
    }

    /// The nodes that have left the project file, and whose state is still stored.
    pub fn departed(&self) -> Vec<Departed> {
        let each = self.plan.departed.iter().map(|departure| Departed {
            node: departure.node.clone(),
            holds: departure.holds.clone(),
            advice: departure.advice(),
        });
        each.collect()
    }
}

fn describe(node: &Node, work: Work, job: JobId, error: &JobError) -> FailureReport {
    let name = &node.name;
    let partition = match (work, node.builds()) {
        (Work::Partition(window), Some(partitioning)) => {
            Some(partitioning.calendar.name(window.from))
        }
        _ => None,
    };
    let (reason, mut fix) = match (&partition, work) {
        (Some(partition), _) => (
            format!("the partition {partition} failed: {error}"),
            format!("plimsoll backfill {name} --from {partition} --to {partition}"),
        ),
        (None, Work::Backfill(window)) => (
            format!("the backfill of {window} failed: {error}"),
            format!(
                "plimsoll backfill {name} --from {} --to {}",
                window.from, window.to
            ),
        ),
        (None, _) => (error.to_string(), format!("plimsoll sync {name}")),
    };
    if matches!(error.code(), Some(ErrorCode::Held(_))) {
        fix = format!("plimsoll confirm {name}");
    }
    FailureReport {
        job,
        partition,
        reason,
        fix,
        work,
        error: error.clone(),
    }
}
