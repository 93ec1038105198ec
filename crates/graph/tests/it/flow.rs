use plimsoll_contract::{Control, Digest, JobError, JobId, JobStatus, Timestamp, Window};
use plimsoll_graph::{Action, Pace, Trigger};

use crate::{World, node, on};

fn join(trigger: Trigger) -> World {
    World::settled([
        node("fast", &[]),
        node("slow", &[]),
        on(trigger, node("both", &["fast", "slow"])),
        node("last", &["both"]),
    ])
}

#[test]
fn independent_nodes_run_side_by_side_and_none_before_each_input_has_succeeded() {
    let mut world = World::new([node("a", &[]), node("b", &[]), node("both", &["a", "b"])]);
    assert_eq!(world.due(), ["a", "b"]);
    assert!(world.start("b").run("a").due().is_empty());
}

#[test]
fn completed_and_warning_start_what_is_ready_and_no_news_starts_nothing() {
    let mut world = join(Trigger::AnyUpstream);
    assert_eq!(
        world
            .deliver("fast")
            .start("fast")
            .end("fast", |job| job.status = JobStatus::Warning)
            .settle(),
        ["both", "last"]
    );
    assert!(
        world
            .deliver("fast")
            .start("fast")
            .end("fast", |job| job.outcome.written = 0)
            .due()
            .is_empty()
    );
}

#[test]
fn after_failed_or_canceled_nothing_below_starts() {
    for (status, words) in [
        (JobStatus::Failed, "failed"),
        (JobStatus::Canceled, "was canceled"),
    ] {
        let mut world = join(Trigger::AnyUpstream);
        world.deliver("slow").start("slow").end("slow", |job| {
            (job.status, job.error) = (status, Some(JobError::permanent("no")))
        });
        assert_eq!(world.at(1_000_000).deliver("fast").settle(), ["fast"]);
        assert_eq!(
            world.reason("last"),
            format!("waits for slow, which {words}")
        );
        assert_eq!(
            world.why("last"),
            ("last both slow".into(), "plimsoll sync slow".into())
        );
        assert_eq!(world.deliver("slow").settle(), ["slow", "both", "last"]);
    }
}

#[test]
fn any_upstream_runs_on_one_inputs_news_with_the_slow_ones_last_good_data() {
    let mut world = join(Trigger::AnyUpstream);
    assert_eq!(
        world.deliver("slow").start("slow").reason("both"),
        "waits for slow"
    );
    assert_eq!(world.deliver("fast").settle(), ["fast", "both", "last"]);
    assert_eq!(world.finish("slow").settle(), ["both", "last"]);
}

#[test]
fn an_input_that_is_working_through_the_same_news_is_waited_for() {
    let mut world = World::settled([
        node("a", &[]),
        node("b", &["a"]),
        node("c", &["b"]),
        node("d", &["a", "c"]),
    ]);
    assert_eq!(world.deliver("a").run("a").due(), ["b"]);
    assert_eq!(world.run("b").due(), ["c"]);
    assert!(world.start("c").due().is_empty());
    assert_eq!(world.finish("c").settle(), ["d"]);
}

#[test]
fn all_upstreams_needs_new_data_on_every_input_since_its_last_success() {
    let mut world = join(Trigger::AllUpstreams);
    assert_eq!(
        [
            world.deliver("fast").settle(),
            world.deliver("fast").settle()
        ],
        [["fast"]; 2]
    );
    assert_eq!(
        (world.decision("both").action, world.reason("both")),
        (Action::NotDue, "waits for new data from slow".into())
    );
    assert_eq!(
        world
            .deliver("slow")
            .run("slow")
            .deliver("fast")
            .start("fast")
            .reason("both"),
        "waits for fast"
    );
    assert_eq!(world.finish("fast").settle(), ["both", "last"]);
}

#[test]
fn data_that_arrives_in_the_middle_of_a_run_gets_a_run_afterwards() {
    let mut world = join(Trigger::AnyUpstream);
    assert!(
        world
            .deliver("fast")
            .run("fast")
            .start("both")
            .deliver("fast")
            .run("fast")
            .due()
            .is_empty()
    );
    assert_eq!(world.finish("both").due()[0], "both");
}

#[test]
fn an_interrupted_job_is_replaced_at_once_and_if_that_goes_on_ever_more_slowly() {
    let (mut world, mut waits) = (
        World::new([on(Trigger::Manual, node("a", &[]))]),
        Vec::new(),
    );
    for _ in 0..9 {
        world
            .control("a", &Control::Request)
            .start("a")
            .fail("a", JobError::permanent("another kind"));
    }
    world.control("a", &Control::Request);
    for _ in 0..17 {
        let due_at = world
            .start("a")
            .fail("a", JobError::interrupted("killed"))
            .decision("a")
            .due_at
            .map_or(world.now, Timestamp::as_second);
        waits.push(due_at - world.now);
        world.at(due_at);
    }
    assert_eq!((&waits[..6], waits[16]), (&[0, 0, 0, 1, 2, 4][..], 3600));
}

