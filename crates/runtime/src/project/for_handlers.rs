//! Shows a [`Project`] to its handlers, in their jobs and in *reviews*, which are what
//! `plimsoll lint` runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use plimsoll_contract::{JobError, Period};
use plimsoll_graph::Dag;
use plimsoll_handler::host::yaml::expand_variables;
use plimsoll_handler::host::{ProjectView, review_project};
use plimsoll_handler::{Handler, RecordTopic, Review, Table};
use plimsoll_invalidation::Zone;
use plimsoll_store::Store;

use crate::Project;

impl Project {
    /// Has each handler [look](Handler::review) for what would go wrong. It runs no job and
    /// changes nothing.
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn review(&self, store: Option<&dyn Store>) -> Result<Review<'_>, JobError> {
        review_project(self, store)
    }
}

impl ProjectView for Project {
    fn dag(&self) -> &Dag {
        Project::dag(self)
    }

    fn tables(&self) -> &BTreeMap<String, Table> {
        Project::tables(self)
    }

    fn handler(&self, node: &str) -> Option<&dyn Handler> {
        Some(&*self.nodes.get(node)?.handler)
    }

    fn zone(&self, node: &str) -> Option<&Zone> {
        Project::zone(self, node)
    }

    fn tracks_deletions(&self, node: &str) -> bool {
        Project::tracks_deletions(self, node)
    }

    fn stall_timeout(&self, node: &str) -> Period {
        self.limits(node).stall_timeout()
    }

    fn scratch_root(&self, node: &str) -> PathBuf {
        Project::scratch_root(self, node)
    }

    fn published(&self, node: &str) -> Option<RecordTopic> {
        Project::published(self, node)
    }

    fn redact(&self, text: &str) -> String {
        Project::redact(self, text)
    }

    fn expand_variables(&self, text: &str) -> Option<String> {
        // A variable that only a dropped node used is not among the project's.
        expand_variables(text, &|name| match self.snapshot.variables.get(name) {
            Some(value) => Some(value.clone()),
            None => std::env::var(name).ok(),
        })
    }
}
