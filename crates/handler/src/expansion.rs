//! Expansions: top-level sections of the project file that stand for whole nodes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::host::yaml::Yaml;
use crate::host::{ExpansionParts, ExtraNode};
use crate::{Handler, ProjectError, YamlDocument, decode_text};

/// A [registered](crate::Registry::register_expansion) section that is being turned into nodes.
pub struct Expansion<'a> {
    /// The section, as it is written in the project file.
    pub section: YamlDocument,
    parts: ExpansionParts<'a>,
}

impl<'a> From<ExpansionParts<'a>> for Expansion<'a> {
    fn from(parts: ExpansionParts<'a>) -> Self {
        let section = YamlDocument::new(parts.file, parts.section.clone());
        Self { section, parts }
    }
}

impl Expansion<'_> {
    /// Adds a node with a ready-made handler. The node has no options, so its logic is only what
    /// the handler [describes](crate::Description::with_logic).
    ///
    /// `node_keys` is an object of the keys that any node may have, such as `trigger`.
    pub fn add(&mut self, name: &str, kind: &str, handler: Arc<dyn Handler>, node_keys: &Value) {
        self.parts.nodes.push(ExtraNode {
            name: name.into(),
            file: self.section.file.clone(),
            node: self.section.yaml.with_json(node_keys),
            handler: Some((kind.into(), handler)),
        });
    }

    /// Adds a node of a registered kind, whose errors point into `document`.
    ///
    /// Its options are the `kept_keys` of `document`, and then those of `default_options` that
    /// it lacks. `node_keys` is an object of the keys that any node may have, such as `trigger`.
    pub fn add_from(
        &mut self,
        name: &str,
        kind: &str,
        (document, kept_keys): (&YamlDocument, &[&str]),
        default_options: &Value,
        node_keys: &Value,
    ) {
        let yaml = &document.yaml;
        let options = yaml
            .without(&document.unused_keys(kept_keys))
            .with_defaults(yaml.with_json(default_options));
        let node = Yaml::map([(kind, options)]).with_defaults(yaml.with_json(node_keys));
        self.parts.nodes.push(ExtraNode {
            name: name.into(),
            file: document.file.clone(),
            node,
            handler: None,
        });
    }

    /// Adds a warning to the project, unless it has that one already.
    pub fn warn(&mut self, warning: impl ToString) {
        let warning = warning.to_string();
        if !self.parts.warnings.contains(&warning) {
            self.parts.warnings.push(warning);
        }
    }

    /// Returns the start of the IRIs in the project's [namespace](crate::Namespace).
    pub fn namespace(&self) -> &str {
        self.parts.namespace
    }

    /// Reads a file that the nodes depend on, as [`Setup::read`](crate::Setup::read) does.
    ///
    /// # Errors
    /// Fails if the file cannot be read.
    pub fn read(&self, path: &Path) -> io::Result<Arc<[u8]>> {
        self.parts.files.read(path)
    }

    /// Sets the content that a file has for this load of the project, and for all of its jobs.
    /// It writes nothing to disk.
    pub fn replace(&self, path: &Path, content: &[u8]) {
        self.parts.files.replace(path, content);
    }

    /// Returns the paths of the YAML files in a folder, in order.
    ///
    /// # Errors
    /// Fails if the folder cannot be listed.
    pub fn yaml_files(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        self.parts.files.yaml_files(folder)
    }

    /// Reads a YAML file that was written for another program.
    ///
    /// An unset `${VARIABLE}` stays as it is written, since the key that uses it may not be needed.
    ///
    /// # Errors
    /// Fails if the file cannot be read or parsed.
    pub fn document(&self, file: &Path) -> Result<YamlDocument, ProjectError> {
        let bytes = self
            .read(file)
            .map_err(|cause| ProjectError::new(file, None, cause))?;
        let text = decode_text(file, &bytes)?;

        let variables = |name: &str| {
            if let Some(value) = (self.parts.variables)(name) {
                return Some(value);
            }
            // A variable with a default must count as unset, so that the default applies.
            let has_default = text.contains(&format!("${{{name}:-"));
            (!has_default).then(|| format!("${{{name}}}"))
        };
        let yaml = Yaml::parse(&text, &variables).map_err(|error| error.in_file(file))?;
        Ok(YamlDocument::new(file, yaml))
    }

    /// Makes a document of a JSON value. Errors in it point to the section's line.
    pub fn document_from_json(&self, value: &Value) -> YamlDocument {
        YamlDocument::new(&self.section.file, self.section.yaml.with_json(value))
    }
}
