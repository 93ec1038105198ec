//! Two orchestrators and three workers on PostgreSQL, as real processes, through every fault that can be dealt them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::postgres::{Server, quietly};
use crate::real_world::items;
use crate::temporal::Temporal;
use crate::{Running, succeed};

const ROLES: [&str; 5] = ["orchestrator", "orchestrator", "worker", "worker", "worker"];
const ROWS: u32 = 30_000;
const NODES: &str = "
  people: { source: { file: people.csv, key: id } }
  orders: { source: { file: 'orders-*.csv', key: id, mode: changes, columns: { person: { ref: people }, total: integer } } }
  quality: { check: { dataset: orders, partitions: 4, checks: [{ column: person, references: people }, { column: total, min: 0 }] } }
  export: { destination: { dataset: orders, file: out.csv }, inputs: { orders: { gate: { check: quality, on_failure: quarantine } } } }
  slow: { command: { run: [sleep, '600'] }, trigger: manual }
  flaky: { command: { run: [sh, -c, 'echo tried >> tries; exit 1'] }, trigger: manual }";

/// A project, and the programs that work on it.
pub(crate) struct Site {
    pub(crate) folder: tempfile::TempDir,
    programs: PathBuf,
}

impl Site {
    pub(crate) fn new(programs: &Path, text: &str) -> Result<Self> {
        let site = Self {
            folder: tempfile::tempdir()?,
            programs: programs.into(),
        };
        site.write("plimsoll.yaml", text).map(|()| site)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> Result<()> {
        let draft = self.folder.path().join("draft");
        Ok(fs::write(&draft, text)
            .and_then(|()| fs::rename(draft, self.folder.path().join(name)))?)
    }

    pub(crate) fn start(&self, line: &str) -> Result<Running> {
        let (log, mut words) = (
            fs::File::options()
                .create(true)
                .append(true)
                .open(self.folder.path().join("log"))?,
            line.split(' '),
        );
        Ok(Running(
            Command::new(self.programs.join(words.next().unwrap_or_default()))
                .args(words)
                .current_dir(&self.folder)
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()?,
        ))
    }

    /// An exit status other than 0 is an error.
    pub(crate) fn ask(&self, line: &str) -> Result<Value> {
        let output = Command::new(self.programs.join("plimsoll"))
            .args(line.split(' '))
            .arg("--format=json")
            .current_dir(&self.folder)
            .output()?;
        ensure!(
            output.status.success(),
            "{line}: {:.2000}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        while !holds()? {
            if start.elapsed() > Duration::from_secs(180) {
                let log = fs::read_to_string(self.folder.path().join("log"))?;
                bail!(
                    "never: {what}\n{}\n{}",
                    self.ask("run --plan")?,
                    Vec::from_iter(log.lines().rev().take(40)).join("\n")
                );
            }
            sleep(Duration::from_millis(200));
        }
        Ok(())
    }

    fn has_job(&self, node: &str, status: &str) -> Result<bool> {
        Ok(!items(&self.ask(&format!("jobs --node {node} --status {status}"))?["jobs"]).is_empty())
    }
}

pub(crate) fn run() -> Result<()> {
    succeed(crate::cargo().args([
        "build",
        "--quiet",
        "--workspace",
        "--bins",
        "--tests",
        "--all-features",
    ]))?;
    let (server, programs) = (Server::start()?, crate::target_folder()?.join("debug"));
    for (schema, mut temporal) in [("plain", None), ("temporal", Some(Temporal::start()?))] {
        let section = temporal.as_ref().map(Temporal::section).unwrap_or_default();
        let site = Site::new(
            &programs,
            &format!(
                "name: t\nstore: '{}&schema={schema}'\n{section}\nnodes:{NODES}",
                server.admin_url
            ),
        )?;
        let interrupted = endure(&site, &server, temporal.as_mut())
            .with_context(|| format!("in the fleet `{schema}`"))?;
        println!(
            "{schema}: {interrupted} jobs were cut short, and the verdicts and the export are right"
        );
    }
    Ok(())
}

/// The rows as they should be. Every tenth has no person, and every seventh change is negative.
struct Orders(BTreeMap<String, (u32, i64)>, u32);

impl Orders {
    fn change(&mut self, site: &Site, count: u32) -> Result<()> {
        let mut text = String::from("id,person,total\n");
        self.1 += 1;
        for n in (0..count).map(|n| (n + self.1 * 7919) % ROWS) {
            let row = ((n + self.1) % 10, i64::from((n + self.1) % 7) - 1);
            text += &format!("o{n},p{},{}\n", row.0, row.1);
            self.0.insert(format!("o{n}"), row);
        }
        site.write(&format!("orders-{:04}.csv", self.1), &text)
    }

    fn export(&self) -> String {
        let passing = self
            .0
            .iter()
            .filter(|(_, (person, total))| *person > 0 && *total >= 0);
        String::from_iter(
            ["id,person,total\n".into()]
                .into_iter()
                .chain(passing.map(|(key, (person, total))| format!("{key},p{person},{total}\n"))),
        )
    }
}

/// A process, with its children.
fn signal(process: &Running, name: &str) -> Result<()> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.0.id()))?.flatten();
    let children = String::from_iter(
        threads.map(|own| fs::read_to_string(own.path().join("children")).unwrap_or_default()),
    );
    // A child may have just ended.
    let _ = quietly(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{name} {} {children}", process.0.id())),
    );
    Ok(())
}

