//! Orchestrators, workers and their children as real processes.
#![cfg(target_os = "linux")]

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::crashes::deliver;
use crate::{assert_has, command, plimsoll, project, shop};

/// A `plimsoll serve` that logs to `server.log`. It is killed when dropped.
struct Server(Child);

impl Server {
    fn start(folder: &Path, flags: &str) -> Self {
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(folder.join("server.log"))
            .unwrap();
        Self(
            command(folder, &format!("serve {flags}"))
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    /// Returns the ids of the processes that the server has started.
    fn children(&self) -> Vec<Pid> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id()))
            .unwrap()
            .flatten();
        // A thread may end while it is being listed, and then has no children.
        let ids: String = threads
            .map(|thread| fs::read_to_string(thread.path().join("children")).unwrap_or_default())
            .collect();
        ids.split_whitespace()
            .filter_map(|id| Pid::from_raw(id.parse().ok()?))
            .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// Waits up to two minutes for a condition, and fails with the server's log if it never holds.
#[track_caller]
fn until(folder: &Path, holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        sleep(Duration::from_millis(40));
        if holds() {
            return;
        }
    }
    panic!("{}", fs::read_to_string(folder.join("server.log")).unwrap());
}

fn jobs(folder: &Path, flags: &str) -> Vec<Value> {
    plimsoll(folder, &format!("jobs --format json --limit 9999 {flags}")).json()["jobs"]
        .as_array()
        .unwrap()
        .clone()
}

/// Waits for a job of the node with that status.
#[track_caller]
fn job(folder: &Path, node: &str, status: &str) -> Value {
    let flags = format!("--node {node} --status {status}");
    until(folder, || !jobs(folder, &flags).is_empty());
    jobs(folder, &flags).remove(0)
}

/// Returns whether the process is alive whose id a script has written to `file`.
fn is_alive(file: &Path) -> bool {
    let status = fs::read_to_string(format!(
        "/proc/{}/status",
        fs::read_to_string(file).unwrap().trim()
    ));
    status.is_ok_and(|status| !status.contains("(zombie)"))
}

/// Replaces a file in one step, so that a server that watches it never sees it half written.
fn replace(path: &Path, text: &str) {
    let draft = path.with_extension("draft");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, path).unwrap();
}

/// Delivers orders while no job reads them. A job whose file changed while it was being read would
/// rightly fail.
fn deliver_between_jobs(folder: &Path, generation: u32) -> String {
    assert_eq!(plimsoll(folder, "pause orders").status, 0);
    until(folder, || {
        jobs(folder, "--node orders --status queued,pending,running").is_empty()
    });
    let export = deliver(folder, generation, 3000);
    assert_eq!(plimsoll(folder, "resume orders").status, 0);
    export
}

#[test]
fn whichever_processes_are_killed_no_job_is_lost_stuck_or_committed_twice() {
    const ROLES: [&str; 4] = [
        "--only orchestrator",
        "--only orchestrator",
        "--only worker",
        "--only worker",
    ];
    const ROUNDS: u32 = 40;
    let copy = shop();
    let folder = copy.path();
    let export = folder.join("out/orders.csv");
    let mut exports = vec![deliver(folder, 0, 3000)];
    let mut servers = ROLES.map(|role| Server::start(folder, role));
    let has_interrupted = || {
        jobs(folder, "")
            .iter()
            .any(|job| job["error_kind"] == "interrupted")
    };
    // A busy machine may need more rounds before a kill lands inside a job.
    for round in (1..=10 * ROUNDS).take_while(|&round| round <= ROUNDS || !has_interrupted()) {
        let mut hasher = DefaultHasher::new();
        round.hash(&mut hasher);
        let [victim, kind, wait, ..] = hasher.finish().to_le_bytes().map(usize::from);
        if round % 5 == 0 {
            exports.push(deliver_between_jobs(folder, round));
            plimsoll(folder, "sync orders --detach");
        }
        sleep(Duration::from_millis(wait as u64));
        match servers[victim % 4]
            .children()
            .first()
            .filter(|_| kind % 2 == 0)
        {
            Some(&child) => drop(kill_process(child, Signal::KILL)),
            None => servers[victim % 4] = Server::start(folder, ROLES[victim % 4]),
        }
        assert!(
            fs::read_to_string(&export).map_or(true, |text| exports.contains(&text)),
            "round {round}"
        );
    }
    until(folder, || {
        plimsoll(folder, "status --format json").fields("nodes", &["state"]) == ["current"; 4]
    });
    assert!(fs::read_to_string(&export).ok().as_ref() == exports.last());
    assert_eq!(plimsoll(folder, "verify order_quality").status, 0);

    assert_each_job_committed_once(folder);
    assert_eq!(plimsoll(folder, "store check").status, 0);
}

