//! Runs the binary on public data sets, and compares its counts with each one's `expected.json`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Folders with an expected.json, and either a plimsoll.yaml or shapes and data
    #[arg(required = true)]
    folders: Vec<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let plimsoll = crate::build_plimsoll()?;
    for folder in &args.folders {
        let expected = crate::read_json(&folder.join("expected.json"))?;
        let check = if folder.join("plimsoll.yaml").exists() {
            check_project
        } else {
            check_graphs
        };
        check(&plimsoll, folder, &expected).with_context(|| folder.display().to_string())?;
        println!("{}: as expected", folder.display());
    }
    Ok(())
}

/// Each run names the files of its shapes graph and of its data graph.
fn check_graphs(plimsoll: &Path, folder: &Path, expected: &Value) -> Result<()> {
    ensure!(!items(&expected["runs"]).is_empty(), "it expects no runs");
    for run in items(&expected["runs"]) {
        let mut command = Command::new(plimsoll);
        command
            .current_dir(folder)
            .arg("validate")
            .args((run["shacl_af"] == true).then_some("--rules"));
        for file in items(&run["shapes_graph"]) {
            command.arg("--shapes").args(file.as_str());
        }
        command.args(items(&run["data_graph"]).iter().filter_map(Value::as_str));
        let report = ask(&mut command)?;
        let results = items(&report["results"]);
        let [by_component, by_severity] =
            ["component", "severity"].map(|field| count_by(results, field));
        agree(
            &json!({ "conforms": report["conforms"], "by_component": by_component, "by_severity": by_severity }),
            run,
        )?;
    }
    Ok(())
}

/// The flights project: a source `flights`, a check `flight_quality` and a gated export `clean_flights`.
fn check_project(plimsoll: &Path, folder: &Path, expected: &Value) -> Result<()> {
    let copy = tempfile::tempdir()?;
    for entry in folder.read_dir()? {
        let entry = entry?;
        fs::write(copy.path().join(entry.file_name()), fs::read(entry.path())?)?;
    }
    let ask = |args: &[&str]| ask(Command::new(plimsoll).current_dir(copy.path()).args(args));
    let run = ask(&["run"])?;
    let job = |node: &str| {
        items(&run["jobs"])
            .iter()
            .find(|job| job["node"] == node)
            .with_context(|| format!("{node} did not run"))
    };
    let violations = ask(&["violations", "flight_quality"])?;
    let by_severity = count_by(items(&violations["results"]), "severity")
        .into_keys()
        .map(|severity| {
            let results = items(&violations["results"])
                .iter()
                .filter(|result| result["severity"] == severity);
            (severity, count_by(results, "component"))
        });
    let actual = json!({
        "flights": job("flights")?["read"],
        "results": BTreeMap::from_iter(by_severity),
        "quarantined": items(&ask(&["quarantine", "clean_flights"])?["rows"]).len(),
        "exported": fs::read_to_string(copy.path().join("out/flights.csv"))?.lines().count() - 1,
    });
    agree(&actual, expected)?;
    ensure!(ask(&["run"])?["jobs"] == json!([]), "a second run did work");

    let mut held = Command::new(plimsoll);
    held.current_dir(copy.path())
        .args(["quarantine", "clean_flights", "--format", "csv"]);
    let flights = fs::read_to_string(copy.path().join("out/flights.csv"))?
        + &String::from_utf8(held.output()?.stdout)?;
    // One plane goes, and one airport comes.
    for (file, key, added) in [
        ("planes.csv", "N14228", None),
        ("airports.csv", "BQN", Some("BQN,NA,NA,NA,NA,NA,NA,NA")),
    ] {
        let text = fs::read_to_string(copy.path().join(file))?;
        let lines: Vec<_> = text
            .lines()
            .filter(|line| !line.starts_with(key))
            .chain(added)
            .collect();
        fs::write(copy.path().join(file), lines.join("\n"))?;
        let (run, naming) = (
            ask(&["run"])?,
            flights
                .lines()
                .filter(|line| line.contains(&format!(",{key},")))
                .count(),
        );
        let validated = items(&run["jobs"])
            .iter()
            .find(|job| job["node"] == "flight_quality")
            .map(|job| &job["read"]);
        ensure!(
            naming > 0 && validated == Some(&json!(naming)),
            "{naming} flights name {key}, and {validated:?} were validated again"
        );
    }
    ensure!(
        ask(&["verify", "flight_quality"])? == json!({ "missing": 0, "extra": 0 }),
        "the verdicts are not those of a fresh validation"
    );
    Ok(())
}

fn ask(command: &mut Command) -> Result<Value> {
    let output = command.args(["--format", "json"]).output()?;
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn count_by<'a>(
    results: impl IntoIterator<Item = &'a Value>,
    field: &str,
) -> BTreeMap<&'a str, u64> {
    let mut counts = BTreeMap::new();
    results.into_iter().for_each(|result| {
        *counts
            .entry(result[field].as_str().unwrap_or_default())
            .or_default() += 1
    });
    counts
}

fn agree(actual: &Value, expected: &Value) -> Result<()> {
    for (name, value) in actual.as_object().into_iter().flatten() {
        ensure!(
            *value == expected[name],
            "{name} is {value}, and should be {}",
            expected[name]
        );
    }
    Ok(())
}
