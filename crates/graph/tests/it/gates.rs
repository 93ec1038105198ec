use plimsoll_contract::{Control, Digest, JobId, JobStatus};
use plimsoll_graph::{Action, OnFailure, Pace, Trigger};

use crate::{World, node, on};

fn shop(on_failure: OnFailure) -> World {
    let mut export = node("export", &["orders/check"]);
    export.inputs[0].gate.as_mut().unwrap().on_failure = on_failure;
    let mut world = World::new([
        export,
        node("check", &["orders", "customers"]),
        node("orders", &[]),
        node("customers", &[]),
    ]);
    assert_eq!(world.settle(), ["orders", "customers", "check", "export"]);
    world
}

#[test]
fn every_gate_stays_closed_on_verdicts_under_other_rules_or_of_other_rows() {
    for on_failure in [OnFailure::Block, OnFailure::Quarantine, OnFailure::Warn] {
        let mut shop = shop(on_failure);
        shop.edit("check", |node| node.logic = Digest::of(["new"]))
            .control("export", &Control::Request);
        assert_eq!(shop.reason("export"), "waits for check");
        shop.start("check")
            .control("customers", &Control::Request)
            .start("customers")
            .finish("customers")
            .finish("check");
        assert_eq!(shop.reason("export"), "waits for check");
        assert_eq!(shop.settle(), ["check", "export"]);
    }
}

#[test]
fn a_check_that_is_not_due_keeps_its_gates_closed() {
    let mut shop = shop(OnFailure::Warn);
    shop.edit("check", |node| node.trigger = Trigger::Manual)
        .deliver("orders")
        .run("orders");
    assert_eq!(
        (shop.decision("export").action, shop.why("export")),
        (
            Action::Blocked,
            ("export check".into(), "plimsoll sync check".into())
        )
    );
    assert_eq!(
        shop.control("check", &Control::Request).settle(),
        ["check", "export"]
    );
}

#[test]
fn a_check_that_reads_through_a_closed_gate_vouches_for_nothing() {
    let mut world = World::settled([
        node("orders", &[]),
        node("customers", &[]),
        node("countries", &[]),
        node("vetting", &["customers", "countries"]),
        node("check", &["orders", "customers/vetting"]),
        node("export", &["orders/check"]),
    ]);
    world
        .edit("vetting", |node| node.trigger = Trigger::Manual)
        .deliver("countries")
        .run("countries");
    assert!(world.control("export", &Control::Request).due().is_empty());
}

#[test]
fn only_a_block_gate_stops_its_reader() {
    for (on_failure, reason) in [
        (OnFailure::Block, "check fails 2 rows of orders"),
        (OnFailure::Quarantine, "orders, check changed"),
    ] {
        let mut shop = shop(on_failure);
        shop.deliver("orders")
            .run("orders")
            .start("check")
            .end("check", |job| {
                job.outcome.tally.as_mut().unwrap().failing = 2
            });
        assert_eq!(shop.reason("export"), reason);
    }
}

#[test]
fn a_gate_on_a_node_that_gives_no_verdicts_is_closed() {
    let mut shop = shop(OnFailure::Quarantine);
    shop.own("check")
        .last_success
        .as_mut()
        .unwrap()
        .outcome
        .tally = None;
    assert_eq!(
        (shop.decision("export").action, shop.why("export").1),
        (Action::Blocked, "plimsoll violations check --new".into())
    );
}

#[test]
fn a_queued_job_is_withdrawn_when_the_rules_at_its_gate_change() {
    let mut shop = shop(OnFailure::Quarantine);
    shop.deliver("orders")
        .run("orders")
        .run("check")
        .start("export")
        .own("export")
        .last
        .as_mut()
        .unwrap()
        .status = JobStatus::Queued;
    assert_eq!(shop.decision("export").action, Action::Running);
    assert_eq!(
        shop.edit("check", |node| node.logic = Digest::of(["new"]))
            .decision("export")
            .action,
        Action::Withdraw(JobId(7))
    );
}

/// Each round starts all that is due, and then ends one job.
#[test]
fn sources_that_never_rest_do_not_keep_a_gate_closed_for_ever() {
    let (mut shop, mut running, mut exports) =
        (shop(OnFailure::Block), std::collections::VecDeque::new(), 0);
    for _ in 0..40 {
        for name in shop.deliver("orders").deliver("customers").due() {
            exports += usize::from(name == "export");
            running.extend(
                matches!(shop.decision(&name).action, Action::Run(_))
                    .then(|| shop.start(&name))
                    .map(|_| name),
            );
        }
        running.pop_front().inspect(|name| _ = shop.finish(name));
    }
    assert!(exports >= 5, "{exports}");
}

#[test]
fn a_run_takes_nodes_in_dependency_order() {
    let mut world = World::settled([
        node("a", &[]),
        node("b", &[]),
        on(Trigger::AnyUpstream, node("both", &["a", "b"])),
    ]);
    world.state.pace = Pace::Settle;
    assert_eq!(
        world
            .deliver("a")
            .deliver("b")
            .start("b")
            .run("a")
            .reason("both"),
        "waits for b"
    );
}
