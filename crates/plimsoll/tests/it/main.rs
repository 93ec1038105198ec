//! Whole projects, run in process on real files and a real store.
#![cfg(test)]

mod acceptances;
mod baselines;
mod checks;
mod cognite;
mod commands;
mod completeness;
mod continuity;
mod deliveries;
mod destinations;
mod disk;
mod drops;
mod edges;
mod examples;
mod faults;
mod formats;
mod gates;
mod graphs;
mod held_deliveries;
mod historic;
mod history;
mod http;
mod keys;
mod kit;
mod lines;
mod listeners;
mod listings;
mod lost_columns;
mod models;
mod partitions;
mod products;
mod project_file;
mod record_ids;
mod records;
mod renames;
mod rules;
mod server;
mod serving;
mod sources;
mod spelling;
mod time;
mod types;
mod upgraded_files;
mod windows;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use plimsoll::contract::{
    Clock, Control, Finding, Job, JobSpec, Record, Row, Task, Timestamp, Verdict,
};
use plimsoll::graph::{Action, Decision};
use plimsoll::quality::status::{self, CheckStatus};
use plimsoll::quality::{RESULTS, is_retraction};
use plimsoll::runtime::{
    Fate, InProcess, InputReader, Launcher, Plan, Project, RunError, RunReport, Runner, Silent,
};
use plimsoll::store::{Claim, RecordQuery, Store};

const PREFIXES: &str = "@prefix : <urn:t:> . @prefix sh: <http://www.w3.org/ns/shacl#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> . \
    @prefix dqs: <http://purl.org/cognite/dqs#> . @prefix dq: <http://purl.org/cognite/cdf_dq/DataQuality/> .\n";

/// A project in a scratch folder. Each run is a minute after the last.
struct Scratch {
    folder: tempfile::TempDir,
    seconds: Arc<AtomicI64>,
}

/// It stands still, unless the test moves it or a run has nothing to do but wait.
struct Simulated(Arc<AtomicI64>);

impl Clock for Simulated {
    fn now(&self) -> Timestamp {
        Timestamp::constant(self.0.load(Ordering::SeqCst), 0)
    }

    fn idle_until(&self, time: Timestamp) {
        self.0.fetch_max(time.as_second(), Ordering::SeqCst);
    }
}

impl Scratch {
    fn new(nodes: &str) -> Self {
        let scratch = Self {
            folder: tempfile::Builder::new()
                .prefix("a [project]")
                .tempdir()
                .unwrap(),
            seconds: Arc::default(),
        };
        scratch.nodes(nodes);
        scratch
    }

    /// The nodes start on line 4.
    fn nodes(&self, nodes: &str) -> &Self {
        let indented: String = nodes
            .trim()
            .lines()
            .map(|line| format!("  {}\n", line.trim()))
            .collect();
        self.write(
            "plimsoll.yaml",
            format!("name: t\nnamespace: 'urn:t:'\nnodes:\n{indented}"),
        )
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
        let clock = Arc::new(Simulated(Arc::clone(&self.seconds)));
        let project = Project::load(self.folder.path(), &plimsoll::registry()).unwrap();
        let store = project.open_store(clock.clone()).unwrap();
        (Arc::new(project), store, clock)
    }

    fn wait(&self, seconds: i64) -> &Self {
        self.seconds.fetch_add(seconds, Ordering::SeqCst);
        self
    }

    fn at(&self, time: &str) -> &Self {
        self.seconds.store(
            time.parse::<Timestamp>().unwrap().as_second(),
            Ordering::SeqCst,
        );
        self
    }

    fn append(&self, name: &str, line: &str) -> &Self {
        self.write(name, format!("{}{line}\n", self.read(name)))
    }

    fn control(&self, node: &str, control: Control) -> &Self {
        self.wait(1).open().1.control(node, &control).unwrap();
        self
    }

    fn survey(&self) -> Plan {
        let (project, store, clock) = self.open();
        block_on(Runner::new(project, store, clock).survey()).unwrap()
    }

