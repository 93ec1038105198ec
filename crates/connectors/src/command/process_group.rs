//! Runs a program so that neither it nor any process that it starts outlives a job that ends early.
//!
//! On Unix the program joins a new process group. The group's leader is a *sentinel*: a shell that
//! only waits for the end of its standard input. That end comes however this process dies, even by
//! `SIGKILL`, and the sentinel then stops the whole group.

use std::io;
use std::process::{Child, Command, ExitStatus};

/// A running program, with the processes that it has started.
///
/// Unless the program has succeeded, dropping this sends the group `SIGTERM`, and `SIGKILL` after
/// five seconds.
pub(super) struct ProcessGroup {
    program: Child,
    /// The group's leader. Without a shell there is none, and only the program can be stopped.
    sentinel: Option<Child>,
}

impl ProcessGroup {
    pub(super) fn start(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        let mut sentinel = unix::start_sentinel_for(command);
        #[cfg(not(unix))]
        let mut sentinel = None;

        match command.spawn() {
            Ok(program) => Ok(Self { program, sentinel }),
            Err(error) => {
                if let Some(sentinel) = &mut sentinel {
                    kill_and_wait(sentinel);
                }
                Err(error)
            }
        }
    }

    /// Returns the program's exit status, or `None` while it runs.
    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.program.try_wait()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        #[cfg(unix)]
        if !matches!(self.try_wait(), Ok(Some(status)) if status.success()) {
            unix::stop(self);
        }
        if let Some(sentinel) = &mut self.sentinel {
            kill_and_wait(sentinel);
        }
        kill_and_wait(&mut self.program);
    }
}

fn kill_and_wait(process: &mut Child) {
    // This fails only if the process has already been waited for.
    let _ = process.kill().and_then(|()| process.wait());
}

#[cfg(unix)]
mod unix {
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};
    use std::thread;
    use std::time::Duration;

    use rustix::process::{Pid, Signal, kill_process_group};

    use super::ProcessGroup;

    const SENTINEL_SCRIPT: &str =
        "trap '' TERM INT HUP; read line; kill -s TERM 0; sleep 5; kill -s KILL 0";

    const POLL_INTERVAL: Duration = Duration::from_millis(20);
    /// This many intervals add up to the five seconds that the sentinel's script allows.
    const GRACE_POLLS: u32 = 250;

    /// Starts a sentinel in a new process group, and sets `command` up to join that group.
    pub(super) fn start_sentinel_for(command: &mut Command) -> Option<Child> {
        // A system without a shell must still be able to run programs.
        let sentinel = Command::new("/bin/sh")
            .args(["-c", SENTINEL_SCRIPT])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .ok()?;
        command.process_group(sentinel.id().cast_signed());
        Some(sentinel)
    }

    /// Asks the group to stop, and kills it if the program has not exited within the grace period.
    pub(super) fn stop(group: &mut ProcessGroup) {
        let Some(leader) = group.sentinel.as_ref().map(Pid::from_child) else {
            return;
        };
        // Signaling fails only if the group has no process left.
        let _ = kill_process_group(leader, Signal::TERM);

        if exits_within_grace_period(&mut group.program)
            && let Some(mut sentinel) = group.sentinel.take()
        {
            // Waiting closes the sentinel's input, so it gives the program's children their grace
            // period and then kills them. The job need not wait for that.
            thread::spawn(move || sentinel.wait());
        } else {
            // As above, a failure means that nothing is left to kill.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }

    fn exits_within_grace_period(program: &mut Child) -> bool {
        for _ in 0..GRACE_POLLS {
            let Ok(status) = program.try_wait() else {
                return true;
            };
            thread::sleep(POLL_INTERVAL);
            if status.is_some() {
                return true;
            }
        }
        false
    }
}
