//! A stand-in for the store and the workers, with a clock that the test moves.

use plimsoll_contract::{
    Control, Digest, Job, JobError, JobId, JobStatus, NodeState, Tally, Timestamp,
};
use plimsoll_graph::{Action, Dag, Decision, Node, PlanMode, State, plan};

/// Settling gives up after this many jobs, so that a wrong plan fails its test and does not hang.
const MAX_JOBS_TO_SETTLE: usize = 50;

/// A graph with its state. It plans as a server does, unless a test changes the mode.
pub(crate) struct World {
    pub(crate) dag: Dag,
    pub(crate) state: State,
    /// The time, in seconds since the epoch.
    pub(crate) now: i64,
    /// How many jobs have started, which is also the id of the latest.
    pub(crate) job_count: i64,
}

/// What `why` says, in a form that is easy to compare.
pub(crate) struct Why {
    /// The names of the nodes in the chain, with spaces between them.
    pub(crate) chain: String,
    pub(crate) remedy: String,
}

impl World {
    /// Creates a world in which nothing has run.
    pub(crate) fn new(nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut state = State::default();
        state.mode = PlanMode::Serve;
        Self {
            dag: Dag::new(nodes.into_iter().collect()),
            state,
            now: 0,
            job_count: 0,
        }
    }

    /// Creates a world in which everything that was due has run.
    pub(crate) fn settled(nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut world = Self::new(nodes);
        world.settle();
        world
    }

    pub(crate) fn plan(&self) -> Vec<Decision> {
        plan(&self.dag, &self.state, self.time())
    }

    pub(crate) fn decision(&self, name: &str) -> Decision {
        self.plan().swap_remove(self.dag.index_of(name).unwrap())
    }

    pub(crate) fn action(&self, name: &str) -> Action {
        self.decision(name).action
    }

    pub(crate) fn reason(&self, name: &str) -> String {
        self.decision(name).reason
    }

    /// Returns the names of the nodes for which the plan starts a job.
    pub(crate) fn due(&self) -> Vec<String> {
        let decisions = self.plan().into_iter();
        let due = decisions.filter(|decision| matches!(decision.action, Action::Run(_)));
        due.map(|decision| decision.node).collect()
    }

    pub(crate) fn why(&self, name: &str) -> Why {
        let decisions = self.plan();
        let explanation = plimsoll_graph::why(&self.dag, &self.state, &decisions, name).unwrap();
        let names: Vec<&str> = explanation
            .chain
            .iter()
            .map(|link| link.node.as_str())
            .collect();
        Why {
            chain: names.join(" "),
            remedy: explanation.remedy,
        }
    }

    pub(crate) fn node_state(&mut self, name: &str) -> &mut NodeState {
        self.state.nodes.entry(name.into()).or_default()
    }

    pub(crate) fn last_job(&mut self, name: &str) -> &mut Job {
        self.node_state(name).last.as_mut().unwrap()
    }

    /// Sets the clock to this second.
    pub(crate) fn at(&mut self, second: i64) -> &mut Self {
        self.now = second;
        self
    }

    /// Edits a node's definition.
    pub(crate) fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> &mut Self {
        let mut nodes = self.dag.nodes().to_vec();
        edit(&mut nodes[self.dag.index_of(name).unwrap()]);
        self.dag = Dag::new(nodes);
        self
    }

    /// Edits a node's options or rules.
    pub(crate) fn change_logic(&mut self, name: &str) -> &mut Self {
        self.edit(name, |node| node.logic = Digest::from_parts(["new"]))
    }

    /// Changes a source's files.
    pub(crate) fn change_files(&mut self, name: &str) -> &mut Self {
        let digest = Digest::from_parts([self.job_count.to_string()]);
        self.state.observed.insert(name.into(), digest);
        self
    }

    /// Gives an operator's order to a node.
    pub(crate) fn control(&mut self, name: &str, control: &Control) -> &mut Self {
        let now = self.time();
        let state = self.node_state(name);
        let has_active_job = state.lock_holder().is_some();
        state.agenda.apply(control, has_active_job, now);
        self
    }

    pub(crate) fn request(&mut self, name: &str) -> &mut Self {
        self.control(name, &Control::Request)
    }

    /// Starts the job that the plan has for a node, which must be due.
    #[track_caller]
    pub(crate) fn start(&mut self, name: &str) -> &mut Self {
        let decision = self.decision(name);
        let Action::Run(spec) = decision.action else {
            panic!("the node is not due: {decision:?}");
        };
        self.job_count += 1;
        let id = JobId(self.job_count);
        let now = self.time();

        let state = self.node_state(name);
        let mut job = Job::queued(id, *spec, state.version, now);
        job.status = JobStatus::Running;
        state.agenda.job_queued(&job);
        state.last = Some(job);
        self
    }

    /// Ends a node's job as a success that wrote a row, unless `edit` changes that.
    pub(crate) fn end(&mut self, name: &str, edit: impl FnOnce(&mut Job)) -> &mut Self {
        let now = self.time();
        let state = self.node_state(name);
        let job = state.last.as_mut().unwrap();
        job.status = JobStatus::Completed;
        job.ended_at = Some(now);
        job.outcome.written = 1;
        job.outcome.tally = Some(Tally::default());
        job.outcome.validity.observed = job.spec.observed.clone();
        edit(job);

        state.agenda.job_ended(job);
        if job.status.is_success() {
            if job.outcome.written > 0 {
                state.version.0 += 1;
            }
            state.last_success = Some(job.clone());
        }
        self
    }

    pub(crate) fn finish(&mut self, name: &str) -> &mut Self {
        self.end(name, |_| {})
    }

    pub(crate) fn fail(&mut self, name: &str, error: JobError) -> &mut Self {
        self.end(name, |job| {
            job.status = JobStatus::Failed;
            job.error = Some(error);
        })
    }

    /// Starts a node's job, and finishes it.
    #[track_caller]
    pub(crate) fn run(&mut self, name: &str) -> &mut Self {
        self.start(name).finish(name)
    }

    /// Runs what is due, one job at a time, until nothing is. Returns the nodes that ran.
    pub(crate) fn settle(&mut self) -> Vec<String> {
        let mut ran = Vec::new();
        while ran.len() < MAX_JOBS_TO_SETTLE
            && let Some(name) = self.due().into_iter().next()
        {
            self.run(&name);
            ran.push(name);
        }
        ran
    }

    fn time(&self) -> Timestamp {
        Timestamp::constant(self.now, 0)
    }
}
