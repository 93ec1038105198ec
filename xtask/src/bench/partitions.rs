//! Times a model by day over a year of flights, and again after one flight is corrected.

use anyhow::{Context, Result};

use super::measure::measure_run;
use super::{Bench, Figure};
use crate::json::{job_seconds, jobs_of};
use crate::project::ScratchProject;
use crate::real_world::{column_index, read_flights};

const PROJECT: &str = "
name: flights
nodes:
  flights:
    source: { file: flights.csv, key: [time_hour, carrier, flight], nulls: [NA] }
    partition: { by: day, column: time_hour, timezone: America/New_York }
  delays:
    model:
      key: [day, carrier]
      sql: >-
        SELECT :execution_date AS day, carrier, count(*) AS flights, sum(dep_delay) AS minutes
        FROM flights GROUP BY carrier
    partition: { by: day, timezone: America/New_York }
    inputs: { flights: { invalidate: always } }
";

pub(super) fn correction(bench: &Bench) -> Result<Vec<Figure>> {
    let flights = read_flights(&bench.args.folder.join("../real-world/nyc-flights"))?;
    let project = ScratchProject::new(&bench.plimsoll, PROJECT)?;
    let first = run_model(&project, &flights)?;
    let second = run_model(&project, &correct_one_delay(&flights)?)?;

    let speed = first.seconds / second.seconds;
    Ok(vec![
        Figure::new(
            format!(
                "one corrected flight reruns {} of {} partitions (1 of 365)",
                second.count, first.count
            ),
            second.count == 1 && first.count == 365,
        ),
        Figure::new(
            format!(
                "the model's jobs take {:.3} s against {:.2} s, \
                 which is 1/{speed:.0} (under 1/100)",
                second.seconds, first.seconds
            ),
            speed > 100.0,
        ),
    ])
}

/// The jobs of the model in one run.
struct ModelJobs {
    count: usize,
    seconds: f64,
}

fn run_model(project: &ScratchProject, flights: &str) -> Result<ModelJobs> {
    project.write("flights.csv", flights)?;
    let (run, jobs) = measure_run(project)?;
    println!("{}", run.row("whole run"));
    Ok(ModelJobs {
        count: jobs_of(&jobs, "delays").count(),
        seconds: jobs_of(&jobs, "delays")
            .map(job_seconds)
            .sum::<Result<_>>()?,
    })
}

fn correct_one_delay(flights: &str) -> Result<String> {
    let delay_index = column_index(flights, "dep_delay").context("no dep_delay")?;
    let flight = flights.lines().nth(200_000).context("too few flights")?;
    let mut cells: Vec<&str> = flight.split(',').collect();
    cells[delay_index] = "999";
    Ok(flights.replacen(flight, &cells.join(","), 1))
}
