//! Runs a scratch project, and gives it orders.
//!
//! Most methods here are one run each, and differ in what they return of it.

use std::sync::Arc;
use std::thread;

use plimsoll_contract::{Control, Job, JobSpec, Task};
use plimsoll_graph::Action;
use plimsoll_runtime::{
    InProcessLauncher, Launcher, Plan, RunError, RunReport, Runner, SilentObserver,
};
use plimsoll_store::{Claim, Store};

use crate::{Opened, Scratch, watched};

/// The clock moves on by this much before each run.
const SECONDS_BETWEEN_RUNS: i64 = 60;

impl Scratch {
    /// Moves the clock on by a minute, runs all that is due, and returns the whole report.
    pub fn report(&self) -> RunReport {
        self.wait(SECONDS_BETWEEN_RUNS);
        block_on(self.runner().run()).unwrap()
    }

    /// Runs, and returns each job as `NODE STATUS`, sorted.
    pub fn run(&self) -> Vec<String> {
        let jobs = self.report().jobs;
        let mut lines: Vec<String> = jobs
            .iter()
            .map(|job| format!("{} {}", job.spec.node, job.status))
            .collect();
        lines.sort();
        lines
    }

    /// Runs, asserts that exactly one job failed, and returns its error.
    ///
    /// Paths in the text are relative to the project.
    #[track_caller]
    pub fn error(&self) -> String {
        let jobs = self.report().jobs;
        let errors: Vec<_> = jobs.into_iter().filter_map(|job| job.error).collect();
        assert_eq!(errors.len(), 1, "{errors:?}");
        self.with_relative_paths(&errors[0].to_string())
    }

    /// Runs, and returns the jobs' warnings, one on each line.
    ///
    /// Paths in the text are relative to the project.
    pub fn warnings(&self) -> String {
        let jobs = self.report().jobs;
        let warnings: Vec<String> = jobs
            .into_iter()
            .flat_map(|job| job.outcome.warnings)
            .collect();
        self.with_relative_paths(&warnings.join("\n"))
    }

    /// Runs, asserts that no job failed, and returns the names of the partitions that `node` built.
    #[track_caller]
    pub fn built(&self, node: &str) -> Vec<String> {
        let jobs = self.report().jobs;
        assert_eq!(jobs.iter().find_map(|job| job.error.as_ref()), None);
        jobs.into_iter()
            .filter(|job| job.spec.node == node)
            .map(|job| job.spec.scope.partition.unwrap().name)
            .collect()
    }

    /// Runs, and returns how many rows a check validated.
    pub fn validated(&self, check: &str) -> u64 {
        let jobs = self.report().jobs;
        jobs.iter()
            .filter(|job| job.spec.node == check)
            .map(|job| job.outcome.read)
            .sum()
    }

    /// Runs on a store that calls `before` ahead of each of its methods. See [`watched`].
    ///
    /// # Errors
    /// Returns the run's error if a store call that `before` failed has ended the run.
    pub fn run_watched(
        &self,
        before: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<RunReport, RunError> {
        let opened = self.wait(SECONDS_BETWEEN_RUNS).open();
        let store = watched(opened.store, before);
        block_on(Runner::new(opened.project, store, opened.clock).run())
    }

    /// Does the jobs that are due one by one, as another process would, and returns them.
    ///
    /// It leaves out scans and the jobs of the node `except`, waits for no job of another process,
    /// and does not move the clock. It may be called from inside a run that is under way.
    pub fn step(&self, except: &str) -> Vec<Job> {
        // The caller may be inside an async runtime, and a thread can have only one.
        let step = || block_on(do_due_jobs(self.open(), except));
        thread::scope(|scope| scope.spawn(step).join().unwrap())
    }

    /// Moves the clock on by a second, and stores an order for a node. It runs nothing.
    pub fn control(&self, node: &str, control: Control) -> &Self {
        self.wait(1).store().control(node, &control).unwrap();
        self
    }

    /// Confirms what a node's circuit breaker has held. It runs nothing.
    pub fn confirm(&self, node: &str) -> &Self {
        let held = self.store().node(node).unwrap().held_deletions().unwrap();
        self.control(node, Control::Confirm(held))
    }

    /// Returns a runner for the project as its files now have it.
    pub fn runner(&self) -> Runner {
        let opened = self.open();
        Runner::new(opened.project, opened.store, opened.clock)
    }

    fn with_relative_paths(&self, text: &str) -> String {
        text.replace(&self.path("").display().to_string(), "")
    }
}

/// Queues a job and claims it, so that the test can write and commit in a handler's place.
pub fn start_job(store: &dyn Store, spec: &JobSpec) -> Job {
    let revision = store.node(&spec.node).unwrap().revision;
    let queued = store.enqueue(spec, revision).unwrap().unwrap();
    store.claim(Claim::Job(queued.id)).unwrap().unwrap()
}

/// Runs a future to its end on this thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
        .block_on(future)
}

async fn do_due_jobs(opened: Opened, except: &str) -> Vec<Job> {
    let Opened {
        project,
        store,
        clock,
    } = opened;
    let observer = Arc::new(SilentObserver);
    let launcher = InProcessLauncher::new(project.clone(), store.clone(), clock.clone(), observer);
    let runner = Runner::new(project, store.clone(), clock);

    let mut skipped_nodes = vec![except.to_owned()];
    let mut jobs = Vec::new();
    loop {
        let plan = runner.plan().await.unwrap();
        let Some(spec) = first_due_update(&plan, &skipped_nodes) else {
            return jobs;
        };

        let state = plan.state.nodes.get(&spec.node);
        let revision = state.map(|state| state.revision).unwrap_or_default();
        let queued = store.enqueue(spec, revision).unwrap();
        let claimed = queued.and_then(|job| store.claim(Claim::Job(job.id)).unwrap());
        let Some(job) = claimed else {
            // A run that goes on beside this one has got to the node first.
            skipped_nodes.push(spec.node.clone());
            continue;
        };

        let id = job.id;
        launcher.launch(job).await.unwrap();
        jobs.extend(store.job(id).unwrap());
    }
}

/// Returns the first routine job that the plan has for a node that is not skipped.
fn first_due_update<'a>(plan: &'a Plan, skipped_nodes: &[String]) -> Option<&'a JobSpec> {
    for decision in &plan.decisions {
        if let Action::Run(spec) = &decision.action
            && spec.task == Task::Update
            && !skipped_nodes.contains(&spec.node)
        {
            return Some(spec);
        }
    }
    None
}
