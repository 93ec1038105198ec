//! Runs whatever is due, and says how that went: the operation behind `run`.
//!
//! A node is *unsettled* if the run ended with work left for it, such as behind a shut gate. A
//! *settled* node can still be behind, through a failure in an earlier run that is not due to be
//! tried again.

use std::collections::HashSet;
use std::sync::Arc;

use plimsoll_contract::{Job, JobId};
use plimsoll_graph::{Action, Decision};
use plimsoll_runtime::{RunReport, Runner};
use serde::Serialize;

use crate::error::Result;
use crate::{DecisionReport, DepartedReport, JobReport, PlanEntry, Survey, Workspace};

impl Workspace {
    /// Runs jobs until nothing is due, and then sends the project's notifications.
    ///
    /// A job that fails is not an error here: see [`FinishedRun::is_success`].
    pub fn run(&self) -> Result<FinishedRun> {
        self.run_with(self.runner()?)
    }

    /// Like [`run`](Self::run), but only for `nodes` and for what they depend on.
    pub fn run_only(&self, nodes: &[String]) -> Result<FinishedRun> {
        self.run_with(self.runner()?.only_for(nodes))
    }

    pub(crate) fn run_with(&self, runner: Runner) -> Result<FinishedRun> {
        let runner = runner.with_observer(self.host.observer());
        let report = self.block_on(runner.run())?;

        let store = self.store()?;
        self.block_on(self.host.notify(
            Arc::clone(&self.project),
            Arc::clone(&store),
            Arc::clone(&self.clock),
        ));

        let plan = self.block_on(runner.without_observing().survey())?;
        let project = Arc::clone(&self.project);
        Ok(FinishedRun {
            report,
            survey: Survey::new(project, Some(store), plan, self.clock.now()),
            left_request_undone: false,
        })
    }
}

/// What a run did, and the state of its nodes after it.
pub struct FinishedRun {
    pub(crate) report: RunReport,
    survey: Survey,
    /// Whether the run was for a sync or a backfill, and did not get all of that done.
    pub(crate) left_request_undone: bool,
}

/// The whole outcome of a run, for programs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The jobs of the run, in the order in which they were queued.
    pub jobs: Vec<JobReport>,
    /// The nodes that are not up to date, other than through a failed job in `jobs`.
    pub waiting: Vec<DecisionReport>,
    /// The nodes and partitions with changes that the invalidation rule `never` ignores.
    pub ignored: Vec<PlanEntry>,
    /// The nodes that have left the project file, and whose state is still stored.
    pub departed: Vec<DepartedReport>,
}

