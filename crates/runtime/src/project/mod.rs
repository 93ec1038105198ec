//! The [`Project`]: a project file, `plimsoll.yaml`, that has been loaded and validated.
//!
//! This file has the type and the questions that it answers. Loading has three steps:
//!
//! 1. [`load`] reads the file, and remembers all that it reads in a [`snapshot`].
//! 2. [`syntax`] turns each node's keys into a handler and its options.
//! 3. [`wiring`] connects the nodes into a graph, and refuses one that could pass bad rows on.

mod for_handlers;
mod live;
mod load;
mod push;
mod resources;
mod snapshot;
mod store_location;
mod syntax;
mod wiring;

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use live::{LiveProject, ReloadError};
pub use load::is_node_name;
use plimsoll_contract::{Clock, Digest, Lineage, NodeSignature, Revision};
use plimsoll_graph::{Dag, Input, Node};
use plimsoll_handler::host::{Releaser, Section};
use plimsoll_handler::{Handler, Product, RecordTopic, Table, resolve_path};
use plimsoll_invalidation::Zone;
use plimsoll_store::{Retention, Store, StoreError};
pub use push::{PushError, PushReceipt};
pub use resources::ReleaseReport;
pub(crate) use snapshot::Snapshot;
pub use snapshot::read_yaml;
pub use store_location::{StoreLocation, StoreLocationError};
pub use syntax::project_schema;
use syntax::{DeclaredNode, Limits, Workers};

use crate::plan::departures;

/// A loaded project file, with a handler for each node and the graph that follows from them.
pub struct Project {
    name: String,
    account: String,
    store: StoreLocation,
    /// Whether the file has the usual name and sets neither `store` nor `account`, so that no
    /// other project is likely to share its store.
    has_store_to_itself: bool,
    /// Whether the account also has the nodes of other projects.
    pub(crate) shares_account: bool,
    dag: Arc<Dag>,
    nodes: HashMap<String, DeclaredNode>,
    tables: BTreeMap<String, Table>,
    sections: BTreeMap<String, Section>,
    warnings: Vec<String>,
    retention: Retention,
    pub(crate) workers: Workers,
    pub(crate) snapshot: Snapshot,
    /// The function that releases each kind of resource that nodes keep outside the store, such as
    /// a replication slot.
    releasers: BTreeMap<String, Releaser>,
}

/// Identifies one account in one store. A running process cannot switch to another.
#[derive(PartialEq, Eq)]
pub(crate) struct AccountIdentity {
    store: Digest,
    account: String,
}

/// # The project as a whole
impl Project {
    /// Returns the project's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the account under which the store keeps the project's state.
    pub fn account(&self) -> &str {
        &self.account
    }

    /// Declares that other projects use the same account. Their nodes are then not mistaken for
    /// nodes that have left this project.
    pub fn sharing_account(mut self) -> Self {
        self.shares_account = true;
        self
    }

    /// Returns the warnings of the project's [expansions](crate::Registry::register_expansion).
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Returns the text with `${NAME}` in place of the value of each variable that the project
    /// uses.
    pub fn redact(&self, text: &str) -> String {
        self.snapshot.redact(text)
    }

    /// Returns the graph as the file declares it. The graph of a [plan](crate::Plan) also has the
    /// inputs that jobs have reported.
    pub fn dag(&self) -> &Dag {
        &self.dag
    }

    /// Returns the datasets of rows, by name.
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        &self.tables
    }

    /// Returns a [registered](crate::Registry::register_section) section, if the file has it.
    pub fn section<T: Any>(&self, name: &str) -> Option<&T> {
        self.sections.get(name)?.downcast_ref()
    }

    /// Returns the graph with the nodes' *lineage* added: an edge from each dataset that a node's
    /// job has reported reading.
    pub(crate) fn dag_with_lineage(&self, lineage: &BTreeMap<String, Lineage>) -> Arc<Dag> {
        if lineage.is_empty() {
            return Arc::clone(&self.dag);
        }
        let mut nodes = self.dag.nodes().to_vec();
        for node in &mut nodes {
            if let Some(reported) = lineage.get(&node.name)
                && reported.logic == node.logic
            {
                add_reported_inputs(node, reported);
            }
        }
        Arc::new(Dag::new(nodes))
    }
}

/// # Nodes
impl Project {
    /// Returns the key that names a node's handler, such as `source`.
    pub fn kind(&self, node: &str) -> Option<&str> {
        Some(&self.nodes.get(node)?.kind)
    }

    /// Returns what a node's dataset holds.
    pub fn product(&self, node: &str) -> Option<&Product> {
        Some(&self.nodes.get(node)?.traits.output.product)
    }

    /// Returns a node's handler, if it is of this type.
    pub fn handler_as<H: Handler>(&self, node: &str) -> Option<&H> {
        let handler: &dyn Any = &*self.nodes.get(node)?.handler;
        handler.downcast_ref()
    }

    /// Returns a node's time zone.
    pub fn zone(&self, node: &str) -> Option<&Zone> {
        Some(&self.nodes.get(node)?.zone)
    }

