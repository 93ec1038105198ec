//! A throwaway Temporal development server, run by the `temporal` program on the path.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::{free_port, wait_for_enter};
use crate::process::{self, Running};

const START_POLLS: u32 = 150;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Runs `cargo xtask temporal`.
pub(crate) fn run() -> Result<()> {
    let server = Temporal::start()?;
    println!("{}", server.project_setting());
    wait_for_enter()
}

pub(crate) struct Temporal {
    process: Option<Running>,
    folder: tempfile::TempDir,
    port: u16,
}

impl Temporal {
    pub(crate) fn start() -> Result<Self> {
        let mut server = Self {
            process: None,
            folder: tempfile::tempdir()?,
            port: free_port()?,
        };
        server.restart()?;
        Ok(server)
    }

    /// Returns the line of a project file that sends its jobs through this server.
    pub(crate) fn project_setting(&self) -> String {
        format!("temporal: {{ address: 'http://127.0.0.1:{}' }}", self.port)
    }

    /// Kills the server, and starts it again on the same database file.
    pub(crate) fn restart(&mut self) -> Result<()> {
        self.process = None;
        let child = Command::new("temporal")
            .args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"])
            .args(["--port", &self.port.to_string()])
            .args(["--db-filename", "state.db"])
            .args(["--dynamic-config-value", "activity.enableStandalone=true"])
            .current_dir(&self.folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start `temporal`; conda-forge has it as temporalio-cli")?;
        self.process = Some(Running(child));

        for _ in 0..START_POLLS {
            sleep(POLL_INTERVAL);
            if self.count_activities("").is_ok() {
                return Ok(());
            }
        }
        bail!("Temporal did not start")
    }

    /// Counts the activities that match a query in Temporal's list filter language.
    pub(crate) fn count_activities(&self, query: &str) -> Result<u64> {
        let address = format!("127.0.0.1:{}", self.port);
        let mut temporal = Command::new("temporal");
        temporal.args(["activity", "count", "--address", &address, "--query", query]);
        let answer = process::capture(&mut temporal)?;
        let last_word = answer.split_whitespace().last().unwrap_or_default();
        Ok(last_word.parse()?)
    }
}
