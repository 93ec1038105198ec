//! Reads `plimsoll.yaml`.

mod bypass;
mod edges;
mod folders;
mod for_handlers;
mod home;
mod inputs;
mod live;
mod node;
mod settings;
mod snapshot;
mod topics;
mod views;
mod wiring;

use std::any::Any;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use home::Home;
pub use live::LiveProject;
use node::Declared;
use plimsoll_contract::{Clock, Digest, Lineage, NodeSignature, Revision};
use plimsoll_graph::{Dag, Input};
use plimsoll_handler::host::yaml::{Variables, Yaml, YamlError};
use plimsoll_handler::host::{ExpansionParts, Releaser, Section, SetupParts, registrations};
use plimsoll_handler::{Expansion, Topic, resolve};
use plimsoll_invalidation::Zone;
use plimsoll_store::{Retention, Store, StoreError};
use serde::Deserialize;
pub(crate) use settings::{Limits, Workers};
pub use snapshot::read_yaml;
pub(crate) use snapshot::{Gatherer, Snapshot};

use crate::{Handler, Product, ProjectError, Registry, Table, departures, suggestion};

const FILE_NAME: &str = "plimsoll.yaml";
const HEADER_KEYS: [&str; 7] = [
    "name",
    "account",
    "namespace",
    "store",
    "retention",
    "workers",
    "nodes",
];

/// A project file, with a handler made for each node and the graph inferred from them.
pub struct Project {
    name: String,
    account: String,
    store: Home,
    /// Whether it names neither its store nor its account, and no other project is likely to share that store.
    has_store_to_itself: bool,
    /// Whether its account also has the nodes of other projects.
    pub(crate) shares_account: bool,
    dag: Arc<Dag>,
    nodes: HashMap<String, Declared>,
    tables: BTreeMap<String, Table>,
    sections: BTreeMap<String, Section>,
    warnings: Vec<String>,
    retention: Retention,
    pub(crate) workers: Workers,
    pub(crate) snapshot: Snapshot,
    pub(crate) releasers: BTreeMap<String, Releaser>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    account: Option<String>,
    namespace: Option<String>,
    store: Option<String>,
    #[serde(default)]
    retention: Retention,
    #[serde(default)]
    workers: Workers,
}

