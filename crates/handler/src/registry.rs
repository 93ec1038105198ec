//! The [`Registry`], which gives the keys of a project file their meaning.

use std::any::{Any, TypeId};
use std::sync::Arc;

use plimsoll_contract::JobError;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::host::{QueryEngine, Registrations};
use crate::{Expansion, Handler, ProjectError, ReleaseContext, Resource, Setup};

/// The kinds of node and the top-level sections that a project file may use.
///
/// A *kind* is the key under which a node gives its handler's options, such as `count` in
/// `my_node: { count: { dataset: orders } }`. Every process of a project needs the same registry.
#[derive(Clone, Default)]
pub struct Registry {
    pub(crate) registrations: Registrations,
}

impl Registry {
    /// Creates a registry with no handlers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers a kind of node. `factory` makes the handler for each node of that kind.
    ///
    /// It replaces any earlier handler for the kind, and forgets that one's options schema.
    pub fn register<H: Handler>(
        &mut self,
        kind: &str,
        factory: impl Fn(&Setup<'_>) -> Result<H, ProjectError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.register_any(kind, move |setup| Ok(Arc::new(factory(setup)?)))
    }

    /// Like [`register`](Self::register), for a kind whose options decide the handler's type.
    pub fn register_any<F>(&mut self, kind: &str, factory: F) -> &mut Self
    where
        F: Fn(&Setup<'_>) -> Result<Arc<dyn Handler>, ProjectError> + Send + Sync + 'static,
    {
        let registrations = &mut self.registrations;
        registrations.options_schemas.remove(kind);
        registrations
            .factories
            .insert(kind.into(), Arc::new(factory));
        self
    }

    /// Records that the options of a kind have the JSON Schema of `T`, so that editors can
    /// complete and check them. It is optional. Call it after registering the kind.
    pub fn register_options_schema<T: JsonSchema>(&mut self, kind: &str) -> &mut Self {
        self.registrations
            .options_schemas
            .insert(kind.into(), SchemaGenerator::subschema_for::<T>);
        self
    }
}

/// # Top-level keys of the project file
impl Registry {
    /// Allows the top-level key `name`. Its value is read as `T`, and any handler can get it from
    /// [`Setup::section`].
    pub fn register_section<T: DeserializeOwned + Any + Send + Sync>(
        &mut self,
        name: &str,
    ) -> &mut Self {
        self.registrations
            .sections
            .insert(name.into(), |yaml| Ok(Box::new(yaml.read::<T>()?)));
        self
    }

    /// Allows the top-level key `name`, whose value `expand` turns into nodes.
    ///
    /// Any handler can get what `expand` returns from [`Setup::section`].
    pub fn register_expansion<T: Any + Send + Sync>(
        &mut self,
        name: &str,
        expand: impl Fn(&mut Expansion<'_>) -> Result<T, ProjectError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.registrations.expansions.insert(
            name.into(),
            Arc::new(move |expansion| Ok(Box::new(expand(expansion)?))),
        );
        self
    }

    /// Allows the top-level key `name`, whose value is a folder of YAML files.
    ///
    /// Each file is a node of this `kind`. It has a `name`, an optional `description`, a
    /// `schedule` that is 06:00 daily by default, and the handler's options.
    pub fn register_folder(&mut self, name: &str, kind: &str) -> &mut Self {
        self.registrations.folders.insert(name.into(), kind.into());
        self
    }

    /// Records that a section or an expansion has the JSON Schema of `T`. It is optional.
    pub fn register_section_schema<T: JsonSchema>(&mut self, name: &str) -> &mut Self {
        self.registrations
            .section_schemas
            .insert(name.into(), SchemaGenerator::subschema_for::<T>);
        self
    }

    /// Refuses the top-level key `name` with this message, in place of "unknown key". Use it for
    /// a section whose code was left out of the program.
    pub fn register_unavailable_section(&mut self, name: &str, message: &str) -> &mut Self {
        self.registrations
            .unavailable_sections
            .insert(name.into(), message.into());
        self
    }
}

/// # Services for other nodes
impl Registry {
    /// Registers how to release a [`Resource`] of this kind once its node stops using it.
    ///
    /// `release` may block, and must succeed if the resource is already gone. Its error should
    /// say how to release the resource by hand.
    pub fn register_release(
        &mut self,
        kind: &str,
        release: fn(&ReleaseContext<'_>, &Resource) -> Result<(), JobError>,
    ) -> &mut Self {
        self.registrations.releasers.insert(kind.into(), release);
        self
    }

    /// Makes a registered kind the engine behind [`Setup::query`].
    ///
    /// Given a query's text, `view_options` returns the options with which a handler of that kind
    /// is a [view](crate::Description::as_view) of the query.
    pub fn register_query_engine(
        &mut self,
        kind: &str,
        view_options: fn(&str) -> Value,
    ) -> &mut Self {
        self.registrations.query_engine = Some(QueryEngine {
            kind: kind.into(),
            view_options,
        });
        self
    }
}

/// # Extensions
///
/// An *extension* is a value that one crate offers to another through the registry, so that the
/// second need not depend on the first. A job dispatcher reaches the runtime in this way.
impl Registry {
    /// Keeps an extension, in place of any earlier one of the same type.
    pub fn register_extension<T: Any + Send + Sync>(&mut self, value: T) -> &mut Self {
        let extensions = &mut self.registrations.extensions;
        extensions.insert(TypeId::of::<T>(), Arc::new(value));
        self
    }

    /// Returns the extension of this type, if one is registered.
    pub fn extension<T: Any>(&self) -> Option<&T> {
        let extensions = &self.registrations.extensions;
        extensions.get(&TypeId::of::<T>())?.downcast_ref()
    }
}
