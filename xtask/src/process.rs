//! Runs other programs, and turns their failures into errors that name them.

use std::ffi::OsStr;
use std::fs;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A child process that is killed when this value is dropped.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if the process has already ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Makes a command without the variables that `cargo run` has set for xtask itself.
///
/// A `cargo` that inherited them would take them for changes, and build again.
pub(crate) fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command with its output on the terminal. An exit status other than 0 is an error.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Runs a command and returns its trimmed output. An exit status other than 0 is an error.
pub(crate) fn capture(command: &mut Command) -> Result<String> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot start {command:?}; is it installed?"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{command:?}: {stdout:.2000}{stderr}"
    );
    Ok(stdout.trim().to_owned())
}

/// Returns the ids of a process's direct children, from Linux's `/proc`.
pub(crate) fn child_ids(parent_id: u32) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    for thread in fs::read_dir(format!("/proc/{parent_id}/task"))?.flatten() {
        // The thread may have just ended.
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for id in children.split_whitespace() {
            ids.push(id.parse()?);
        }
    }
    Ok(ids)
}
