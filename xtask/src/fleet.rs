//! Tests a fleet of real processes on PostgreSQL: two orchestrators and three workers.
//!
//! While data keeps arriving, each process is killed and frozen in turn, and the servers are
//! restarted. Afterwards the verdicts and the export must be right, and nothing done twice.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::json::items;
use crate::process::{self, Running};
use crate::project::ScratchProject;
use crate::servers::postgres::Postgres;
use crate::servers::temporal::Temporal;
use crate::workspace;

const PROGRAMS: [&str; 5] = [
    "plimsoll-orchestrator",
    "plimsoll-orchestrator",
    "plimsoll-worker",
    "plimsoll-worker",
    "plimsoll-worker",
];
const ORDER_COUNT: u32 = 30_000;
const ROWS_PER_CHANGE: u32 = 200;
const ORDERS_HEADER: &str = "id,person,total\n";
/// Long enough for the database to take away the locks of a frozen process.
const LONG_FREEZE: Duration = Duration::from_secs(11);
const SHORT_FREEZE: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

const NODES: &str = "
nodes:
  people:
    source: { file: people.csv, key: id }
  orders:
    source:
      file: 'orders-*.csv'
      key: id
      mode: changes
      columns: { person: { ref: people }, total: integer }
  quality:
    check:
      dataset: orders
      partitions: 4
      checks: [{ column: person, references: people }, { column: total, min: 0 }]
  export:
    destination: { dataset: orders, file: out.csv }
    inputs: { orders: { gate: { check: quality, on_failure: quarantine } } }
  slow:
    command: { run: [sleep, '600'] }
    trigger: manual
  flaky:
    command: { run: [sh, -c, 'echo tried >> tries; exit 1'] }
    trigger: manual
";

/// Runs `cargo xtask fleet`.
pub(crate) fn run() -> Result<()> {
    let plimsoll = workspace::build_debug()?;
    let postgres = Postgres::start()?;

    for (schema, temporal) in [("plain", None), ("temporal", Some(Temporal::start()?))] {
        let store = postgres.store_setting(schema);
        let dispatch = temporal
            .as_ref()
            .map(Temporal::project_setting)
            .unwrap_or_default();
        let yaml = format!("name: t\n{store}\n{dispatch}{NODES}");
        let mut fleet = Fleet {
            processes: Vec::new(),
            project: ScratchProject::new(&plimsoll, &yaml)?,
            postgres: &postgres,
            temporal,
            orders: Orders::default(),
        };
        let interrupted = fleet
            .test()
            .with_context(|| format!("in the fleet `{schema}`"))?;
        println!(
            "{schema}: {interrupted} jobs were cut short, and the verdicts and the export are right"
        );
    }
    Ok(())
}

struct Fleet<'a> {
    /// One process for each of [`PROGRAMS`]. They are killed before the project is deleted.
    processes: Vec<Running>,
    project: ScratchProject,
    postgres: &'a Postgres,
    temporal: Option<Temporal>,
    orders: Orders,
}