/// Asserts that some job was interrupted, that no other failed or is stuck, and that no work was
/// committed twice.
fn assert_each_job_committed_once(folder: &Path) {
    let all = jobs(folder, "");
    assert!(jobs(folder, "--status queued,pending,running").is_empty());
    assert!(
        all.iter().any(|job| job["error_kind"] == "interrupted"),
        "no kill landed inside a job"
    );
    assert!(
        all.iter()
            .all(|job| job["error"].is_null() || job["error_kind"] == "interrupted"),
        "{all:?}"
    );

    let mut committed = HashSet::new();
    for job in &all {
        let has_inputs = job["inputs"]
            .as_object()
            .is_some_and(|inputs| !inputs.is_empty());
        if !job["error"].is_null() || !has_inputs {
            continue;
        }
        // The queue is part of the work's identity: a check's sync runs beside its first scan, and
        // a slow scan ends on versions that the sync has had.
        let work = format!("{} {} {}", job["node"], job["queue"], job["inputs"]);
        assert!(committed.insert(work), "{job} repeats one of {all:?}");
    }
    let scans = all
        .iter()
        .filter(|job| job["queue"] == "backfill" && job["error"].is_null());
    assert_eq!(scans.count(), 1, "{all:?}");
}

#[test]
fn a_crash_a_hang_or_too_much_memory_fails_that_job_alone() {
    let folder = project(
        "workers: { routine: 5 }",
        "steady: { command: { shell: 'until [ -e go ]; do sleep 0.05; done' } }
         crash: { command: { shell: 'kill -ABRT $PPID; sleep 600' } }
         hang: { command: { shell: 'sleep 600 & echo $! > pid; wait' }, stall_timeout: 5s }
         greedy: { command: { \
             shell: 'head -c 400000000 /dev/zero | (tail -n 1; true) | sleep 600' }, \
             memory: 100 MB }",
    );
    let folder = folder.path();
    let _server = Server::start(folder, "");
    for (node, cause) in [
        ("crash", "its process ended with signal: 6"),
        ("hang", "the program wrote nothing for 5 seconds"),
        ("greedy", "it used more than its `memory` of 100 MB"),
    ] {
        let error = job(folder, node, "failed")["error"].to_string();
        assert!(error.contains(cause), "{error}");
    }
    until(folder, || !is_alive(&folder.join("pid")));
    fs::write(folder.join("go"), "").unwrap();
    assert_eq!(job(folder, "steady", "completed")["attempts"], 1);
}

#[test]
fn children_are_pooled_and_started_by_the_configured_command() {
    let wrapper = format!(
        "workers: {{ routine: 1, command: [env, BOXED=yes, '{}'] }}",
        env!("CARGO_BIN_EXE_plimsoll")
    );
    let folder = project(
        &wrapper,
        "a: { command: { shell: 'echo $BOXED $PPID >> seen' } }
         b: { command: { shell: 'echo $BOXED $PPID >> seen' } }
         c: { command: { shell: 'echo $BOXED $PPID >> seen' } }",
    );
    let server = Server::start(folder.path(), "");
    for node in ["a", "b", "c"] {
        job(folder.path(), node, "completed");
    }
    assert_eq!(
        fs::read_to_string(folder.path().join("seen")).unwrap(),
        format!("yes {}\n", server.children()[0].as_raw_nonzero()).repeat(3)
    );
}

#[test]
fn a_new_child_runs_the_last_good_project_while_the_files_are_broken() {
    let copy = shop();
    let folder = copy.path();
    let server = Server::start(folder, "");
    job(folder, "clean_orders", "completed");
    replace(&folder.join("rules.ttl"), "broken");
    until(folder, || {
        fs::read_to_string(folder.join("server.log"))
            .unwrap()
            .contains("its last valid version keeps running")
    });
    assert_eq!(jobs(folder, "").len(), 4);
    for child in server.children() {
        kill_process(child, Signal::KILL).unwrap();
    }
    let orders = folder.join("orders.csv");
    replace(
        &orders,
        &fs::read_to_string(&orders).unwrap().replace("c9", "c1"),
    );
    until(folder, || {
        fs::read_to_string(folder.join("out/orders.csv"))
            .unwrap()
            .contains("o3")
    });
}

