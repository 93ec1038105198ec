//! [`Setup`], from which a handler is made while the project file is loaded.
//!
//! Methods that take an `option` take its path among the node's options. A `.` leads into a
//! mapping, and a number into a list, as in `checks.0.column`.

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::CredentialName;
use plimsoll_invalidation::Zone;
use serde::de::DeserializeOwned;

use crate::host::SetupParts;
use crate::host::yaml::{Variables, expand_variables};
use crate::{Handler, ProjectError, decode_text};

/// What a handler is made from: its node's options, and the project around them.
///
/// A handler's factory gets one from [`Registry::register`](crate::Registry::register). Most
/// factories need only [`options`](Self::options) and [`error`](Self::error).
pub struct Setup<'a> {
    parts: SetupParts<'a>,
}

impl<'a> From<SetupParts<'a>> for Setup<'a> {
    fn from(parts: SetupParts<'a>) -> Self {
        Self { parts }
    }
}

impl Setup<'_> {
    /// Reads the node's options as any serde type.
    ///
    /// With `#[serde(deny_unknown_fields)]`, the error for an unknown key suggests a known one.
    ///
    /// # Errors
    /// Fails, with the line, if the options do not fit `T`.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T, ProjectError> {
        let options = self.parts.options.read();
        options.map_err(|error| error.in_file(self.parts.file))
    }

    /// Returns an error at the line of one of the node's options.
    ///
    /// In `option`, a `.` leads into a mapping and a number into a list, as in `checks.0.column`.
    /// If the option is absent, the error is at the deepest part of its path that is present.
    pub fn error(&self, option: &str, cause: impl ToString) -> ProjectError {
        let path: Vec<_> = option.split('.').collect();
        let error = self.parts.options.error_at(&path, cause.to_string());
        error.in_file(self.parts.file)
    }

    /// Returns the node's name.
    pub fn name(&self) -> &str {
        self.parts.name
    }

    /// Returns the node's time zone.
    pub fn zone(&self) -> &Zone {
        self.parts.zone
    }
}

/// # Files
impl Setup<'_> {
    /// Resolves a path from the options, which is relative to the file that declares the node.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.parts.folder.join(path)
    }

    /// Reads a file that the node's logic depends on, such as a file of rules.
    ///
    /// A server loads the project again when the file changes. Until that succeeds, every job
    /// gets the content that is read here.
    ///
    /// # Errors
    /// Fails if the file cannot be read, or is larger than 256 MiB.
    pub fn read(&self, path: &Path) -> io::Result<Arc<[u8]>> {
        self.parts.files.read(path)
    }

    /// Like [`read`](Self::read), for text in UTF-8, or in UTF-16 with a byte order mark.
    /// `option` is the option that names the file.
    ///
    /// # Errors
    /// Fails if the file cannot be read, or is not such text.
    pub fn read_text(&self, option: &str, path: &Path) -> Result<String, ProjectError> {
        let bytes = self
            .read(path)
            .map_err(|cause| self.error(option, format!("{}: {cause}", path.display())))?;
        decode_text(path, &bytes)
    }

    /// Makes a server load the project again when this file changes.
    pub fn watch(&self, path: &Path) {
        self.parts.files.watch(path);
    }
}

/// # The rest of the project
impl Setup<'_> {
    /// Returns the start of the IRIs in the project's [namespace](crate::Namespace).
    pub fn namespace(&self) -> &str {
        self.parts.namespace
    }

    /// Returns a [registered](crate::Registry::register_section) top-level section, if the
    /// project file has it.
    pub fn section<T: Any>(&self, name: &str) -> Option<&T> {
        self.parts.sections.get(name)?.downcast_ref()
    }

    /// Returns the node with this name, or else the only one whose name differs in letter case.
    pub fn node_named(&self, name: &str) -> Option<&str> {
        if let Some(&exact) = self.parts.nodes.get(name) {
            return Some(exact);
        }
        let nodes = self.parts.nodes.iter().copied();
        let mut similar = nodes.filter(|node| node.eq_ignore_ascii_case(name));
        let first = similar.next()?;
        similar.next().is_none().then_some(first)
    }

    /// Compiles the query in `option` to a [view](Handler::compute_view), with the registry's
    /// [query engine](crate::Registry::register_query_engine).
    ///
    /// The node must declare that it reads every dataset that the view reads.
    ///
    /// # Errors
    /// Fails if the program has no query engine, or the query could not run on any data.
    pub fn query(&self, option: &str, sql: &str) -> Result<Arc<dyn Handler>, ProjectError> {
        let registrations = &self.parts.registry.registrations;
        let no_engine = || self.error(option, "this program was built without SQL support");
        let engine = registrations.query_engine.as_ref().ok_or_else(no_engine)?;
        let factories = &registrations.factories;
        let factory = factories.get(&engine.kind).ok_or_else(no_engine)?;

        let location = self.parts.options.descend(option.split('.'));
        let view_options = location.with_json(&(engine.view_options)(sql));
        let view = factory(&Setup::from(SetupParts {
            options: &view_options,
            ..self.parts
        }))?;

        let Some(message) = view.describe().traits.logic.error else {
            return Ok(view);
        };
        // The engine's message starts with the file and line, which must not be shown twice.
        let file_and_line = self.error(option, "").to_string();
        let cause = message.strip_prefix(&file_and_line).unwrap_or(&message);
        Err(self.error(option, cause))
    }
}

/// # Options without their secrets
///
/// These return text that is safe to store or to hash, since it names environment variables in
/// place of their values.
impl Setup<'_> {
    /// Returns the text of an option, with `${NAME}` in place of the value of every variable.
    ///
    /// A variable that is unset or empty is replaced by its default, as it is in the option.
    pub fn option_with_variable_names(&self, option: &str) -> Option<String> {
        self.expand_option(option.split('.'), &|name| {
            let value = self.parts.files.used_variable(name)?;
            Some(placeholder_unless_empty(name, value))
        })
    }

    /// Returns the text of the option that these keys lead to, with `${NAME}` in place of the
    /// value of each variable that is named like a credential.
    ///
    /// The text stays the same when a credential is renewed.
    pub fn option_without_credentials(&self, keys: &[&str]) -> Option<String> {
        self.expand_option(keys.iter().copied(), &|name| {
            let value = self.parts.files.used_variable(name)?;
            if CredentialName::classify(name) >= CredentialName::Likely {
                Some(placeholder_unless_empty(name, value))
            } else {
                Some(value)
            }
        })
    }

    fn expand_option<'k>(
        &self,
        keys: impl Iterator<Item = &'k str>,
        variables: Variables<'_>,
    ) -> Option<String> {
        let mut option = self.parts.options;
        for key in keys {
            option = option.get(key)?;
        }
        expand_variables(option.written()?, variables)
    }
}

/// Returns `${NAME}` for a variable. An empty one stays empty, so that its default applies.
fn placeholder_unless_empty(name: &str, value: String) -> String {
    if value.is_empty() {
        value
    } else {
        format!("${{{name}}}")
    }
}
