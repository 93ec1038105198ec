//! Schedules and requests. Times are in seconds since the epoch.

use plimsoll_contract::{Cause, Control, JobError, JobId, Timestamp};
use plimsoll_graph::{Action, PlanMode, Trigger};

use crate::{World, every, node, triggered_by};

/// The source `a` first ran at 7, and so ticks at 107, 207, and so on.
fn ticking_source() -> World {
    let mut world = World::new([triggered_by(every("100s"), node("a", &[]))]);
    world.at(7).run("a");
    world
}

fn next_tick(world: &World) -> i64 {
    world.decision("a").due_at.unwrap().as_second()
}

/// Makes the world plan as a run that started at this second.
fn plan_as_run_from(world: &mut World, second: i64) {
    world.state.mode = PlanMode::Settle;
    world.state.due_cutoff = Some(Timestamp::constant(second, 0));
}

#[test]
fn an_interval_ticks_from_its_anchor_and_a_changed_one_keeps_it() {
    let mut world = ticking_source();
    assert!(world.at(106).change_files("a").due().is_empty());

    world.at(110).start("a").at(130).finish("a");
    assert_eq!(next_tick(&world), 207);

    world.edit("a", |node| node.trigger = every("60s"));
    assert_eq!(next_tick(&world), 187);
}

#[test]
fn a_tick_that_falls_during_a_job_is_skipped_not_queued() {
    let mut world = ticking_source();
    world.at(107).start("a").at(350);
    assert!(world.due().is_empty());

    world.finish("a");
    assert!(world.due().is_empty());
    assert_eq!(next_tick(&world), 407);
}

#[test]
fn a_clock_that_is_set_back_repeats_no_tick() {
    let mut world = ticking_source();
    world.at(110).start("a").at(70).finish("a");
    assert_eq!(next_tick(&world), 207);

    world.request("a").run("a");
    assert_eq!(next_tick(&world), 207);

    // After a correction of more than an hour, a request makes the schedule count from now.
    world.at(90_000).run("a");
    world.at(300).request("a").run("a");
    assert_eq!(next_tick(&world), 307);
}

#[test]
fn the_ticks_missed_while_nothing_was_running_make_one_job() {
    let mut world = ticking_source();
    assert_eq!(world.at(1000).settle(), ["a"]);

    let first_missed_tick = Timestamp::constant(107, 0);
    assert_eq!(
        world.last_job("a").spec.cause,
        Cause::Schedule(first_missed_tick)
    );
}

#[test]
fn a_source_that_failed_waits_for_its_next_tick() {
    let mut world = ticking_source();
    world
        .at(107)
        .start("a")
        .fail("a", JobError::temporary("down"));
    assert_eq!(next_tick(&world), 207);
    assert!(world.at(206).due().is_empty());
    assert_eq!(world.at(207).due(), ["a"]);
}

#[test]
fn a_scheduled_node_waits_for_its_tick_and_then_for_what_ticks_with_it() {
    let mut world = World::settled([
        triggered_by(every("100s"), node("a", &[])),
        node("b", &["a"]),
        triggered_by(every("200s"), node("c", &["b"])),
    ]);
    assert_eq!(world.at(100).settle(), ["a", "b"]);
    assert_eq!(world.action("c"), Action::NotDue);

    assert_eq!(world.at(200).due(), ["a"]);
    assert_eq!(world.run("a").due(), ["b"]);
    assert_eq!(world.settle(), ["b", "c"]);
}

#[test]
fn a_manual_node_runs_only_on_request_and_a_second_request_joins_the_first() {
    let mut world = World::new([
        triggered_by(Trigger::Manual, node("a", &[])),
        node("b", &["a"]),
    ]);
    assert!(world.settle().is_empty());
    assert_eq!(world.reason("b"), "waits for a, which has not run yet");

    world.request("a").at(1).request("a");
    world.start("a").request("a");
    assert_eq!(world.finish("a").settle(), ["b"]);

    assert!(world.change_files("a").due().is_empty());
}

#[test]
fn a_run_polls_every_source_once_unless_it_is_manual_or_paused() {
    let mut world = World::settled([
        triggered_by(every("1h"), node("a", &[])),
        node("b", &[]),
        node("paused", &[]),
        node("manual", &[]),
    ]);
    world.edit("manual", |node| node.trigger = Trigger::Manual);
    world.control("paused", &Control::Pause);

    world.state.mode = PlanMode::Run(JobId(4));
    assert_eq!(world.settle(), ["a", "b"]);
}

#[test]
fn a_run_ends_however_often_a_node_ticks() {
    let mut world = ticking_source();
    plan_as_run_from(&mut world, 110);

    world.at(110).run("a");
    assert!(world.at(1000).due().is_empty());
}

#[test]
fn a_run_does_not_wait_for_a_servers_later_tick() {
    let mut world = ticking_source();
    world.at(107).start("a");

    plan_as_run_from(&mut world, 107);
    assert_eq!(world.action("a"), Action::Running);

    plan_as_run_from(&mut world, 106);
    assert_eq!(world.action("a"), Action::UpToDate);
}