#[test]
fn cancel_stops_a_program_and_a_killed_worker_takes_its_programs_along() {
    let folder = project(
        "",
        "slow: { command: { shell: 'echo $$ > pid.new; mv pid.new pid; exec sleep 600' } }",
    );
    let folder = folder.path();
    let pid = folder.join("pid");
    let server = Server::start(folder, "");
    until(folder, || pid.exists());
    let canceled = plimsoll(folder, "cancel 1");
    assert_eq!(canceled.out, "Job 1 of slow ended as canceled.\n");
    assert!(!is_alive(&pid));

    fs::remove_file(&pid).unwrap();
    plimsoll(folder, "sync slow --detach");
    until(folder, || pid.exists());
    drop(server);
    until(folder, || !is_alive(&pid));
    assert_eq!(
        job(folder, "slow", "failed")["error"],
        "interrupted: its process ended"
    );
}

#[test]
fn sigterm_drains_cleanly() {
    let folder = project(
        "",
        "slow: { command: { shell: 'until [ -e go ]; do sleep 0.05; done' } }
         next: { command: { run: ['true'] }, inputs: { slow: {} } }",
    );
    let folder = folder.path();
    let mut server = Server::start(folder, "");
    job(folder, "slow", "running");
    // A service manager signals every process of the service.
    for child in server.children() {
        kill_process(child, Signal::TERM).unwrap();
    }
    kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
    until(folder, || {
        fs::read_to_string(folder.join("server.log"))
            .unwrap()
            .contains("draining")
    });
    fs::write(folder.join("go"), "").unwrap();
    assert!(server.0.wait().unwrap().success());
    assert_eq!(
        plimsoll(folder, "jobs --format json").fields("jobs", &["node", "status"]),
        ["slow completed"]
    );
}

#[test]
fn one_server_keeps_a_graph_for_each_account() {
    let folder = project("store: state.db", "a: { command: { run: ['true'] } }");
    let folder = folder.path();
    fs::write(
        folder.join("other.yaml"),
        fs::read_to_string(folder.join("plimsoll.yaml"))
            .unwrap()
            .replace("name: t", "name: other"),
    )
    .unwrap();
    assert_has(
        &plimsoll(folder, "serve --project . --project plimsoll.yaml").err,
        "an account has one graph",
    );
    let _server = Server::start(folder, "--project . --project other.yaml");
    until(folder, || {
        ["", "--project other.yaml"]
            .iter()
            .all(|project| jobs(folder, &format!("--status completed {project}")).len() == 1)
    });
}

#[test]
fn what_a_program_has_started_is_asked_to_stop_however_its_job_ends() {
    for (line, first_limit, kills) in [("run", 3600, true), ("run", 2, false), ("serve", 2, false)]
    {
        // On a busy machine the time may be up before the program is ready, so it is doubled.
        let was_asked =
            (0..6).any(|doublings| is_asked_to_stop(line, first_limit << doublings, kills));
        assert!(was_asked, "the program never started under `{line}`");
    }
}

/// Asserts that a program that got ready is asked to stop. Returns `false` if its job ended before
/// it was ready.
fn is_asked_to_stop(line: &str, seconds: u32, kills: bool) -> bool {
    let folder = project(
        "",
        &format!("a: {{ command: {{ shell: 'sh inner.sh; true' }}, timeout: {seconds}s }}"),
    );
    let folder = folder.path();
    fs::write(
        folder.join("inner.sh"),
        "trap 'touch asked; exit' TERM; touch ready; sleep 600 & wait",
    )
    .unwrap();
    fs::write(folder.join("server.log"), line).unwrap();
    let mut process = Server(command(folder, line).spawn().unwrap());
    until(folder, || {
        folder.join("ready").exists() || !jobs(folder, "--status failed").is_empty()
    });
    if !folder.join("ready").exists() {
        return false;
    }
    if kills {
        process.0.kill().unwrap();
    }
    until(folder, || folder.join("asked").exists());
    true
}
