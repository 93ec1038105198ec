//! Requests about one node: the operations behind `sync`, `confirm`, `backfill`, `pause` and
//! `resume`.
//!
//! A request is first stored, through a [`Survey`]. Then either this process runs the jobs, or
//! they are left to a server. A server may take some of the jobs in either case.

use plimsoll_contract::{Control, JobId};
use plimsoll_runtime::Runner;
use plimsoll_store::JobQuery;

use crate::error::Result;
use crate::{Backfill, BackfillReport, FinishedRun, PausedNodes, Requested, Survey, Workspace};

/// How far [`Workspace::sync`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncScope {
    /// Run the node, and nothing downstream of it.
    NodeOnly,
    /// Run the node, and then whatever that makes due downstream.
    Downstream,
}

/// A backfill that is stored. Pass it to [`Workspace::run_backfill`], or leave it to a server.
#[derive(Clone, Debug)]
pub struct QueuedBackfill {
    /// How many parts are to be loaded, and how many were loaded already.
    pub report: BackfillReport,
    /// The newest job from before the request.
    previous_job: JobId,
}

/// What is paused among a node and the nodes downstream of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PauseState {
    /// The nodes that are paused now, each with its reason.
    pub report: PausedNodes,
    /// Whether a pause is stored for the node. It takes effect when a running job has ended.
    pub is_requested: bool,
    /// The failing streams that this operation reactivated.
    pub reactivated_streams: Vec<String>,
}

impl Workspace {
    /// Asks a node to run, and leaves the job to a server or to a later run.
    pub fn request_sync(&self, node: &str) -> Result<Requested> {
        self.survey_for_request(node)?.request(node)
    }

    /// Runs a node now, whether or not it is due.
    pub fn sync(&self, node: &str, scope: SyncScope) -> Result<FinishedRun> {
        let survey = self.survey_for_request(node)?;
        let requested = survey.request(node)?;
        // If the request has joined a job that was already active, that job is part of the run.
        let previous_job = match requested.joined {
            Some(job) => JobId(job.0 - 1),
            None => newest_job(&survey),
        };

        let goal = [node.to_owned()];
        let runner = match scope {
            SyncScope::NodeOnly => self.runner()?.only_for(&goal),
            SyncScope::Downstream => self.runner()?.with_downstream_of(&goal),
        };
        let mut run = self.run_request(runner, node, previous_job)?;

        // A request that this run did not serve is withdrawn, or it would run at some later time,
        // when nobody expects it.
        let store = self.store()?;
        if store.node(node)?.agenda.pending_request.is_some() {
            store.control(node, &Control::Withdraw)?;
            run.left_request_undone = true;
        }
        Ok(run)
    }

    /// Lets a node's next job make the large deletion that its circuit breaker has held. It does
    /// not run that job.
    pub fn confirm(&self, node: &str) -> Result<()> {
        self.survey_for_request(node)?.confirm(node)
    }

    /// Stores a request to load a range of the past, or to build a range of partitions again.
    pub fn queue_backfill(&self, node: &str, backfill: &Backfill) -> Result<QueuedBackfill> {
        let survey = self.survey_for_request(node)?;
        Ok(QueuedBackfill {
            report: survey.backfill(node, backfill)?,
            previous_job: newest_job(&survey),
        })
    }

    /// Runs a backfill's jobs, and then whatever they make due downstream.
    pub fn run_backfill(&self, backfill: &QueuedBackfill) -> Result<FinishedRun> {
        let node = &backfill.report.node;
        let runner = self
            .runner()?
            .with_downstream_of(std::slice::from_ref(node));
        let mut run = self.run_request(runner, node, backfill.previous_job)?;

        let loaded = self.store()?.node(node)?.agenda.backfilled;
        let mut parts = backfill.report.windows.iter();
        let is_complete = parts.all(|part| loaded.iter().any(|range| range.covers(part)));
        run.left_request_undone = !is_complete;
        Ok(run)
    }

    /// Stops a node, and the nodes downstream of it, from starting jobs.
    pub fn pause(&self, node: &str) -> Result<PauseState> {
        self.survey_for_request(node)?.pause(node)?;
        self.pause_state(node, Vec::new())
    }

    /// Undoes a pause and reactivates the node's failing streams. Given a `stream`, it only
    /// reactivates that one.
    pub fn resume(&self, node: &str, stream: Option<&str>) -> Result<PauseState> {
        let reactivated_streams = self.survey_for_request(node)?.resume(node, stream)?;
        self.pause_state(node, reactivated_streams)
    }

    fn pause_state(&self, node: &str, reactivated_streams: Vec<String>) -> Result<PauseState> {
        Ok(PauseState {
            report: self.survey()?.paused(node),
            is_requested: self.store()?.node(node)?.agenda.paused,
            reactivated_streams,
        })
    }

    /// Returns a survey that can store a request about `node`.
    fn survey_for_request(&self, node: &str) -> Result<Survey> {
        self.node(node)?;
        // The request needs a store, even if the project has never run.
        self.store()?;
        self.survey_stored_state()
    }

    /// Runs what is due for a request.
    ///
    /// A server may do some of the jobs, so the result has every ended job of `node` and of the
    /// nodes downstream that is newer than `previous_job`, whichever process did it.
    fn run_request(&self, runner: Runner, node: &str, previous_job: JobId) -> Result<FinishedRun> {
        let mut run = self.run_with(runner.without_observing())?;

        let affected_nodes = self.project.dag().downstream_names(&[node.into()]);
        let mut query = JobQuery::default();
        query.after = Some(previous_job);
        let jobs = &mut run.report.jobs;
        for job in self.store()?.jobs(&query)? {
            if !job.status.is_active() && affected_nodes.contains(&job.spec.node) {
                jobs.push(job);
            }
        }
        jobs.sort_by_key(|job| job.id);
        jobs.dedup_by_key(|job| job.id);
        Ok(run)
    }
}

/// Returns the id of the newest job of any node, or 0 if there is none.
fn newest_job(survey: &Survey) -> JobId {
    let nodes = survey.plan.state.nodes.values();
    let jobs = nodes.flat_map(|node| node.last.iter().chain(&node.scan_job));
    jobs.map(|job| job.id).max().unwrap_or(JobId(0))
}
