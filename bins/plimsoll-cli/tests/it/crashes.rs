//! Real processes that are killed, or that race.

use std::fs;
use std::path::Path;
use std::time::Instant;

use crate::{command, plimsoll, shop};

/// Writes the orders of one generation, and returns the export that they should give.
pub(crate) fn deliver(folder: &Path, generation: u32, rows: u32) -> String {
    let header = "id,customer,total,placed,shipped,status\n";
    let mut orders = String::from(header);
    let mut export = String::from(header);
    for n in 0..rows {
        let is_bad = (n + generation).is_multiple_of(97);
        let customer = if is_bad { "c9" } else { "c1" };
        let total = generation + 1;
        let row = format!("o{n:06},{customer},{total},2026-01-01,,open\n");
        orders += &row;
        if !is_bad {
            export += &row;
        }
    }
    fs::write(folder.join("draft"), orders).unwrap();
    fs::rename(folder.join("draft"), folder.join("orders.csv")).unwrap();
    export
}

#[test]
fn a_run_killed_at_any_moment_leaves_a_whole_export_and_the_next_carries_on() {
    const ROUNDS: u32 = 10;
    let copy = shop();
    let folder = copy.path();
    let export = folder.join("out/orders.csv");
    let mut last = deliver(folder, 0, 8000);
    let start = Instant::now();
    assert_eq!(plimsoll(folder, "run").status, 0);
    // The run is timed only to spread the kills over it, however fast the machine is.
    let length = start.elapsed();
    let mut interrupted = 0;
    // A machine whose load varies may need more rounds before a kill lands inside a job.
    for round in 1..=10 * ROUNDS {
        if round > ROUNDS && interrupted > 0 {
            break;
        }
        let next = deliver(folder, round, 8000);
        let mut child = command(folder, "run").spawn().unwrap();
        std::thread::sleep(length * (round % ROUNDS + 1) / ROUNDS);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(
            [&last, &next].contains(&&fs::read_to_string(&export).unwrap()),
            "round {round}"
        );

        let run = plimsoll(folder, "run --format json");
        assert_eq!(run.status, 0);
        assert_eq!(run.err, "");
        interrupted += run.out.matches("was interrupted").count();
        assert!(
            fs::read_to_string(&export).unwrap() == next,
            "round {round}"
        );
        assert_eq!(fs::read_dir(folder.join("out")).unwrap().count(), 1);
        last = next;
    }
    assert!(interrupted > 0, "no kill landed inside a job");
}

#[test]
fn runs_that_start_together_do_each_job_once_and_all_wait_for_the_end() {
    let copy = shop();
    let expected = deliver(copy.path(), 0, 8000);
    let racers = [(); 3].map(|()| {
        let folder = copy.path().to_owned();
        std::thread::spawn(move || {
            (
                plimsoll(&folder, "run --format json"),
                fs::read_to_string(folder.join("out/orders.csv")).unwrap(),
            )
        })
    });
    let mut jobs = Vec::new();
    for (run, exported) in racers.map(|racer| racer.join().unwrap()) {
        assert!(run.status == 0 && exported == expected, "{}", run.err);
        jobs.extend(run.fields("jobs", &["node"]));
    }
    jobs.sort();
    assert_eq!(
        jobs,
        ["clean_orders", "customers", "order_quality", "orders"]
    );
}
