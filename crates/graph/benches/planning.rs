//! Prints the median milliseconds of a plan for each size of graph.
#![allow(
    clippy::print_stdout,
    clippy::disallowed_methods,
    reason = "it times, and reports"
)]

use std::hint::black_box;
use std::time::Instant;

use plimsoll_contract::{
    Build, Digest, Filled, Job, JobId, JobSpec, JobStatus, NodeState, Partition, Period, Stale,
    Tally, Timestamp, Version,
};
use plimsoll_graph::{Dag, Gate, Input, Node, OnFailure, Pace, Partitioning, State, Trigger, plan};
use plimsoll_invalidation::{Calendar, Grain, Policy, Reach, Schedule};

const RUNS: usize = 21;
const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// In each ten: two sources on cron, a check of the first, a reader behind its gate, and six that read three earlier nodes.
fn nodes(count: usize) -> Result<Vec<Node>, String> {
    let schedule = Schedule::cron("15 */6 * * *", "Europe/Oslo".parse()?)?;
    let name = |n: usize| format!("node_{n}");
    let node = |n: usize| {
        let inputs = match n % 10 {
            0 | 1 => Vec::new(),
            2 => vec![Input::new(name(n - 2), None)],
            3 => vec![Input::new(
                name(n - 3),
                Some(Gate::new(name(n - 1), OnFailure::Block)),
            )],
            _ => [n - 1, n - 3, n * 7919 % (n - 3)]
                .map(|input| Input::new(name(input), None))
                .into(),
        };
        let mut node = Node::new(name(n), Digest::of([name(n)]), inputs);
        if node.is_source {
            node.trigger = Trigger::Schedule(schedule.clone());
        }
        node
    };
    Ok((0..count).map(node).collect())
}

/// Every node has succeeded. Since then one in 7 has new data, and one in 31 has started another job.
fn state(dag: &Dag) -> State {
    let mut state = State::default();
    state.pace = Pace::Serve;
    for (n, node) in (0..).zip(dag.nodes()) {
        let inputs = node
            .upstream()
            .into_iter()
            .map(|input| (input.into(), Version(1)))
            .collect();
        let queued = Job::queued(
            JobId(n),
            JobSpec::new(&node.name, node.logic.clone(), inputs, "first run"),
            Version(0),
            NOW,
        );
        let (mut done, mut own) = (queued.clone(), NodeState::default());
        (done.status, done.ended_at, done.outcome.tally) =
            (JobStatus::Completed, Some(NOW), Some(Tally::default()));
        own.agenda.job_ended(&done);
        own.version = Version(1 + u32::from(n % 7 == 0));
        (own.last, own.last_success) = (
            Some(if n % 31 == 0 { queued } else { done.clone() }),
            Some(done),
        );
        state.nodes.insert(node.name.clone(), own);
    }
    state
}

/// In each ten: a source by day, and nine models that each read the one before and the source. Every day is built, and
/// one in 50 has changed since.
fn partitioned(count: usize, days: i16) -> Result<(Dag, State), String> {
    let calendar = Calendar::new(Grain::Day, "America/New_York".parse()?);
    let policy = Policy::IfOlderThan(
        Period::days(700),
        Box::new([Policy::Never, Policy::Cooldown(Period::days(1))]),
    );
    let node = |n: usize| {
        let mut inputs = Vec::from_iter(
            [n / 10 * 10, n.saturating_sub(1)]
                .iter()
                .take(n % 10)
                .map(|input| Input::new(format!("node_{input}"), None)),
        );
        inputs
            .iter_mut()
            .for_each(|input| input.policy = Some(policy.clone()));
        inputs
            .iter_mut()
            .filter(|_| n % 10 == 5)
            .for_each(|input| input.reach = Reach::Range(-6, 0));
        let mut node = Node::new(format!("node_{n}"), Digest::default(), inputs);
        node.partitioning = Some(Partitioning::new(
            calendar.clone(),
            node.is_source.then(|| "at".into()),
            None,
        ));
        node
    };
    let (dag, windows) = (
        Dag::new((0..count).map(node).collect()),
        Vec::from_iter((-days..0).filter_map(|day| calendar.shifted(NOW, day))),
    );
    let mut state = state(&dag);
    for node in dag.nodes() {
        let own = state.nodes.entry(node.name.clone()).or_default();
        own.filled = windows
            .iter()
            .map(|&window| Filled::new(window, 100, window.to))
            .collect();
        let Some((input, job)) = node.inputs.first().zip(own.last_success.as_mut()) else {
            continue;
        };
        job.spec.scope.partition = Some(Partition::new(
            String::new(),
            windows[0],
            calendar.to_string(),
            None,
        ));
        own.builds = windows
            .iter()
            .map(|&window| Build::new(window, node.logic.clone(), window.to))
            .collect();
        own.builds.iter_mut().step_by(50).for_each(|build| {
            build
                .stale
                .push(Stale::new(&input.dataset, NOW, Some(build.window.from)))
        });
    }
    Ok((dag, state))
}

fn time(label: &str, dag: &Dag, state: &State) {
    let mut times = [(); RUNS].map(|()| {
        let start = Instant::now();
        black_box(plan(dag, state, NOW));
        start.elapsed()
    });
    times.sort_unstable();
    println!("{label} {}", times[RUNS / 2].as_secs_f64() * 1000.0);
}

fn main() -> Result<(), String> {
    for count in [10_000, 100_000] {
        let dag = Dag::new(nodes(count)?);
        let mut state = state(&dag);
        // As a server plans so large a graph.
        state.is_hurried = true;
        time(&count.to_string(), &dag, &state);
    }
    let (dag, state) = partitioned(1000, 1000)?;
    if plan(&dag, &state, NOW)
        .iter()
        .all(|decision| decision.partitions.is_empty())
    {
        return Err("no partition is pending".into());
    }
    time("1000x1000", &dag, &state);
    Ok(())
}
