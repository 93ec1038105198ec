//! What differs between operating systems.

use std::process::{Child, Command, ExitStatus};

#[cfg(unix)]
use rustix::process::{Pid, Signal};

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
