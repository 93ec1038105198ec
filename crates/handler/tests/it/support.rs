//! A handler whose job is a closure, so that each test can show its handler's code in place.

use std::sync::Arc;

use plimsoll_handler::{Description, Handler, JobContext, JobError, Outcome, Registry};
use plimsoll_runtime::testing::TestProject;

/// A project in which the node `out` runs the closure on the dataset `orders`.
pub(crate) const READS_ORDERS: &str = "
name: t
nodes:
  orders: { source: { file: orders.csv, key: id } }
  out: { script: { reads: orders }, timezone: Europe/Oslo }
";

/// A project in which the node `out` runs the closure with no input.
pub(crate) const READS_NOTHING: &str = "name: t\nnodes: { out: { script: {} } }";

type Run = dyn Fn(&JobContext) -> Result<Outcome, JobError> + Send + Sync;

#[derive(serde::Deserialize)]
struct Options {
    reads: Option<String>,
}

struct Script {
    options: Options,
    run: Arc<Run>,
}

impl Handler for Script {
    fn describe(&self) -> Description {
        let description = Description::new().makes_table();
        match &self.options.reads {
            Some(dataset) => description.reads(dataset),
            None => description,
        }
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        (self.run)(job)
    }
}

/// Makes a project whose `script` nodes call `run`.
pub(crate) fn project(
    yaml: &str,
    run: impl Fn(&JobContext) -> Result<Outcome, JobError> + Send + Sync + 'static,
) -> TestProject {
    let run: Arc<Run> = Arc::new(run);
    let mut registry = Registry::new();
    plimsoll_connectors::register(&mut registry);
    registry.register("script", move |setup| {
        Ok(Script {
            options: setup.options()?,
            run: Arc::clone(&run),
        })
    });
    TestProject::new(registry, yaml).unwrap()
}

/// Runs the node `out` whether or not it is due, and returns its outcome or its error.
pub(crate) fn run(project: &TestProject) -> Result<Outcome, JobError> {
    let jobs = project.request("out").unwrap().run().unwrap();
    let job = jobs
        .into_iter()
        .rfind(|job| job.spec.node == "out")
        .unwrap();
    match job.error {
        Some(error) => Err(error),
        None => Ok(job.outcome),
    }
}

/// Runs the node `out`, which must fail, and returns its error's message.
pub(crate) fn run_to_failure(project: &TestProject) -> String {
    run(project).unwrap_err().to_string()
}

/// Returns the rows of `out`, each as `KEY: COLUMN=CELL ...`.
pub(crate) fn rows(project: &TestProject) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, cells) in project.rows("out").unwrap() {
        let cells: Vec<_> = cells
            .iter()
            .map(|(column, cell)| format!("{column}={cell}"))
            .collect();
        lines.push(format!("{key}: {}", cells.join(" ")));
    }
    lines
}
