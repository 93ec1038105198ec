//! Times a model by day over a year of flights, and again after one flight is corrected.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

use crate::orchestration::Verdict;
use crate::project::{job_seconds, run_project};

const PROJECT: &str = "
name: flights
nodes:
  flights:
    source: { file: flights.csv, key: [time_hour, carrier, flight], nulls: [NA] }
    partition: { by: day, column: time_hour, timezone: America/New_York }
  delays:
    model:
      key: [day, carrier]
      sql: SELECT :execution_date AS day, carrier, count(*) AS flights, sum(dep_delay) AS minutes FROM flights GROUP BY carrier
    partition: { by: day, timezone: America/New_York }
    inputs: { flights: { invalidate: always } }
";

pub(crate) fn correction(plimsoll: &Path, folder: &Path) -> Result<Vec<Verdict>> {
    let project = tempfile::tempdir()?;
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(File::open(
        folder.join("flights.csv.gz"),
    )?))?;
    fs::write(project.path().join("plimsoll.yaml"), PROJECT)?;
    // The model's jobs: how many, and their seconds.
    let run = |text: &str| -> Result<(usize, f64)> {
        fs::write(project.path().join("flights.csv"), text)?;
        let (run, jobs) = run_project(plimsoll, project.path())?;
        let seconds = jobs
            .iter()
            .filter(|job| job["node"] == "delays")
            .map(job_seconds)
            .collect::<Result<Vec<_>>>()?;
        println!(
            "  {:<11}{:>8.2} s{:>7.0} MB",
            "whole run", run.seconds, run.megabytes
        );
        Ok((seconds.len(), seconds.iter().sum()))
    };
    let (days, whole) = run(&text)?;
    let place = text
        .lines()
        .next()
        .and_then(|header| header.split(',').position(|name| name == "dep_delay"))
        .context("no dep_delay")?;
    let flight = text.lines().nth(200_000).context("too few flights")?;
    let corrected = Vec::from_iter(
        flight
            .split(',')
            .enumerate()
            .map(|(at, cell)| if at == place { "999" } else { cell }),
    )
    .join(",");
    let (rerun, again) = run(&text.replacen(flight, &corrected, 1))?;
    Ok(vec![
        (
            format!("one corrected flight reruns {rerun} of {days} partitions (1 of 365)"),
            (rerun, days) == (1, 365),
        ),
        (
            format!(
                "the model's jobs take {again:.3} s against {whole:.2} s, which is 1/{:.0} (under 1/100)",
                whole / again
            ),
            whole / again > 100.0,
        ),
    ])
}
