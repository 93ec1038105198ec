//! What a failure stops, and when the node is tried again.

use plimsoll_contract::{JobError, JobId, JobStatus};
use plimsoll_graph::{PlanMode, Trigger};

use crate::{World, node, triggered_by, two_sources};

/// `b` reads `a`, and has just failed with this error.
fn after_failure(error: JobError) -> World {
    let mut world = World::settled([node("a", &[]), node("b", &["a"])]);
    world.change_files("a").run("a");
    world.start("b").fail("b", error);
    world
}

fn after_permanent_failure() -> World {
    after_failure(JobError::permanent("no"))
}

#[test]
fn nothing_starts_below_a_failed_or_canceled_job() {
    for (status, words) in [
        (JobStatus::Failed, "failed"),
        (JobStatus::Canceled, "was canceled"),
    ] {
        let mut world = two_sources(Trigger::AnyUpstream);
        world.change_files("slow").start("slow");
        world.end("slow", |job| {
            job.status = status;
            job.error = Some(JobError::permanent("no"));
        });

        assert_eq!(world.at(1_000_000).change_files("fast").settle(), ["fast"]);
        assert_eq!(
            world.reason("last"),
            format!("waits for slow, which {words}")
        );
        let why = world.why("last");
        assert_eq!(why.chain, "last both slow");
        assert_eq!(why.remedy, "plimsoll sync slow");

        assert_eq!(
            world.change_files("slow").settle(),
            ["slow", "both", "last"]
        );
    }
}

#[test]
fn an_interrupted_job_is_replaced_at_once_and_if_that_goes_on_ever_more_slowly() {
    let mut world = World::new([triggered_by(Trigger::Manual, node("a", &[]))]);

    // Failures of another kind do not count towards the backoff.
    for _ in 0..9 {
        world
            .request("a")
            .start("a")
            .fail("a", JobError::permanent("another kind"));
    }

    world.request("a");
    let mut waits = Vec::new();
    for _ in 0..17 {
        world.start("a").fail("a", JobError::interrupted("killed"));
        let retry_at = match world.decision("a").due_at {
            Some(time) => time.as_second(),
            None => world.now,
        };
        waits.push(retry_at - world.now);
        world.at(retry_at);
    }
    assert_eq!(waits[..6], [0, 0, 0, 1, 2, 4]);
    assert_eq!(waits[16], 3600);
}

#[test]
fn a_permanent_failure_is_tried_again_only_when_something_changes() {
    assert!(after_permanent_failure().at(1_000_000).due().is_empty());
    assert_eq!(
        after_permanent_failure().change_files("a").settle(),
        ["a", "b"]
    );
    assert_eq!(after_permanent_failure().change_logic("b").settle(), ["b"]);
    assert_eq!(after_permanent_failure().request("b").settle(), ["b"]);
}

#[test]
fn a_run_tries_a_failed_node_once() {
    let mut world = after_permanent_failure();
    world.state.mode = PlanMode::Run(JobId(world.job_count));

    world.start("b").fail("b", JobError::permanent("no"));
    assert!(world.due().is_empty());
}

#[test]
fn a_temporary_failure_is_tried_again_after_five_minutes() {
    let mut world = after_failure(JobError::temporary("busy"));
    assert!(world.at(299).due().is_empty());
    assert_eq!(world.at(300).due(), ["b"]);
}
