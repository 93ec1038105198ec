//! The review behind `plimsoll lint`, in which each handler looks for what would go wrong without
//! running a job.
//!
//! Nodes are reviewed in the order of the graph. Each says which columns its dataset would have,
//! so that the nodes below it can be checked against them.

use std::collections::BTreeMap;

use plimsoll_contract::{JobError, Schema};
use plimsoll_graph::Node;
use plimsoll_store::Store;

use crate::Table;
use crate::host::ProjectView;

/// A review of a project, which is passed to each node's [`review`](crate::Handler::review).
pub struct Review<'a> {
    project: &'a dyn ProjectView,
    /// The node that is being reviewed.
    node: String,
    /// The schema of each dataset, as far as it is known.
    schemas: BTreeMap<String, Schema>,
    lints: Vec<ReviewMessage>,
}

/// An error or a warning that a [`Review`] has found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReviewMessage {
    /// The node that the message is about.
    pub node: String,
    /// Whether the node's job would fail, or could not start. Otherwise this is a warning.
    pub is_error: bool,
    /// What is wrong.
    pub message: String,
}

impl Review<'_> {
    /// Returns a dataset's schema, if its columns are known from its node's review or from the
    /// store.
    pub fn schema(&self, dataset: &str) -> Option<&Schema> {
        let schema = self.schemas.get(dataset)?;
        (!schema.columns.is_empty()).then_some(schema)
    }

    /// Declares the schema that the dataset of the node under review would have.
    pub fn makes(&mut self, schema: Schema) {
        self.schemas.insert(self.node.clone(), schema);
    }

    /// Adds a warning about the node under review.
    pub fn warn(&mut self, message: impl ToString) {
        let warning = self.new_warning(&message.to_string());
        self.lints.push(warning);
    }

    /// Warns that the node was not reviewed, because the columns of this input are not known.
    pub fn skip(&mut self, input: &str) {
        self.warn(format!(
            "it is not checked against `{input}`, whose columns are not known until it has run"
        ));
    }

    /// Returns the name of the node under review.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// Returns the project's tables, by name.
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        self.project.tables()
    }

    /// Returns the name and the schema of each table that a node reads.
    ///
    /// # Errors
    /// Returns the name of the first such table whose columns are not known.
    pub fn inputs(&self, node: &str) -> Result<Vec<(&str, &Schema)>, &str> {
        let Some(node) = self.project.dag().node(node) else {
            return Ok(Vec::new());
        };
        let mut inputs = Vec::new();
        for input in &node.inputs {
            let name = input.dataset.as_str();
            if self.tables().contains_key(name) {
                inputs.push((name, self.schema(name).ok_or(name)?));
            }
        }
        Ok(inputs)
    }

    /// Returns all errors and warnings so far.
    pub fn messages(&self) -> &[ReviewMessage] {
        &self.lints
    }

    /// Reviews one node, and returns the error that its job would fail with.
    fn review_node(&mut self, node: &Node) -> Result<(), JobError> {
        if let Some((pause, cause)) = &node.paused
            && pause.is_error()
        {
            return Err(JobError::permanent(cause));
        }
        if let Some(handler) = self.project.handler(&node.name) {
            handler.review(self)?;
        }

        if let Some(partitioning) = &node.partitioning
            && let Some(column) = &partitioning.column
            && let Some(schema) = self.schema(&node.name)
            && schema.place(column).is_none()
        {
            return Err(JobError::permanent(format!(
                "there is no column `{column}` to partition by"
            )));
        }
        Ok(())
    }

    fn add_error(&mut self, error: &JobError) {
        let mut lint = self.new_warning(&error.to_string());
        lint.is_error = true;
        self.lints.push(lint);
    }

    fn new_warning(&self, message: &str) -> ReviewMessage {
        ReviewMessage {
            node: self.node.clone(),
            is_error: false,
            message: self.project.redact(message),
        }
    }
}

/// Reviews every node of a project. It runs no job and changes nothing.
///
/// A dataset whose handler does not declare a schema has the one in `store`, if there is a store.
///
/// # Errors
/// Fails if the store does.
pub fn review_project<'a>(
    project: &'a dyn ProjectView,
    store: Option<&dyn Store>,
) -> Result<Review<'a>, JobError> {
    let mut schemas = BTreeMap::new();
    if let Some(store) = store {
        for name in project.tables().keys() {
            let version = store.node(name)?.version;
            schemas.insert(name.clone(), store.dataset(name, version)?.schema);
        }
    }

    let mut review = Review {
        project,
        node: String::new(),
        schemas,
        lints: Vec::new(),
    };
    for node in project.dag().nodes() {
        review.node.clone_from(&node.name);
        if let Err(error) = review.review_node(node) {
            review.add_error(&error);
        }
    }
    Ok(review)
}
