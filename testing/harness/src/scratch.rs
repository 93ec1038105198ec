//! A project in a temporary folder: its files, its clock, and opening it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::Clock;
use plimsoll_runtime::{Project, Registry};
use plimsoll_store::Store;
use tempfile::TempDir;

use crate::clock::SimulatedClock;

/// A project in a temporary folder, which is deleted when this is dropped.
///
/// Each method that needs the project loads its files afresh, as a new process would. Methods that
/// only change something return `&Self`, so that calls can be chained.
pub struct Scratch {
    folder: TempDir,
    clock: Arc<SimulatedClock>,
    registry: fn() -> Registry,
}

/// A loaded project, with a new connection to its store.
pub struct Opened {
    /// The project as its files now have it.
    pub project: Arc<Project>,
    /// The project's store.
    pub store: Arc<dyn Store>,
    /// The project's simulated clock.
    pub clock: Arc<dyn Clock>,
}

/// The Turtle prefixes that [`Scratch::rules`] declares. `:` is the project's namespace.
pub const PREFIXES: &str = "@prefix : <urn:t:> . \
    @prefix sh: <http://www.w3.org/ns/shacl#> . \
    @prefix xsd: <http://www.w3.org/2001/XMLSchema#> . \
    @prefix dqs: <http://purl.org/cognite/dqs#> . \
    @prefix dq: <http://purl.org/cognite/cdf_dq/DataQuality/> .\n";

/// Returns a registry of the built-in handlers, other than those for Cognite Data Fusion.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    plimsoll_connectors::register(&mut registry);
    plimsoll_quality::register(&mut registry);
    plimsoll_sql::register(&mut registry);
    registry
}

impl Scratch {
    /// Makes a project of these [nodes](Self::nodes), whose handlers are those of [`registry`].
    pub fn new(nodes: &str) -> Self {
        // The space and the brackets catch code that takes the folder's name for a glob.
        let folder = tempfile::Builder::new().prefix("a [project]").tempdir();
        let scratch = Self {
            folder: folder.unwrap(),
            clock: Arc::default(),
            registry,
        };
        scratch.nodes(nodes);
        scratch
    }

    /// Has the project take its handlers from another registry.
    #[must_use]
    pub fn with_registry(self, registry: fn() -> Registry) -> Self {
        Self { registry, ..self }
    }

    /// Writes the project file, with one node for each line of `nodes`.
    ///
    /// The project is named `t`, its namespace is `urn:t:`, and its nodes start on line 4.
    pub fn nodes(&self, nodes: &str) -> &Self {
        let mut text = String::from("name: t\nnamespace: 'urn:t:'\nnodes:\n");
        for line in nodes.trim().lines() {
            text += &format!("  {}\n", line.trim());
        }
        self.write("plimsoll.yaml", text)
    }

    /// Writes `rules.ttl`, with [`PREFIXES`] before the text.
    pub fn rules(&self, turtle: &str) -> &Self {
        self.write("rules.ttl", format!("{PREFIXES}{turtle}"))
    }

    /// Returns the project's folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Returns the path of a file in the project's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Returns the text of a file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Creates or overwrites a file.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Adds a line to the end of a file.
    pub fn append(&self, name: &str, line: &str) -> &Self {
        self.write(name, format!("{}{line}\n", self.read(name)))
    }

    /// Replaces every `from` in a file, which must have at least one.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no `{from}`");
        self.write(name, text.replace(from, to))
    }

    /// Renames a file.
    pub fn rename_file(&self, from: &str, to: &str) -> &Self {
        fs::rename(self.path(from), self.path(to)).unwrap();
        self
    }

    /// Deletes a file.
    pub fn remove_file(&self, name: &str) -> &Self {
        fs::remove_file(self.path(name)).unwrap();
        self
    }

    /// Returns the project's clock, which starts at the beginning of 1970.
    pub fn clock(&self) -> Arc<dyn Clock> {
        self.clock.clone()
    }

    /// Moves the clock on. No real time passes.
    pub fn wait(&self, seconds: i64) -> &Self {
        self.clock.advance(seconds);
        self
    }

    /// Sets the clock to a time such as `2026-03-29T08:00:00Z`.
    pub fn set_clock(&self, time: &str) -> &Self {
        self.clock.set(time.parse().unwrap());
        self
    }

    /// Loads the project.
    pub fn project(&self) -> Arc<Project> {
        Arc::new(Project::load(self.folder(), &(self.registry)()).unwrap())
    }

    /// Opens a new connection to the project's store.
    pub fn store(&self) -> Arc<dyn Store> {
        self.open().store
    }

    /// Loads the project, and opens its store.
    pub fn open(&self) -> Opened {
        let project = self.project();
        let store = project.open_store(self.clock()).unwrap();
        Opened {
            project,
            store,
            clock: self.clock(),
        }
    }

    /// Returns why the project cannot be loaded, as `LINE: CAUSE`.
    #[track_caller]
    pub fn load_error(&self) -> String {
        let Err(error) = Project::load(self.folder(), &(self.registry)()) else {
            panic!("the project was loaded");
        };
        format!("{}: {}", error.line.unwrap(), error.cause)
    }
}