impl Fleet<'_> {
    /// Runs the whole test, and returns how many jobs the faults interrupted.
    fn test(&mut self) -> Result<usize> {
        self.start()?;
        self.kill_and_freeze_each_process()?;
        self.restart_servers()?;

        self.wait_until_up_to_date()?;
        self.project.json("verify quality")?;
        self.project.json("store check")?;
        let interrupted = self.ensure_nothing_was_committed_twice()?;
        self.ensure_requests_run_once()?;
        self.ensure_temporal_was_used()?;
        Ok(interrupted)
    }

    fn start(&mut self) -> Result<()> {
        let people: String = (1..10).map(|number| format!("p{number}\n")).collect();
        self.project.write("people.csv", format!("id\n{people}"))?;
        self.orders.deliver_file(&self.project, ORDER_COUNT)?;
        for program in PROGRAMS {
            self.processes.push(self.project.start(program)?);
        }
        let has_scan = || self.has_job("quality", "running,warning");
        self.project.wait_until("a scan starts", has_scan)
    }

    /// Queues a scan and delivers a change, so that the next fault has work to hit.
    fn add_work(&mut self, pause_ms: u64) -> Result<()> {
        self.project.json("historic enqueue --force")?;
        self.orders.deliver_file(&self.project, ROWS_PER_CHANGE)?;
        sleep(Duration::from_millis(pause_ms));
        Ok(())
    }

    fn kill_and_freeze_each_process(&mut self) -> Result<()> {
        for (index, program) in PROGRAMS.into_iter().enumerate() {
            self.add_work(900)?;
            signal_with_children(&self.processes[index], "KILL")?;
            self.processes[index] = self.project.start(program)?;

            self.add_work(700)?;
            let frozen = &self.processes[(index + 3) % PROGRAMS.len()];
            signal_with_children(frozen, "STOP")?;
            // No command is given meanwhile, since the frozen process may hold a lock.
            sleep(if index == 0 {
                LONG_FREEZE
            } else {
                SHORT_FREEZE
            });
            signal_with_children(frozen, "CONT")?;
        }
        Ok(())
    }

    fn restart_servers(&mut self) -> Result<()> {
        self.add_work(1000)?;
        self.postgres.restart()?;
        self.add_work(1000)?;
        if let Some(temporal) = &mut self.temporal {
            temporal.restart()?;
        }
        self.add_work(0)
    }

    fn wait_until_up_to_date(&self) -> Result<()> {
        let expected_export = self.orders.passing_rows_as_csv();
        let mut retried_at = Instant::now();
        self.project.wait_until("all is up to date", || {
            let status = self.project.json("status")?;
            let nodes = items(&status["nodes"]);
            if retried_at.elapsed() >= RETRY_INTERVAL {
                self.retry_failed_nodes(nodes)?;
                retried_at = Instant::now();
            }
            let is_settled =
                |node: &Value| node["state"] == "current" || node["trigger"] == "manual";
            let export = self.project.read("out.csv");
            Ok(nodes.iter().all(is_settled) && export.is_ok_and(|csv| csv == expected_export))
        })
    }

    /// A job that met the database's restart would otherwise be retried only after some minutes.
    fn retry_failed_nodes(&self, nodes: &[Value]) -> Result<()> {
        for node in nodes.iter().filter(|node| node["state"] == "failed") {
            let job = &node["last_job"];
            ensure!(job["error_kind"] != "permanent", "{job}");
            let name = node["node"].as_str().unwrap_or_default();
            self.project.json(&format!("sync {name} --detach"))?;
        }
        Ok(())
    }

    /// Returns the number of jobs that did not succeed.
    fn ensure_nothing_was_committed_twice(&self) -> Result<usize> {
        let jobs = self.project.jobs("--limit 100000")?;
        let (succeeded, interrupted): (Vec<Value>, Vec<Value>) =
            jobs.into_iter().partition(|job| job["error"].is_null());

        let mut outputs = BTreeSet::new();
        for job in succeeded.iter().filter(|job| job["trigger"] == "upstream") {
            let is_new = outputs.insert(format!("{} {}", job["node"], job["inputs"]));
            ensure!(is_new, "an output was committed twice");
        }

        let loaded = crate::json::total(&succeeded, "orders", "read");
        ensure!(
            loaded == self.orders.rows_delivered,
            "{loaded} rows were loaded, so a file was committed twice or never"
        );
        ensure!(!interrupted.is_empty(), "no fault hit a job");
        Ok(interrupted.len())
    }

    /// A requested job that fails or is canceled must not be started again by another process.
    fn ensure_requests_run_once(&self) -> Result<()> {
        self.project.json("sync flaky --detach")?;
        self.project.json("sync slow --detach")?;
        self.project.wait_until("both start", || {
            Ok(self.has_job("flaky", "failed")? && self.has_job("slow", "running")?)
        })?;

        let slow_jobs = self.project.jobs("--node slow")?;
        let canceled = self
            .project
            .json(&format!("cancel {}", slow_jobs[0]["id"]))?;
        ensure!(canceled["status"] == "canceled", "a job was not canceled");

        sleep(Duration::from_secs(4));
        let tries = self.project.read("tries")?;
        ensure!(tries == "tried\n", "a failed job was tried again");
        let is_restarted = self.has_job("slow", "queued,running")?;
        ensure!(!is_restarted, "a canceled job was tried again");
        Ok(())
    }

    fn ensure_temporal_was_used(&self) -> Result<()> {
        let Some(temporal) = &self.temporal else {
            return Ok(());
        };
        for queue in ["routine", "backfill", "backfill-parts"] {
            let query =
                format!("TaskQueue = 'plimsoll-t-{queue}' AND ExecutionStatus = 'Completed'");
            let completed = temporal.count_activities(&query)?;
            ensure!(completed > 0, "nothing went through `{queue}`");
        }
        Ok(())
    }

    fn has_job(&self, node: &str, statuses: &str) -> Result<bool> {
        let jobs = self
            .project
            .jobs(&format!("--node {node} --status {statuses}"))?;
        Ok(!jobs.is_empty())
    }
}

/// Sends a signal, such as `KILL`, to a process and to its children.
fn signal_with_children(parent: &Running, signal: &str) -> Result<()> {
    let mut script = format!("kill -{signal} {}", parent.id());
    for child in process::child_ids(parent.id())? {
        script += &format!(" {child}");
    }
    // A child may have just ended.
    let _ = process::capture(Command::new("sh").args(["-c", &script]));
    Ok(())
}

/// The orders that have been delivered, from which the right export follows.
#[derive(Default)]
struct Orders {
    by_key: BTreeMap<String, Order>,
    files_delivered: u32,
    rows_delivered: u64,
}

struct Order {
    /// Person 0 does not exist, so an order of theirs fails the check.
    person: u32,
    /// A negative total fails the check.
    total: i64,
}

impl Order {
    fn csv_line(&self, key: &str) -> String {
        format!("{key},p{},{}\n", self.person, self.total)
    }
}

impl Orders {
    /// Writes the next file of changes. Every tenth row has no person, and every seventh a
    /// negative total.
    fn deliver_file(&mut self, project: &ScratchProject, row_count: u32) -> Result<()> {
        self.files_delivered += 1;
        self.rows_delivered += u64::from(row_count);
        let file_number = self.files_delivered;

        let mut csv = String::from(ORDERS_HEADER);
        for offset in 0..row_count {
            // A prime stride gives each file another range of orders.
            let number = (offset + file_number * 7919) % ORDER_COUNT;
            let key = format!("o{number}");
            let order = Order {
                person: (number + file_number) % 10,
                total: i64::from((number + file_number) % 7) - 1,
            };
            csv += &order.csv_line(&key);
            self.by_key.insert(key, order);
        }
        project.write(&format!("orders-{file_number:04}.csv"), csv)
    }

    fn passing_rows_as_csv(&self) -> String {
        let mut csv = String::from(ORDERS_HEADER);
        for (key, order) in &self.by_key {
            if order.person > 0 && order.total >= 0 {
                csv += &order.csv_line(key);
            }
        }
        csv
    }
}
