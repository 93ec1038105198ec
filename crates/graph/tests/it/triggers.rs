use plimsoll_contract::{Cause, Control, JobError, JobId, Timestamp};
use plimsoll_graph::{Action, Pace, Trigger};
use plimsoll_invalidation::{Schedule, Zone};

use crate::{World, node, on};

fn every(interval: &str) -> Trigger {
    Trigger::Schedule(Schedule::every(interval.parse().unwrap(), None, Zone::default()).unwrap())
}

/// Its first job is at 7.
fn ticking() -> World {
    let mut world = World::new([on(every("100s"), node("a", &[]))]);
    world.at(7).run("a");
    world
}

fn next(world: &World) -> i64 {
    world.decision("a").due_at.unwrap().as_second()
}

#[test]
fn an_interval_ticks_from_its_anchor_and_a_changed_one_keeps_it() {
    let mut world = ticking();
    assert!(world.at(106).deliver("a").due().is_empty());
    assert_eq!(next(world.at(110).start("a").at(130).finish("a")), 207);
    assert_eq!(
        next(world.edit("a", |node| node.trigger = every("60s"))),
        187
    );
}

#[test]
fn a_tick_that_falls_during_a_run_is_skipped_not_queued() {
    let mut world = ticking();
    assert!(world.at(107).start("a").at(350).due().is_empty());
    assert_eq!((world.finish("a").due().len(), next(&world)), (0, 407));
}

#[test]
fn a_clock_that_is_set_back_repeats_no_tick() {
    let mut world = ticking();
    assert_eq!(next(world.at(110).start("a").at(70).finish("a")), 207);
    assert_eq!(next(world.control("a", &Control::Request).run("a")), 207);
    world.at(90_000).run("a");
    assert_eq!(
        next(world.at(300).control("a", &Control::Request).run("a")),
        307
    );
}

#[test]
fn the_ticks_missed_while_nothing_was_running_make_one_job() {
    let mut world = ticking();
    assert_eq!(world.at(1000).settle(), ["a"]);
    assert_eq!(
        world.own("a").last.as_ref().unwrap().spec.cause,
        Cause::Schedule(Timestamp::constant(107, 0))
    );
}

#[test]
fn a_source_that_failed_waits_for_its_next_tick() {
    let mut world = ticking();
    assert_eq!(
        next(
            world
                .at(107)
                .start("a")
                .fail("a", JobError::temporary("down"))
        ),
        207
    );
    assert_eq!(
        [world.at(206).due().len(), world.at(207).due().len()],
        [0, 1]
    );
}

#[test]
fn a_scheduled_node_waits_for_its_tick_and_then_for_what_ticks_with_it() {
    let mut world = World::settled([
        on(every("100s"), node("a", &[])),
        node("b", &["a"]),
        on(every("200s"), node("c", &["b"])),
    ]);
    assert_eq!(
        (world.at(100).settle(), world.decision("c").action),
        (vec!["a".into(), "b".into()], Action::NotDue)
    );
    assert_eq!(world.at(200).due(), ["a"]);
    assert_eq!(world.run("a").due(), ["b"]);
    assert_eq!(world.settle(), ["b", "c"]);
}

#[test]
fn a_manual_node_runs_only_on_request_and_a_second_request_joins_the_first() {
    let mut world = World::new([on(Trigger::Manual, node("a", &[])), node("b", &["a"])]);
    assert_eq!(
        (world.settle().len(), world.reason("b")),
        (0, "waits for a, which has not run yet".into())
    );
    world
        .control("a", &Control::Request)
        .at(1)
        .control("a", &Control::Request)
        .start("a")
        .control("a", &Control::Request);
    assert_eq!(world.finish("a").settle(), ["b"]);
    assert!(world.deliver("a").due().is_empty());
}

#[test]
fn a_run_looks_once_at_every_source_that_is_not_manual_or_paused() {
    let mut world = World::settled([
        on(every("1h"), node("a", &[])),
        node("b", &[]),
        node("paused", &[]),
        node("manual", &[]),
    ]);
    world
        .edit("manual", |node| node.trigger = Trigger::Manual)
        .control("paused", &Control::Pause)
        .state
        .pace = Pace::Run(JobId(4));
    assert_eq!(world.settle(), ["a", "b"]);
}

#[test]
fn a_run_ends_however_often_a_node_ticks() {
    let mut world = ticking();
    (world.state.pace, world.state.horizon) = (Pace::Settle, Some(Timestamp::constant(110, 0)));
    assert!(world.at(110).run("a").at(1000).due().is_empty());
}

#[test]
fn a_run_does_not_wait_for_a_servers_later_tick() {
    let mut world = ticking();
    (world.at(107).start("a").state.pace, world.state.horizon) =
        (Pace::Settle, Some(Timestamp::constant(107, 0)));
    assert_eq!(world.decision("a").action, Action::Running);
    world.state.horizon = Some(Timestamp::constant(106, 0));
    assert_eq!(world.decision("a").action, Action::UpToDate);
}
