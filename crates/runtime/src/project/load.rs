//! Loads a [`Project`] from a file, from text, or from the snapshot that a child process is sent.
//!
//! Most nodes are written under `nodes`. The others are *extra nodes*: each comes from a file in a
//! registered folder, or from an *expansion*, which is a section that stands for whole nodes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use plimsoll_handler::host::yaml::{Variables, Yaml, YamlError};
use plimsoll_handler::host::{ExpansionParts, ExtraNode, Section, SetupParts, registrations};
use plimsoll_handler::{Expansion, Handler, ProjectError, Registry, resolve_path};
use plimsoll_invalidation::Zone;
use serde_json::json;

use super::snapshot::{RecordingReader, Snapshot};
use super::syntax::{self, DeclaredNode, Header};
use super::wiring::{self, Locator};
use super::{Project, StoreLocation};

const FILE_NAME: &str = "plimsoll.yaml";

/// # Loading
impl Project {
    /// Reads a project file, or the `plimsoll.yaml` in a folder. Each `${VARIABLE}` comes from the
    /// environment.
    ///
    /// # Errors
    /// Fails if the file, or a file of rules that it names, is missing or wrong. A node that
    /// cannot be connected is not an error: it is paused.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self, ProjectError> {
        Self::load_through(path.as_ref(), registry, &RecordingReader::default())
    }

    /// Loads a project from text, as if that were the content of `file`. `variables` stands in for
    /// the environment.
    ///
    /// # Errors
    /// Fails as [`load`](Self::load) does.
    pub fn parse(
        file: &Path,
        text: &str,
        registry: &Registry,
        variables: Variables<'_>,
    ) -> Result<Self, ProjectError> {
        build(file, text, registry, variables, &RecordingReader::default())
    }

    /// Returns a project with no nodes, and the store and account that a server last loaded from
    /// this file. It lets an operator reach the jobs while the file is broken.
    ///
    /// Returns `None` if no server has left a readable note of them.
    pub fn as_last_served(path: impl AsRef<Path>) -> Option<Self> {
        let note_path = served_note_path(&project_file_path(path.as_ref()));
        let note = fs::read_to_string(&note_path).ok()?;
        Self::parse(&note_path, &note, &Registry::new(), &|_| None).ok()
    }

    /// Writes the note that [`as_last_served`](Self::as_last_served) reads.
    pub(crate) fn note_as_served(&self) -> io::Result<()> {
        // The URL of a PostgreSQL store may have a password, so it is never written down.
        let StoreLocation::File(store) = &self.store else {
            return Ok(());
        };
        let note = json!({
            "name": self.account,
            "store": resolve_path(store).to_string_lossy(),
            "nodes": {},
        });

        let note_path = served_note_path(&self.snapshot.file);
        if let Some(folder) = note_path.parent() {
            plimsoll_store::create_private_folder(folder)?;
        }
        fs::write(note_path, note.to_string())
    }

    /// Like [`load`](Self::load), for a caller who wants to know which files were read.
    pub(super) fn load_through(
        path: &Path,
        registry: &Registry,
        reader: &RecordingReader,
    ) -> Result<Self, ProjectError> {
        let file = project_file_path(path);
        let text = reader.read_text(&file)?;
        build(&file, &text, registry, &|name| env::var(name).ok(), reader)
    }

    /// Loads the project that a snapshot was taken of, whatever has been edited since.
    pub(crate) fn restore(snapshot: &Snapshot, registry: &Registry) -> Result<Self, ProjectError> {
        let reader = RecordingReader::replaying(snapshot.clone());
        let variables = |name: &str| snapshot.variables.get(name).cloned();
        build(
            &snapshot.file,
            &snapshot.text,
            registry,
            &variables,
            &reader,
        )
    }
}

/// Returns whether a node may have this name, which takes letters, digits, `_` and `-`.
pub fn is_node_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "_-".contains(character);
    !name.is_empty() && name.chars().all(is_allowed)
}

fn build(
    file: &Path,
    text: &str,
    registry: &Registry,
    variables: Variables<'_>,
    reader: &RecordingReader,
) -> Result<Project, ProjectError> {
    let in_file = |error: YamlError| error.in_file(file);
    let variables = |name: &str| reader.record_variable(name, variables);
    let root = Yaml::parse(text, &variables).map_err(in_file)?;
    let mut sections = syntax::read_sections(&root, registry).map_err(in_file)?;
    let header: Header = root.read().map_err(in_file)?;
    let namespace = header.namespace(&root).map_err(in_file)?;
    let store = header.store_location(&root, file).map_err(in_file)?;

    let loader = Loader {
        file,
        root: &root,
        namespace: &namespace,
        registry,
        reader,
        variables: &variables,
    };
    let mut extra_nodes = syntax::read_folders(&root, file, registry, reader, &variables)?;
    let warnings = loader.expand(&mut sections, &mut extra_nodes)?;
    let mut nodes = loader.declare_nodes(&sections, &extra_nodes)?;

    // Only once every handler is made is it known which variables, and so which secrets, are used.
    let snapshot = reader.take_snapshot(file, text);
    for node in &mut nodes {
        if let Some(error) = &mut node.traits.logic.error {
            *error = snapshot.redact(error);
        }
    }
    let warnings = warnings.iter().map(|text| snapshot.redact(text)).collect();

    let tables = wiring::tables(&nodes);
    let locator = Locator {
        file,
        root: &root,
        extra_nodes: &extra_nodes,
    };
    let dag = wiring::connect(&mut nodes, &tables, locator)?;

    let has_default_state = header.store.is_none() && header.account.is_none();
    let nodes = nodes.into_iter().map(|node| (node.name.clone(), node));
    Ok(Project {
        account: header.account.unwrap_or_else(|| header.name.clone()),
        name: header.name,
        store,
        has_store_to_itself: has_default_state && file.ends_with(FILE_NAME),
        shares_account: false,
        dag: Arc::new(dag),
        nodes: nodes.collect(),
        tables,
        sections,
        warnings,
        retention: header.retention,
        workers: header.workers,
        snapshot,
        releasers: registrations(registry).releasers.clone(),
    })
}

