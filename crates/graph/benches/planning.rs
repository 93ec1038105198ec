//! Times the plan on large graphs.
//!
//! For each graph it prints a label and the median milliseconds of a plan, which `xtask` reads.
#![allow(
    clippy::print_stdout,
    clippy::disallowed_methods,
    reason = "it times, and reports"
)]

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use plimsoll_contract::{
    Digest, Job, JobId, JobSpec, JobStatus, NodeState, Partition, PartitionBuild, PartitionSize,
    PendingChange, Period, Tally, Timestamp, Version, Window,
};
use plimsoll_graph::{
    Dag, Gate, Input, Node, OnFailure, Partitioning, PlanMode, State, Trigger, plan,
};
use plimsoll_invalidation::{Calendar, Grain, PartitionRange, Policy, Schedule};

const RUNS: usize = 21;
const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Each graph repeats a pattern of this many nodes.
const GROUP_SIZE: usize = 10;

/// A prime that scatters one input of each node over all the earlier nodes.
const SCATTER: usize = 7919;

fn main() -> Result<(), Box<dyn Error>> {
    let schedule = Schedule::cron("15 */6 * * *", "Europe/Oslo".parse()?)?;
    for node_count in [10_000, 100_000] {
        let nodes = (0..node_count).map(|number| plain_node(number, &schedule));
        let dag = Dag::new(nodes.collect());
        let mut state = busy_state(&dag);
        // A server does the same for so large a graph.
        state.skips_unneeded_completeness = true;
        report(&node_count.to_string(), &dag, &state);
    }

    let calendar = Calendar::new(Grain::Day, "America/New_York".parse()?);
    let nodes = (0..1000).map(|number| partitioned_node(number, &calendar));
    let dag = Dag::new(nodes.collect());
    let state = partitioned_state(&dag, &calendar, 1000);
    let decisions = plan(&dag, &state, NOW);
    if decisions
        .iter()
        .all(|decision| decision.partitions.is_empty())
    {
        return Err("no partition is pending".into());
    }
    report("1000x1000", &dag, &state);
    Ok(())
}

fn report(label: &str, dag: &Dag, state: &State) {
    let mut times = Vec::with_capacity(RUNS);
    for _ in 0..RUNS {
        let start = Instant::now();
        black_box(plan(dag, state, NOW));
        times.push(start.elapsed());
    }
    times.sort_unstable();
    let median = times[RUNS / 2];
    println!("{label} {}", median.as_secs_f64() * 1000.0);
}

fn name(number: usize) -> String {
    format!("node_{number}")
}

fn input(number: usize) -> Input {
    Input::new(name(number), None)
}

/// Each group has two scheduled sources, a check of the first, a reader behind that check's gate,
/// and six nodes that read three earlier nodes each.
fn plain_node(number: usize, schedule: &Schedule) -> Node {
    let inputs = match number % GROUP_SIZE {
        0 | 1 => Vec::new(),
        2 => vec![input(number - 2)],
        3 => {
            let gate = Gate::new(name(number - 1), OnFailure::Block);
            vec![Input::new(name(number - 3), Some(gate))]
        }
        _ => {
            let scattered = number * SCATTER % (number - 3);
            vec![input(number - 1), input(number - 3), input(scattered)]
        }
    };
    let mut node = Node::new(name(number), Digest::from_parts([name(number)]), inputs);
    if node.is_source {
        node.trigger = Trigger::Schedule(schedule.clone());
    }
    node
}

/// Every node has succeeded. Since then one in 7 has new data, and one in 31 has a job queued.
fn busy_state(dag: &Dag) -> State {
    let mut state = State::default();
    state.mode = PlanMode::Serve;
    for (number, node) in (0..).zip(dag.nodes()) {
        let upstream = node.upstream().into_iter();
        let inputs = upstream.map(|input| (input.into(), Version(1))).collect();
        let spec = JobSpec::new(&node.name, node.logic.clone(), inputs, "first run");
        let queued = Job::queued(JobId(number), spec, Version(0), NOW);

        let mut completed = queued.clone();
        completed.status = JobStatus::Completed;
        completed.ended_at = Some(NOW);
        completed.outcome.tally = Some(Tally::default());

        let has_new_data = number % 7 == 0;
        let has_queued_job = number % 31 == 0;
        let mut node_state = NodeState::default();
        node_state.agenda.job_ended(&completed);
        node_state.version = Version(if has_new_data { 2 } else { 1 });
        node_state.last = Some(if has_queued_job {
            queued
        } else {
            completed.clone()
        });
        node_state.last_success = Some(completed);
        state.nodes.insert(node.name.clone(), node_state);
    }
    state
}

/// Each group has a source that is partitioned by day, and nine models. Each model reads the source
/// and the model before it. The fifth reads a week of them for each day.
fn partitioned_node(number: usize, calendar: &Calendar) -> Node {
    let position = number % GROUP_SIZE;
    let source = number - position;
    let mut inputs = match position {
        0 => Vec::new(),
        1 => vec![input(source)],
        _ => vec![input(source), input(number - 1)],
    };
    for input in &mut inputs {
        let by_age = Box::new([Policy::Never, Policy::Cooldown(Period::days(1))]);
        input.policy = Some(Policy::IfOlderThan(Period::days(700), by_age));
        if position == 5 {
            input.partition_range = PartitionRange::Offsets(-6, 0);
        }
    }

    let mut node = Node::new(name(number), Digest::default(), inputs);
    let column = node.is_source.then(|| "at".into());
    node.partitioning = Some(Partitioning::new(calendar.clone(), column, None));
    node
}

/// Every model has built each of the last days, and one day in 50 has changed since.
fn partitioned_state(dag: &Dag, calendar: &Calendar, day_count: i16) -> State {
    let days: Vec<Window> = (-day_count..0)
        .filter_map(|offset| calendar.partition_at_offset(NOW, offset))
        .collect();

    let mut state = busy_state(dag);
    for node in dag.nodes() {
        let node_state = state.nodes.entry(node.name.clone()).or_default();
        node_state.partition_sizes = days
            .iter()
            .map(|&day| PartitionSize::new(day, 100, day.to))
            .collect();

        let (Some(input), Some(job)) = (node.inputs.first(), &mut node_state.last_success) else {
            continue;
        };
        let partition = Partition::new(String::new(), days[0], calendar.to_string(), None);
        job.spec.scope.partition = Some(partition);

        let builds = days
            .iter()
            .map(|&day| PartitionBuild::new(day, node.logic.clone(), day.to));
        node_state.builds = builds.collect();
        for build in node_state.builds.iter_mut().step_by(50) {
            build.pending_changes.push(PendingChange::new(
                &input.dataset,
                NOW,
                Some(build.window.from),
            ));
        }
    }
    state
}
