//! Asks the plan what is due, from state that the program keeps for itself: `cargo run -p example-planning`.
#![allow(clippy::print_stdout, reason = "it is for a terminal")]

use std::error::Error;

use plimsoll_graph::contract::{Digest, Job, JobId, JobStatus, Period, Timestamp, Version};
use plimsoll_graph::{Action, Dag, Input, Node, State, Trigger, plan};
use plimsoll_invalidation::{Policy, Schedule};

fn main() -> Result<(), Box<dyn Error>> {
    simulate()?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

/// Orders come every hour, and the report follows them after a cooldown.
fn simulate() -> Result<Vec<String>, Box<dyn Error>> {
    let (mut orders, mut input) = (
        Node::new("orders", Digest::default(), vec![]),
        Input::new("orders", None),
    );
    orders.trigger = Trigger::Schedule(Schedule::cron("0 * * * *", "Europe/Oslo".parse()?)?);
    input.policy = Some(Policy::Cooldown(Period::seconds(90 * 60)));
    let dag = Dag::new(vec![
        orders,
        Node::new("report", Digest::default(), vec![input]),
    ]);

    let (mut state, mut now, mut lines) = (
        State::default(),
        "2026-03-02T08:00Z".parse::<Timestamp>()?,
        Vec::new(),
    );
    while lines.len() < 6 {
        let decisions = plan(&dag, &state, now);
        let Some(spec) = decisions.iter().find_map(|own| {
            if let Action::Run(spec) = &own.action {
                Some(&**spec)
            } else {
                None
            }
        }) else {
            now = decisions
                .iter()
                .filter_map(|own| own.due_at)
                .min()
                .ok_or("nothing will be due")?;
            continue;
        };
        lines.push(format!("{now} {}: {}", spec.node, spec.reason));
        // Here a job takes no time, and always has new rows.
        let node = state.nodes.entry(spec.node.clone()).or_default();
        let mut job = Job::queued(JobId(lines.len() as i64), spec.clone(), node.version, now);
        (job.status, job.ended_at, node.version) =
            (JobStatus::Completed, Some(now), Version(node.version.0 + 1));
        node.agenda.job_ended(&job);
        (node.last, node.last_success) = (Some(job.clone()), Some(job));
    }
    Ok(lines)
}

#[test]
fn the_report_waits_for_its_cooldown() {
    let lines = simulate().unwrap();
    let starts = Vec::from_iter(
        lines
            .iter()
            .map(|line| format!("{} {}", &line[11..16], &line[21..27])),
    );
    assert_eq!(
        starts[..4],
        [
            "08:00 orders",
            "08:00 report",
            "09:00 orders",
            "09:30 report"
        ]
    );
}
