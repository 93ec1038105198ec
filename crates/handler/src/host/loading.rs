//! What a host supplies while it loads a project file: the parts of a [`Setup`](crate::Setup) and
//! of an [`Expansion`](crate::Expansion).
//!
//! The *host* is the code that loads a project and runs its handlers. An *expansion* is a top-level
//! section of the project file that stands for whole nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_invalidation::Zone;

use super::Section;
use super::yaml::{Variables, Yaml};
use crate::{Handler, Registry};

/// The files and variables that a project is loaded from.
///
/// The host remembers all that is read, so that every job sees the same project and an edit is
/// noticed.
pub trait ProjectFiles {
    /// Reads a file, or returns the content that it had when it was first read.
    ///
    /// # Errors
    /// Fails if the file cannot be read, or is too large.
    fn read(&self, path: &Path) -> io::Result<Arc<[u8]>>;

    /// Returns the paths of the YAML files in a folder, in order.
    ///
    /// # Errors
    /// Fails if the folder cannot be listed.
    fn yaml_files(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;

    /// Sets the content that [`read`](Self::read) returns for a file.
    fn replace(&self, path: &Path, content: &[u8]);

    /// Notes that the project must be loaded again when this file changes.
    fn watch(&self, path: &Path);

    /// Returns the value of an environment variable that the project has used.
    fn used_variable(&self, name: &str) -> Option<String>;
}

/// The content of a [`Setup`](crate::Setup), which is made from it with `From`.
#[derive(Clone, Copy)]
pub struct SetupParts<'a> {
    /// The node's name.
    pub name: &'a str,
    /// The handler's options.
    pub options: &'a Yaml,
    /// The node's time zone.
    pub zone: &'a Zone,
    /// The file that declares the node.
    pub file: &'a Path,
    /// The folder that the paths in the options are relative to.
    pub folder: &'a Path,
    /// The start of the project's IRIs.
    pub namespace: &'a str,
    /// The names of all of the project's nodes.
    pub nodes: &'a BTreeSet<&'a str>,
    /// The project's registered sections, by their top-level keys.
    pub sections: &'a BTreeMap<String, Section>,
    /// Reads the files that the options name.
    pub files: &'a dyn ProjectFiles,
    /// The registry that the project is loaded with.
    pub registry: &'a Registry,
}

/// The content of an [`Expansion`](crate::Expansion), which is made from it with `From`.
pub struct ExpansionParts<'a> {
    /// The project file.
    pub file: &'a Path,
    /// The section that is to be expanded.
    pub section: &'a Yaml,
    /// The start of the project's IRIs.
    pub namespace: &'a str,
    /// Reads the files that the section names.
    pub files: &'a dyn ProjectFiles,
    /// Looks up an environment variable, and notes that the project uses it.
    pub variables: Variables<'a>,
    /// Receives the nodes that the section stands for.
    pub nodes: &'a mut Vec<ExtraNode>,
    /// Receives the expansion's warnings.
    pub warnings: &'a mut Vec<String>,
}

/// A node that is not written under `nodes` in the project file, but comes from an expansion or
/// from a file in a registered folder.
pub struct ExtraNode {
    /// The node's name.
    pub name: String,
    /// The file that errors about the node point to.
    pub file: PathBuf,
    /// The node's keys, as they would be written under `nodes`.
    pub node: Yaml,
    /// The node's kind and its ready-made handler, if its keys do not name a kind.
    pub handler: Option<(String, Arc<dyn Handler>)>,
}
