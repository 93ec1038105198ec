//! The stand-in for Cognite Data Fusion, as a process of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::process::Running;

pub(crate) struct StandIn {
    _process: Running,
    pub(crate) url: String,
}

impl StandIn {
    /// Starts the built stand-in at `program`, which prints its URL as its first line.
    pub(crate) fn start(program: &Path, args: &[&str]) -> Result<Self> {
        let child = Command::new(program)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut process = Running(child);

        let stdout = process.0.stdout.take().context("no output")?;
        let first_line = BufReader::new(stdout).lines().next();
        let url = first_line.context("the stand-in did not start")??;
        Ok(Self {
            _process: process,
            url,
        })
    }
}
