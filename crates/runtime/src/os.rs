//! What differs between operating systems.

use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use plimsoll_contract::{JobError, Timestamp};
#[cfg(unix)]
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

/// Differs after any write to a file. Unlike the time of modification, the time of change cannot be set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: (u64, u64),
    size: u64,
    changed: Timestamp,
}

impl Stamp {
    /// `None` if the file cannot be opened.
    pub fn of(path: &Path) -> Option<Self> {
        // Opening it makes a network file system ask its server, and would wait for the writer of a pipe.
        let file = path.is_file().then(|| {
            std::fs::File::open(path)
                .and_then(|file| file.metadata())
                .ok()
        })??;
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            (
                (file.dev(), file.ino()),
                Timestamp::new(file.ctime(), file.ctime_nsec().try_into().ok()?).ok()?,
            )
        };
        #[cfg(not(unix))]
        let (inode, changed) = ((0, 0), file.modified().ok()?.try_into().ok()?);
        Some(Self {
            inode,
            size: file.len(),
            changed,
        })
    }

    /// When the file last changed.
    pub fn changed_at(&self) -> Timestamp {
        self.changed
    }

    /// Whether any write after `now` is sure to change it.
    pub fn is_settled(&self, now: Timestamp) -> bool {
        const COARSEST_TICK_SECONDS: i64 = 2;
        cfg!(unix) && self.changed.as_second() + COARSEST_TICK_SECONDS < now.as_second()
    }
}

/// The error for a process that did not succeed. One that was ended from outside was interrupted.
pub fn describe_exit(who: &str, status: ExitStatus) -> JobError {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status)
        && [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP]
            .iter()
            .any(|own| own.as_raw() == signal)
    {
        return JobError::interrupted(format!("{who} was ended by {status}"));
    }
    JobError::permanent(format!("{who} ended with {status}"))
}

/// This program, even if its file has been replaced since it started.
pub(crate) fn this_program() -> std::io::Result<Command> {
    let path = std::env::current_exe()?;
    #[cfg(target_os = "linux")]
    if !path.exists() {
        return Ok(Command::new("/proc/self/exe"));
    }
    Ok(Command::new(path))
}

/// Starts a process in a group of its own, which can be killed as one and which a terminal's Ctrl-C does not reach.
pub(crate) fn spawn_group(command: &mut Command, is_background: bool) -> std::io::Result<Child> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let child = command.spawn()?;
    // Both are only preferences.
    #[cfg(unix)]
    if is_background {
        let _ = rustix::process::setpriority_pgrp(Some(Pid::from_child(&child)), 10);
    }
    if cfg!(target_os = "linux") {
        let _ = std::fs::write(format!("/proc/{}/oom_score_adj", child.id()), "500");
    }
    Ok(child)
}

/// Kills a group that [`spawn_group`] started, and returns how its leader ended. Nobody may have waited for that yet,
/// or its id could be another process's by now.
pub(crate) fn kill_group(child: &mut Child) -> std::io::Result<ExitStatus> {
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(Pid::from_child(child), Signal::KILL);
    let _ = child.kill();
    child.wait()
}

/// Ends this process, and if it leads a group, whatever it has started.
pub(crate) fn exit_with_group() -> ! {
    #[cfg(unix)]
    if rustix::process::getpgrp() == rustix::process::getpid() {
        let _ = rustix::process::kill_current_process_group(Signal::KILL);
    }
    std::process::exit(0)
}

/// The bytes in memory of a process and its descendants. Only Linux tells, so elsewhere it is 0.
pub(crate) fn resident_bytes(pid: u32) -> u64 {
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let (mut waiting, mut kilobytes) = (vec![pid.to_string()], 0);
    while let Some(pid) = waiting.pop() {
        // Not the pages of files, which the system can drop.
        let status = read(format!("/proc/{pid}/status"));
        let own = status.lines().find_map(|line| {
            line.strip_prefix("RssAnon:")?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        });
        kilobytes += own.unwrap_or_default();
        for thread in std::fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten()
            .flatten()
        {
            waiting.extend(
                read(format!("{}/children", thread.path().display()))
                    .split_whitespace()
                    .map(String::from),
            );
        }
    }
    kilobytes * 1024
}
