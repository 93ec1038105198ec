//! Reads `plimsoll.yaml`.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use plimsoll_contract::{Clock, Digest, Parsed};
use plimsoll_graph::{Dag, Gate, OnFailure, Tolerance};
use plimsoll_store::{Retention, SqliteStore, Store, StoreError};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::registry::Section;
use crate::wiring::{self, Declared};
use crate::yaml::{Fault, Variables, Yaml};
use crate::{Handler, Product, Registry, Setup, Table, suggestion};

const FILE_NAME: &str = "plimsoll.yaml";
const MAX_BYTES: u64 = 16 << 20;

/// A project file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ProjectError {
    /// The project file.
    pub file: PathBuf,
    /// The line, from 1, if the fault has one.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for ProjectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.cause)
    }
}

/// A project file, with a handler made for each node and the graph inferred from them.
pub struct Project {
    name: String,
    account: String,
    store: PathBuf,
    dag: Dag,
    nodes: HashMap<String, Declared>,
    tables: BTreeMap<String, Table>,
    sections: BTreeMap<String, Section>,
    retention: Retention,
}

const HEADER_KEYS: [&str; 6] = ["name", "account", "namespace", "store", "retention", "nodes"];

#[derive(Deserialize)]
struct Header {
    name: String,
    account: Option<String>,
    namespace: Option<String>,
    store: Option<String>,
    #[serde(default)]
    retention: Retention,
    #[serde(rename = "nodes")]
    _nodes: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InputOptions {
    /// Not an `Option`: a `gate:` whose body was lost must be an error, not an open door.
    #[serde(default, deserialize_with = "present")]
    gate: Option<GateOptions>,
}

fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<GateOptions>, D::Error> {
    GateOptions::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateOptions {
    check: String,
    #[serde(default)]
    on_failure: Mode,
    tolerate: Option<Parsed<Tolerance>>,
}

impl GateOptions {
    fn into_gate(self) -> Result<Gate, String> {
        let mut gate = match (self.on_failure, self.tolerate) {
            (Mode::Block, _) => Gate::new(self.check, OnFailure::Block),
            (_, Some(_)) => return Err("only a gate with `on_failure: block` can tolerate failures".into()),
            (Mode::Quarantine, _) => Gate::new(self.check, OnFailure::Quarantine),
            (Mode::Warn, _) => Gate::new(self.check, OnFailure::Warn),
        };
        gate.tolerance = self.tolerate.map_or(gate.tolerance, |tolerance| tolerance.0);
        Ok(gate)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Block,
    Quarantine,
    Warn,
}

impl Project {
    /// Reads a project file, or the `plimsoll.yaml` of a folder. `${VAR}` comes from the environment.
    ///
    /// # Errors
    /// If the file, or a file of rules that it names, is missing or wrong.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self, ProjectError> {
        let path = path.as_ref();
        let file = if path.is_dir() { path.join(FILE_NAME) } else { path.into() };
        let file = file.strip_prefix(".").unwrap_or(&file);
        Self::parse(file, &read_text(file)?, registry, &|name| env::var(name).ok())
    }

    /// Makes a project of text that stands for `file`, with `variables` for the environment.
    ///
    /// # Errors
    /// If the text, or a file of rules that it names, is wrong.
    pub fn parse(
        file: &Path,
        text: &str,
        registry: &Registry,
        variables: Variables<'_>,
    ) -> Result<Self, ProjectError> {
        let root = Yaml::parse(text, variables).map_err(|fault| fault.in_file(file))?;
        let sections = read_sections(&root, registry).map_err(|fault| fault.in_file(file))?;
        let header: Header = root.read().map_err(|fault| fault.in_file(file))?;
        let error = |keys: &[&str], cause: String| root.fault_at(keys, cause).in_file(file);
        let folder = file.parent().unwrap_or(Path::new(""));

        let slug = header.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let namespace = header.namespace.unwrap_or_else(|| format!("urn:plimsoll:{slug}:"));
        let is_iri =
            namespace.contains(':') && !namespace.contains(|c: char| c <= ' ' || "<>\"{}|^`\\".contains(c));
        if !is_iri || !namespace.ends_with(['/', '#', ':', '_']) {
            return Err(error(
                &["namespace"],
                "the namespace must be an IRI that ends with `/`, `#`, `:` or `_`".into(),
            ));
        }
        let store = header.store.unwrap_or_else(|| ".plimsoll/state.db".into());
        if store.contains("://") || store.is_empty() {
            return Err(error(&["store"], "the store must be the path of a SQLite file".into()));
        }

        let mut declared = Vec::new();
        for (key, node) in
            root.get("nodes").map_or(Ok(&[][..]), Yaml::entries).map_err(|fault| fault.in_file(file))?
        {
            let name = key.text().unwrap_or_default();
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') {
                return Err(error(
                    &["nodes", name],
                    format!("`{name}` cannot name a node: use letters, digits, `_` and `-`"),
                ));
            }
            declared.push(declare(
                name,
                Setup { file, folder, namespace: &namespace, sections: &sections, options: node },
                registry,
            )?);
        }
        let tables = wiring::tables(&declared);
        let dag = wiring::connect(&declared, &tables).map_err(|fault| {
            let keys: Vec<_> = ["nodes"].into_iter().chain(fault.keys.iter().map(String::as_str)).collect();
            error(&keys, fault.cause)
        })?;
        let nodes = declared.into_iter().map(|node| (node.name.clone(), node)).collect();
        let account = header.account.unwrap_or_else(|| header.name.clone());
        Ok(Self {
            name: header.name,
            account,
            store: folder.join(store),
            dag,
            nodes,
            tables,
            sections,
            retention: header.retention,
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its graph.
    pub fn dag(&self) -> &Dag {
        &self.dag
    }

    /// The key that names a node's handler, such as `source`.
    pub fn kind(&self, node: &str) -> Option<&str> {
        Some(&self.nodes.get(node)?.kind)
    }

    /// What a node's dataset holds.
    pub fn product(&self, node: &str) -> Option<&Product> {
        Some(&self.nodes.get(node)?.description.product)
    }

    /// Its tables, by name.
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        &self.tables
    }

    /// A node's handler, if it is of this type.
    pub fn handler_as<H: Handler>(&self, node: &str) -> Option<&H> {
        (&*self.nodes.get(node)?.handler as &dyn Any).downcast_ref()
    }

    /// A [registered](Registry::register_section) section, if the file has it.
    pub fn section<T: Any>(&self, name: &str) -> Option<&T> {
        self.sections.get(name)?.downcast_ref()
    }

    /// Whether its store has been made.
    pub fn has_store(&self) -> bool {
        self.store.exists()
    }

    /// Opens the project's account in its store, which is made if it is missing.
    ///
    /// # Errors
    /// If the store cannot be opened.
    pub fn open_store(&self, clock: Arc<dyn Clock>) -> Result<Arc<dyn Store>, StoreError> {
        Ok(Arc::new(SqliteStore::open(&self.store, &self.account, clock)?.with_retention(self.retention)))
    }

    pub(crate) fn handler(&self, node: &str) -> Option<Arc<dyn Handler>> {
        Some(Arc::clone(&self.nodes.get(node)?.handler))
    }
}

/// Refuses unknown top-level keys too.
fn read_sections(root: &Yaml, registry: &Registry) -> Result<BTreeMap<String, Section>, Fault> {
    let mut sections = BTreeMap::new();
    for (key, section) in root.entries()? {
        let key = key.text().unwrap_or_default();
        if let Some(read) = registry.sections.get(key) {
            sections.insert(key.into(), read(section)?);
        } else if !HEADER_KEYS.contains(&key) {
            let known = HEADER_KEYS.into_iter().chain(registry.sections.keys().map(String::as_str));
            return Err(root.fault_at(&[key], format!("unknown key `{key}`; {}", suggestion(key, known))));
        }
    }
    Ok(sections)
}

/// `setup.options` is the whole node.
fn declare(name: &str, setup: Setup<'_>, registry: &Registry) -> Result<Declared, ProjectError> {
    let (node, mut found) = (setup.options, None::<(&str, _, _)>);
    for (key, options) in node.entries().map_err(|fault| fault.in_file(setup.file))? {
        let key = key.text().unwrap_or_default();
        match (registry.factories.get(key), found) {
            _ if key == "inputs" => {}
            (Some(factory), None) => found = Some((key, factory, options)),
            (Some(_), Some((first, ..))) => {
                return Err(setup.error(key, format!("`{name}` cannot be both a {first} and a {key}")));
            }
            (None, _) => {
                let known = registry.factories.keys().map(String::as_str).chain(["inputs"]);
                return Err(setup.error(key, format!("unknown key `{key}`; {}", suggestion(key, known))));
            }
        }
    }
    let kinds = || Vec::from_iter(registry.factories.keys().map(String::as_str)).join("`, `");
    let (kind, factory, options) =
        found.ok_or_else(|| setup.error("", format!("`{name}` needs one of `{}`", kinds())))?;
    let inputs: BTreeMap<String, InputOptions> = node
        .get("inputs")
        .map_or(Ok(BTreeMap::new()), Yaml::read)
        .map_err(|fault| fault.in_file(setup.file))?;
    let mut gates = BTreeMap::new();
    for (dataset, options) in inputs {
        let fault =
            |cause| node.fault_at(&["inputs", &dataset, "gate", "tolerate"], cause).in_file(setup.file);
        let gate = options.gate.map(GateOptions::into_gate).transpose().map_err(fault)?;
        gates.insert(dataset, gate);
    }
    let handler = factory(&Setup { options, ..setup })?;
    let description = handler.describe();
    Ok(Declared {
        name: name.into(),
        kind: kind.into(),
        logic: Digest::of([
            setup.namespace,
            kind,
            &options.canonical_without(&description.tuning),
            &node.get("inputs").map(Yaml::canonical).unwrap_or_default(),
            description.logic.as_str(),
        ]),
        inputs: gates,
        handler,
        description,
    })
}

/// UTF-8, or UTF-16 with a byte order mark.
fn read_text(file: &Path) -> Result<String, ProjectError> {
    let error = |line, cause: String| ProjectError { file: file.into(), line, cause };
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| error(None, cause.to_string()))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(error(None, format!("a project file is at most {} MiB", MAX_BYTES >> 20)));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text = String::from_utf16(&Vec::from_iter(pairs.iter().map(|&pair| unit(pair))))
            .ok()
            .filter(|_| odd.is_empty());
        text.ok_or_else(|| error(None, "the UTF-16 text is damaged or cut off".into()))
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes)?,
        _ => str::from_utf8(&bytes).map(String::from).map_err(|cause| {
            let line = bytes[..cause.valid_up_to()].split(|&byte| byte == b'\n').count();
            error(Some(line), "this line is not UTF-8; save the file as UTF-8".into())
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}
