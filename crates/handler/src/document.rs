//! YAML that remembers its file and lines, for an [`Expansion`](crate::Expansion) to read.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::ProjectError;
use crate::host::yaml::Yaml;

/// A YAML file, or a part of one.
#[derive(Clone)]
pub struct YamlDocument {
    pub(crate) file: PathBuf,
    pub(crate) yaml: Yaml,
}

impl YamlDocument {
    pub(crate) fn new(file: &Path, yaml: Yaml) -> Self {
        Self {
            file: file.into(),
            yaml,
        }
    }

    /// Returns the file that the document is in.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Reads the document as any serde type.
    ///
    /// # Errors
    /// Fails, with the line, if the document does not fit `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ProjectError> {
        self.yaml.read().map_err(|error| error.in_file(&self.file))
    }

    /// Returns an error at the line of a key.
    ///
    /// In `key`, a `.` leads into a mapping and a number into a list, as in `views.0.name`.
    pub fn error(&self, key: &str, cause: impl ToString) -> ProjectError {
        let path: Vec<_> = key.split('.').collect();
        let error = self.yaml.error_at(&path, cause.to_string());
        error.in_file(&self.file)
    }

    /// Returns the paths of the keys that neither are in `used` nor lead to one that is, in the
    /// order of their lines.
    ///
    /// A path in `used` leaves out the indexes of lists, so `views.name` covers `views.0.name`.
    pub fn unused_keys(&self, used: &[&str]) -> Vec<String> {
        let mut unused = Vec::new();
        let mut pending = vec![Branch {
            path_prefix: String::new(),
            pattern_prefix: String::new(),
            yaml: &self.yaml,
        }];

        while let Some(branch) = pending.pop() {
            for (index, item) in branch.yaml.items().iter().enumerate() {
                pending.push(Branch {
                    path_prefix: format!("{}{index}.", branch.path_prefix),
                    pattern_prefix: branch.pattern_prefix.clone(),
                    yaml: item,
                });
            }

            // Only a mapping has entries.
            for (key, value) in branch.yaml.entries().unwrap_or_default() {
                let key = key.text().unwrap_or_default();
                let path = format!("{}{key}", branch.path_prefix);
                let pattern = format!("{}{key}", branch.pattern_prefix);
                let pattern_prefix = format!("{pattern}.");

                if used.iter().any(|used| used.starts_with(&pattern_prefix)) {
                    pending.push(Branch {
                        path_prefix: format!("{path}."),
                        pattern_prefix,
                        yaml: value,
                    });
                } else if !used.contains(&pattern.as_str()) {
                    unused.push(path);
                }
            }
        }

        unused.sort_by_key(|path| self.error(path, "").line);
        unused
    }
}

/// A value whose keys have yet to be visited.
struct Branch<'a> {
    /// The path to the value, with a `.` after each part.
    path_prefix: String,
    /// The same path without the indexes of lists.
    pattern_prefix: String,
    yaml: &'a Yaml,
}