fn endure(site: &Site, server: &Server, mut temporal: Option<&mut Temporal>) -> Result<usize> {
    let (mut orders, start) = (Orders(BTreeMap::new(), 0), |role| {
        site.start(&format!("plimsoll-{role}"))
    });
    site.write(
        "people.csv",
        &String::from_iter(
            ["id\n".into()]
                .into_iter()
                .chain((1..10).map(|n| format!("p{n}\n"))),
        ),
    )?;
    orders.change(site, ROWS)?;
    let mut fleet = ROLES.into_iter().map(start).collect::<Result<Vec<_>>>()?;
    site.until("a scan starts", || {
        site.has_job("quality", "running,warning")
    })?;
    let mut stir = |pause: u64| {
        // There is always a scan to hit, and a change on its way.
        site.ask("historic enqueue --force")
            .and_then(|_| orders.change(site, 200))?;
        sleep(Duration::from_millis(pause));
        anyhow::Ok(())
    };
    for at in 0..ROLES.len() {
        stir(900)?;
        signal(&fleet[at], "KILL")?;
        fleet[at] = start(ROLES[at])?;
        stir(700)?;
        let frozen = &fleet[(at + 3) % ROLES.len()];
        signal(frozen, "STOP")?;
        // No command is given meanwhile, since it may hold a lock. Once, that lasts until the database takes it away.
        sleep(Duration::from_secs(if at == 0 { 11 } else { 1 }));
        signal(frozen, "CONT")?;
    }
    stir(1000).and_then(|()| server.restart())?;
    stir(1000)?;
    temporal.as_mut().map(|own| own.restart()).transpose()?;
    stir(0)?;

    // A job that met the database's restart is otherwise tried again only after some minutes.
    let (expected, mut asked) = (orders.export(), Instant::now());
    site.until("all is up to date", || {
        let nodes = site.ask("status")?;
        for node in items(&nodes["nodes"])
            .iter()
            .filter(|own| own["state"] == "failed" && asked.elapsed().as_secs() > 2)
        {
            ensure!(
                node["last_job"]["error_kind"] != "permanent",
                "{}",
                node["last_job"]
            );
            site.ask(&format!(
                "sync {} --detach",
                node["node"].as_str().unwrap_or_default()
            ))?;
        }
        asked = if asked.elapsed().as_secs() > 2 {
            Instant::now()
        } else {
            asked
        };
        let is_current = items(&nodes["nodes"])
            .iter()
            .all(|own| own["state"] == "current" || own["trigger"] == "manual");
        Ok(is_current
            && fs::read_to_string(site.folder.path().join("out.csv"))
                .is_ok_and(|own| own == expected))
    })?;
    site.ask("verify quality")
        .and_then(|_| site.ask("store check"))?;
    let (jobs, mut done) = (site.ask("jobs --limit 100000")?, BTreeSet::new());
    let (succeeded, others): (Vec<_>, Vec<_>) = items(&jobs["jobs"])
        .iter()
        .partition(|job| job["error"].is_null());
    let mut derived = succeeded.iter().filter(|job| job["trigger"] == "upstream");
    ensure!(
        derived.all(|job| done.insert(format!("{} {}", job["node"], job["inputs"]))),
        "an output was committed twice"
    );
    let loaded: u64 = succeeded
        .iter()
        .filter(|job| job["node"] == "orders")
        .filter_map(|job| job["read"].as_u64())
        .sum();
    ensure!(
        loaded == u64::from(ROWS + (orders.1 - 1) * 200),
        "{loaded} rows were loaded, so a file was committed twice or never"
    );
    ensure!(!others.is_empty(), "no fault hit a job");

    orders_are_heeded_once(site)?;
    if let Some(temporal) = temporal {
        for lane in ["routine", "backfill", "backfill-parts"] {
            ensure!(
                temporal.count(&format!(
                    "TaskQueue = 'plimsoll-t-{lane}' AND ExecutionStatus = 'Completed'"
                ))? > 0,
                "nothing went through `{lane}`"
            );
        }
    }
    Ok(others.len())
}

fn orders_are_heeded_once(site: &Site) -> Result<()> {
    site.ask("sync flaky --detach")
        .and_then(|_| site.ask("sync slow --detach"))?;
    site.until("both start", || {
        Ok(site.has_job("flaky", "failed")? && site.has_job("slow", "running")?)
    })?;
    ensure!(
        site.ask(&format!(
            "cancel {}",
            site.ask("jobs --node slow")?["jobs"][0]["id"]
        ))?["status"]
            == "canceled",
        "a job was not canceled"
    );
    sleep(Duration::from_secs(4));
    ensure!(
        fs::read_to_string(site.folder.path().join("tries"))? == "tried\n"
            && !site.has_job("slow", "queued,running")?,
        "a job was tried again"
    );
    Ok(())
}