    /// Returns where a node delivers to. If that is part of a variable's value, such as the host
    /// in a secret URL, it returns `${NAME}` instead.
    pub fn target(&self, node: &str) -> Option<String> {
        let target = self.redact(self.nodes.get(node)?.traits.output.target.as_ref()?);
        let lowercase_target = target.to_lowercase();
        for (name, value) in &self.snapshot.variables {
            if value.to_lowercase().contains(&lowercase_target) {
                return Some(format!("${{{name}}}"));
            }
        }
        Some(target)
    }

    /// Returns whether a node reads the rows that its gate quarantines.
    pub fn reads_quarantine(&self, node: &str) -> bool {
        let node = self.nodes.get(node);
        node.is_some_and(|node| node.traits.inputs.quarantine.is_some())
    }

    /// Returns whether a node can load any range of past time.
    pub fn backfills(&self, node: &str) -> bool {
        let node = self.nodes.get(node);
        node.is_some_and(|node| node.traits.jobs.backfills)
    }

    /// Returns whether a node deletes the rows that have gone from what it reads.
    pub fn tracks_deletions(&self, node: &str) -> bool {
        let node = self.nodes.get(node);
        node.is_none_or(|node| node.tracks_deletions)
    }

    /// Returns the rules whose records other nodes write to the channel that a node subscribes to,
    /// or `None` if there are no such nodes. A *channel* is a place that records go to.
    pub fn published(&self, node: &str) -> Option<RecordTopic> {
        wiring::published_for(self.nodes.get(node)?, self.nodes.values())
    }

    pub(crate) fn handler(&self, node: &str) -> Option<Arc<dyn Handler>> {
        Some(Arc::clone(&self.nodes.get(node)?.handler))
    }

    /// Returns what is stored about a node with each success, so that its state can be recognised
    /// after the node has been renamed or removed.
    pub(crate) fn signature(&self, node: &str) -> Option<&NodeSignature> {
        Some(&self.nodes.get(node)?.signature)
    }

    /// Returns whether a node reads other nodes' records.
    pub(crate) fn subscribes(&self, node: &str) -> bool {
        let node = self.nodes.get(node);
        node.is_some_and(|node| node.traits.records.subscribes.is_some())
    }

    /// Returns whether any check validates a dataset.
    pub(crate) fn is_checked(&self, dataset: &str) -> bool {
        let table = self.tables.get(dataset);
        table.is_some_and(|table| !table.checks.is_empty())
    }

    pub(crate) fn limits(&self, node: &str) -> Limits {
        let node = self.nodes.get(node);
        node.map(|node| node.limits).unwrap_or_default()
    }
}

/// # The store
impl Project {
    /// Returns where the project's store is.
    pub fn store(&self) -> &StoreLocation {
        &self.store
    }

    /// Returns `false` if the store is a file that has not been made yet. It asks no server.
    pub fn has_store(&self) -> bool {
        self.store.exists()
    }

    /// Opens the project's account in its store. The store is made if it is missing.
    ///
    /// # Errors
    /// Fails if the store cannot be opened, or has the project's state under an earlier name.
    pub fn open_store(&self, clock: Arc<dyn Clock>) -> Result<Arc<dyn Store>, StoreError> {
        let store = self.store.open(&self.account, Arc::clone(&clock))?;
        let store = store.with_retention(self.retention);

        // The account defaults to the project's name, so a renamed project would silently start
        // afresh. That is harmless only if a first run can make all of the old state again.
        if self.has_store_to_itself
            && let Some(old) = store.likely_former_account(|node| self.nodes.contains_key(node))?
        {
            let old_states = self.store.open(&old, clock)?.nodes(Revision::default())?;
            if !old_states.values().all(departures::is_reproducible) {
                let new = self.account.clone();
                return Err(StoreError::RenamedProject { old, new });
            }
        }
        Ok(Arc::new(store))
    }

    pub(crate) fn account_identity(&self) -> AccountIdentity {
        AccountIdentity {
            store: self.store.identity(),
            account: self.account.clone(),
        }
    }

    /// Returns the folder that holds the scratch folders of a node's jobs.
    fn scratch_root(&self, node: &str) -> PathBuf {
        let base = match &self.store {
            StoreLocation::File(path) => resolve_path(path),
            StoreLocation::Postgres(_) => {
                resolve_path(&self.snapshot.file.with_file_name(".plimsoll/jobs"))
            }
        };
        let mut folder = base.into_os_string();
        folder.push("-scratch");
        Path::new(&folder).join(Digest::from_parts([&self.account, node]).as_str())
    }
}

/// Gives a node an input for each reported dataset that it does not depend on already.
fn add_reported_inputs(node: &mut Node, reported: &Lineage) {
    let known = node.upstream();
    let mut added = Vec::new();
    for dataset in &reported.reads {
        if *dataset != node.name && !known.contains(dataset.as_str()) {
            added.push(Input::new(dataset, None));
        }
    }
    node.inputs.extend(added);
}
