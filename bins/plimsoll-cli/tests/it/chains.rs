//! The example chain, through the real binary.

use std::collections::BTreeSet;
use std::fs;
use std::time::Instant;

use crate::{command, edit, example, plimsoll};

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
    assert_eq!(
        run("records --rule-id AtRisk --format json").json()["items"][0]["properties"]["resultPayload"]
            ["order"],
        "o1"
    );
    assert_eq!(
        (
            run("records --lineage nope").status,
            run("listen orders").status
        ),
        (2, 2)
    );
    edit(
        &folder.path().join("plimsoll.yaml"),
        "[Escalate]",
        "[Escalate], rule_set_ids: [x]",
    );
    assert!(
        run("listen accounts --probe")
            .err
            .contains("no node writes that rule set")
    );
    // This rule set exists, and has no `Escalate`.
    edit(&folder.path().join("plimsoll.yaml"), "[x]", "[Order]");
    assert!(
        run("listen accounts --probe")
            .err
            .contains("`rule_set_ids` ruled out")
    );
    assert_eq!(
        run("listen accounts --format json").json()["records_written"],
        1
    );
    assert!(
        run("records --rule-id AtRisk")
            .err
            .contains("--rule-id ruled out")
    );
}

#[test]
fn a_chain_that_is_killed_consumes_each_record_once() {
    const ORDERS: usize = 5000;
    for mode in ["sync", "filter"] {
        let copy = example("chain");
        let (folder, row) = (copy.path(), |n: usize| {
            format!(
                "o{n},c1,{},{}\n",
                if n.is_multiple_of(10) { 500 } else { 5 },
                if n < ORDERS { 1 } else { -1 }
            )
        });
        edit(
            &folder.join("plimsoll.yaml"),
            "mode: sync",
            &format!("mode: {mode}, max_records: 450, page_limit: 200"),
        );
        fs::write(
            folder.join("orders.csv"),
            (0..ORDERS + 50)
                .map(row)
                .fold("id,customer,total,days_late\n".to_owned(), |text, row| {
                    text + &row
                }),
        )
        .unwrap();
        // The check's results have one timestamp. Its time only spreads the kills, however fast the machine is.
        let start = Instant::now();
        assert_eq!(plimsoll(folder, "sync late --only").status, 0);
        let length = start.elapsed();
        // That time may say little on a busy machine, so the first kill waits until it sees a job at work.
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
                .filter_map(|own| own.strip_prefix(node)?.trim().parse::<usize>().ok())
                .sum::<usize>()
        };
        assert_eq!(
            [read("escalations"), read("accounts")],
            [ORDERS, ORDERS / 10]
        );
        assert!(
            jobs.out.contains("interrupted"),
            "no kill landed inside a job"
        );
        let records = plimsoll(
            folder,
            "records --history --rule-id Escalate --rule-id AtRisk --format json",
        )
        .json();
        let links = Vec::from_iter(records["items"].as_array().unwrap().iter().map(|own| {
            [
                &own["externalId"],
                &own["properties"]["causedBy"][0]["externalId"],
            ]
            .map(|id| id.as_str().unwrap())
        }));
        assert_eq!(
            (links.len(), BTreeSet::from_iter(&links).len()),
            (ORDERS / 5, ORDERS / 5)
        );
        assert!(
            links
                .iter()
                .all(|[own, cause]| own.rsplit(':').next() == cause.rsplit(':').next())
        );
    }
}
