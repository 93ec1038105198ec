//! The generated data of the benchmarks: an estate of assets and work orders, with known defects.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Bench;
use crate::project::ScratchProject;
use crate::{json, process};

/// The estate's tables. Each is a CSV file of that name.
pub(super) const TABLES: [&str; 2] = ["Asset", "WorkOrder"];

/// A folder with the same estate as Turtle, N-Triples and CSV.
pub(super) struct Estate {
    pub(super) folder: PathBuf,
}

impl Estate {
    /// Generates an estate of this many instances, unless an earlier run has.
    pub(super) fn generate(bench: &Bench, instances: u64) -> Result<Self> {
        let folder = bench.cache.join(format!("estate-{instances}"));
        if !folder.join("expected.json").exists() {
            let mut generator = Command::new("python3");
            generator
                .arg(bench.args.folder.join("estate.py"))
                .args(["--instances", &instances.to_string(), "--out"])
                .arg(&folder);
            process::run(&mut generator)?;
        }
        Ok(Self { folder })
    }

    /// Returns how many results the shapes named `core` or `sparql` must give.
    pub(super) fn expected_results(&self, shapes: &str) -> Result<u64> {
        let expected = json::read_file(&self.folder.join("expected.json"))?;
        let counts = expected[shapes].as_object().context("no expected counts")?;
        Ok(counts.values().filter_map(Value::as_u64).sum())
    }

    /// Makes a project that loads and checks the tables. `more_yaml` ends its project file.
    pub(super) fn project(&self, bench: &Bench, more_yaml: &str) -> Result<ScratchProject> {
        let yaml = fs::read_to_string(bench.args.folder.join("plimsoll.yaml"))?;
        let project = ScratchProject::new(&bench.plimsoll, &format!("{yaml}\n{more_yaml}\n"))?;
        project.add_file(&bench.args.folder.join("core.ttl"))?;
        for table in TABLES {
            project.add_file(&self.folder.join(format!("{table}.csv")))?;
        }
        Ok(project)
    }
}
