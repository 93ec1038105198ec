//! The top level of the project file: the project's settings, and the sections that other crates
//! have registered.

use std::collections::BTreeMap;
use std::path::Path;

use plimsoll_contract::suggestion;
use plimsoll_handler::Registry;
use plimsoll_handler::host::yaml::{Yaml, YamlError};
use plimsoll_handler::host::{Section, registrations};
use plimsoll_store::Retention;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Workers;
use crate::StoreLocation;

/// The fields of [`Header`], and `nodes`.
pub(super) const BUILT_IN_KEYS: [&str; 7] = [
    "name",
    "account",
    "namespace",
    "store",
    "retention",
    "workers",
    "nodes",
];

const DEFAULT_STORE: &str = ".plimsoll/state.db";

/// A Plimsoll project: its settings, and the nodes that load, check and deliver its data.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "plimsoll.yaml")]
pub(crate) struct Header {
    /// The project's name.
    pub(crate) name: String,
    /// The account that the project's state is kept under. Projects with different accounts share
    /// nothing, even in one store. The default is the project's name.
    pub(crate) account: Option<String>,
    /// The start of every IRI. It ends with `/`, `#`, `:` or `_`. The default is
    /// `urn:plimsoll:NAME:`.
    namespace: Option<String>,
    /// Where state is kept: the path of a SQLite file, or a `postgres://` URL. The default is
    /// `.plimsoll/state.db`.
    pub(crate) store: Option<String>,
    /// How much of the past the store keeps.
    #[serde(default)]
    pub(crate) retention: Retention,
    /// How many jobs run at a time, and with what limits.
    #[serde(default)]
    pub(crate) workers: Workers,
}

impl Header {
    /// Returns the start of the project's IRIs. `root` gives an error its line.
    pub(crate) fn namespace(&self, root: &Yaml) -> Result<String, YamlError> {
        let Some(namespace) = &self.namespace else {
            let is_replaced = |c: char| !c.is_ascii_alphanumeric() && c != '_';
            let slug = self.name.replace(is_replaced, "-");
            return Ok(format!("urn:plimsoll:{slug}:"));
        };

        let is_forbidden = |c: char| c <= ' ' || "<>\"{}|^`\\".contains(c);
        let is_iri = namespace.contains(':') && !namespace.contains(is_forbidden);
        if !is_iri || !namespace.ends_with(['/', '#', ':', '_']) {
            let message = "the namespace must be an IRI that ends with `/`, `#`, `:` or `_`";
            return Err(root.error_at(&["namespace"], message.into()));
        }
        Ok(namespace.clone())
    }

    /// Returns where the store of the project in `file` is. `root` gives an error its line.
    pub(crate) fn store_location(
        &self,
        root: &Yaml,
        file: &Path,
    ) -> Result<StoreLocation, YamlError> {
        let text = self.store.as_deref().unwrap_or(DEFAULT_STORE);
        let folder = file.parent().unwrap_or(Path::new(""));
        StoreLocation::parse(text, folder)
            .map_err(|error| root.error_at(&["store"], error.to_string()))
    }
}

/// Reads the registered sections that the file has, and refuses any unknown top-level key.
pub(crate) fn read_sections(
    root: &Yaml,
    registry: &Registry,
) -> Result<BTreeMap<String, Section>, YamlError> {
    let registered = registrations(registry);
    let mut known_keys = BUILT_IN_KEYS.to_vec();
    known_keys.extend(registered.sections.keys().map(String::as_str));
    known_keys.extend(registered.folders.keys().map(String::as_str));
    known_keys.extend(registered.expansions.keys().map(String::as_str));

    let mut sections = BTreeMap::new();
    for (key, section) in root.entries()? {
        let key = key.text().unwrap_or_default();
        if let Some(read) = registered.sections.get(key) {
            sections.insert(key.into(), read(section)?);
        } else if !known_keys.contains(&key) {
            let message = match registered.unavailable_sections.get(key) {
                Some(message) => message.clone(),
                None => format!("unknown key `{key}`; {}", suggestion(key, known_keys)),
            };
            return Err(root.error_at(&[key], message));
        }
    }
    Ok(sections)
}
