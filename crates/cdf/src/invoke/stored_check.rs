//! The check of a whole view, whose cursors and verdicts last from one call to the next.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`.
//! Payloads share a check if they name the same view, spaces, rule set and stream, and have the
//! same [`Purpose`].

use std::sync::Arc;

use plimsoll_contract::{JobRunId, Scan};
use plimsoll_quality::historic;
use plimsoll_runtime::Project;
use plimsoll_shacl::Shapes;
use plimsoll_store::Store;

use super::batch_check::require_view;
use super::call::{CheckReport, build_project};
use super::{Call, Payload, Result};
use crate::catalog::Catalog;
use crate::nodes::ViewCheck;

pub(super) struct StoredCheck {
    /// A project of just this check, its sources, and its *sender*: the node that sends its records
    /// to Cognite Data Fusion.
    pub(super) project: Arc<Project>,
    pub(super) store: Arc<dyn Store>,
    /// The name of the check's node.
    pub(super) name: String,
}

/// What a stored check validates.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// It validates the payload's rules.
    Rules,
    /// It counts the edges of this connection property.
    Edges(&'a str),
    /// It looks for duplicate values of this property.
    Uniqueness(&'a str),
}

impl Purpose<'_> {
    /// Returns the text that is hashed into the check's name, and that so must not change.
    fn identity(self) -> String {
        match self {
            Self::Rules => String::new(),
            Self::Edges(property) => format!("edges {property}"),
            Self::Uniqueness(property) => format!("unique {property}"),
        }
    }
}

impl StoredCheck {
    /// Builds the check that a payload describes. It runs nothing.
    pub(super) fn open(
        call: &Call<'_>,
        payload: Payload<'_>,
        shapes: Arc<Shapes>,
        purpose: Purpose<'_>,
        catalog: &mut Catalog,
    ) -> Result<Self> {
        let (binding, streams) = payload.check_settings(call.estate.stream_type.as_deref())?;
        let view = payload.view()?;
        require_view(catalog, &view)?;
        let filter = match purpose {
            Purpose::Uniqueness(_) => payload.raw("filter").cloned(),
            Purpose::Rules | Purpose::Edges(_) => None,
        };
        let check = ViewCheck {
            view,
            kind: payload.instance_kind()?,
            spaces: payload.spaces()?,
            filter,
            shapes: Ok(shapes),
            binding,
            streams,
        };

        let mut nodes = call.new_node_set();
        nodes.checked_views = call.estate.checked_views.clone();
        let mut names = nodes.add_view_checks(vec![check], &purpose.identity(), catalog)?;
        debug_assert_eq!(names.len(), 1, "each view check gets one name");
        Ok(Self {
            project: build_project(move |expansion| nodes.add_to(expansion))?,
            store: call.payload_store()?,
            name: names.remove(0),
        })
    }

    /// Brings the check up to date, and sends its records.
    pub(super) fn run(&self, call: &Call<'_>) -> Result<CheckReport> {
        call.run_check(&self.project, &self.store, &self.name)
    }

    /// Runs the check so that the payload's `job_run_id` has a record of every instance.
    ///
    /// That takes a scan if the id is new, or if the payload has `force_rerun`.
    pub(super) fn run_in_full(&self, call: &Call<'_>, payload: Payload<'_>) -> Result<CheckReport> {
        let given_id: Option<String> = payload.get("job_run_id")?;
        let is_new_run = match (given_id, self.job_run_id()?) {
            (Some(given), Some(stored)) => !stored.matches(&given),
            _ => false,
        };
        if payload.flag("force_rerun")? || is_new_run {
            self.enqueue_scan()?;
        }
        self.run(call)
    }

    /// Queues a historic scan, unless one is under way.
    pub(super) fn enqueue_scan(&self) -> Result<()> {
        let checks = std::slice::from_ref(&self.name);
        let force = true;
        historic::enqueue(&self.project, &*self.store, checks, force)?;
        Ok(())
    }

    pub(super) fn latest_scan(&self) -> Result<Option<Scan>> {
        Ok(self.store.node(&self.name)?.scans.latest)
    }

    /// Returns the run id that the check's sync gives its records.
    pub(super) fn job_run_id(&self) -> Result<Option<JobRunId>> {
        let sync = self.store.node(&self.name)?.scans.sync;
        Ok(sync.and_then(|sync| sync.job_run_id))
    }

    /// Returns whether a live process is running the check or its sender.
    pub(super) fn is_busy(&self) -> Result<bool> {
        // This ends the jobs of processes that were killed.
        self.store.reap()?;

        let mut is_busy = false;
        for node in self.project.dag().nodes() {
            if node.name.starts_with(&self.name) {
                let state = self.store.node(&node.name)?;
                is_busy |= state.active_jobs().any(|job| job.lease_until.is_some());
            }
        }
        Ok(is_busy)
    }
}
