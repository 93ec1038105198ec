//! Plimsoll beside Cognite's own Python packages, on the stand-in.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::orchestration::Verdict;
use crate::real_world::items;
use crate::{Running, succeed};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// A program of an environment with the packages, which is made if it is missing.
fn tool(name: &str) -> Result<Command> {
    let (home, scripts) = (
        crate::target_folder()?.join("tools/cognite"),
        root().join("xtask/cognite"),
    );
    if fs::read(home.join("requirements.txt")).ok()
        != Some(fs::read(scripts.join("requirements.txt"))?)
    {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&home))?;
        succeed(
            Command::new(home.join("bin/pip"))
                .args(["install", "--quiet", "--requirement"])
                .arg(scripts.join("requirements.txt")),
        )?;
        fs::copy(
            scripts.join("requirements.txt"),
            home.join("requirements.txt"),
        )?;
    }
    let mut command = Command::new(home.join("bin").join(name));
    command
        .current_dir(scripts)
        .env("NO_PROXY", "127.0.0.1")
        .env("PYTHONDONTWRITEBYTECODE", "1");
    Ok(command)
}

/// Returns its URL too.
fn stand_in(plimsoll: &Path, args: &[&str]) -> Result<(Running, String)> {
    let mut server = Running(
        Command::new(plimsoll.with_file_name("plimsoll-standin"))
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?,
    );
    let url = BufReader::new(server.0.stdout.take().context("no output")?)
        .lines()
        .next()
        .context("the stand-in did not start")??;
    Ok((server, url))
}

fn project() -> Result<tempfile::TempDir> {
    let copy = tempfile::tempdir()?;
    succeed(
        Command::new("cp")
            .arg("-R")
            .arg(root().join("fixtures/cognite/."))
            .arg(copy.path()),
    )?;
    Ok(copy)
}

pub(crate) fn run() -> Result<()> {
    succeed(tool("ruff")?.args(["check", "--no-cache", "--quiet"]))?;
    succeed(tool("ruff")?.args(["format", "--no-cache", "--check", "--quiet"]))?;
    succeed(tool("mypy")?.args(["--cache-dir=/dev/null", "."]))?;
    succeed(crate::cargo().args([
        "build",
        "--quiet",
        "--workspace",
        "--bins",
        "--tests",
        "--all-features",
    ]))?;
    let (plimsoll, valves, project) = (
        crate::target_folder()?.join("debug/plimsoll"),
        "400",
        project()?,
    );
    let (_server, url) = stand_in(&plimsoll, &[valves])?;
    succeed(tool("python")?.args(["sdk.py", &url, valves]))?;
    succeed(
        tool("python")?
            .args(["compare.py", &url])
            .arg(&plimsoll)
            .arg(project.path())
            .env("CDF_URL", &url),
    )
}

/// Each reads the same instances, validates them and writes a record for every one. Plimsoll's time is the median of
/// three whole processes, each with an empty store. The package's leaves out starting Python.
pub(crate) fn bench(
    plimsoll: &Path,
    rules: &str,
    valves: u32,
    target: f64,
) -> Result<Vec<Verdict>> {
    succeed(crate::cargo().args([
        "build",
        "--quiet",
        "--release",
        "--package",
        "plimsoll-standin",
    ]))?;
    let (mut package, rules) = (tool("python")?, root().join("xtask/cognite").join(rules));
    let ((_server, url), mut seconds, mut found) = (
        stand_in(plimsoll, &[&valves.to_string(), "--valves-only"])?,
        Vec::new(),
        0,
    );
    for round in 0..3 {
        let project = project()?;
        fs::copy(&rules, project.path().join("shacl_rules/valves.ttl"))?;
        fs::remove_dir_all(project.path().join("rule_engine_result_sync"))?;
        fs::write(
            project.path().join("settings.yaml"),
            format!("records: {{ stream_id: round{round} }}"),
        )?;
        let start = Instant::now();
        let output = Command::new(plimsoll)
            .args(["run", "--format=json"])
            .current_dir(&project)
            .env("CDF_URL", &url)
            .output()?;
        seconds.push(start.elapsed().as_secs_f64());
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let report: Value = serde_json::from_slice(&output.stdout)?;
        let of = |node: &'static str| {
            items(&report["jobs"])
                .iter()
                .filter(move |job| job["node"] == node)
        };
        ensure!(
            of("Valve_quality_records")
                .filter_map(|job| job["written"].as_u64())
                .sum::<u64>()
                == u64::from(valves),
            "not every record was sent"
        );
        found = of("Valve_quality")
            .filter_map(|job| job["findings"].as_object())
            .flat_map(|own| own.values())
            .filter_map(Value::as_u64)
            .sum();
    }
    let output = package
        .args(["package.py", &url])
        .arg(&rules)
        .arg("package")
        .stderr(Stdio::inherit())
        .output()?;
    let theirs: Value = serde_json::from_slice(&output.stdout).context("the package failed")?;
    ensure!(
        theirs["violations"] == found,
        "the package finds {} violations, and Plimsoll {found}",
        theirs["violations"]
    );
    let [ours, theirs] = [
        *seconds.select_nth_unstable_by(1, f64::total_cmp).1,
        theirs["seconds"].as_f64().unwrap_or_default(),
    ]
    .map(|own| f64::from(valves) / own);
    Ok(vec![(
        format!(
            "{ours:.0} instances a second against {theirs:.0}, which is {:.1} times (at least {target})",
            ours / theirs
        ),
        ours / theirs >= target,
    )])
}
