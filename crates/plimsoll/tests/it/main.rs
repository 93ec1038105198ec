//! Whole projects, run in process on real files and a real store.
#![cfg(test)]

mod checks;
mod faults;
mod gates;
mod project_file;
mod sources;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use plimsoll::contract::{Clock, Finding, Timestamp, Verdict};
use plimsoll::runtime::{InputReader, Project, RunReport, Runner};
use plimsoll::store::Store;

const PREFIXES: &str = "@prefix : <urn:t:> . @prefix sh: <http://www.w3.org/ns/shacl#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .\n";

/// A project in a scratch folder. Each run is a minute after the last.
struct Scratch {
    folder: tempfile::TempDir,
    minutes: AtomicI64,
}

impl Scratch {
    fn new(nodes: &str) -> Self {
        let scratch = Self {
            folder: tempfile::Builder::new().prefix("a [project]").tempdir().unwrap(),
            minutes: AtomicI64::new(0),
        };
        scratch.nodes(nodes);
        scratch
    }

    /// The nodes start on line 4.
    fn nodes(&self, nodes: &str) -> &Self {
        let indented: String = nodes.trim().lines().map(|line| format!("  {}\n", line.trim())).collect();
        self.write("plimsoll.yaml", format!("name: t\nnamespace: 'urn:t:'\nnodes:\n{indented}"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn rules(&self, text: &str) -> &Self {
        self.write("rules.ttl", format!("{PREFIXES}{text}"))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn open(&self) -> (Arc<Project>, Arc<dyn Store>, Arc<dyn Clock>) {
        let now = Timestamp::from_second(self.minutes.load(Ordering::SeqCst) * 60).unwrap();
        let clock = Arc::new(move || now);
        let project = Project::load(self.folder.path(), &plimsoll::registry()).unwrap();
        let store = project.open_store(clock.clone()).unwrap();
        (Arc::new(project), store, clock)
    }

    fn report(&self) -> RunReport {
        self.minutes.fetch_add(1, Ordering::SeqCst);
        let (project, store, clock) = self.open();
        block_on(Runner::new(project, store, clock).run()).unwrap()
    }

    /// Each job as `node status`, sorted.
    fn run(&self) -> Vec<String> {
        let mut jobs: Vec<_> =
            self.report().jobs.iter().map(|job| format!("{} {}", job.spec.node, job.status)).collect();
        jobs.sort();
        jobs
    }

    /// Runs, and returns the one error, with file names relative to the project.
    fn error(&self) -> String {
        let errors: Vec<_> = self.report().jobs.into_iter().filter_map(|job| job.error).collect();
        assert_eq!(errors.len(), 1, "{errors:?}");
        errors[0].to_string().replace(&self.path("").display().to_string(), "")
    }

    fn findings(&self, check: &str) -> Vec<(String, Finding)> {
        let (_, store, _) = self.open();
        let version = store.nodes().unwrap()[check].version;
        let verdicts: Vec<_> =
            InputReader::open(store, check, version).unwrap().pages().flat_map(Result::unwrap).collect();
        let each = verdicts.iter().flat_map(|entity| {
            Verdict::from_row(&entity.row)
                .unwrap()
                .findings
                .into_iter()
                .map(|finding| (entity.key.clone(), finding))
        });
        each.collect()
    }

    /// Each finding as `key rule value`.
    fn brief(&self, check: &str) -> Vec<String> {
        let show = |(key, finding): (String, Finding)| {
            format!("{key} {} {}", finding.rule, finding.value_text.unwrap_or_default()).trim().into()
        };
        self.findings(check).into_iter().map(show).collect()
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

/// Orders of customers, a check of both, and an export behind a gate. `o2` names no customer.
fn shop(on_failure: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "customers: {{ source: {{ file: customers.csv, key: id, class: Customer }} }}
         orders: {{ source: {{ file: orders.csv, key: id, class: Order, columns: {{ customer: {{ ref: customers }} }} }} }}
         quality: {{ check: {{ dataset: orders, shapes: rules.ttl }} }}
         export: {{ destination: {{ dataset: orders, file: out.csv }}, inputs: {{ orders: {{ gate: {{ check: quality, on_failure: {on_failure} }} }} }} }}"
    ));
    scratch
        .write("customers.csv", "id\nc1\n")
        .write("orders.csv", "id,customer,total\no1,c1,1.50\no2,c2,2\no3,c1,999\n")
        .rules(SHOP_RULES);
    scratch
}

const SHOP_RULES: &str = "[] sh:targetClass :Order ; sh:property [ sh:path :customer ; sh:class :Customer ],
    [ sh:path :total ; sh:maxInclusive 100 ; sh:severity sh:Warning ] .";
const ALL_ORDERS: &str = "id,customer,total\no1,c1,1.50\no2,c2,2\no3,c1,999\n";
const GOOD_ORDERS: &str = "id,customer,total\no1,c1,1.50\no3,c1,999\n";
