//! The `validation_type` payloads of `cognite-data-quality`. Each becomes a small project, which is run like any other.

mod batches;
mod constraints;
mod gather;
mod payload;
mod queue;
mod views;

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use payload::{Payload, refused};
use plimsoll_contract::{Clock, Job, JobError, Tally};
use plimsoll_cursor::cdf::SenderCursor;
use plimsoll_cursor::{CursorError, decode};
use plimsoll_graph::Action;
use plimsoll_runtime::{Expansion, LiveProject, Product, Project, Registry, Runner};
use plimsoll_store::{Store, StoreError};
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::estate::{Estate, SECTION};
use crate::nodes::sender_of;

/// Of the projects that payloads become. No IRI of a view's check is in it.
const NAMESPACE: &str = "urn:plimsoll:invoke:";

type Adapter = fn(&Call<'_>, Payload<'_>) -> Result<Value>;
type Result<T, E = InvokeError> = std::result::Result<T, E>;

const ADAPTERS: [(&str, Adapter); 11] = [
    ("instance", batches::instance),
    ("orchestrator", views::orchestrator),
    ("partitioned", batches::partitioned),
    ("instance_sync_cursor", views::sync),
    ("edge_existence_event", batches::edge_event),
    ("edge_existence_baseline", constraints::edge_baseline),
    ("aggregate_uniqueness", constraints::uniqueness),
    ("shacl", constraints::shacl),
    ("rule_engine_result_sync", queue::listen),
    ("data_product_sync", queue::sync_products),
    ("historic_queue_manager", queue::manage),
];

/// Why a payload was not carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvokeError {
    /// The payload is at fault, or the project has no `cdf`.
    #[error("{0}")]
    Refused(String),
    /// The work failed.
    #[error(transparent)]
    Failed(#[from] JobError),
}

impl From<StoreError> for InvokeError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

impl From<CursorError> for InvokeError {
    fn from(error: CursorError) -> Self {
        Self::Failed(error.into())
    }
}

/// Carries out a payload, and returns its response once the work is done. It blocks, and may be called from any thread.
///
/// # Errors
/// If its type is none of those that are supported, a field is wrong, or a job fails.
pub fn invoke(payload: &Value, live: &LiveProject, clock: &Arc<dyn Clock>) -> Result<Value> {
    let kind: String = Payload(payload).need("validation_type")?;
    let unknown = || {
        refused(format!(
            "the validation_type `{kind:.80}` is not supported; those that are: {}",
            ADAPTERS.map(|own| own.0).join(", ")
        ))
    };
    let ((_, adapter), project) = (
        ADAPTERS
            .iter()
            .find(|own| own.0 == kind)
            .ok_or_else(unknown)?,
        live.current(),
    );
    let work = || {
        let estate = project.section(SECTION).ok_or_else(|| {
            refused("the project file needs a `cdf` section, with the `url` and the credentials")
        })?;
        let tokio = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(JobError::temporary)?;
        adapter(
            &Call {
                live,
                project: &project,
                estate,
                clock,
                tokio,
                start: Instant::now(),
            },
            Payload(payload),
        )
    };
    let answer = thread::scope(|scope| {
        let worker = thread::Builder::new()
            .stack_size(plimsoll_shacl::STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(JobError::temporary)?;
        worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    answer.map_err(|error| match error {
        InvokeError::Refused(cause) => refused(project.redact(&cause)),
        InvokeError::Failed(error) => error.reworded(|cause| project.redact(cause)).into(),
    })
}

struct Call<'a> {
    live: &'a LiveProject,
    project: &'a Arc<Project>,
    estate: &'a Estate,
    clock: &'a Arc<dyn Clock>,
    tokio: tokio::runtime::Runtime,
    start: Instant,
}

/// What a run has done for one check.
#[derive(Default)]
struct Done {
    /// The instances that it has validated.
    validated: u64,
    /// The standing findings.
    tally: Tally,
    records: u64,
    results: u64,
    warnings: Vec<String>,
}

impl Done {
    fn violations(&self) -> u64 {
        self.tally.by_severity.values().sum()
    }
}

impl Call<'_> {
    fn catalog(&self) -> Catalog {
        Catalog::new(&self.estate.reading.connection, &[])
    }

    fn seconds(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    /// Cursors and verdicts that outlast a call are in an account beside the project's, so that neither disturbs the other.
    fn store(&self) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(self.project.store().open(
            &format!("{}/invoke", self.project.account()),
            Arc::clone(self.clock),
        )?))
    }

    /// A project of what `expand` adds. A payload's text never passes through YAML, where `${NAME}` would read the environment.
    fn project_of(
        expand: impl Fn(&mut Expansion<'_>) + Send + Sync + 'static,
    ) -> Result<Arc<Project>> {
        let mut registry = Registry::new();
        plimsoll_quality::register(&mut registry);
        registry.register_expansion(SECTION, move |expansion| {
            expand(expansion);
            Ok(())
        });
        let project = Project::parse(
            Path::new("payload"),
            &json!({ "name": "invoke", "namespace": NAMESPACE, SECTION: {} }).to_string(),
            &registry,
            &|_| None,
        );
        // The projects of all payloads have one account.
        Ok(Arc::new(
            project
                .map_err(|error| refused(error.cause))?
                .sharing_account(),
        ))
    }

    /// Runs the nodes until they are settled, and fails unless they are up to date.
    fn settle(
        &self,
        project: &Arc<Project>,
        store: &Arc<dyn Store>,
        nodes: &[String],
    ) -> Result<Vec<Job>> {
        let runner = Runner::new(
            Arc::clone(project),
            Arc::clone(store),
            Arc::clone(self.clock),
        );
        let runner = runner.only_for(nodes);
        let report = self
            .tokio
            .block_on(runner.run())
            .map_err(JobError::temporary)?;
        let Some(stuck) = report
            .unsettled
            .iter()
            .find(|own| own.action != Action::NotDue)
        else {
            return Ok(report.jobs);
        };
        let failure = report.jobs.iter().rev().find_map(|job| job.error.clone());
        Err(failure
            .unwrap_or_else(|| JobError::permanent(format!("{}: {}", stuck.node, stuck.reason)))
            .into())
    }

    /// Brings a check up to date, and sends its records if it has a sender.
    fn run(&self, project: &Arc<Project>, store: &Arc<dyn Store>, check: &str) -> Result<Done> {
        let sender = sender_of(check);
        let sent = || -> Result<SenderCursor> {
            let cursor = decode(store.cursor(&sender)?)?;
            Ok(cursor.unwrap_or_default())
        };
        let (before, last) = (
            sent()?,
            if project.product(&sender) == Some(&Product::Nothing) {
                &sender
            } else {
                check
            },
        );
        let (jobs, after) = (self.settle(project, store, &[last.into()])?, sent()?);
        Ok(Done {
            validated: jobs
                .iter()
                .filter(|job| job.spec.node == check)
                .map(|job| job.outcome.read)
                .sum(),
            tally: store
                .node(check)?
                .last_success
                .and_then(|job| job.outcome.tally)
                .unwrap_or_default(),
            records: after.records.saturating_sub(before.records),
            results: after.results.saturating_sub(before.results),
            warnings: project
                .warnings()
                .iter()
                .chain(jobs.iter().flat_map(|job| &job.outcome.warnings))
                .cloned()
                .collect(),
        })
    }
}