/// Something that the user may want to look at after a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowUp<'a> {
    /// The check with this name has findings.
    Findings(&'a str),
    /// The job with this id has an error, which its log explains.
    Log(JobId),
    /// The gates of the node with this name have held rows back.
    Quarantine(&'a str),
}

impl FinishedRun {
    /// Whether no job failed, no gate is shut, no earlier failure stands, and all that was
    /// requested got done.
    pub fn is_success(&self) -> bool {
        self.report.is_success() && !self.left_request_undone && self.earlier_failures().is_empty()
    }

    /// Returns the runner's report, with the jobs of the run.
    pub fn report(&self) -> &RunReport {
        &self.report
    }

    /// Counts the jobs of an earlier run as the first jobs of this one.
    pub fn preceded_by(mut self, earlier: Self) -> Self {
        self.report.jobs.splice(..0, earlier.report.jobs);
        self
    }

    /// Returns the whole outcome as one serializable value.
    pub fn summary(&self) -> RunSummary {
        let mut waiting: Vec<_> = self.stopped_nodes().map(DecisionReport::from).collect();
        waiting.extend(self.earlier_failures());
        RunSummary {
            jobs: self.report.jobs.iter().map(JobReport::from_job).collect(),
            waiting,
            ignored: self.survey.plan_report().ignored,
            departed: self.survey.departed(),
        }
    }

    /// Returns the unsettled nodes, except those that a failed job of this run accounts for.
    pub fn stopped_nodes(&self) -> impl Iterator<Item = &Decision> {
        self.report.unsettled.iter().filter(|decision| {
            let mut jobs = self.report.jobs.iter();
            let has_job = jobs.any(|job| job.spec.node == decision.node);
            !(decision.action == Action::Failed && has_job)
        })
    }

    /// Returns the nodes that are paused by a mistake in the project, and not on request.
    pub fn broken_nodes(&self) -> impl Iterator<Item = &Decision> {
        let unsettled = self.report.unsettled.iter();
        unsettled
            .filter(|decision| matches!(decision.action, Action::Paused(pause) if pause.is_error()))
    }

    /// Returns the settled nodes that have a stream waiting for confirmation, or a failure that
    /// this run did not try again.
    pub fn earlier_failures(&self) -> Vec<DecisionReport> {
        let unsettled: HashSet<&str> = self.unsettled_names().collect();
        let mut failures = Vec::new();
        for decision in &self.survey.plan.decisions {
            if unsettled.contains(decision.node.as_str()) {
                continue;
            }
            let has_held_stream = self.survey.stream_hold(&decision.node).is_some();
            if has_held_stream || self.has_earlier_failure(decision) {
                failures.push(self.survey.effective_decision(decision));
            }
        }
        failures
    }

    /// Returns what nodes lack although nothing is due for them, each as `NODE: SENTENCE`.
    pub fn shortfalls(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for decision in &self.survey.plan.decisions {
            for shortfall in self.survey.shortfalls(decision) {
                sentences.push(format!("{}: {shortfall}", decision.node));
            }
        }
        sentences
    }

    /// Returns the number of nodes that are not up to date, for any reason.
    pub fn outdated_node_count(&self) -> usize {
        let earlier_failures = self.earlier_failures();
        let mut outdated: HashSet<&str> = self.unsettled_names().collect();
        outdated.extend(earlier_failures.iter().map(|failure| failure.node.as_str()));
        for decision in &self.survey.plan.decisions {
            if !self.survey.shortfalls(decision).is_empty() {
                outdated.insert(&decision.node);
            }
        }
        outdated.len()
    }

    /// Returns the nodes that have left the project file with state, except those that the
    /// reason of an unsettled node already explains.
    pub fn unexplained_departures(&self) -> Vec<DepartedReport> {
        let mut departures = self.survey.departed();
        departures.retain(|departed| {
            let mut unsettled = self.report.unsettled.iter();
            unsettled.all(|decision| decision.reason != departed.advice)
        });
        departures
    }

    /// Returns what to look at next: at most one thing for the last job of each node.
    pub fn follow_ups(&self) -> Vec<FollowUp<'_>> {
        let mut seen_nodes = HashSet::new();
        let mut follow_ups = Vec::new();
        for job in self.report.jobs.iter().rev() {
            if seen_nodes.insert(&job.spec.node) {
                follow_ups.extend(self.follow_up(job));
            }
        }
        follow_ups.reverse();
        follow_ups
    }

    fn follow_up<'a>(&self, job: &'a Job) -> Option<FollowUp<'a>> {
        let node = &job.spec.node;
        let tally = job.outcome.tally.as_ref();
        if tally.is_some_and(|tally| !tally.by_severity.is_empty()) {
            Some(FollowUp::Findings(node))
        } else if job.error.is_some() {
            Some(FollowUp::Log(job.id))
        } else if self.survey.quarantined_count(node) > 0 {
            Some(FollowUp::Quarantine(node))
        } else {
            None
        }
    }

    fn unsettled_names(&self) -> impl Iterator<Item = &str> {
        let unsettled = self.report.unsettled.iter();
        unsettled.map(|decision| decision.node.as_str())
    }

    fn has_earlier_failure(&self, decision: &Decision) -> bool {
        // A stopped backfill is resumed only on request, so it must not fail every later run.
        let has_stopped_backfill = self
            .survey
            .state(&decision.node)
            .agenda
            .backfill_gap()
            .is_some();
        !has_stopped_backfill
            && decision.action == Action::UpToDate
            && !self.survey.failures(&decision.node).is_empty()
    }
}
