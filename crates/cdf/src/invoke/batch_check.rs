//! Checks a batch of instances in a temporary store, which is deleted when the call ends.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`, sent by
//! a workflow in Cognite Data Fusion (CDF). The *neighbours* of a batch are the other instances
//! that its shapes read.

use std::sync::Arc;

use plimsoll_handler::{Description, Handler, JobContext, JobError, Outcome};
use plimsoll_quality::binding::BASE;
use plimsoll_shacl::Shapes;
use plimsoll_store::{SqlStore, Store};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{CheckReport, build_project};
use super::fetcher::{Fetched, Fetcher, Rows};
use super::{Call, Payload, Result, refused};
use crate::catalog::Catalog;
use crate::instances::{self, RawInstance};
use crate::read_set::ReadSet;
use crate::selection::{Selection, Spaces};
use crate::view::{InstanceKind, View, ViewId};

const CHECK_NODE: &str = "check";
const BATCH_NODE: &str = "batch";

/// The instances to check.
pub(super) struct Batch {
    /// The views that the instances are in.
    pub(super) views: Vec<View>,
    pub(super) kind: InstanceKind,
    pub(super) rows: Rows,
    /// The edges that the shapes count, if they count any.
    pub(super) edges: Option<Fetched>,
}

impl Batch {
    /// Fetches the batch's neighbours, validates the batch, and sends its records.
    pub(super) fn check(
        self,
        call: &Call<'_>,
        payload: Payload<'_>,
        shapes: Arc<Shapes>,
        catalog: &mut Catalog,
    ) -> Result<CheckReport> {
        let estate = call.estate;
        let (mut binding, streams) = payload.check_settings(estate.stream_type.as_deref())?;
        if self.views.is_empty() || self.rows.is_empty() {
            return Ok(CheckReport::default());
        }
        let first_view = &self.views[0].id;

        let read_set = ReadSet::analyze(&shapes, &self.views, &estate.checked_views, catalog)?;
        let mut fetcher = Fetcher::new(&estate.source_settings)?;
        let mut neighbours =
            fetcher.neighbours(&self.rows, &self.views, &payload.spaces()?, &read_set)?;
        neighbours.extend(self.edges);

        // The batch may mix views, so its dataset stands for the IRIs of all views.
        let mut nodes = call.new_node_set();
        let batch = Fetched {
            selection: Selection::for_view(first_view, self.kind, Spaces::All),
            rows: self.rows,
        };
        binding
            .datasets
            .push((BATCH_NODE.into(), Some(BASE.into())));
        nodes.add_node(
            BATCH_NODE,
            "source",
            Arc::new(MemorySource(batch)),
            json!({}),
        );
        for (index, fetched) in neighbours.into_iter().enumerate() {
            let name = format!("neighbours_{}", index + 1);
            let prefix = fetched.selection.view().map(ViewId::iri_prefix);
            nodes.add_node(&name, "source", Arc::new(MemorySource(fetched)), json!({}));
            binding.datasets.push((name, prefix));
        }

        binding.view = first_view.external_id.clone();
        binding.class = (self.views.len() == 1).then(|| first_view.class());
        binding.is_edge = self.kind == InstanceKind::Edge;
        binding.inverses = read_set.inverses;
        binding.partitions = None;
        nodes.warnings = read_set.warnings;
        nodes
            .add_check(CHECK_NODE, binding, Ok(shapes), streams)
            .map_err(refused)?;

        let folder = tempfile::tempdir().map_err(JobError::temporary)?;
        let store = SqlStore::sqlite(
            folder.path().join("batch.db"),
            "batch",
            Arc::clone(call.clock),
        )?;
        let store: Arc<dyn Store> = Arc::new(store);
        let project = build_project(move |expansion| nodes.add_to(expansion))?;
        call.run_check(&project, &store, CHECK_NODE)
    }
}

/// Returns the definition of a view that a payload names, and refuses the payload if there is none.
pub(super) fn require_view(catalog: &mut Catalog, id: &ViewId) -> Result<View> {
    id.validate().map_err(refused)?;
    catalog
        .view(id)?
        .ok_or_else(|| refused(format!("CDF has no view {id}")))
}

pub(super) fn parse_instances<'a>(values: &[&'a Value]) -> Result<Vec<RawInstance<'a>>> {
    let mut instances = Vec::new();
    for (index, &value) in values.iter().enumerate() {
        let instance = RawInstance::deserialize(value)
            .map_err(|error| refused(format!("instance {}: {error}", index + 1)))?;
        instances.push(instance);
    }
    Ok(instances)
}

/// A source whose rows have already been fetched.
struct MemorySource(Fetched);

impl Handler for MemorySource {
    fn describe(&self) -> Description {
        Description::new()
            .as_source()
            .makes(instances::product(&self.0.selection))
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let Fetched { selection, rows } = &self.0;
        job.write(|output| {
            for (key, row) in rows {
                output.put(key.clone(), Some(row.clone()))?;
            }
            Ok(())
        })?;

        let mut outcome = Outcome::default();
        outcome.read = rows.len() as u64;
        outcome.schema = Some(instances::schema(job.node(), selection));
        Ok(outcome)
    }
}
