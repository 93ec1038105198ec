//! The `check` handler: what the runtime calls to plan, review and run a [`Check`].
//!
//! To *review* a check is to test it against the columns of its inputs, without reading rows. A
//! check with a *binding* is that of a view in Cognite Data Fusion.

mod description;
mod reachable;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use plimsoll_contract::Task;
use plimsoll_handler::{
    Description, Handler, JobContext, JobError, Outcome, RecordIds, RecordPublisher, Review, Table,
};
use plimsoll_runtime::Project;
use plimsoll_shacl::Shapes;
use serde_json::{Value, json};

use crate::jobs::lint::lint_schemas;
use crate::jobs::{orders, scan, sync};
use crate::spec::binding::{Binding, BindingError};
use crate::spec::{Check, UsedFor};

impl Handler for Check {
    fn describe(&self) -> Description {
        description::describe(self)
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let check = self.for_job(job)?;
        match job.details().task() {
            Task::Scan(_) => scan::run(&check, job),
            Task::Order(order) => orders::run(&check, job, order),
            _ => sync::run(&check, job),
        }
    }

    /// Validates some rows on behalf of a scan whose job is on another worker.
    fn run_part(&self, job: &JobContext, request: Value) -> Result<Value, JobError> {
        let slice: scan::Slice = serde_json::from_value(request).map_err(JobError::permanent)?;
        let reply = slice.run(&self.for_job(job)?, job)?;
        Ok(json!(reply))
    }

    fn optional_inputs(&self, tables: &BTreeMap<String, Table>) -> Vec<String> {
        reachable::reachable_datasets(self, tables)
    }

    fn validate_options(&self, tables: &BTreeMap<String, Table>) -> Option<(&str, String)> {
        if let Some(expectations) = &self.expectations
            && let Some(message) = expectations.find_graph_error(tables)
        {
            return Some(("checks", message));
        }
        let dataset = &self.options.dataset;
        let holds_edges = tables.get(dataset)?.edges.is_some();
        let message = match self.options.used_for? {
            UsedFor::Edge if !holds_edges => {
                format!("`{dataset}` holds no edges; its source needs `edge`")
            }
            UsedFor::Node if holds_edges => format!("`{dataset}` holds edges, not nodes"),
            UsedFor::Edge | UsedFor::Node => return None,
        };
        Some(("used_for", message))
    }

    fn publisher(&self, node: &str, tables: &BTreeMap<String, Table>) -> Option<RecordPublisher> {
        let rule_set = self.rule_set_for_node(node, tables);
        Some(RecordPublisher::new(rule_set.id.into(), record_ids(self)))
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.shapes.files().any(|file| file == path)
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        let schemas = match review.inputs(review.node()).map_err(String::from) {
            Ok(schemas) => schemas,
            // A view's shapes were compared with its definition when the project was loaded.
            Err(_) if self.binding.is_some() => return Ok(()),
            Err(unknown_input) => {
                review.skip(&unknown_input);
                return Ok(());
            }
        };
        let compiled = self.for_schemas(review.tables(), &schemas)?;
        let warnings = lint_schemas(&compiled, review.tables(), &schemas)?;
        let targeting = self.require_targeted_class(&schemas);
        // The warnings may explain why no shape targets the rows, so they are given either way.
        for warning in warnings {
            review.warn(warning);
        }
        targeting?;

        match &self.expectations {
            Some(expectations) => expectations.review(review),
            None => Ok(()),
        }
    }
}

/// Says where the check's record ids are, so that those of other checks can be kept apart.
///
/// The records of a view in Cognite Data Fusion keep the ids that its dashboards expect, so this
/// returns `None` for a view.
fn record_ids(check: &Check) -> Option<RecordIds> {
    if check.binding.is_some() {
        return None;
    }
    let space = if check.options.use_instance_space {
        ""
    } else {
        check.record_space()
    };
    let location = format!("{}/{space}", check.record_stream());
    let dataset = check.options.dataset.clone();
    Some(RecordIds::new(location, dataset, check.scope()))
}

/// Returns the SHACL that a node's `checks` become, in Turtle, or `None` if it has no `checks`.
///
/// # Errors
/// Fails if the columns of an input are not known, or if a check names a column that is not there.
pub fn generated_shapes(
    project: &Project,
    review: &Review<'_>,
    node: &str,
) -> Result<Option<String>, JobError> {
    let Some(check) = project.handler_as::<Check>(node) else {
        return Ok(None);
    };
    if check.expectations.is_none() {
        return Ok(None);
    }
    let schemas = review.inputs(node).map_err(|input| {
        JobError::permanent(format!(
            "the columns of `{input}` are not known until it has run"
        ))
    })?;
    let compiled = check.for_schemas(project.tables(), &schemas)?;
    Ok(Some(compiled.generated.turtle))
}

impl Binding {
    /// Returns the check's handler, for a project with this namespace.
    ///
    /// # Errors
    /// Fails if an inference rule is ill-formed, or depends on one that the shapes lack.
    pub fn into_handler(
        self,
        shapes: Arc<Shapes>,
        namespace: &str,
    ) -> Result<Arc<dyn Handler>, BindingError> {
        Ok(Arc::new(Check::from_binding(self, shapes, namespace)?))
    }
}