/// What the steps that make a project's nodes have in common.
struct Loader<'a> {
    file: &'a Path,
    root: &'a Yaml,
    namespace: &'a str,
    registry: &'a Registry,
    reader: &'a RecordingReader,
    variables: Variables<'a>,
}

/// A node whose keys have not been read yet.
struct NodeEntry<'a> {
    name: &'a str,
    /// The file that the node is written in.
    file: &'a Path,
    yaml: &'a Yaml,
    /// The kind and the handler, if an expansion has made the handler already.
    ready_handler: Option<&'a (String, Arc<dyn Handler>)>,
}

impl Loader<'_> {
    /// Runs each expansion whose section the file has. Returns their warnings.
    fn expand(
        &self,
        sections: &mut BTreeMap<String, Section>,
        extra_nodes: &mut Vec<ExtraNode>,
    ) -> Result<Vec<String>, ProjectError> {
        let mut warnings = Vec::new();
        for (key, expand) in &registrations(self.registry).expansions {
            let Some(section) = self.root.get(key) else {
                continue;
            };
            let mut expansion = Expansion::from(ExpansionParts {
                file: self.file,
                section,
                namespace: self.namespace,
                files: self.reader,
                variables: self.variables,
                nodes: extra_nodes,
                warnings: &mut warnings,
            });
            sections.insert(key.clone(), expand(&mut expansion)?);
        }
        Ok(warnings)
    }

    /// Reads every node's keys, and makes its handler.
    fn declare_nodes(
        &self,
        sections: &BTreeMap<String, Section>,
        extra_nodes: &[ExtraNode],
    ) -> Result<Vec<DeclaredNode>, ProjectError> {
        let entries = self.node_entries(extra_nodes)?;
        let all_names: BTreeSet<&str> = entries.iter().map(|entry| entry.name).collect();
        let project_folder = self.file.parent().unwrap_or(Path::new(""));

        let mut used_names = HashSet::new();
        let mut nodes = Vec::new();
        for entry in entries {
            let name = entry.name;
            if !used_names.insert(name) {
                let message = format!("two nodes would be named `{name}`; rename one");
                return Err(self.error_at(&["nodes", name], message));
            }
            self.validate_node_name(name)?;

            let parts = SetupParts {
                name,
                file: entry.file,
                folder: entry.file.parent().unwrap_or(project_folder),
                namespace: self.namespace,
                sections,
                files: self.reader,
                registry: self.registry,
                zone: &Zone::default(),
                nodes: &all_names,
                options: entry.yaml,
            };
            nodes.push(DeclaredNode::read(parts, entry.ready_handler)?);
        }
        Ok(nodes)
    }

    /// Lists the nodes under `nodes`, and then the extra ones.
    fn node_entries<'a>(
        &'a self,
        extra_nodes: &'a [ExtraNode],
    ) -> Result<Vec<NodeEntry<'a>>, ProjectError> {
        let mut entries = Vec::new();
        if let Some(nodes) = self.root.get("nodes") {
            for (key, yaml) in nodes.entries().map_err(|error| error.in_file(self.file))? {
                entries.push(NodeEntry {
                    name: key.text().unwrap_or_default(),
                    file: self.file,
                    yaml,
                    ready_handler: None,
                });
            }
        } else if extra_nodes.is_empty() && !self.has_expansion() {
            return Err(self.error_at(&[], "the key `nodes` is missing".into()));
        }

        for extra in extra_nodes {
            entries.push(NodeEntry {
                name: &extra.name,
                file: &extra.file,
                yaml: &extra.node,
                ready_handler: extra.handler.as_ref(),
            });
        }
        Ok(entries)
    }

    fn has_expansion(&self) -> bool {
        let mut keys = registrations(self.registry).expansions.keys();
        keys.any(|key| self.root.get(key).is_some())
    }

    fn validate_node_name(&self, name: &str) -> Result<(), ProjectError> {
        if is_node_name(name) {
            return Ok(());
        }
        let message = if name.contains('/') {
            format!("`{name}` would write another account's data, and accounts share nothing")
        } else {
            format!("`{name}` cannot name a node: use letters, digits, `_` and `-`")
        };
        Err(self.error_at(&["nodes", name], message))
    }

    fn error_at(&self, keys: &[&str], message: String) -> ProjectError {
        self.root.error_at(keys, message).in_file(self.file)
    }
}

/// Returns the project file that a path stands for, without a leading `./`.
fn project_file_path(path: &Path) -> PathBuf {
    let file = if path.is_dir() {
        path.join(FILE_NAME)
    } else {
        path.into()
    };
    file.strip_prefix(".").unwrap_or(&file).into()
}

/// Returns where a server notes the store and the account of this project file.
fn served_note_path(file: &Path) -> PathBuf {
    file.with_file_name(".plimsoll")
        .join(file.file_name().unwrap_or_default())
        .with_added_extension("served")
}
