//! Prints the median milliseconds of a plan for each size of graph.
#![allow(clippy::print_stdout, clippy::disallowed_methods, reason = "it times, and reports")]

use std::hint::black_box;
use std::time::Instant;

use plimsoll_contract::{Digest, Job, JobId, JobSpec, JobStatus, NodeState, Tally, Timestamp, Version};
use plimsoll_graph::{Dag, Gate, Input, Node, OnFailure, Pace, State, Trigger, plan};
use plimsoll_invalidation::Schedule;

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
            3 => vec![Input::new(name(n - 3), Some(Gate::new(name(n - 1), OnFailure::Block)))],
            _ => [n - 1, n - 3, n * 7919 % (n - 3)].map(|input| Input::new(name(input), None)).into(),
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
        let inputs = node.upstream().into_iter().map(|input| (input.into(), Version(1))).collect();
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
        (own.last, own.last_success) = (Some(if n % 31 == 0 { queued } else { done.clone() }), Some(done));
        state.nodes.insert(node.name.clone(), own);
    }
    state
}

fn main() -> Result<(), String> {
    for count in [10_000, 100_000] {
        let dag = Dag::new(nodes(count)?);
        let state = state(&dag);
        let mut times = [(); RUNS].map(|()| {
            let start = Instant::now();
            black_box(plan(&dag, &state, NOW));
            start.elapsed()
        });
        times.sort_unstable();
        println!("{count} {}", times[RUNS / 2].as_secs_f64() * 1000.0);
    }
    Ok(())
}
