//! A program and whatever it starts, which must not outlive their job.

use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process_group};

/// It waits for the end of its input, which comes however this process ends, and then stops its group.
const SENTINEL: &str = "trap '' TERM INT HUP; read line; kill -s TERM 0; sleep 5; kill -s KILL 0";
/// Together, the same 5 seconds.
const GRACE: (u32, Duration) = (250, Duration::from_millis(20));

/// Unless the program has succeeded, dropping this asks the group to stop, and then makes it.
pub(super) struct Group {
    program: Child,
    /// It leads the group. Without a shell there is none, and only the program itself can be stopped.
    sentinel: Option<Child>,
}

impl Group {
    pub(super) fn start(command: &mut Command) -> io::Result<Self> {
        let mut sentinel = None;
        #[cfg(unix)]
        {
            use std::os::unix::process::CommandExt;
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", SENTINEL])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            if let Ok(leader) = shell.process_group(0).spawn() {
                command.process_group(leader.id().cast_signed());
                sentinel = Some(leader);
            }
        }
        match command.spawn() {
            Ok(program) => Ok(Self { program, sentinel }),
            Err(error) => {
                sentinel.iter_mut().for_each(end);
                Err(error)
            }
        }
    }

    pub(super) fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.program.try_wait()
    }

    #[cfg(unix)]
    fn stop(&mut self) {
        let Some(group) = self.sentinel.as_ref().map(Pid::from_child) else {
            return;
        };
        // These fail only if nobody is left.
        let _ = kill_process_group(group, Signal::TERM);
        let has_ended = (0..GRACE.0).any(|_| {
            !matches!(
                self.program.try_wait().inspect(|_| thread::sleep(GRACE.1)),
                Ok(None)
            )
        });
        // What the program has started gets its time too: the sentinel sees to it, now that its input ends.
        if has_ended && let Some(mut sentinel) = self.sentinel.take() {
            thread::spawn(move || sentinel.wait());
        } else {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if !self
            .status()
            .is_ok_and(|status| status.is_some_and(|status| status.success()))
        {
            self.stop();
        }
        self.sentinel
            .iter_mut()
            .chain([&mut self.program])
            .for_each(end);
    }
}

fn end(process: &mut Child) {
    // It fails only if the process has been waited for.
    let _ = process.kill().and_then(|()| process.wait());
}
