//! Times the estate as a project, with its jobs in process.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::bench::words;
use crate::measure::{Measured, measure};
use crate::real_world::items;

pub(crate) struct Timed {
    pub(crate) first: Measured,
    /// The median seconds of a run after 50 assets and 50 work orders change.
    pub(crate) change: f64,
    /// The share by which the store grows over the second half of the rounds.
    pub(crate) growth: f64,
}

/// `folder` has the project file and the shapes, and the tables lie beside `data`.
pub(crate) fn time_project(
    plimsoll: &Path,
    folder: &Path,
    data: &Path,
    results: u64,
    rounds: usize,
) -> Result<Timed> {
    let (project, mut tables) = (tempfile::tempdir()?, Vec::new());
    fs::copy(folder.join("core.ttl"), project.path().join("core.ttl"))?;
    let nodes = fs::read_to_string(folder.join("plimsoll.yaml"))?;
    fs::write(
        project.path().join("plimsoll.yaml"),
        nodes + "\nretention: { runs: 10, time: 0 seconds }\n",
    )?;
    for table in ["Asset", "WorkOrder"] {
        let text = fs::read_to_string(data.with_file_name(format!("{table}.csv")))?;
        fs::write(project.path().join(format!("{table}.csv")), &text)?;
        tables.push((table, text));
    }
    let run = |command: &[&str]| {
        let mut line = words(&[
            &plimsoll,
            &"--project",
            &project.path(),
            &"--format",
            &"json",
        ]);
        line.extend(command.iter().map(Into::into));
        measure(&line, 3600, 0).and_then(|run| {
            (!run.stopped)
                .then_some(run)
                .context("plimsoll ran for an hour")
        })
    };
    let first = run(&["run"])?;
    let jobs: serde_json::Value = serde_json::from_str(&first.stdout)?;
    let found: u64 = items(&jobs["jobs"])
        .iter()
        .filter_map(|job| job["findings"]["Violation"].as_u64())
        .sum();
    ensure!(
        found == results,
        "the checks found {found} results, and should find {results}"
    );

    let (mut times, mut sizes) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        for (table, text) in &tables {
            let spread = |round: usize| {
                text.lines()
                    .skip(1 + round)
                    .step_by(text.lines().count() / 26)
                    .take(25)
            };
            // The second cell is required in both tables. Some rows lose it, and those of the round before get it back.
            let broken = spread(round + 1).filter_map(|line| {
                let (key, rest) = line.split_once(',')?;
                Some(format!("{key},,{}", rest.split_once(',')?.1))
            });
            let mended = spread(round).map(|line| line.replacen(',', ",edited ", 1));
            let lines = text
                .lines()
                .take(1)
                .map(String::from)
                .chain(broken)
                .chain(mended);
            fs::write(
                project.path().join(format!("{table}_{round}.csv")),
                lines.collect::<Vec<_>>().join("\n"),
            )?;
        }
        times.push(run(&["run"])?.seconds);
        sizes.push(project.path().join(".plimsoll/state.db").metadata()?.len() as f64);
    }
    for check in ["asset_quality", "order_quality"] {
        run(&["verify", check])
            .with_context(|| format!("{check} differs from a fresh validation"))?;
    }
    times.sort_by(f64::total_cmp);
    let change = times[rounds / 2];
    println!(
        "  {:<11}{:>8.2} s{:>7.0} MB{found:>7} results, then {change:.3} s for a change",
        "plimsoll", first.seconds, first.megabytes
    );
    Ok(Timed {
        first,
        change,
        growth: sizes[rounds - 1] / sizes[rounds / 2 - 1] - 1.0,
    })
}

/// One `run`, and its jobs.
pub(crate) fn run_project(
    plimsoll: &Path,
    project: &Path,
) -> Result<(Measured, Vec<serde_json::Value>)> {
    let run = measure(
        &words(&[
            &plimsoll,
            &"run",
            &"--project",
            &project,
            &"--format",
            &"json",
        ]),
        3600,
        0,
    )?;
    let jobs = items(&serde_json::from_str::<serde_json::Value>(&run.stdout)?["jobs"]).to_vec();
    Ok((run, jobs))
}

/// From its queueing to its commit.
pub(crate) fn job_seconds(job: &serde_json::Value) -> Result<f64> {
    let [start, end] = ["queued_at", "ended_at"]
        .map(|field| serde_json::from_value::<jiff::Timestamp>(job[field].clone()));
    Ok(end?.duration_since(start?).as_secs_f64())
}
