//! The content of a [`Registry`] as plain data, which the runtime reads to load a project file.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use plimsoll_contract::JobError;
use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

use super::yaml::{Yaml, YamlError};
use crate::{Expansion, Handler, ProjectError, Registry, ReleaseContext, Resource, Setup};

/// Makes the handler for one node.
pub type Factory = dyn Fn(&Setup<'_>) -> Result<Arc<dyn Handler>, ProjectError> + Send + Sync;

/// The value of a top-level section, of whichever type was registered for it.
pub type Section = Box<dyn Any + Send + Sync>;

/// Reads a top-level section.
pub type SectionReader = fn(&Yaml) -> Result<Section, YamlError>;

/// Turns a top-level section into nodes, and returns the section's value.
pub type Expander = dyn Fn(&mut Expansion<'_>) -> Result<Section, ProjectError> + Send + Sync;

/// Releases a resource of one kind, if it still exists.
pub type Releaser = fn(&ReleaseContext<'_>, &Resource) -> Result<(), JobError>;

/// Returns a type's JSON Schema, and gives the generator the definitions that it refers to.
pub type SchemaFactory = fn(&mut SchemaGenerator) -> Schema;

/// Everything that has been added to a [`Registry`].
#[derive(Clone, Default)]
pub struct Registrations {
    /// The handler factory of each kind of node.
    pub factories: BTreeMap<String, Arc<Factory>>,
    /// The schema of each kind's options, for the kinds that have one.
    pub options_schemas: BTreeMap<String, SchemaFactory>,
    /// The reader of each plain section, by its top-level key.
    pub sections: BTreeMap<String, SectionReader>,
    /// The expander of each section that stands for nodes, by its top-level key.
    pub expansions: BTreeMap<String, Arc<Expander>>,
    /// For each top-level key that names a folder of nodes, the kind of those nodes.
    pub folders: BTreeMap<String, String>,
    /// The schema of each section or expansion that has one, by its top-level key.
    pub section_schemas: BTreeMap<String, SchemaFactory>,
    /// For each top-level key that this program was built without, the message that says so.
    pub unavailable_sections: BTreeMap<String, String>,
    /// The releaser of each kind of resource.
    pub releasers: BTreeMap<String, Releaser>,
    pub(crate) query_engine: Option<QueryEngine>,
    pub(crate) extensions: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
}

/// The kind of node that runs the queries of other handlers.
#[derive(Clone)]
pub(crate) struct QueryEngine {
    pub(crate) kind: String,
    /// Returns the options that make a node of that kind a view of a query.
    pub(crate) view_options: fn(&str) -> Value,
}

/// Returns what has been added to a registry.
pub fn registrations(registry: &Registry) -> &Registrations {
    &registry.registrations
}
