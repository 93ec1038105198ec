//! Gates fail closed: a reader runs only on current verdicts that let its data through.

use std::collections::VecDeque;

use plimsoll_contract::{JobId, JobStatus};
use plimsoll_graph::{Action, OnFailure, Trigger};

use crate::{World, node};

/// `export` reads `orders` through a gate on `check`, which reads `orders` and `customers`.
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
        shop.change_logic("check").request("export");
        assert_eq!(shop.reason("export"), "waits for check");

        // The customers change while the check runs.
        shop.start("check");
        shop.request("customers").run("customers");
        shop.finish("check");
        assert_eq!(shop.reason("export"), "waits for check");

        assert_eq!(shop.settle(), ["check", "export"]);
    }
}

#[test]
fn a_check_that_is_not_due_keeps_its_gates_closed() {
    let mut shop = shop(OnFailure::Warn);
    shop.edit("check", |node| node.trigger = Trigger::Manual);
    shop.change_files("orders").run("orders");

    assert_eq!(shop.action("export"), Action::Blocked);
    let why = shop.why("export");
    assert_eq!(why.chain, "export check");
    assert_eq!(why.remedy, "plimsoll sync check");

    assert_eq!(shop.request("check").settle(), ["check", "export"]);
}

#[test]
fn a_check_that_reads_through_a_closed_gate_opens_no_gate() {
    let mut world = World::settled([
        node("orders", &[]),
        node("customers", &[]),
        node("countries", &[]),
        node("vetting", &["customers", "countries"]),
        node("check", &["orders", "customers/vetting"]),
        node("export", &["orders/check"]),
    ]);
    world.edit("vetting", |node| node.trigger = Trigger::Manual);
    world.change_files("countries").run("countries");

    assert!(world.request("export").due().is_empty());
}

#[test]
fn only_a_block_gate_stops_its_reader() {
    let cases = [
        (OnFailure::Block, "check fails 2 rows of orders"),
        (OnFailure::Quarantine, "orders, check changed"),
    ];
    for (on_failure, reason) in cases {
        let mut shop = shop(on_failure);
        shop.change_files("orders").run("orders").start("check");
        shop.end("check", |job| {
            job.outcome.tally.as_mut().unwrap().failing = 2
        });
        assert_eq!(shop.reason("export"), reason);
    }
}

#[test]
fn a_gate_on_a_node_that_gives_no_verdicts_stops_its_reader() {
    let mut shop = shop(OnFailure::Quarantine);
    let success = shop.node_state("check").last_success.as_mut().unwrap();
    success.outcome.tally = None;

    assert_eq!(shop.action("export"), Action::Blocked);
    assert_eq!(shop.why("export").remedy, "plimsoll violations check --new");
}

#[test]
fn a_queued_job_is_withdrawn_when_the_rules_at_its_gate_change() {
    let mut shop = shop(OnFailure::Quarantine);
    shop.change_files("orders").run("orders").run("check");
    shop.start("export").last_job("export").status = JobStatus::Queued;
    assert_eq!(shop.action("export"), Action::Running);

    shop.change_logic("check");
    assert_eq!(shop.action("export"), Action::Withdraw(JobId(7)));
}

#[test]
fn sources_that_never_rest_do_not_keep_a_gate_closed_for_ever() {
    let mut shop = shop(OnFailure::Block);
    let mut running = VecDeque::new();
    let mut export_count = 0;

    // Each round changes both sources, starts all that is due, and then ends the oldest job.
    for _ in 0..40 {
        shop.change_files("orders").change_files("customers");
        for name in shop.due() {
            if name == "export" {
                export_count += 1;
            }
            // Starting one node may have made another wait.
            if matches!(shop.action(&name), Action::Run(_)) {
                shop.start(&name);
                running.push_back(name);
            }
        }
        if let Some(name) = running.pop_front() {
            shop.finish(&name);
        }
    }
    assert!(export_count >= 5, "{export_count}");
}
