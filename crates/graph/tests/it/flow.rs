//! How new data flows downstream, and when a node waits for its inputs.

use plimsoll_contract::JobStatus;
use plimsoll_graph::{Action, PlanMode, Trigger};

use crate::{World, backfill_of_seconds, every, node, triggered_by, two_sources};

#[test]
fn independent_nodes_run_side_by_side_and_none_before_each_input_has_succeeded() {
    let mut world = World::new([node("a", &[]), node("b", &[]), node("both", &["a", "b"])]);
    assert_eq!(world.due(), ["a", "b"]);

    world.start("b").run("a");
    assert!(world.due().is_empty());
}

#[test]
fn a_job_with_warnings_starts_its_readers_and_one_without_new_rows_does_not() {
    let mut world = two_sources(Trigger::AnyUpstream);

    world.change_files("fast").start("fast");
    world.end("fast", |job| job.status = JobStatus::Warning);
    assert_eq!(world.settle(), ["both", "last"]);

    world.change_files("fast").start("fast");
    world.end("fast", |job| job.outcome.written = 0);
    assert!(world.due().is_empty());
}

#[test]
fn any_upstream_runs_on_one_inputs_new_data_with_the_slow_ones_last_good_data() {
    let mut world = two_sources(Trigger::AnyUpstream);

    world.change_files("slow").start("slow");
    assert_eq!(world.reason("both"), "waits for slow");

    assert_eq!(
        world.change_files("fast").settle(),
        ["fast", "both", "last"]
    );
    assert_eq!(world.finish("slow").settle(), ["both", "last"]);
}

#[test]
fn a_run_waits_for_every_input() {
    let mut world = World::settled([node("a", &[]), node("b", &[]), node("both", &["a", "b"])]);
    world.state.mode = PlanMode::Settle;

    world.change_files("a").change_files("b");
    world.start("b").run("a");
    assert_eq!(world.reason("both"), "waits for b");
}

#[test]
fn an_input_that_is_working_through_the_same_change_is_waited_for() {
    let mut world = World::settled([
        node("a", &[]),
        node("b", &["a"]),
        node("c", &["b"]),
        node("d", &["a", "c"]),
    ]);
    assert_eq!(world.change_files("a").run("a").due(), ["b"]);
    assert_eq!(world.run("b").due(), ["c"]);
    assert!(world.start("c").due().is_empty());
    assert_eq!(world.finish("c").settle(), ["d"]);
}

#[test]
fn all_upstreams_needs_new_data_on_every_input_since_its_last_success() {
    let mut world = two_sources(Trigger::AllUpstreams);
    for _ in 0..2 {
        assert_eq!(world.change_files("fast").settle(), ["fast"]);
    }
    assert_eq!(world.action("both"), Action::NotDue);
    assert_eq!(world.reason("both"), "waits for new data from slow");

    world.change_files("slow").run("slow");
    world.change_files("fast").start("fast");
    assert_eq!(world.reason("both"), "waits for fast");
    assert_eq!(world.finish("fast").settle(), ["both", "last"]);
}

#[test]
fn data_that_arrives_during_a_job_gets_another_job_afterwards() {
    let mut world = two_sources(Trigger::AnyUpstream);
    world.change_files("fast").run("fast").start("both");

    world.change_files("fast").run("fast");
    assert!(world.due().is_empty());

    world.finish("both");
    assert_eq!(world.due()[0], "both");
}

#[test]
fn a_backfill_takes_turns_with_routine_jobs_and_starts_downstream_at_the_end() {
    let mut world = World::settled([node("a", &[]), node("b", &["a"])]);
    world.control("a", &backfill_of_seconds(&[2, 0, 1]));

    let expected_reasons = [
        "backfill from 00Z to 01Z",
        "its files changed",
        "backfill from 01Z to 02Z",
        "its files changed",
        "backfill from 02Z to 03Z",
    ];
    for expected in expected_reasons {
        assert_eq!(world.change_files("a").due(), ["a"]);
        assert_eq!(world.reason("a").replace("1970-01-01T00:00:", ""), expected);
        world.run("a");
    }
    assert_eq!(world.settle(), ["b"]);
}

/// Keeps one of the sources `a` and `b` running for 29 seconds, and counts the jobs of a reader.
///
/// Each second one source starts, and then the other ends, having written this many rows.
fn runs_beside_restless_sources(trigger: Trigger, inputs: &[&str], written: u64) -> usize {
    let mut world = World::settled([
        node("a", &[]),
        node("b", &[]),
        node("between", &["a", "b"]),
        triggered_by(trigger, node("reader", inputs)),
    ]);
    let mut running = "a";
    let mut idle = "b";
    world.change_files(running).start(running);

    let mut run_count = 0;
    for second in 1..30 {
        world.at(second).change_files(idle).start(idle);
        world.end(running, |job| job.outcome.written = written);
        std::mem::swap(&mut running, &mut idle);

        if world.due().contains(&"reader".into()) {
            world.run("reader");
            run_count += 1;
        }
    }
    run_count
}

#[test]
fn inputs_that_take_turns_at_running_starve_nobody() {
    assert!(runs_beside_restless_sources(Trigger::AllUpstreams, &["a", "b"], 1) >= 5);
    assert!(runs_beside_restless_sources(every("5s"), &["a", "b"], 1) >= 5);
    assert!(runs_beside_restless_sources(every("5s"), &["between"], 0) >= 5);
}
