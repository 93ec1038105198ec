//! The context of one payload, which builds small projects and runs them to the end.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`, sent by
//! a workflow in Cognite Data Fusion (CDF). A check's *sender* is the node that sends its records
//! to CDF.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use plimsoll_contract::{Clock, Job, JobError, Tally};
use plimsoll_cursor::cdf::SenderCursor;
use plimsoll_graph::Action;
use plimsoll_handler::{Expansion, Product, Registry};
use plimsoll_runtime::{LiveProject, Project, Runner};
use plimsoll_store::Store;
use serde_json::json;

use super::{Result, refused};
use crate::catalog::Catalog;
use crate::estate::{Estate, SECTION};
use crate::nodes::{Lifetime, NodeSet};
use crate::records::sender_name;

/// The namespace of the projects that payloads become. No IRI of a view's check is in it.
const NAMESPACE: &str = "urn:plimsoll:invoke:";

/// One call of [`invoke`](super::invoke).
pub(super) struct Call<'a> {
    pub(super) live: &'a LiveProject,
    /// The user's project, as it was when the call started.
    pub(super) project: &'a Arc<Project>,
    pub(super) estate: &'a Estate,
    pub(super) clock: &'a Arc<dyn Clock>,
    runtime: tokio::runtime::Runtime,
    started: Instant,
}

/// What a call has done for one check.
#[derive(Default)]
pub(super) struct CheckReport {
    /// The number of instances that this call has validated.
    pub(super) validated: u64,
    /// The counts of all of the check's findings, those of earlier calls included.
    pub(super) tally: Tally,
    /// The number of validation records that this call has sent.
    pub(super) records_sent: u64,
    /// The number of rule results that this call has sent.
    pub(super) results_sent: u64,
    pub(super) warnings: Vec<String>,
}

impl CheckReport {
    pub(super) fn violations(&self) -> u64 {
        self.tally.by_severity.values().sum()
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(
        live: &'a LiveProject,
        project: &'a Arc<Project>,
        clock: &'a Arc<dyn Clock>,
    ) -> Result<Self> {
        let estate = project.section(SECTION).ok_or_else(|| {
            refused("the project file needs a `cdf` section, with the `url` and the credentials")
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(JobError::temporary)?;
        Ok(Self {
            live,
            project,
            estate,
            clock,
            runtime,
            started: Instant::now(),
        })
    }

    /// Returns a catalog with no cache, so that a payload sees CDF as it is.
    pub(super) fn new_catalog(&self) -> Catalog {
        Catalog::new(&self.estate.source_settings.connection, &[])
    }

    pub(super) fn new_node_set(&self) -> NodeSet {
        NodeSet::new(Lifetime::Payload, &self.estate.source_settings, NAMESPACE)
    }

    pub(super) fn elapsed_seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Opens the account of the user's project.
    pub(super) fn project_store(&self) -> Result<Arc<dyn Store>> {
        Ok(self.project.open_store(Arc::clone(self.clock))?)
    }

    /// Opens the account for the cursors and verdicts of payloads.
    ///
    /// It is separate from the project's account, so that neither disturbs the other.
    pub(super) fn payload_store(&self) -> Result<Arc<dyn Store>> {
        let account = format!("{}/invoke", self.project.account());
        let store = self
            .project
            .store()
            .open(&account, Arc::clone(self.clock))?;
        Ok(Arc::new(store))
    }

    /// Brings a node up to date with all that it depends on, and returns the jobs that this took.
    pub(super) fn run_node(
        &self,
        project: &Arc<Project>,
        store: &Arc<dyn Store>,
        node: &str,
    ) -> Result<Vec<Job>> {
        let runner = Runner::new(
            Arc::clone(project),
            Arc::clone(store),
            Arc::clone(self.clock),
        );
        let runner = runner.only_for(&[node.to_owned()]);
        let report = self.block_on(runner.run()).map_err(JobError::temporary)?;

        let mut decisions = report.unsettled.iter();
        let Some(stuck) = decisions.find(|decision| decision.action != Action::NotDue) else {
            return Ok(report.jobs);
        };
        let last_error = report.jobs.iter().rev().find_map(|job| job.error.clone());
        let error = last_error
            .unwrap_or_else(|| JobError::permanent(format!("{}: {}", stuck.node, stuck.reason)));
        Err(error.into())
    }

    /// Brings a check up to date, and sends its records if it has a sender.
    pub(super) fn run_check(
        &self,
        project: &Arc<Project>,
        store: &Arc<dyn Store>,
        check: &str,
    ) -> Result<CheckReport> {
        let sender = sender_name(check);
        let has_sender = project.product(&sender) == Some(&Product::Nothing);
        let last_node = if has_sender { &sender } else { check };

        let sent_before = sender_cursor(&**store, &sender)?;
        let jobs = self.run_node(project, store, last_node)?;
        let sent_after = sender_cursor(&**store, &sender)?;

        let check_jobs = jobs.iter().filter(|job| job.spec.node == check);
        let last_success = store.node(check)?.last_success;
        let mut warnings = project.warnings().to_vec();
        for job in &jobs {
            warnings.extend_from_slice(&job.outcome.warnings);
        }
        Ok(CheckReport {
            validated: check_jobs.map(|job| job.outcome.read).sum(),
            tally: last_success
                .and_then(|job| job.outcome.tally)
                .unwrap_or_default(),
            records_sent: sent_after.records.saturating_sub(sent_before.records),
            results_sent: sent_after.results.saturating_sub(sent_before.results),
            warnings,
        })
    }
}

fn sender_cursor(store: &dyn Store, sender: &str) -> Result<SenderCursor> {
    let cursor = plimsoll_cursor::decode(store.cursor(sender)?)?;
    Ok(cursor.unwrap_or_default())
}

/// Returns a project of the nodes that `add_nodes` adds.
///
/// A payload's text never passes through YAML, where `${NAME}` would read the environment.
pub(super) fn build_project(
    add_nodes: impl Fn(&mut Expansion<'_>) + Send + Sync + 'static,
) -> Result<Arc<Project>> {
    let mut registry = Registry::new();
    plimsoll_quality::register(&mut registry);
    registry.register_expansion(SECTION, move |expansion| {
        add_nodes(expansion);
        Ok(())
    });

    let text = json!({ "name": "invoke", "namespace": NAMESPACE, SECTION: {} }).to_string();
    let project = Project::parse(Path::new("payload"), &text, &registry, &|_| None)
        .map_err(|error| refused(error.cause))?;
    // The projects of all payloads share one account in the store.
    Ok(Arc::new(project.sharing_account()))
}
