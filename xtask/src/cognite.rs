//! Compares Plimsoll with Cognite's own Python packages, on the stand-in for their service.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::project::ScratchProject;
use crate::servers::standin::StandIn;
use crate::{process, python, workspace};

/// How many valves the stand-in's estate has.
const VALVES: &str = "400";

/// Runs `cargo xtask cognite`.
pub(crate) fn run() -> Result<()> {
    lint_scripts()?;

    let plimsoll = workspace::build_debug()?;
    let project = example_project(&plimsoll)?;
    let server = StandIn::start(&plimsoll.with_file_name("plimsoll-standin"), &[VALVES])?;

    // First Cognite's SDK shows that the stand-in is true to the service.
    process::run(python_tool("python")?.args(["sdk.py", &server.url, VALVES]))?;

    let mut compare = python_tool("python")?;
    compare
        .args(["compare.py", &server.url])
        .arg(&plimsoll)
        .arg(project.path())
        .env("CDF_URL", &server.url);
    process::run(&mut compare)
}

fn lint_scripts() -> Result<()> {
    process::run(python_tool("ruff")?.args(["check", "--no-cache", "--quiet"]))?;
    process::run(python_tool("ruff")?.args(["format", "--no-cache", "--check", "--quiet"]))?;
    process::run(python_tool("mypy")?.args(["--cache-dir=/dev/null", "."]))
}

/// Returns the folder of the Python scripts and their shapes.
pub(crate) fn scripts_folder() -> PathBuf {
    workspace::root().join("xtask/cognite")
}

/// Makes a command for a program of the environment that has Cognite's packages.
pub(crate) fn python_tool(name: &str) -> Result<Command> {
    let environment = workspace::target_folder()?.join("tools/cognite");
    python::ensure_environment(&environment, &scripts_folder().join("requirements.txt"))?;

    let mut command = Command::new(environment.join("bin").join(name));
    command
        .current_dir(scripts_folder())
        .env("NO_PROXY", "127.0.0.1")
        .env("PYTHONDONTWRITEBYTECODE", "1");
    Ok(command)
}

/// Makes a copy of the project in `fixtures/cognite`.
pub(crate) fn example_project(plimsoll: &Path) -> Result<ScratchProject> {
    let project = ScratchProject::empty(plimsoll)?;
    let fixture = workspace::root().join("fixtures/cognite/.");
    process::run(
        Command::new("cp")
            .arg("-R")
            .arg(fixture)
            .arg(project.path()),
    )?;
    Ok(project)
}