    /// Each row of a dataset, with its cells joined by commas.
    fn rows(&self, dataset: &str) -> Vec<String> {
        let (_, store, _) = self.open();
        let reader =
            InputReader::open(store.clone(), dataset, store.node(dataset).unwrap().version)
                .unwrap();
        let show = |row: &Row| {
            Vec::from_iter(
                reader
                    .schema()
                    .current_columns()
                    .map(|(place, _)| row.cell(place).unwrap_or_default()),
            )
            .join(",")
        };
        reader
            .pages()
            .flat_map(Result::unwrap)
            .map(|entity| show(&entity.row))
            .collect()
    }

    /// Runs without an error, and returns the partitions that a node built.
    fn built(&self, node: &str) -> Vec<String> {
        let jobs = self.report().jobs;
        assert_eq!(jobs.iter().find_map(|job| job.error.as_ref()), None);
        jobs.into_iter()
            .filter(|job| job.spec.node == node)
            .map(|job| job.spec.scope.partition.unwrap().name)
            .collect()
    }

    /// What has become of a key on its way to a node, nearest edge first.
    fn fates(&self, node: &str, key: &str) -> Vec<Fate> {
        let (project, store, _) = self.open();
        let passages = self.survey().trace(&project, &*store, node, key).unwrap();
        passages.iter().map(|passage| passage.fate).collect()
    }

    /// Why the project file is refused, from its line on.
    fn refusal(&self) -> String {
        let error = Project::load(self.folder.path(), &plimsoll::registry())
            .err()
            .unwrap();
        format!("{}: {}", error.line.unwrap(), error.cause)
    }

    fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no `{from}`");
        self.write(name, text.replace(from, to))
    }

    /// A run on a store that [asks](disk::watched) before each call.
    fn watched(
        &self,
        before: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<RunReport, RunError> {
        let (project, store, clock) = self.wait(60).open();
        block_on(Runner::new(project, disk::watched(store, before), clock).run())
    }

    /// As another process would, does the jobs that are due, other than scans and those of `except`. It waits for none.
    fn step(&self, except: &str) -> Vec<Job> {
        let work = async || {
            let ((project, store, clock), mut jobs) = (self.open(), Vec::new());
            let launcher = InProcess::new(
                project.clone(),
                store.clone(),
                clock.clone(),
                Arc::new(Silent),
            );
            let runner = Runner::new(project, store.clone(), clock);
            let mut skipped = vec![except.to_owned()];
            loop {
                let plan = runner.plan().await.unwrap();
                let due = |decision: &Decision| match &decision.action {
                    Action::Run(spec)
                        if spec.task == Task::Update && !skipped.contains(&spec.node) =>
                    {
                        Some(spec.clone())
                    }
                    _ => None,
                };
                let Some(spec) = plan.decisions.iter().find_map(due) else {
                    return jobs;
                };
                let seen = plan
                    .state
                    .nodes
                    .get(&spec.node)
                    .map(|state| state.revision)
                    .unwrap_or_default();
                let queued = store.enqueue(&spec, seen).unwrap();
                match queued.and_then(|job| store.claim(Claim::Job(job.id)).unwrap()) {
                    Some(job) => {
                        let id = job.id;
                        launcher.launch(job).await.unwrap();
                        jobs.extend(store.job(id).unwrap());
                    }
                    // A run that goes on beside this step has got to the node first.
                    None => skipped.push(spec.node),
                }
            }
        };
        std::thread::scope(|scope| scope.spawn(|| block_on(work())).join().unwrap())
    }

    fn status(&self, check: &str) -> CheckStatus {
        let (project, store, _) = self.open();
        status::of(&project, Some(&*store), check).unwrap().unwrap()
    }

    fn records(&self, history: bool) -> Vec<Record> {
        let mut query = RecordQuery::default();
        (query.history, query.limit) = (history, u32::MAX);
        self.open()
            .1
            .records(&query)
            .unwrap()
            .into_iter()
            .map(|stored| stored.record)
            .collect()
    }

    /// Each standing rule result as `rule key value`, and after `<` the ids of its causes, sorted.
    fn results(&self) -> Vec<String> {
        let show = |record: &Record| {
            let text = |name: &str| {
                record
                    .properties
                    .get(name)
                    .and_then(|own| own.as_str())
                    .unwrap_or_default()
            };
            let causes = record
                .properties
                .get("causedBy")
                .into_iter()
                .flat_map(|own| own.as_array().unwrap());
            let causes = String::from_iter(
                causes.map(|own| format!(" < {}", own["externalId"].as_str().unwrap())),
            );
            format!(
                "{} {} {}",
                text("ruleId"),
                text("focusNode").rsplit('/').next().unwrap(),
                text("resultValue")
            )
            .trim()
            .to_owned()
                + &causes
        };
        let mut all = Vec::from_iter(
            self.records(false)
                .iter()
                .filter(|own| own.container == RESULTS && !is_retraction(own))
                .map(show),
        );
        all.sort();
        all
    }

    /// Each entry of the historic queue as `check status`.
    fn scans(&self) -> Vec<String> {
        self.open()
            .1
            .scans()
            .unwrap()
            .iter()
            .map(|(check, scan)| format!("{check} {}", scan.status))
            .collect()
    }

    /// Runs, and returns how many rows the check validated.
    fn validated(&self, check: &str) -> u64 {
        self.report()
            .jobs
            .iter()
            .filter(|job| job.spec.node == check)
            .map(|job| job.outcome.read)
            .sum()
    }

    fn report(&self) -> RunReport {
        self.wait(60);
        let (project, store, clock) = self.open();
        block_on(Runner::new(project, store, clock).run()).unwrap()
    }

    /// Runs, and returns the warnings, a line each, with file names relative to the project.
    fn warnings(&self) -> String {
        let all = Vec::from_iter(
            self.report()
                .jobs
                .into_iter()
                .flat_map(|job| job.outcome.warnings),
        );
        all.join("\n")
            .replace(&self.path("").display().to_string(), "")
    }

    /// Each column of a dataset as `name type`.
    fn columns(&self, dataset: &str) -> String {
        let (_, store, _) = self.open();
        let schema = store
            .dataset(dataset, store.node(dataset).unwrap().version)
            .unwrap()
            .schema;
        Vec::from_iter(schema.current_columns().map(|(_, own)| {
            format!(
                "{} {}",
                own.name,
                own.kind.as_ref().map_or("?".into(), ToString::to_string)
            )
        }))
        .join(", ")
    }

    /// Each job as `node status`, sorted.
    fn run(&self) -> Vec<String> {
        let mut jobs: Vec<_> = self
            .report()
            .jobs
            .iter()
            .map(|job| format!("{} {}", job.spec.node, job.status))
            .collect();
        jobs.sort();
        jobs
    }

    /// Runs, and returns the one error, with file names relative to the project.
    fn error(&self) -> String {
        let errors: Vec<_> = self
            .report()
            .jobs
            .into_iter()
            .filter_map(|job| job.error)
            .collect();
        assert_eq!(errors.len(), 1, "{errors:?}");
        errors[0]
            .to_string()
            .replace(&self.path("").display().to_string(), "")
    }

    fn findings(&self, check: &str) -> Vec<(String, Finding)> {
        let (_, store, _) = self.open();
        let version = store.node(check).unwrap().version;
        let verdicts: Vec<_> = InputReader::open(store, check, version)
            .unwrap()
            .pages()
            .flat_map(Result::unwrap)
            .collect();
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
            format!(
                "{key} {} {}",
                finding.rule,
                finding.value_text.unwrap_or_default()
            )
            .trim()
            .into()
        };
        self.findings(check).into_iter().map(show).collect()
    }
}

fn start(store: &dyn Store, spec: &JobSpec) -> Job {
    let job = store
        .enqueue(spec, store.node(&spec.node).unwrap().revision)
        .unwrap()
        .unwrap();
    store.claim(Claim::Job(job.id)).unwrap().unwrap()
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
        .block_on(future)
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
        .write(
            "orders.csv",
            "id,customer,total\no1,c1,1.50\no2,c2,2\no3,c1,999\n",
        )
        .rules(SHOP_RULES);
    scratch
}

const SHOP_RULES: &str =
    "[] sh:targetClass :Order ; sh:property [ sh:path :customer ; sh:class :Customer ],
    [ sh:path :total ; sh:maxInclusive 100 ; sh:severity sh:Warning ] .";
const ALL_ORDERS: &str = "id,customer,total\no1,c1,1.50\no2,c2,2\no3,c1,999\n";
const GOOD_ORDERS: &str = "id,customer,total\no1,c1,1.50\no3,c1,999\n";
