use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::JobError;
use plimsoll_invalidation::Zone;
use serde::de::DeserializeOwned;

use crate::dispatch::Dispatcher;
use crate::project::{Gatherer, decode};
use crate::resources::Releaser;
use crate::yaml::{Fault, Yaml};
use crate::{Expansion, Handler, Project, ProjectError, Resource};

pub(crate) type Factory =
    dyn Fn(&Setup<'_>) -> Result<Arc<dyn Handler>, ProjectError> + Send + Sync;

type Connector = dyn Fn(&Project) -> Option<Arc<dyn Dispatcher>> + Send + Sync;
type Expander = dyn Fn(&mut Expansion<'_>) -> Result<Section, ProjectError> + Send + Sync;
type Reader = fn(&Yaml) -> Result<Section, Fault>;
pub(crate) type Section = Box<dyn Any + Send + Sync>;

/// The kinds of handler that a project file may use, each under its key.
#[derive(Clone, Default)]
pub struct Registry {
    pub(crate) factories: BTreeMap<String, Arc<Factory>>,
    pub(crate) sections: BTreeMap<String, Reader>,
    pub(crate) folders: BTreeMap<String, String>,
    pub(crate) expansions: BTreeMap<String, Arc<Expander>>,
    pub(crate) dispatcher: Option<Arc<Connector>>,
    pub(crate) releasers: BTreeMap<String, Releaser>,
}

impl Registry {
    /// A registry with no handlers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes a handler with `factory` for each node that has the key `kind`. It replaces any before it.
    pub fn register<H: Handler>(
        &mut self,
        kind: &str,
        factory: impl Fn(&Setup<'_>) -> Result<H, ProjectError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.factories.insert(
            kind.into(),
            Arc::new(move |setup| Ok(Arc::new(factory(setup)?))),
        );
        self
    }

    /// As [`register`](Self::register), where the options decide the handler's type.
    pub fn register_any(
        &mut self,
        kind: &str,
        factory: impl Fn(&Setup<'_>) -> Result<Arc<dyn Handler>, ProjectError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.factories.insert(kind.into(), Arc::new(factory));
        self
    }

    /// Has `release` give back each [resource](Resource) of this kind that its node no longer uses. It may block, and
    /// must succeed if the resource is already gone. Its error should say how to release it by hand.
    pub fn register_release(
        &mut self,
        kind: &str,
        release: fn(&Project, &Resource) -> Result<(), JobError>,
    ) -> &mut Self {
        self.releasers.insert(kind.into(), release);
        self
    }

    /// Has servers send their work through what `connect` gives for a project, if anything. It must not block.
    pub fn register_dispatcher(
        &mut self,
        connect: impl Fn(&Project) -> Option<Arc<dyn Dispatcher>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.dispatcher = Some(Arc::new(connect));
        self
    }

    /// Lets a project file name a folder under the top-level key `name`. Each YAML file there is a node of this `kind`:
    /// its `name`, a `description`, a `schedule` that is 06:00 daily by default, and the handler's options.
    pub fn register_folder(&mut self, name: &str, kind: &str) -> &mut Self {
        self.folders.insert(name.into(), kind.into());
        self
    }

    /// Lets a project file have the top-level key `name`, which `expand` turns into nodes. What that returns is the [section](Project::section).
    pub fn register_expansion<T: Any + Send + Sync>(
        &mut self,
        name: &str,
        expand: impl Fn(&mut Expansion<'_>) -> Result<T, ProjectError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.expansions.insert(
            name.into(),
            Arc::new(move |expansion| Ok(Box::new(expand(expansion)?))),
        );
        self
    }

    /// Lets a project file have the top-level key `name`, read as `T`, for handlers to [share](Setup::section).
    pub fn register_section<T: DeserializeOwned + Any + Send + Sync>(
        &mut self,
        name: &str,
    ) -> &mut Self {
        self.sections
            .insert(name.into(), |yaml| Ok(Box::new(yaml.read::<T>()?)));
        self
    }
}

/// What a handler is made from.
pub struct Setup<'a> {
    pub(crate) name: &'a str,
    pub(crate) file: &'a Path,
    pub(crate) folder: &'a Path,
    pub(crate) namespace: &'a str,
    pub(crate) sections: &'a BTreeMap<String, Section>,
    pub(crate) gatherer: &'a Gatherer,
    pub(crate) registry: &'a Registry,
    pub(crate) zone: &'a Zone,
    pub(crate) nodes: &'a BTreeSet<&'a str>,
    pub(crate) options: &'a Yaml,
}

impl Setup<'_> {
    /// The node's options. With `#[serde(deny_unknown_fields)]`, an unknown key names the nearest known one.
    ///
    /// # Errors
    /// If they do not fit `T`.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T, ProjectError> {
        self.options
            .read()
            .map_err(|fault| fault.in_file(self.file))
    }

    /// A [registered](Registry::register_section) section of the project file, if it has it.
    pub fn section<T: Any>(&self, name: &str) -> Option<&T> {
        self.sections.get(name)?.downcast_ref()
    }

    /// The text of an option, with `${NAME}` in place of each variable's value. A `.` leads into an option.
    pub fn written(&self, option: &str) -> Option<String> {
        let yaml = option
            .split('.')
            .try_fold(self.options, |yaml, key| yaml.get(key))?;
        // A default stands in for a variable that is not set, as it does in the option.
        let reference = |name: &str| {
            let is_empty = self
                .gatherer
                .snapshot
                .borrow()
                .variables
                .get(name)?
                .is_empty();
            Some(if is_empty {
                String::new()
            } else {
                format!("${{{name}}}")
            })
        };
        crate::yaml::expand_written(yaml.written()?, &reference)
    }

    /// The text of the option that these keys lead to, with `${NAME}` in place of the value of each variable
    /// that is named like a credential. It stays the same when one of those is renewed.
    pub fn without_credentials(&self, keys: &[&str]) -> Option<String> {
        let yaml = keys
            .iter()
            .try_fold(self.options, |yaml, key| yaml.get(key))?;
        let variable = |name: &str| {
            let value = self.gatherer.snapshot.borrow().variables.get(name)?.clone();
            let is_credential = crate::CredentialName::of(name) >= crate::CredentialName::Likely;
            Some(if is_credential && !value.is_empty() {
                format!("${{{name}}}")
            } else {
                value
            })
        };
        crate::yaml::expand_written(yaml.written()?, &variable)
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The project's namespace.
    pub fn namespace(&self) -> &str {
        self.namespace
    }

    /// A path in the project file, which is relative to that file.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    /// The content of a file that the node's logic rests on. A server loads the project again when it changes, and
    /// until that succeeds every job gets this content.
    ///
    /// # Errors
    /// If it cannot be read, or is larger than 256 MiB.
    pub fn read(&self, path: &Path) -> std::io::Result<Arc<[u8]>> {
        self.gatherer.read(path)
    }

    /// As [`read`](Self::read), of text in UTF-8, or in UTF-16 with a byte order mark. `option` names the file.
    ///
    /// # Errors
    /// If it cannot be read, or is no such text.
    pub fn read_text(&self, option: &str, path: &Path) -> Result<String, ProjectError> {
        let bytes = self
            .read(path)
            .map_err(|cause| self.error(option, format!("{}: {cause}", path.display())))?;
        decode(path, &bytes)
    }

    /// The node that a name means, in any letter case if only one fits.
    pub fn node_named(&self, name: &str) -> Option<&str> {
        self.nodes.get(name).copied().or_else(|| {
            let mut alike = self
                .nodes
                .iter()
                .copied()
                .filter(|own| own.eq_ignore_ascii_case(name));
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    /// A query, as a view that the registry's `model` makes of it. The node must read what that does. `option` holds it.
    ///
    /// # Errors
    /// If there is no such handler, or the query cannot run whatever its tables hold.
    pub fn query(&self, option: &str, sql: &str) -> Result<Arc<dyn Handler>, ProjectError> {
        let factory = self
            .registry
            .factories
            .get("model")
            .ok_or_else(|| self.error(option, "this program has no SQL"))?;
        let place = self.options.at(option.split('.'));
        let handler = factory(&Setup {
            options: &Yaml::map([
                ("sql", place.with_text(sql)),
                ("view", place.with_text("true")),
            ]),
            ..*self
        })?;
        // It names its own place.
        let refusal = handler.describe().fault.map(|cause| {
            self.error(
                option,
                cause
                    .strip_prefix(&self.error(option, "").to_string())
                    .unwrap_or(&cause),
            )
        });
        refusal.map_or(Ok(handler), Err)
    }

    /// Has a server load the project again when this file changes.
    pub fn watch(&self, path: &Path) {
        self.gatherer.watch(path);
    }

    /// The node's time zone.
    pub fn zone(&self) -> &Zone {
        self.zone
    }

    /// An error at the line of one of the node's options. A `.` leads into an option, and a number into a list.
    pub fn error(&self, option: &str, cause: impl ToString) -> ProjectError {
        self.options
            .fault_at(&Vec::from_iter(option.split('.')), cause.to_string())
            .in_file(self.file)
    }
}
