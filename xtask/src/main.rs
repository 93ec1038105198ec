//! The project's chores. Each drives the real binary.
#![allow(clippy::print_stdout, reason = "the results are for a terminal")]

mod bench;
mod chains;
mod cognite;
mod conformance;
mod console;
mod dist;
mod fleet;
mod measure;
mod orchestration;
mod partitions;
mod pooler;
mod postgres;
mod project;
mod real_world;
mod scaling;
mod starter;
mod temporal;
#[cfg(test)]
mod tidy;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Runs a W3C SHACL test suite, comparing whole reports
    Conformance(conformance::Args),
    /// Checks the results on public data sets against their expected.json
    RealWorld(real_world::Args),
    /// Times Plimsoll and other engines as whole processes
    Bench(bench::Args),
    /// Starts a throwaway PostgreSQL server, and runs a command with its URLs in the environment
    Postgres(postgres::Args),
    /// Checks that `init` and `run` find the bad flights, with no file edited
    Starter(starter::Args),
    /// Runs two orchestrators and three workers through kills, stops and restarts, with and without Temporal
    Fleet,
    /// Has Cognite's SDK use the stand-in, and compares Plimsoll with cognite-data-quality there
    Cognite,
    /// Starts a throwaway Temporal server, until Enter
    Temporal,
    /// Runs the simulation: `--seeds N`, or `--seed N` to replay one
    #[command(disable_help_flag = true)]
    Simulate {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Builds the archive of a release
    Dist,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Conformance(args) => conformance::run(&args),
        Task::RealWorld(args) => real_world::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Postgres(args) => postgres::run(&args),
        Task::Starter(args) => starter::run(&args),
        Task::Fleet => fleet::run(),
        Task::Cognite => cognite::run(),
        Task::Temporal => temporal::run(),
        Task::Simulate { args } => succeed(
            cargo()
                .args([
                    "run",
                    "--quiet",
                    "--release",
                    "--package",
                    "plimsoll-simulation",
                    "--",
                ])
                .args(args),
        ),
        Task::Dist => dist::run(),
    }
}

fn target_folder() -> Result<PathBuf> {
    Ok(std::env::current_exe()?
        .ancestors()
        .nth(2)
        .context("xtask is not in a target folder")?
        .into())
}

/// Builds the release binary, and returns its path.
fn build_plimsoll() -> Result<PathBuf> {
    succeed(cargo().args(["build", "--quiet", "--release"]))?;
    Ok(target_folder()?.join("release/plimsoll"))
}

/// A `cargo` below this one would take its variables for changes, and build again.
fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let own = std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"));
    own.fold(&mut command, |command, (name, _)| command.env_remove(name));
    command
}

fn cargo() -> Command {
    let mut cargo = command(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    cargo
}

/// A process that is killed when this is dropped.
struct Running(std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        // It fails only if the process has ended.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

fn read_json(path: &Path) -> Result<serde_json::Value> {
    Ok(serde_json::from_slice(
        &std::fs::read(path).with_context(|| path.display().to_string())?,
    )?)
}
