//! Looks over a project without running it.

use std::collections::BTreeMap;

use plimsoll_contract::{JobError, Schema};
use plimsoll_store::Store;

use crate::{Project, Table};

/// What a [review](Project::review) has found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The node.
    pub node: String,
    /// Whether its job would fail, or could not start.
    pub is_error: bool,
    /// What is wrong.
    pub message: String,
}

/// A review, as far as it has come. Nodes are taken in the order of the graph.
pub struct Review<'a> {
    project: &'a Project,
    node: String,
    schemas: BTreeMap<String, Schema>,
    remarks: Vec<Remark>,
}

impl Review<'_> {
    /// The node whose turn it is.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// The project's tables.
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        self.project.tables()
    }

    /// A dataset's columns, if they are known: from its node's own turn, or else from the store.
    pub fn schema(&self, dataset: &str) -> Option<&Schema> {
        self.schemas
            .get(dataset)
            .filter(|schema| !schema.columns.is_empty())
    }

    /// The tables that a node reads, each with its columns. `Err` names one whose columns are not known.
    #[allow(clippy::missing_errors_doc, reason = "it is said above")]
    pub fn inputs(&self, node: &str) -> Result<Vec<(&str, &Schema)>, &str> {
        let names = self
            .project
            .dag()
            .node(node)
            .into_iter()
            .flat_map(|own| &own.inputs)
            .map(|input| input.dataset.as_str());
        names
            .filter(|&name| self.tables().contains_key(name))
            .map(|name| self.schema(name).map(|schema| (name, schema)).ok_or(name))
            .collect()
    }

    /// Says what the node's dataset would hold.
    pub fn makes(&mut self, schema: Schema) {
        self.schemas.insert(self.node.clone(), schema);
    }

    /// Says what someone should look at.
    pub fn warn(&mut self, message: impl ToString) {
        self.remark(false, &message.to_string());
    }

    /// Says that the node was not looked at, since the columns of an input are not known.
    pub fn skip(&mut self, input: &str) {
        self.warn(format!(
            "it is not checked against `{input}`, whose columns are not known until it has run"
        ));
    }

    /// All that has been found.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    fn remark(&mut self, is_error: bool, message: &str) {
        self.remarks.push(Remark {
            node: self.node.clone(),
            is_error,
            message: self.project.snapshot.redact(message),
        });
    }
}

impl Project {
    /// Has each handler [look](crate::Handler::review) for what would go wrong. It runs no job and changes nothing.
    ///
    /// # Errors
    /// If the store fails.
    pub fn review(&self, store: Option<&dyn Store>) -> Result<Review<'_>, JobError> {
        let mut review = Review {
            project: self,
            node: String::new(),
            schemas: BTreeMap::new(),
            remarks: Vec::new(),
        };
        for (name, store) in self.tables().keys().filter_map(|name| Some((name, store?))) {
            review.schemas.insert(
                name.clone(),
                store.dataset(name, store.node(name)?.version)?.schema,
            );
        }
        for node in self.dag().nodes() {
            review.node.clone_from(&node.name);
            let outcome = match &node.paused {
                Some((pause, cause)) if pause.is_fault() => Err(JobError::permanent(cause)),
                _ => self
                    .handler(&node.name)
                    .map_or(Ok(()), |handler| handler.review(&mut review)),
            };
            let column = node
                .partitioning
                .as_ref()
                .and_then(|own| own.column.as_ref());
            if let Err(error) = outcome {
                review.remark(true, &error.to_string());
            } else if let Some(column) = column.filter(|column| {
                review
                    .schema(&node.name)
                    .is_some_and(|own| own.place(column).is_none())
            }) {
                review.remark(
                    true,
                    &format!("there is no column `{column}` to partition by"),
                );
            }
        }
        Ok(review)
    }
}
