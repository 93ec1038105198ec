//! Times the plan, and a server whose jobs run in pooled children.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use crate::Running;
use crate::real_world::items;

const CHAIN: usize = 100;
const ROUNDS: usize = 5;
const IDLE: Duration = Duration::from_secs(30);
const PART_ROWS: u32 = 200_000;
/// Linux counts a process's time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

/// A figure in words, and whether it meets its target.
pub(crate) type Verdict = (String, bool);

pub(crate) fn planning() -> Result<Vec<Verdict>> {
    let mut bench = crate::cargo();
    let output = bench
        .args([
            "bench",
            "--quiet",
            "--package",
            "plimsoll-graph",
            "--bench",
            "planning",
        ])
        .stderr(Stdio::inherit())
        .output()?;
    let text = String::from_utf8(output.stdout)?;
    let times = text
        .lines()
        .filter_map(|line| line.split_once(' ')?.1.parse().ok());
    let [small, large, partitioned] = <[f64; 3]>::try_from(Vec::from_iter(times))
        .ok()
        .context("the planning benchmark failed")?;
    Ok(vec![
        (
            format!("10,000 nodes take {small:.1} ms (under 100)"),
            small < 100.0,
        ),
        (
            format!("1,000 nodes of 1,000 partitions each take {partitioned:.0} ms (under 1,000)"),
            partitioned < 1000.0,
        ),
        (
            format!(
                "ten times as many take {:.1} times as long (at most 15)",
                large / small
            ),
            large / small <= 15.0,
        ),
    ])
}

/// A file source, a chain of commands that each copy one row, and a source of many rows to backfill.
pub(crate) fn serving(plimsoll: &Path) -> Result<Vec<Verdict>> {
    let folder = tempfile::tempdir()?;
    let rows = format!(
        r#"BEGIN {{ print "id,at,text"; for (n = 0; n < {PART_ROWS}; n++) print n "-" day "," day ",row number " n }}"#
    );
    let mut project = format!(
        "name: bench\nnodes:\n  n0: {{ source: {{ file: in.csv, key: id }} }}\n  past:\n    trigger: manual\n    command: \
         {{ run: [awk, -v, 'day={{from}}', '{rows}'], incremental: {{ start: 2020-01-01 }}, output: {{ key: id }} }}\n"
    );
    for n in 1..=CHAIN {
        project += &format!(
            "  n{n}: {{ command: {{ run: [cat, '{{input:n{}}}'], output: {{ key: id }} }} }}\n",
            n - 1
        );
    }
    fs::write(folder.path().join("plimsoll.yaml"), project)?;
    fs::write(folder.path().join("in.csv"), "id\nfirst\n")?;
    let process = Command::new(plimsoll)
        .arg("serve")
        .current_dir(&folder)
        .stderr(Stdio::null())
        .spawn()?;
    let server = Server {
        process: Running(process),
        plimsoll,
        folder: folder.path(),
    };
    server.wait_for_chain(0)?;

    let quiet = server.time_chain("quiet")?;
    sleep(Duration::from_secs(5));
    let before = cpu_seconds(server.process.0.id())?;
    sleep(IDLE);
    let idle = (cpu_seconds(server.process.0.id())? - before) / IDLE.as_secs_f64() * 100.0;

    server.ask("backfill past --from 2020-01-01 --to 2022-12-31 --detach")?;
    sleep(Duration::from_secs(5));
    let loaded = || {
        anyhow::Ok(
            server.ask("status past")?["nodes"][0]["rows"]
                .as_f64()
                .unwrap_or_default(),
        )
    };
    let (start, before) = (Instant::now(), loaded()?);
    let busy = server.time_chain("busy")?;
    let rate = (loaded()? - before) / start.elapsed().as_secs_f64();
    ensure!(
        server.ask("status past")?["nodes"][0]["last_job"]["error"].is_null() && rate > 0.0,
        "the backfill did not go on"
    );
    let slowed = |busy: f64, quiet: f64| {
        (
            format!(
                "{busy:.1} ms, {:.2} times as long (at most 2)",
                busy / quiet
            ),
            busy <= 2.0 * quiet,
        )
    };
    let [median, mean] = [slowed(busy.0, quiet.0), slowed(busy.1, quiet.1)];
    Ok(vec![
        (
            format!(
                "a hop takes {:.1} ms at the median (under 50), and {:.1} ms on average",
                quiet.0, quiet.1
            ),
            quiet.0 < 50.0,
        ),
        (
            format!("idle, the server and its children use {idle:.2}% of a core (under 1)"),
            idle < 1.0,
        ),
        (
            format!(
                "beside a backfill of {rate:.0} rows a second the median hop takes {}",
                median.0
            ),
            median.1,
        ),
        (format!("and the average one {}", mean.0), mean.1),
    ])
}

struct Server<'a> {
    process: Running,
    plimsoll: &'a Path,
    folder: &'a Path,
}

impl Server<'_> {
    fn ask(&self, line: &str) -> Result<Value> {
        let output = Command::new(self.plimsoll)
            .args(line.split(' '))
            .args(["--format", "json"])
            .current_dir(self.folder)
            .output()?;
        ensure!(
            output.status.success(),
            "{line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Until the chain's end has succeeded more than `count` times.
    fn wait_for_chain(&self, count: usize) -> Result<()> {
        let start = Instant::now();
        while items(&self.ask(&format!("jobs --node n{CHAIN} --status completed"))?["jobs"]).len()
            <= count
        {
            ensure!(
                start.elapsed() < Duration::from_secs(300),
                "the chain did not finish"
            );
            sleep(Duration::from_millis(500));
        }
        Ok(())
    }

    /// The median and the mean milliseconds from the end of one node's job to the end of the next one's.
    fn time_chain(&self, label: &str) -> Result<(f64, f64)> {
        let mut hops = Vec::new();
        for round in 0..ROUNDS {
            let count = items(&self.ask(&format!("jobs --node n{CHAIN}"))?["jobs"]).len();
            fs::write(self.folder.join("in.csv"), format!("id\n{label}{round}\n"))?;
            self.wait_for_chain(count)?;
            let jobs = self.ask(&format!("jobs --limit {}", CHAIN * 3))?;
            let chain = items(&jobs["jobs"])
                .iter()
                .filter(|job| job["queue"] == "routine")
                .take(CHAIN + 1);
            let ends = chain
                .map(|job| {
                    Ok(job["ended_at"]
                        .as_str()
                        .context("a job has not ended")?
                        .parse()?)
                })
                .collect::<Result<Vec<Timestamp>>>()?;
            hops.extend(
                ends.windows(2)
                    .map(|pair| pair[0].duration_since(pair[1]).as_secs_f64() * 1000.0),
            );
        }
        ensure!(
            hops.len() == CHAIN * ROUNDS,
            "the chain had {} hops",
            hops.len()
        );
        hops.sort_by(f64::total_cmp);
        Ok((
            hops[hops.len() / 2],
            hops.iter().sum::<f64>() / hops.len() as f64,
        ))
    }
}

/// Of a process and its children.
fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat
        .rsplit_once(')')
        .context("no process name")?
        .1
        .split_whitespace();
    let mut seconds = fields
        .skip(11)
        .take(2)
        .map(str::parse::<f64>)
        .sum::<Result<f64, _>>()?
        / TICKS_PER_SECOND;
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        for child in fs::read_to_string(thread?.path().join("children"))
            .unwrap_or_default()
            .split_whitespace()
        {
            seconds += cpu_seconds(child.parse()?)?;
        }
    }
    Ok(seconds)
}
