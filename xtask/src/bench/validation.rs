//! Times `plimsoll validate` on RDF files, against other SHACL engines.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::estate::Estate;
use super::measure::{Measurement, RUNS, Success, measure_json};
use super::peers::{BestPeer, time_peers};
use super::{Bench, Figure};
use crate::json::{self, items};

/// One validation, with the number of results that is right.
pub(super) struct Workload {
    pub(super) shapes: PathBuf,
    pub(super) data: PathBuf,
    pub(super) runs_rules: bool,
    pub(super) expected_results: u64,
}

impl Workload {
    /// Validates one file of an estate against the shapes named `core` or `sparql`.
    pub(super) fn estate(bench: &Bench, instances: u64, shapes: &str, file: &str) -> Result<Self> {
        let estate = Estate::generate(bench, instances)?;
        Ok(Self {
            shapes: bench.args.folder.join(format!("{shapes}.ttl")),
            data: estate.folder.join(file),
            runs_rules: false,
            expected_results: estate.expected_results(shapes)?,
        })
    }

    /// Validates a building's model against the Brick ontology.
    fn brick(bench: &Bench, runs_rules: bool) -> Result<Self> {
        let default_folder = bench.args.folder.join("../real-world/brick-medium-office");
        let folder = bench.args.brick.clone().unwrap_or(default_folder);
        let expected = json::read_file(&folder.join("expected.json"))?;
        let expected_results = items(&expected["runs"])
            .iter()
            .find(|run| run["shacl_af"] == runs_rules)
            .and_then(|run| run["result_count"].as_u64())
            .context("no expected count")?;

        // The shapes are the ontology too, and the peers take one file of data.
        let shapes = folder.join("shapes.ttl");
        let parts = [fs::read(folder.join("data.ttl"))?, fs::read(&shapes)?];
        let data = bench.cache.join("brick.ttl");
        fs::create_dir_all(&bench.cache)?;
        fs::write(&data, parts.join(&b'\n'))?;
        Ok(Self {
            shapes,
            data,
            runs_rules,
            expected_results,
        })
    }
}

pub(super) fn core_turtle(bench: &Bench) -> Result<Vec<Figure>> {
    core(bench, "data.ttl")
}

pub(super) fn core_ntriples(bench: &Bench) -> Result<Vec<Figure>> {
    core(bench, "data.nt")
}

fn core(bench: &Bench, file: &str) -> Result<Vec<Figure>> {
    let workload = Workload::estate(bench, bench.args.instances, "core", file)?;
    let comparison = Comparison::run(bench, &workload)?;
    Ok(vec![comparison.speed(5.0), comparison.memory(0.5)])
}

pub(super) fn sparql(bench: &Bench) -> Result<Vec<Figure>> {
    let workload = Workload::estate(bench, bench.args.instances / 5, "sparql", "data.ttl")?;
    Ok(vec![Comparison::run(bench, &workload)?.speed(20.0)])
}

pub(super) fn brick(bench: &Bench) -> Result<Vec<Figure>> {
    let workload = Workload::brick(bench, false)?;
    Ok(vec![Comparison::run(bench, &workload)?.speed(3.0)])
}

pub(super) fn brick_with_rules(bench: &Bench) -> Result<Vec<Figure>> {
    let workload = Workload::brick(bench, true)?;
    Ok(vec![Comparison::run(bench, &workload)?.speed(50.0)])
}

pub(super) fn core_growth(bench: &Bench) -> Result<Vec<Figure>> {
    growth(bench, "core")
}

pub(super) fn sparql_growth(bench: &Bench) -> Result<Vec<Figure>> {
    growth(bench, "sparql")
}

fn growth(bench: &Bench, shapes: &str) -> Result<Vec<Figure>> {
    let instances = bench.args.instances;
    let small = time_plimsoll(
        bench,
        &Workload::estate(bench, instances / 10, shapes, "data.ttl")?,
    )?;
    let large = time_plimsoll(
        bench,
        &Workload::estate(bench, instances, shapes, "data.ttl")?,
    )?;

    let ratio = large.seconds / small.seconds;
    let text = format!("{ratio:.1} times the time (at most 12)");
    Ok(vec![Figure::new(text, ratio <= 12.0)])
}

/// Plimsoll and the best of its peers, on one workload.
struct Comparison {
    plimsoll: Measurement,
    peer: BestPeer,
}

impl Comparison {
    fn run(bench: &Bench, workload: &Workload) -> Result<Self> {
        let plimsoll = time_plimsoll(bench, workload)?;
        let peer = time_peers(bench, workload, &plimsoll)?;
        Ok(Self { plimsoll, peer })
    }

    fn speed(&self, at_least: f64) -> Figure {
        let speed = self.peer.seconds / self.plimsoll.seconds;
        let text = format!("{speed:.1} times the fastest peer's speed (at least {at_least})");
        Figure::new(text, speed >= at_least)
    }

    fn memory(&self, at_most: f64) -> Figure {
        let share = self.plimsoll.megabytes / self.peer.megabytes;
        let text = format!("{share:.2} of the leanest peer's memory (at most {at_most})");
        Figure::new(text, share <= at_most)
    }
}

/// Returns the run with the median time. Every run must give the right number of results.
fn time_plimsoll(bench: &Bench, workload: &Workload) -> Result<Measurement> {
    let expected = workload.expected_results;
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let mut command = Command::new(&bench.plimsoll);
        command.arg("validate").arg(&workload.data);
        command.arg("--shapes").arg(&workload.shapes);
        if workload.runs_rules {
            command.arg("--rules");
        }
        let (run, report) = measure_json(&mut command, Success::ZeroOrOne)?;
        let found = items(&report["results"]).len() as u64;
        ensure!(
            found == expected,
            "plimsoll found {found} results, and should find {expected}"
        );
        runs.push(run);
    }

    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let median = runs.swap_remove(RUNS / 2);
    println!("{}{expected:>7} results", median.row("plimsoll"));
    Ok(median)
}
