//! The plan's rules, on a stand-in for the store and the workers, and a clock that the test moves.
#![cfg(test)]

mod flow;
mod gates;
mod triggers;
mod wiring;

use plimsoll_contract::{
    Control, Digest, Job, JobError, JobId, JobStatus, NodeState, Tally, Timestamp,
};
use plimsoll_graph::{
    Action, Dag, Decision, Gate, Input, Node, OnFailure, Pace, State, Trigger, plan, why,
};

/// `input/check` is an input behind a gate.
fn node(name: &str, inputs: &[&str]) -> Node {
    let input = |text: &&str| match text.split_once('/') {
        Some((dataset, check)) => Input::new(dataset, Some(Gate::new(check, OnFailure::Block))),
        None => Input::new(*text, None),
    };
    Node::new(name, Digest::default(), inputs.iter().map(input).collect())
}

fn on(trigger: Trigger, mut node: Node) -> Node {
    node.trigger = trigger;
    node
}

struct World {
    dag: Dag,
    state: State,
    now: i64,
    jobs: i64,
}

impl World {
    fn new(nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut state = State::default();
        state.pace = Pace::Serve;
        Self {
            dag: Dag::new(nodes.into_iter().collect()),
            state,
            now: 0,
            jobs: 0,
        }
    }

    fn settled(nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut world = Self::new(nodes);
        world.settle();
        world
    }

    fn time(&self) -> Timestamp {
        Timestamp::constant(self.now, 0)
    }

    fn at(&mut self, now: i64) -> &mut Self {
        self.now = now;
        self
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> &mut Self {
        let mut nodes = self.dag.nodes().to_vec();
        edit(&mut nodes[self.dag.place(name).unwrap()]);
        self.dag = Dag::new(nodes);
        self
    }

    fn own(&mut self, name: &str) -> &mut NodeState {
        self.state.nodes.entry(name.into()).or_default()
    }

    fn decision(&self, name: &str) -> Decision {
        plan(&self.dag, &self.state, self.time()).swap_remove(self.dag.place(name).unwrap())
    }

    fn reason(&self, name: &str) -> String {
        self.decision(name).reason
    }

    fn due(&self) -> Vec<String> {
        let decisions = plan(&self.dag, &self.state, self.time()).into_iter();
        decisions
            .filter(|own| matches!(own.action, Action::Run(_)))
            .map(|own| own.node)
            .collect()
    }

    /// The chain, and the remedy.
    fn why(&self, name: &str) -> (String, String) {
        let decisions = plan(&self.dag, &self.state, self.time());
        let why = why(&self.dag, &self.state, &decisions, name).unwrap();
        (
            Vec::from_iter(why.chain.iter().map(|own| own.node.as_str())).join(" "),
            why.remedy,
        )
    }

    fn control(&mut self, name: &str, control: &Control) -> &mut Self {
        let (now, own) = (self.time(), self.own(name));
        own.agenda.obey(control, own.lock_holder().is_some(), now);
        self
    }

    /// Its files change.
    fn deliver(&mut self, name: &str) -> &mut Self {
        self.state
            .observed
            .insert(name.into(), Digest::of([self.jobs.to_string()]));
        self
    }

    fn start(&mut self, name: &str) -> &mut Self {
        let decision = self.decision(name);
        let Action::Run(spec) = decision.action else {
            panic!("{decision:?}")
        };
        self.jobs += 1;
        let mut job = Job::queued(JobId(self.jobs), *spec, self.own(name).version, self.time());
        job.status = JobStatus::Running;
        self.own(name).agenda.job_queued(&job);
        self.own(name).last = Some(job);
        self
    }

    /// A success makes a new version unless `edit` says that nothing was written.
    fn end(&mut self, name: &str, edit: impl FnOnce(&mut Job)) -> &mut Self {
        let (now, own) = (self.time(), self.own(name));
        let job = own.last.as_mut().unwrap();
        (job.status, job.ended_at, job.outcome.written) = (JobStatus::Completed, Some(now), 1);
        (job.outcome.tally, job.outcome.observed) =
            (Some(Tally::default()), job.spec.observed.clone());
        edit(job);
        own.agenda.job_ended(job);
        if job.status.is_success() {
            own.version.0 += job.outcome.written as u32;
            own.last_success = Some(job.clone());
        }
        self
    }

    fn finish(&mut self, name: &str) -> &mut Self {
        self.end(name, |_| {})
    }

    fn fail(&mut self, name: &str, error: JobError) -> &mut Self {
        self.end(name, |job| {
            (job.status, job.error) = (JobStatus::Failed, Some(error))
        })
    }

    fn run(&mut self, name: &str) -> &mut Self {
        self.start(name).finish(name)
    }

    /// Runs what is due, one at a time, until nothing is.
    fn settle(&mut self) -> Vec<String> {
        std::iter::from_fn(|| {
            self.due()
                .into_iter()
                .next()
                .inspect(|name| _ = self.run(name))
        })
        .take(50)
        .collect()
    }
}
