//! Asks the plan what is due, from state that the program keeps for itself.
//!
//! ```sh
//! cargo run -p example-planning
//! ```
//!
//! The program simulates a pipeline of two nodes, and prints each job with its time and its reason.
#![allow(clippy::print_stdout, reason = "it is for a terminal")]

use std::error::Error;

use plimsoll_graph::contract::{Digest, Job, JobId, JobSpec, JobStatus, Period, Timestamp};
use plimsoll_graph::{Action, Dag, Decision, Input, Node, State, Trigger, plan};
use plimsoll_invalidation::{Policy, Schedule};

const JOB_COUNT: i64 = 6;

fn main() -> Result<(), Box<dyn Error>> {
    for line in simulate()? {
        println!("{line}");
    }
    Ok(())
}

/// Orders are loaded every hour, and the report follows them after a cooldown of 90 minutes.
fn pipeline() -> Result<Dag, Box<dyn Error>> {
    // A node is due again when this digest of its options changes. Here they never do.
    let logic = Digest::default();

    let hourly = Schedule::cron("0 * * * *", "Europe/Oslo".parse()?)?;
    let mut orders = Node::new("orders", logic.clone(), vec![]);
    orders.trigger = Trigger::Schedule(hourly);

    let mut input = Input::new("orders", None);
    input.policy = Some(Policy::Cooldown(Period::seconds(90 * 60)));
    let report = Node::new("report", logic, vec![input]);

    Ok(Dag::new(vec![orders, report]))
}

/// Runs the pipeline on a simulated clock, and returns one line for each job.
fn simulate() -> Result<Vec<String>, Box<dyn Error>> {
    let dag = pipeline()?;
    let mut state = State::default();
    let mut now: Timestamp = "2026-03-02T08:00Z".parse()?;

    let mut lines = Vec::new();
    for id in 1..=JOB_COUNT {
        let spec = loop {
            let decisions = plan(&dag, &state, now);
            if let Some(spec) = first_job(&decisions) {
                break spec.clone();
            }
            // Nothing is due, so the clock jumps to the time when something will be.
            let due_times = decisions.iter().filter_map(|decision| decision.due_at);
            now = due_times.min().ok_or("nothing will ever be due")?;
        };
        lines.push(format!("{now} {}: {}", spec.node, spec.reason));
        record_success(&mut state, JobId(id), spec, now);
    }
    Ok(lines)
}

fn first_job(decisions: &[Decision]) -> Option<&JobSpec> {
    for decision in decisions {
        if let Action::Run(spec) = &decision.action {
            return Some(spec);
        }
    }
    None
}

/// Updates the state as a store would. Here a job takes no time, and always writes new rows.
fn record_success(state: &mut State, id: JobId, spec: JobSpec, now: Timestamp) {
    let node = state.nodes.entry(spec.node.clone()).or_default();

    let mut job = Job::queued(id, spec, node.version, now);
    job.status = JobStatus::Completed;
    job.ended_at = Some(now);

    node.version.0 += 1;
    node.agenda.job_ended(&job);
    node.last = Some(job.clone());
    node.last_success = Some(job);
}

#[test]
fn the_report_waits_for_its_cooldown() {
    let expected_starts = [
        "2026-03-02T08:00:00Z orders",
        "2026-03-02T08:00:00Z report",
        "2026-03-02T09:00:00Z orders",
        "2026-03-02T09:30:00Z report",
    ];
    let lines = simulate().unwrap();
    for (index, expected) in expected_starts.into_iter().enumerate() {
        assert!(lines[index].starts_with(expected), "{}", lines[index]);
    }
}
