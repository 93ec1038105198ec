//! Times the plan, and a server whose jobs run in pooled child processes.
//!
//! The server runs a chain of commands. A *hop* is the time from the end of one node's job to
//! the end of the next node's.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::measure::{cargo_bench, median};
use super::{Bench, Figure};
use crate::json::job_time;
use crate::process;
use crate::project::ScratchProject;

const CHAIN_LENGTH: usize = 100;
const ROUNDS: usize = 5;
const SETTLING_TIME: Duration = Duration::from_secs(5);
const IDLE_TIME: Duration = Duration::from_secs(30);
/// Linux counts a process's time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

/// The start of the chain, and a source that makes 200,000 rows for each day of a backfill.
const SOURCES: &str = r#"
name: bench
nodes:
  n0: { source: { file: in.csv, key: id } }
  past:
    trigger: manual
    command:
      run:
        - awk
        - -v
        - 'day={from}'
        - >-
          BEGIN { print "id,at,text";
          for (n = 0; n < 200000; n++) print n "-" day "," day ",row number " n }
      incremental: { start: 2020-01-01 }
      output: { key: id }
"#;

/// Runs the benchmark of `plimsoll-graph`, which prints a name and milliseconds on each line.
pub(super) fn planning(_: &Bench) -> Result<Vec<Figure>> {
    let output = process::capture(&mut cargo_bench("plimsoll-graph", "planning"))?;
    let milliseconds: Vec<f64> = output
        .lines()
        .filter_map(|line| line.split_once(' ')?.1.parse().ok())
        .collect();
    let [small, large, partitioned] = milliseconds[..] else {
        bail!("the planning benchmark failed");
    };

    let growth = large / small;
    Ok(vec![
        Figure::new(
            format!("10,000 nodes take {small:.1} ms (under 100)"),
            small < 100.0,
        ),
        Figure::new(
            format!("1,000 nodes of 1,000 partitions each take {partitioned:.0} ms (under 1,000)"),
            partitioned < 1000.0,
        ),
        Figure::new(
            format!("ten times as many take {growth:.1} times as long (at most 15)"),
            growth <= 15.0,
        ),
    ])
}

/// Times the chain on a quiet server and beside a backfill, and the server's use of CPU at rest.
pub(super) fn serving(bench: &Bench) -> Result<Vec<Figure>> {
    let project = chain_project(bench)?;
    let server = project.start("plimsoll serve")?;
    wait_for_chain(&project, 0)?;
    let quiet = time_chain(&project, "quiet")?;
    let idle = idle_cpu_percent(server.id())?;

    project.json("backfill past --from 2020-01-01 --to 2022-12-31 --detach")?;
    sleep(SETTLING_TIME);
    let start = Instant::now();
    let rows_before = backfilled_rows(&project)?;
    let busy = time_chain(&project, "busy")?;
    let rate = (backfilled_rows(&project)? - rows_before) / start.elapsed().as_secs_f64();
    ensure!(rate > 0.0, "the backfill did not go on");

    let slowdown = |subject: String, busy_ms: f64, quiet_ms: f64| {
        let ratio = busy_ms / quiet_ms;
        let text = format!("{subject} {busy_ms:.1} ms, {ratio:.2} times as long (at most 2)");
        Figure::new(text, ratio <= 2.0)
    };
    Ok(vec![
        Figure::new(
            format!(
                "a hop takes {:.1} ms at the median (under 50), and {:.1} ms on average",
                quiet.median_ms, quiet.mean_ms
            ),
            quiet.median_ms < 50.0,
        ),
        Figure::new(
            format!("idle, the server and its children use {idle:.2}% of a core (under 1)"),
            idle < 1.0,
        ),
        slowdown(
            format!("beside a backfill of {rate:.0} rows a second the median hop takes"),
            busy.median_ms,
            quiet.median_ms,
        ),
        slowdown("and the average one".into(), busy.mean_ms, quiet.mean_ms),
    ])
}

/// Makes a project in which each command of the chain copies the one row of the node before it.
fn chain_project(bench: &Bench) -> Result<ScratchProject> {
    let mut yaml = SOURCES.to_owned();
    for number in 1..=CHAIN_LENGTH {
        let input = format!("'{{input:n{}}}'", number - 1);
        let command = format!("{{ run: [cat, {input}], output: {{ key: id }} }}");
        yaml += &format!("  n{number}: {{ command: {command} }}\n");
    }
    let project = ScratchProject::new(&bench.plimsoll, &yaml)?;
    project.write("in.csv", "id\nfirst\n")?;
    Ok(project)
}

fn backfilled_rows(project: &ScratchProject) -> Result<f64> {
    let status = project.json("status past")?;
    let node = &status["nodes"][0];
    ensure!(node["last_job"]["error"].is_null(), "the backfill failed");
    Ok(node["rows"].as_f64().unwrap_or_default())
}

fn completed_chains(project: &ScratchProject) -> Result<usize> {
    let jobs = project.jobs(&format!("--node n{CHAIN_LENGTH} --status completed"))?;
    Ok(jobs.len())
}

/// Waits until the last node of the chain has succeeded more than `count` times.
fn wait_for_chain(project: &ScratchProject, count: usize) -> Result<()> {
    let start = Instant::now();
    while completed_chains(project)? <= count {
        ensure!(
            start.elapsed() < Duration::from_secs(300),
            "the chain did not finish"
        );
        // Asking more often would take CPU from the server that is being timed.
        sleep(Duration::from_millis(500));
    }
    Ok(())
}

struct HopTimes {
    median_ms: f64,
    mean_ms: f64,
}

/// Changes the chain's input several times, and times every hop.
fn time_chain(project: &ScratchProject, label: &str) -> Result<HopTimes> {
    let mut hops = Vec::new();
    for round in 0..ROUNDS {
        let completed = completed_chains(project)?;
        project.write("in.csv", format!("id\n{label}{round}\n"))?;
        wait_for_chain(project, completed)?;

        // The backfill's jobs are listed too, between those of the chain.
        let newest_first = project.jobs(&format!("--limit {}", CHAIN_LENGTH * 3))?;
        let chain = newest_first.iter().filter(|job| job["queue"] == "routine");
        let mut ends = Vec::new();
        for job in chain.take(CHAIN_LENGTH + 1) {
            ends.push(job_time(job, "ended_at")?);
        }
        for pair in ends.windows(2) {
            hops.push(pair[0].duration_since(pair[1]).as_secs_f64() * 1000.0);
        }
    }
    ensure!(
        hops.len() == CHAIN_LENGTH * ROUNDS,
        "the chain had {} hops",
        hops.len()
    );

    let mean_ms = hops.iter().sum::<f64>() / hops.len() as f64;
    Ok(HopTimes {
        median_ms: median(hops),
        mean_ms,
    })
}

fn idle_cpu_percent(process_id: u32) -> Result<f64> {
    sleep(SETTLING_TIME);
    let before = cpu_seconds(process_id)?;
    sleep(IDLE_TIME);
    let used = cpu_seconds(process_id)? - before;
    Ok(used / IDLE_TIME.as_secs_f64() * 100.0)
}

/// Returns the CPU time that a process and its living descendants have used.
fn cpu_seconds(process_id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("no process name")?;

    let mut seconds = 0.0;
    // The user time and the system time are the 12th and 13th fields after the name.
    for ticks in after_name.split_whitespace().skip(11).take(2) {
        seconds += ticks.parse::<f64>()? / TICKS_PER_SECOND;
    }
    for child in process::child_ids(process_id)? {
        seconds += cpu_seconds(child)?;
    }
    Ok(seconds)
}
