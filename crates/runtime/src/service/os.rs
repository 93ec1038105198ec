//! What differs between operating systems: process groups, priorities, memory use and signals.

use std::process::{Child, Command, ExitStatus};
use std::{env, fs, io};

#[cfg(unix)]
use rustix::process::{Pid, Signal};

/// The nice value of a child with [`Priority::Low`].
#[cfg(unix)]
const LOW_PRIORITY_NICENESS: i32 = 10;

/// With this `oom_score_adj`, Linux kills a child before its worker when memory runs out.
const CHILD_OOM_SCORE: &str = "500";

/// How a child process competes for the CPU.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Priority {
    Normal,
    Low,
}

/// Returns a command that runs this program, even if its file has been replaced since it started.
pub(super) fn this_program() -> io::Result<Command> {
    let path = env::current_exe()?;
    if cfg!(target_os = "linux") && !path.exists() {
        return Ok(Command::new("/proc/self/exe"));
    }
    Ok(Command::new(path))
}

/// Starts a process as the leader of a new group. The group can be killed as one, and a terminal's
/// Ctrl-C does not reach it.
#[cfg_attr(
    not(unix),
    allow(unused_variables, reason = "only Unix sets a priority")
)]
pub(super) fn spawn_group(command: &mut Command, priority: Priority) -> io::Result<Child> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let child = command.spawn()?;

    // These settings are only preferences, so a failure is ignored.
    #[cfg(unix)]
    if priority == Priority::Low {
        let group = Some(Pid::from_child(&child));
        let _ = rustix::process::setpriority_pgrp(group, LOW_PRIORITY_NICENESS);
    }
    if cfg!(target_os = "linux") {
        let _ = fs::write(
            format!("/proc/{}/oom_score_adj", child.id()),
            CHILD_OOM_SCORE,
        );
    }
    Ok(child)
}

/// Kills a group that [`spawn_group`] has started, and returns how its leader ended.
///
/// Nobody may have waited for the leader yet, or its id could belong to another process.
pub(super) fn kill_group(child: &mut Child) -> io::Result<ExitStatus> {
    // Killing fails if the processes have ended already, which is just as good.
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(Pid::from_child(child), Signal::KILL);
    let _ = child.kill();
    child.wait()
}

/// Ends this process. If it leads a group, that ends whatever it has started too.
pub(super) fn exit_with_group() -> ! {
    #[cfg(unix)]
    if rustix::process::getpgrp() == rustix::process::getpid() {
        // If this fails, at least this process ends below.
        let _ = rustix::process::kill_current_process_group(Signal::KILL);
    }
    std::process::exit(0)
}

/// Returns the memory that a process and its descendants hold, in bytes.
///
/// It is read from `/proc`. A process that is not there, because it has just ended or the system is
/// not Linux, counts as 0.
pub(super) fn resident_bytes(pid: u32) -> u64 {
    let mut kibibytes = 0;
    let mut to_visit = vec![pid.to_string()];
    while let Some(pid) = to_visit.pop() {
        kibibytes += anonymous_kibibytes(&pid).unwrap_or_default();
        to_visit.extend(child_pids(&pid));
    }
    kibibytes * 1024
}

/// Returns a process's resident memory without the pages of files, which the system can drop.
fn anonymous_kibibytes(pid: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let amount = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))?;
    amount.split_whitespace().next()?.parse().ok()
}

/// Returns the ids of the processes that any thread of a process has started.
fn child_pids(pid: &str) -> Vec<String> {
    let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else {
        return Vec::new();
    };
    let mut pids = Vec::new();
    for thread in threads.flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        pids.extend(children.split_whitespace().map(String::from));
    }
    pids
}

/// The requests to end the process. Once this is made, SIGTERM and SIGINT do not end it themselves.
#[cfg(unix)]
pub(super) struct Signals {
    terminate: tokio::signal::unix::Signal,
    interrupt: tokio::signal::unix::Signal,
}

#[cfg(unix)]
impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Waits for the next signal.
    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// The requests to end the process. Once this is made, Ctrl-C does not end it itself.
#[cfg(not(unix))]
pub(super) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(not(unix))]
impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    /// Waits for the next Ctrl-C.
    pub(super) async fn next(&mut self) {
        self.0.recv().await;
    }
}
