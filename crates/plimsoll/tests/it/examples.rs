//! The example projects in `fixtures/`, through time.

use plimsoll::contract::{Control, Timestamp};
use plimsoll::runtime::RowStatus;
use plimsoll_harness::{Scratch, example};

/// Returns when each of a node's waiting partitions will be due.
fn due_times(scratch: &Scratch, node: &str) -> Vec<Option<Timestamp>> {
    scratch
        .survey()
        .decision(node)
        .unwrap()
        .partitions
        .iter()
        .map(|partition| partition.due_at)
        .collect()
}

#[test]
fn recent_days_are_fresh_and_old_ones_stable() {
    let scratch = example("recent-days", "2026-03-29T12:00Z");
    assert_eq!(
        scratch.built("revenue"),
        ["2026-03-02", "2026-03-27", "2026-03-28"]
    );
    scratch
        .append(
            "orders.csv",
            "o5,2026-03-02T10:00:00Z,7\no6,2026-03-28T10:00:00Z,4.50",
        )
        .set_clock("2026-03-29T12:59Z");
    assert!(scratch.built("revenue").is_empty());
    // The cooldown counts from the first change.
    scratch
        .append("orders.csv", "o7,2026-03-28T11:00:00Z,1")
        .set_clock("2026-03-29T14:30Z");
    assert!(scratch.built("revenue").is_empty());
    assert_eq!(
        due_times(&scratch, "revenue"),
        ["2026-03-29T15:00Z".parse().ok()]
    );
    assert_eq!(scratch.fates("revenue", "o1")[0], RowStatus::Read);
    assert_eq!(scratch.fates("revenue", "o5")[0], RowStatus::Ignored);
    assert_eq!(scratch.fates("revenue", "o6")[0], RowStatus::Waiting);
    let complete = |node| {
        scratch
            .survey()
            .decision(node)
            .unwrap()
            .completeness
            .as_ref()
            .unwrap()
            .time()
    };
    assert_eq!(complete("report"), "2026-03-29T12:01Z".parse().ok());

    assert_eq!(
        scratch.set_clock("2026-03-29T14:59Z").built("revenue"),
        ["2026-03-28"]
    );
    assert_eq!(
        scratch.read("out/revenue.csv"),
        "day,orders,total\n2026-03-02,2,0.3\n2026-03-27,1,19.99\n2026-03-28,3,51\n"
    );
    assert_eq!(complete("report"), "2026-03-29T15:00Z".parse().ok());
}

#[test]
fn hours_become_days_at_fixed_times() {
    let scratch = example("hours-to-days", "2026-03-31T10:00Z");
    scratch.report();
    assert_eq!(
        scratch.rows("daily_use"),
        ["2026-03-28,24,6", "2026-03-29,23,5.6", "2026-03-30,1,0.4"]
    );
    assert!(
        scratch
            .edit("readings.csv", "29T22:00:00Z,0.3", "29T22:00:00Z,1.3")
            .built("daily_use")
            .is_empty()
    );
    assert_eq!(
        due_times(&scratch, "daily_use"),
        ["2026-03-31T19:00Z".parse().ok()]
    );
    assert!(
        scratch
            .set_clock("2026-03-31T18:58Z")
            .built("daily_use")
            .is_empty()
    );
    assert_eq!(scratch.built("daily_use"), ["2026-03-29"]);
    assert!(
        scratch
            .read("out/daily_use.csv")
            .contains("2026-03-29,23,6.6")
    );
}

#[test]
fn a_day_reads_the_month_around_it() {
    let scratch = example("monthly-budget", "2026-03-02T10:00Z");
    assert_eq!(scratch.built("overspend"), ["2026-02-27", "2026-02-28"]);
    assert_eq!(
        scratch
            .append("budgets.csv", "2026-03,120")
            .built("overspend"),
        ["2026-03-01"]
    );
    assert_eq!(
        scratch
            .edit("budgets.csv", "100.00", "95.25")
            .built("overspend"),
        ["2026-02-27", "2026-02-28"]
    );
    assert_eq!(
        scratch.read("out/overspend.csv"),
        "day,over\n2026-02-27,4.85\n2026-02-28,0\n2026-03-01,10\n"
    );
}

#[test]
fn each_finished_row_of_a_join_is_sent_once() {
    let scratch = example("joined-sources", "2026-03-02T10:00Z");
    let sent = || {
        scratch
            .read("out/settled.csv")
            .replace("id,total,paid\n", "")
    };
    let sync = || scratch.control("payments", Control::Request).report();
    sync();
    assert_eq!(sent(), "o1,20.5,20.5\n");
    // Neither a new order nor a corrected one goes out before the payments have caught up.
    scratch
        .write("orders.csv", "id,total\no1,25\no2,7\n")
        .report();
    assert_eq!(sent(), "o1,20.5,20.5\n");
    assert_eq!(scratch.fates("export", "o2")[0], RowStatus::Held);
    scratch.append("payments.csv", "p2,o2,7");
    sync();
    assert_eq!(sent(), "o1,25,20.5\no2,7,7\n");
    // With no payment to come, an order goes out on the advance alone.
    scratch.append("orders.csv", "o3,1").report();
    let jobs = sync().jobs;
    let nodes: Vec<_> = jobs.iter().map(|job| &job.spec.node).collect();
    assert_eq!(nodes, ["payments", "export"]);
    assert_eq!(sent(), "o1,25,20.5\no2,7,7\no3,1,\n");
    assert_eq!(sync().jobs.len(), 1);
}