#[test]
fn a_permanent_failure_stands_until_something_changes_and_a_temporary_one_for_a_while() {
    let failed = |error| {
        let mut world = World::settled([node("a", &[]), node("b", &["a"])]);
        world.deliver("a").run("a").start("b").fail("b", error);
        world
    };
    let permanent = || failed(JobError::permanent("no"));
    assert!(permanent().at(1_000_000).due().is_empty());
    assert_eq!(permanent().deliver("a").settle(), ["a", "b"]);
    assert_eq!(
        permanent()
            .edit("b", |node| node.logic = Digest::of(["new"]))
            .settle(),
        ["b"]
    );
    assert_eq!(permanent().control("b", &Control::Request).settle(), ["b"]);
    let mut run = permanent();
    run.state.pace = Pace::Run(JobId(run.jobs));
    assert!(
        run.start("b")
            .fail("b", JobError::permanent("no"))
            .due()
            .is_empty()
    );

    let mut temporary = failed(JobError::temporary("busy"));
    assert_eq!(
        [temporary.at(299).due().len(), temporary.at(300).due().len()],
        [0, 1]
    );
}

#[test]
fn a_backfill_takes_turns_with_routine_jobs_and_starts_downstream_at_the_end() {
    let mut world = World::settled([node("a", &[]), node("b", &["a"])]);
    let parts = [2, 0, 1].map(|from| {
        Window::new(
            Timestamp::constant(from, 0),
            Timestamp::constant(from + 1, 0),
        )
    });
    world.control("a", &Control::Backfill(parts.into()));
    let reasons = [(); 5].map(|()| {
        assert_eq!(world.deliver("a").due(), ["a"]);
        let reason = world.reason("a").replace("1970-01-01T00:00:", "");
        world.run("a");
        reason
    });
    assert_eq!(
        reasons,
        [
            "backfill from 00Z to 01Z",
            "its files changed",
            "backfill from 01Z to 02Z",
            "its files changed",
            "backfill from 02Z to 03Z"
        ]
    );
    assert_eq!(world.settle(), ["b"]);
}

#[test]
fn why_finds_the_stalest_source_when_nothing_is_held_up() {
    let mut world = join(Trigger::AnyUpstream);
    world.at(100).deliver("fast").settle();
    assert_eq!(
        world.why("last"),
        ("last both slow".into(), "plimsoll sync slow".into())
    );
    assert_eq!(
        world.deliver("fast").why("last"),
        ("last both fast".into(), "plimsoll run".into())
    );
    assert_eq!(world.start("fast").why("last").1, "plimsoll jobs 8");
}

#[test]
fn inputs_that_take_turns_at_running_starve_nobody() {
    let schedule =
        plimsoll_invalidation::Schedule::every("5s".parse().unwrap(), None, Default::default())
            .unwrap();
    for (trigger, inputs) in [
        (Trigger::AllUpstreams, &["a", "b"][..]),
        (Trigger::Schedule(schedule.clone()), &["a", "b"]),
        (Trigger::Schedule(schedule), &["between"]),
    ] {
        let (mut world, mut runs) = (
            World::settled([
                node("a", &[]),
                node("b", &[]),
                node("between", &["a", "b"]),
                on(trigger, node("reader", inputs)),
            ]),
            0,
        );
        world.deliver("a").start("a");
        for (now, [ending, starting]) in (1..30).zip([["a", "b"], ["b", "a"]].into_iter().cycle()) {
            world
                .at(now)
                .deliver(starting)
                .start(starting)
                .end(ending, |job| {
                    job.outcome.written = (inputs.len() == 2).into()
                });
            runs += world
                .due()
                .contains(&"reader".into())
                .then(|| world.run("reader"))
                .into_iter()
                .count();
        }
        assert!(runs >= 5, "{inputs:?}: {runs}");
    }
}

#[test]
fn why_names_the_gap_that_a_stopped_backfill_has_left() {
    let mut world = World::settled([node("a", &[]), node("b", &["a"])]);
    let parts = [0, 1, 2].map(|from| {
        Window::new(
            Timestamp::constant(from, 0),
            Timestamp::constant(from + 1, 0),
        )
    });
    let remedy = "plimsoll backfill a --from 1970-01-01T00:00:01Z --to 1970-01-01T00:00:03Z";
    assert_eq!(
        world
            .control("a", &Control::Backfill(parts.into()))
            .run("a")
            .start("a")
            .fail("a", JobError::permanent("no"))
            .why("b")
            .1,
        remedy
    );
    world.deliver("a").settle();
    assert_eq!(world.why("b").1, remedy);
    world
        .control("a", &Control::Backfill(parts.into()))
        .settle();
    assert_eq!(world.why("b").1, "plimsoll sync a");
}
