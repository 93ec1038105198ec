//! The project's chores. Each drives the real binary.
#![allow(clippy::print_stdout, reason = "the results are for a terminal")]

mod bench;
mod chains;
mod conformance;
mod console;
mod dist;
mod measure;
mod orchestration;
mod partitions;
mod postgres;
mod project;
mod real_world;
mod starter;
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
        Task::Dist => dist::run(),
    }
}

fn target_folder() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("xtask is not in a target folder")?.into())
}

/// Builds the release binary, and returns its path.
fn build_plimsoll() -> Result<PathBuf> {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.toml");
    succeed(
        Command::new(env!("CARGO")).args(["build", "--quiet", "--release", "--manifest-path"]).arg(manifest),
    )?;
    Ok(target_folder()?.join("release/plimsoll"))
}

fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

fn read_json(path: &Path) -> Result<serde_json::Value> {
    Ok(serde_json::from_slice(&std::fs::read(path).with_context(|| path.display().to_string())?)?)
}
