//! Sections of the project file that stand for nodes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::folders::{Filed, yaml_files};
use super::{Gatherer, decode};
use crate::yaml::{Variables, Yaml};
use crate::{Handler, ProjectError};

/// A [registered](crate::Registry::register_expansion) section, and the nodes that it has made so far.
pub struct Expansion<'a> {
    /// The section itself.
    pub section: Document,
    pub(super) namespace: &'a str,
    pub(super) gatherer: &'a Gatherer,
    pub(super) variables: Variables<'a>,
    pub(super) nodes: &'a mut Vec<Filed>,
    pub(super) warnings: &'a mut Vec<String>,
}

/// A YAML file, or a part of one.
#[derive(Clone)]
pub struct Document {
    pub(super) file: PathBuf,
    pub(super) yaml: Yaml,
}

impl Document {
    /// Its file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Its content.
    ///
    /// # Errors
    /// If that does not fit `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ProjectError> {
        self.yaml.read().map_err(|fault| fault.in_file(&self.file))
    }

    /// An error at the line of a key. A `.` leads into a key, and a number into a list.
    pub fn error(&self, key: &str, cause: impl ToString) -> ProjectError {
        self.yaml
            .fault_at(&Vec::from_iter(key.split('.')), cause.to_string())
            .in_file(&self.file)
    }

    /// Its keys that are none of `used`, and lead to none. Both are written with `.`, and `used` leaves out the numbers in lists.
    pub fn keys_beyond(&self, used: &[&str]) -> Vec<String> {
        let (mut found, mut waiting) =
            (Vec::new(), vec![(String::new(), String::new(), &self.yaml)]);
        while let Some((path, pattern, yaml)) = waiting.pop() {
            waiting.extend(
                yaml.items()
                    .iter()
                    .enumerate()
                    .map(|(n, item)| (format!("{path}{n}."), pattern.clone(), item)),
            );
            for (key, value) in yaml.entries().unwrap_or_default() {
                let [path, pattern] = [&path, &pattern]
                    .map(|start| format!("{start}{}", key.text().unwrap_or_default()));
                if used
                    .iter()
                    .any(|own| own.starts_with(&format!("{pattern}.")))
                {
                    waiting.push((path + ".", pattern + ".", value));
                } else if !used.contains(&pattern.as_str()) {
                    found.push(path);
                }
            }
        }
        found.sort_by_key(|key| self.error(key, "").line);
        found
    }
}

impl Expansion<'_> {
    /// The project's namespace.
    pub fn namespace(&self) -> &str {
        self.namespace
    }

    /// As [`Setup::read`](crate::Setup::read).
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn read(&self, path: &Path) -> io::Result<Arc<[u8]>> {
        self.gatherer.read(path)
    }

    /// Has this be the file's content, for every job of the project as it is now loaded.
    pub fn replace(&self, path: &Path, content: &[u8]) {
        self.gatherer.replace(path, content);
    }

    /// Another program's YAML file. A variable that is not set stays as it is written, since its key may not be needed.
    ///
    /// # Errors
    /// If it cannot be read or parsed.
    pub fn document(&self, file: &Path) -> Result<Document, ProjectError> {
        let unreadable = |cause: io::Error| ProjectError {
            file: file.into(),
            line: None,
            cause: cause.to_string(),
        };
        let text = decode(file, &self.read(file).map_err(unreadable)?)?;
        let variable = |name: &str| {
            let written =
                || (!text.contains(&format!("${{{name}:-"))).then(|| format!("${{{name}}}"));
            self.gatherer
                .variable(name, self.variables)
                .or_else(written)
        };
        Ok(Document {
            file: file.into(),
            yaml: Yaml::parse(&text, &variable).map_err(|fault| fault.in_file(file))?,
        })
    }

    /// The YAML files of a folder, in order.
    ///
    /// # Errors
    /// If it cannot be listed.
    pub fn files(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        yaml_files(self.gatherer, folder)
    }

    /// Says what someone should look at.
    pub fn warn(&mut self, warning: impl ToString) {
        let warning = warning.to_string();
        self.warnings
            .extend((!self.warnings.contains(&warning)).then_some(warning));
    }

    /// Adds a node with a handler of its own, whose logic is what that describes. `keys` are those that any node may have.
    pub fn add(&mut self, name: &str, kind: &str, handler: Arc<dyn Handler>, keys: &Value) {
        let (file, node) = (self.section.file.clone(), self.section.yaml.holding(keys));
        self.nodes.push(Filed {
            name: name.into(),
            file,
            node,
            given: Some((kind.into(), handler)),
        });
    }

    /// Adds a node whose options are these keys of a document, and then those of `more` that it lacks.
    pub fn add_from(
        &mut self,
        name: &str,
        kind: &str,
        (from, kept): (&Document, &[&str]),
        more: &Value,
        keys: &Value,
    ) {
        let options = from
            .yaml
            .without(&from.keys_beyond(kept))
            .and(from.yaml.holding(more));
        let node = Yaml::map([(kind, options)]).and(from.yaml.holding(keys));
        self.nodes.push(Filed {
            name: name.into(),
            file: from.file.clone(),
            node,
            given: None,
        });
    }

    /// A value as a document in the place of the section.
    pub fn holding(&self, value: &Value) -> Document {
        Document {
            file: self.section.file.clone(),
            yaml: self.section.yaml.holding(value),
        }
    }
}