impl Project {
    /// Reads a project file, or the `plimsoll.yaml` of a folder. `${VAR}` comes from the environment.
    ///
    /// # Errors
    /// If the file, or a file of rules that it names, is missing or wrong. A node that cannot be connected is no error:
    /// it is paused.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self, ProjectError> {
        Self::gather(path.as_ref(), registry, &Gatherer::default())
    }

    /// Makes a project of text that stands for `file`, with `variables` for the environment.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn parse(
        file: &Path,
        text: &str,
        registry: &Registry,
        variables: Variables<'_>,
    ) -> Result<Self, ProjectError> {
        Self::build(file, text, registry, variables, &Gatherer::default())
    }

    /// An empty project with the store and account that a server last had from this file. It lets an operator reach the
    /// jobs while the file is broken.
    pub fn as_last_served(path: impl AsRef<Path>) -> Option<Self> {
        let note = served_note(&file_at(path.as_ref()));
        Self::parse(
            &note,
            &std::fs::read_to_string(&note).ok()?,
            &Registry::new(),
            &|_| None,
        )
        .ok()
    }

    pub(crate) fn note_as_served(&self) -> std::io::Result<()> {
        // A URL may have a password.
        let Home::File(store) = &self.store else {
            return Ok(());
        };
        let (note, store, account) = (
            served_note(&self.snapshot.file),
            resolve(store),
            &self.account,
        );
        note.parent()
            .map_or(Ok(()), plimsoll_store::create_private_folder)?;
        std::fs::write(
            note,
            serde_json::json!({ "name": account, "store": store.to_string_lossy(), "nodes": {} })
                .to_string(),
        )
    }

    fn gather(path: &Path, registry: &Registry, gatherer: &Gatherer) -> Result<Self, ProjectError> {
        let file = &file_at(path);
        Self::build(
            file,
            &gatherer.read_text(file)?,
            registry,
            &|name| env::var(name).ok(),
            gatherer,
        )
    }

    pub(crate) fn restore(snapshot: &Snapshot, registry: &Registry) -> Result<Self, ProjectError> {
        let gatherer = Gatherer {
            snapshot: snapshot.clone().into(),
            ..Gatherer::default()
        };
        Self::build(
            &snapshot.file,
            &snapshot.text,
            registry,
            &|name| snapshot.variables.get(name).cloned(),
            &gatherer,
        )
    }

    fn build(
        file: &Path,
        text: &str,
        registry: &Registry,
        variables: Variables<'_>,
        gatherer: &Gatherer,
    ) -> Result<Self, ProjectError> {
        let recorded_variables = |name: &str| gatherer.variable(name, variables);
        let root = Yaml::parse(text, &recorded_variables).map_err(|fault| fault.in_file(file))?;
        let mut sections = read_sections(&root, registry).map_err(|fault| fault.in_file(file))?;
        let header: Header = root.read().map_err(|fault| fault.in_file(file))?;
        let error = |keys: &[&str], cause: String| root.error_at(keys, cause).in_file(file);
        let folder = file.parent().unwrap_or(Path::new(""));

        let slug = header
            .name
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let namespace = header
            .namespace
            .unwrap_or_else(|| format!("urn:plimsoll:{slug}:"));
        let is_iri = namespace.contains(':')
            && !namespace.contains(|c: char| c <= ' ' || "<>\"{}|^`\\".contains(c));
        if !is_iri || !namespace.ends_with(['/', '#', ':', '_']) {
            return Err(error(
                &["namespace"],
                "the namespace must be an IRI that ends with `/`, `#`, `:` or `_`".into(),
            ));
        }
        let store = Home::parse(
            header.store.as_deref().unwrap_or(".plimsoll/state.db"),
            folder,
        )
        .map_err(|cause| error(&["store"], cause))?;

        let (mut filed, mut warnings) = (
            folders::read(&root, file, registry, gatherer, variables)?,
            Vec::new(),
        );
        for (key, expand, yaml) in registrations(registry)
            .expansions
            .iter()
            .filter_map(|(key, own)| Some((key, own, root.get(key)?)))
        {
            let expansion = &mut Expansion::from(ExpansionParts {
                file,
                section: yaml,
                namespace: &namespace,
                files: gatherer,
                variables: &recorded_variables,
                nodes: &mut filed,
                warnings: &mut warnings,
            });
            sections.insert(key.clone(), expand(expansion)?);
        }
        if root.get("nodes").is_none()
            && filed.is_empty()
            && !registrations(registry)
                .expansions
                .keys()
                .any(|key| root.get(key).is_some())
        {
            return Err(error(&[], "the key `nodes` is missing".into()));
        }
        let entries = root
            .get("nodes")
            .map_or(Ok(&[][..]), Yaml::entries)
            .map_err(|fault| fault.in_file(file))?;
        let entries = entries
            .iter()
            .map(|(key, node)| (key.text().unwrap_or_default(), file, node, None));
        let entries = Vec::from_iter(entries.chain(filed.iter().map(|own| {
            (
                own.name.as_str(),
                own.file.as_path(),
                &own.node,
                own.handler.as_ref(),
            )
        })));
        let (mut declared, names) = (Vec::new(), entries.iter().map(|(name, ..)| *name).collect());
        let mut taken = HashSet::new();
        for (name, file, node, given) in entries {
            if !taken.insert(name) {
                return Err(error(
                    &["nodes", name],
                    format!("two nodes would be named `{name}`; rename one"),
                ));
            }
            if name.contains('/') {
                return Err(error(
                    &["nodes", name],
                    format!(
                        "`{name}` would write another account's data, and accounts share nothing"
                    ),
                ));
            }
            if !is_node_name(name) {
                return Err(error(
                    &["nodes", name],
                    format!("`{name}` cannot name a node: use letters, digits, `_` and `-`"),
                ));
            }

            let parts = SetupParts {
                name,
                file,
                folder: file.parent().unwrap_or(folder),
                namespace: &namespace,
                sections: &sections,
                files: gatherer,
                registry,
                zone: &Zone::default(),
                nodes: &names,
                options: node,
            };
            declared.push(node::declare(name, parts, given)?);
        }
        let (snapshot, tables) = (
            Snapshot::of(file, text, gatherer),
            wiring::tables(&declared),
        );
        for fault in declared
            .iter_mut()
            .filter_map(|node| node.description.logic.error.as_mut())
        {
            *fault = snapshot.redact(fault);
        }
        let blame = |keys: &[&str], cause| match filed
            .iter()
            .find(|own| keys.first() == Some(&own.name.as_str()))
        {
            Some(own) => own.node.error_at(&keys[1..], cause).in_file(&own.file),
            None => error(&[&["nodes"], keys].concat(), cause),
        };
        views::see_through(&mut declared, &blame)?;
        let dag = wiring::connect(&declared, &tables, &blame)?;
        edges::check(&dag, &blame)?;
        bypass::check(&declared, &dag, &blame)?;
        Ok(Self {
            shares_account: false,
            has_store_to_itself: header.store.is_none()
                && header.account.is_none()
                && file.ends_with(FILE_NAME),
            account: header.account.unwrap_or_else(|| header.name.clone()),
            name: header.name,
            store,
            dag: Arc::new(dag),
            nodes: declared
                .into_iter()
                .map(|node| (node.name.clone(), node))
                .collect(),
            tables,
            sections,
            warnings: warnings.iter().map(|own| snapshot.redact(own)).collect(),
            retention: header.retention,
            workers: header.workers,
            releasers: registrations(registry).releasers.clone(),
            snapshot,
        })
    }

    /// Says that other projects use the same account. Their nodes are then not taken to have left this one.
    pub fn sharing_account(self) -> Self {
        Self {
            shares_account: true,
            ..self
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its [expansions](Registry::register_expansion) have found that someone should look at.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Its account.
    pub fn account(&self) -> &str {
        &self.account
    }

    /// The text, with `${NAME}` for the value of each variable that it uses.
    pub fn redact(&self, text: &str) -> String {
        self.snapshot.redact(text)
    }

    /// Where a node delivers to. If that is part of a variable's value, the variable stands for it.
    pub fn target(&self, node: &str) -> Option<String> {
        let target = self.redact(self.nodes.get(node)?.description.output.target.as_ref()?);
        let secret = self
            .snapshot
            .variables
            .iter()
            .find(|(_, value)| value.to_lowercase().contains(&target.to_lowercase()));
        Some(secret.map_or(target.clone(), |(name, _)| format!("${{{name}}}")))
    }

    /// Its graph, as the file declares it. A [plan](crate::Plan) has the one with the nodes' lineage added.
    pub fn dag(&self) -> &Dag {
        &self.dag
    }

    /// Its graph, with an edge from each dataset that a node has said that it reads.
    pub(crate) fn dag_with(&self, lineage: &BTreeMap<String, Lineage>) -> Arc<Dag> {
        if lineage.is_empty() {
            return Arc::clone(&self.dag);
        }
        let mut nodes = self.dag.nodes().to_vec();
        for node in &mut nodes {
            let reads = lineage
                .get(&node.name)
                .filter(|lineage| lineage.logic == node.logic)
                .into_iter()
                .flat_map(|lineage| &lineage.reads);
            let known = node.upstream();
            let added = Vec::from_iter(
                reads
                    .filter(|&name| *name != node.name && !known.contains(name.as_str()))
                    .map(|name| Input::new(name, None)),
            );
            node.inputs.extend(added);
        }
        Arc::new(Dag::new(nodes))
    }

    /// The key that names a node's handler, such as `source`.
    pub fn kind(&self, node: &str) -> Option<&str> {
        Some(&self.nodes.get(node)?.kind)
    }

    /// What is stored of a node with each success, so that it can be told once it has left the project.
    pub(crate) fn signature(&self, node: &str) -> Option<&NodeSignature> {
        Some(&self.nodes.get(node)?.signature)
    }

    /// Whether a node reads other nodes' records.
    pub(crate) fn subscribes(&self, node: &str) -> bool {
        self.nodes
            .get(node)
            .is_some_and(|node| node.description.records.subscribes.is_some())
    }

    /// What a node's dataset holds.
    pub fn product(&self, node: &str) -> Option<&Product> {
        Some(&self.nodes.get(node)?.description.output.product)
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

    /// Where its store is.
    pub fn store(&self) -> &Home {
        &self.store
    }

    /// Whether its store has been made, or may have been.
    pub fn has_store(&self) -> bool {
        self.store.exists()
    }

    /// Opens the project's account in its store, which is made if it is missing.
    ///
    /// # Errors
    /// If the store cannot be opened, or has the project's state under an earlier name.
    pub fn open_store(&self, clock: Arc<dyn Clock>) -> Result<Arc<dyn Store>, StoreError> {
        let store = self
            .store
            .open(&self.account, Arc::clone(&clock))?
            .with_retention(self.retention);
        if self.has_store_to_itself
            && let Some(old) = store.likely_former_account(|node| self.nodes.contains_key(node))?
        {
            let states = self.store.open(&old, clock)?.nodes(Revision::default())?;
            if !states.values().all(departures::is_reproducible) {
                return Err(StoreError::RenamedProject {
                    old,
                    new: self.account.clone(),
                });
            }
        }
        Ok(Arc::new(store))
    }

    /// A node's time zone.
    pub fn zone(&self, node: &str) -> Option<&Zone> {
        Some(&self.nodes.get(node)?.zone)
    }

    /// Whether a node reads the rows that its gate holds back.
    pub fn reads_quarantine(&self, node: &str) -> bool {
        self.nodes
            .get(node)
            .is_some_and(|node| node.description.inputs.quarantine.is_some())
    }

    /// Whether a node can load the past, a part at a time.
    pub fn backfills(&self, node: &str) -> bool {
        self.nodes
            .get(node)
            .is_some_and(|node| node.description.jobs.backfills)
    }

    pub(crate) fn handler(&self, node: &str) -> Option<Arc<dyn Handler>> {
        Some(Arc::clone(&self.nodes.get(node)?.handler))
    }

    /// All that other nodes publish on the channel that a node subscribes to, if any does.
    pub fn published(&self, node: &str) -> Option<Topic> {
        topics::published(self.nodes.values(), self.nodes.get(node)?)
    }

    /// Whether a node deletes the rows that have gone from what it reads.
    pub fn tracks_deletions(&self, node: &str) -> bool {
        self.nodes
            .get(node)
            .is_none_or(|node| node.tracks_deletions)
    }

    pub(crate) fn limits(&self, node: &str) -> Limits {
        self.nodes
            .get(node)
            .map(|node| node.limits)
            .unwrap_or_default()
    }

    /// What no running process can change: its store and its account.
    pub(crate) fn home(&self) -> (Digest, &str) {
        (self.store.identity(), &self.account)
    }

    /// The folder that holds the scratch folders of a node's jobs.
    pub(crate) fn scratch(&self, node: &str) -> PathBuf {
        let mut folder = match &self.store {
            Home::File(path) => resolve(path).into_os_string(),
            Home::Postgres(_) => {
                resolve(&self.snapshot.file.with_file_name(".plimsoll/jobs")).into_os_string()
            }
        };
        folder.push("-scratch");
        Path::new(&folder).join(Digest::of([&self.account, node]).as_str())
    }
}

/// Whether a node may have this name: letters, digits, `_` and `-`.
pub fn is_node_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

/// Refuses unknown top-level keys too.
fn read_sections(root: &Yaml, registry: &Registry) -> Result<BTreeMap<String, Section>, YamlError> {
    let mut sections = BTreeMap::new();
    let known = || {
        let registered = registrations(registry)
            .sections
            .keys()
            .chain(registrations(registry).folders.keys())
            .chain(registrations(registry).expansions.keys());
        HEADER_KEYS
            .into_iter()
            .chain(registered.map(String::as_str))
    };
    for (key, section) in root.entries()? {
        let key = key.text().unwrap_or_default();
        if let Some(read) = registrations(registry).sections.get(key) {
            sections.insert(key.into(), read(section)?);
        } else if !known().any(|own| own == key) {
            if let Some(message) = registrations(registry).unavailable_sections.get(key) {
                return Err(root.error_at(&[key], message.clone()));
            }
            return Err(root.error_at(
                &[key],
                format!("unknown key `{key}`; {}", suggestion(key, known())),
            ));
        }
    }
    Ok(sections)
}

fn file_at(path: &Path) -> PathBuf {
    let file = if path.is_dir() {
        path.join(FILE_NAME)
    } else {
        path.into()
    };
    file.strip_prefix(".").unwrap_or(&file).into()
}

fn served_note(file: &Path) -> PathBuf {
    file.with_file_name(".plimsoll")
        .join(file.file_name().unwrap_or_default())
        .with_added_extension("served")
}
