//! The chain of listeners in `fixtures/chain`: its lineage, its filters, and being killed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Instant;

use crate::{assert_has, command, edit, example, plimsoll};

#[test]
fn lineage_is_drawn_and_a_probe_names_the_filter_that_leaves_nothing() {
    let folder = example("chain");
    let run = |args: &str| plimsoll(folder.path(), args);
    run("run");
    assert_eq!(
        run("records --lineage re_accounts_AtRisk_urn:risk:o1")
            .out
            .replace("http://example.org/shop/", ""),
        "re_accounts_AtRisk_urn:risk:o1  AtRisk  Inference  customers/c1\n\
         └─ re_escalations_Escalate_urn:escalate:o1  Escalate  Inference  call  orders/o1\n   \
         └─ re_Order_Late_urn:late:o1  Late  Inference  3  orders/o1\n"
    );
    let records = run("records --rule-id AtRisk --format json").json();
    let payload = &records["items"][0]["properties"]["resultPayload"];
    assert_eq!(payload["order"], "o1");
    assert_eq!(run("records --lineage nope").status, 2);
    assert_eq!(run("listen orders").status, 2);
    edit(
        &folder.path().join("plimsoll.yaml"),
        "[Escalate]",
        "[Escalate], rule_set_ids: [x]",
    );
    assert_has(
        &run("listen accounts --probe").err,
        "no node writes that rule set",
    );
    // This rule set exists, and has no `Escalate`.
    edit(&folder.path().join("plimsoll.yaml"), "[x]", "[Order]");
    assert_has(
        &run("listen accounts --probe").err,
        "`rule_set_ids` excluded",
    );
    assert_eq!(
        run("listen accounts --format json").json()["records_written"],
        1
    );
    assert_has(&run("records --rule-id AtRisk").err, "--rule-id excluded");
}

/// How many of the orders in [`many_orders`] are late. Every tenth of them is large, too.
const LATE_ORDERS: usize = 5000;

fn many_orders() -> String {
    let mut text = String::from("id,customer,total,days_late\n");
    for n in 0..LATE_ORDERS + 50 {
        let total = if n.is_multiple_of(10) { 500 } else { 5 };
        let days_late = if n < LATE_ORDERS { 1 } else { -1 };
        text += &format!("o{n},c1,{total},{days_late}\n");
    }
    text
}

/// Returns the id of each record that the listeners wrote, with the id of its first cause.
fn causal_links(folder: &Path) -> Vec<(String, String)> {
    let args = "records --history --rule-id Escalate --rule-id AtRisk --format json";
    let records = plimsoll(folder, args).json();
    let mut links = Vec::new();
    for record in records["items"].as_array().unwrap() {
        let id = record["externalId"].as_str().unwrap();
        let cause = &record["properties"]["causedBy"][0];
        let cause_id = cause["externalId"].as_str().unwrap();
        links.push((id.to_owned(), cause_id.to_owned()));
    }
    links
}

#[test]
fn a_chain_that_is_killed_consumes_each_record_once() {
    for mode in ["sync", "filter"] {
        let copy = example("chain");
        let folder = copy.path();
        edit(
            &folder.join("plimsoll.yaml"),
            "mode: sync",
            &format!("mode: {mode}, max_records: 450, page_limit: 200"),
        );
        fs::write(folder.join("orders.csv"), many_orders()).unwrap();

        // One job of the check gives all its results the same timestamp. It is timed only to
        // spread the kills over a run, however fast the machine is.
        let start = Instant::now();
        assert_eq!(plimsoll(folder, "sync late --only").status, 0);
        let length = start.elapsed();

        // That time may say little on a busy machine, so the first kill waits for a running job.
        let mut first = command(folder, "run").spawn().unwrap();
        let is_at_work = || {
            !plimsoll(folder, "jobs --status running --format json")
                .fields("jobs", &["id"])
                .is_empty()
        };
        while first.try_wait().unwrap().is_none() && !is_at_work() {}
        first.kill().and_then(|()| first.wait()).unwrap();
        for round in 1..=8 {
            let mut child = command(folder, "run").spawn().unwrap();
            std::thread::sleep(length * (round * 7 % 11 + 2) / 40);
            child.kill().and_then(|()| child.wait()).unwrap();
        }

        assert_eq!(plimsoll(folder, "run").status, 0);
        let jobs = plimsoll(folder, "jobs --limit 1000 --format json");
        let read = |node: &str| {
            jobs.fields("jobs", &["node", "read"])
                .iter()
                .filter_map(|line| line.strip_prefix(node)?.trim().parse::<usize>().ok())
                .sum::<usize>()
        };
        assert_eq!(read("escalations"), LATE_ORDERS);
        assert_eq!(read("accounts"), LATE_ORDERS / 10);
        assert!(
            jobs.out.contains("interrupted"),
            "no kill landed inside a job"
        );

        let links = causal_links(folder);
        let distinct_links: BTreeSet<_> = links.iter().collect();
        assert_eq!(links.len(), LATE_ORDERS / 5);
        assert_eq!(distinct_links.len(), LATE_ORDERS / 5);
        for (id, cause_id) in &links {
            // Both ids end with the key of the order.
            assert_eq!(id.rsplit(':').next(), cause_id.rsplit(':').next());
        }
    }
}
