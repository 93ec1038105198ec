//! The project file as a tree that remembers its lines, and keeps every scalar as text.
//!
//! A serde format would lose three things that this tree keeps. An error can point to any value's
//! line, long after parsing. The type that is asked for decides what a scalar means, so `no` and
//! `007` can be text. And a scalar keeps its `${VARIABLE}` beside its expanded text, so that an
//! error never shows a secret.

mod deserialize;
mod parse;
mod variables;

use std::path::Path;

use serde_json::Value as Json;
pub use variables::{Variables, expand_variables};

use crate::ProjectError;

/// A YAML value, with the line on which it starts.
#[derive(Clone, Debug)]
pub struct Yaml {
    line: usize,
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    Scalar(Scalar),
    List(Vec<Yaml>),
    /// The keys with their values, in the order of the file.
    Map(Vec<(Yaml, Yaml)>),
}

#[derive(Clone, Debug)]
struct Scalar {
    /// The text with its variables expanded. It may be secret.
    text: String,
    /// The text before expansion, which is what errors show.
    written: String,
    /// Whether the text has no quotes. Only such a scalar can be null.
    is_plain: bool,
}

/// An error in YAML whose file is not yet known.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct YamlError {
    /// Errors from serde have no line until they pass through the value that they are about.
    line: Option<usize>,
    message: String,
}

impl YamlError {
    fn at_line(line: usize, message: impl ToString) -> Self {
        Self {
            line: Some(line),
            message: message.to_string(),
        }
    }

    /// Names the file that the YAML came from.
    pub fn in_file(self, file: &Path) -> ProjectError {
        ProjectError::new(file, self.line, self.message)
    }

    /// Adds a space and a hint to the end of the message.
    pub fn with_hint(mut self, hint: &str) -> Self {
        self.message = format!("{} {hint}", self.message);
        self
    }
}

/// # Reading
impl Yaml {
    /// Returns a scalar's text, with its variables expanded.
    pub fn text(&self) -> Option<&str> {
        Some(&self.scalar()?.text)
    }

    /// Returns the items of a list. Any other value has none.
    pub fn items(&self) -> &[Yaml] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// Returns the keys and values of a mapping. Null counts as an empty mapping.
    ///
    /// # Errors
    /// Fails for any other value.
    pub fn entries(&self) -> Result<&[(Yaml, Yaml)], YamlError> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.type_error("keys with values")),
        }
    }

    /// Returns the value of a key, if this is a mapping that has it.
    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.entry(key).map(|(_, value)| value)
    }

    /// Returns an error at the line of the deepest key or list item of `path` that exists.
    pub fn error_at(&self, path: &[&str], message: String) -> YamlError {
        let mut line = self.line;
        let mut current = self;
        for part in path {
            if let Some((key, value)) = current.entry(part) {
                line = key.line;
                current = value;
            } else if let Some(item) = current.item(part) {
                line = item.line;
                current = item;
            } else {
                break;
            }
        }
        YamlError::at_line(line, message)
    }

    /// Returns text that is the same whenever the content is, whatever the layout or the order
    /// of keys. A node's logic is a digest of this, so its form must never change.
    pub fn canonical(&self) -> String {
        match &self.value {
            Value::Scalar(Scalar { text, .. }) => format!("{}:{text}", text.len()),
            Value::List(items) => {
                let items: String = items.iter().map(Self::canonical).collect();
                format!("[{items}]")
            }
            Value::Map(entries) => {
                let mut entries: Vec<_> = entries
                    .iter()
                    .map(|(key, value)| key.canonical() + &value.canonical())
                    .collect();
                entries.sort_unstable();
                format!("{{{}}}", entries.concat())
            }
        }
    }

    /// Returns a scalar's text before its variables were expanded.
    pub(crate) fn written(&self) -> Option<&str> {
        Some(&self.scalar()?.written)
    }

    /// Follows a path of keys and list indexes, and skips each part that does not exist.
    pub(crate) fn descend<'k>(&self, path: impl Iterator<Item = &'k str>) -> &Yaml {
        let mut current = self;
        for part in path {
            if let Some(child) = current.get(part).or_else(|| current.item(part)) {
                current = child;
            }
        }
        current
    }

    fn scalar(&self) -> Option<&Scalar> {
        match &self.value {
            Value::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    fn is_null(&self) -> bool {
        self.scalar().is_some_and(|scalar| {
            scalar.is_plain && matches!(scalar.written.as_str(), "" | "~" | "null")
        })
    }

    fn entry(&self, name: &str) -> Option<&(Yaml, Yaml)> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        entries.iter().find(|(key, _)| key.text() == Some(name))
    }

    /// Returns the item of a list whose index is this text, if the text is a number.
    fn item(&self, index: &str) -> Option<&Yaml> {
        self.items().get(index.parse::<usize>().ok()?)
    }

    /// Returns the error for finding this value in place of `expected`.
    fn type_error(&self, expected: &str) -> YamlError {
        let found = match &self.value {
            Value::Scalar(_) if self.is_null() => "nothing".into(),
            Value::Scalar(scalar) => format!("`{}`", scalar.written),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "keys with values".into(),
        };
        YamlError::at_line(self.line, format!("expected {expected}, found {found}"))
    }
}

/// # Building
impl Yaml {
    /// Makes a mapping on line 1. Each key is on the line of its value.
    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let entries = entries
            .into_iter()
            .map(|(key, value)| (value.with_text(key), value))
            .collect();
        Self {
            line: 1,
            value: Value::Map(entries),
        }
    }

    /// Returns a copy of a mapping without these keys. Any other value is copied as it is.
    pub fn without(&self, keys: &[impl AsRef<str>]) -> Self {
        let Value::Map(entries) = &self.value else {
            return self.clone();
        };
        let is_removed = |key: &Yaml| keys.iter().any(|name| key.text() == Some(name.as_ref()));
        let kept = entries.iter().filter(|(key, _)| !is_removed(key));
        self.with_value(Value::Map(kept.cloned().collect()))
    }

    /// Drops the null values of a mapping, and adds each entry of `defaults` that it then lacks.
    pub(crate) fn with_defaults(mut self, defaults: Self) -> Self {
        if let Value::Map(entries) = &mut self.value
            && let Value::Map(defaults) = defaults.value
        {
            entries.retain(|(_, value)| !value.is_null());
            for (key, value) in defaults {
                let is_present = entries.iter().any(|(other, _)| other.text() == key.text());
                if !is_present {
                    entries.push((key, value));
                }
            }
        }
        self
    }

    /// Converts JSON to YAML that is all on this value's line. Null members are left out.
    pub(crate) fn with_json(&self, json: &Json) -> Self {
        match json {
            Json::String(text) => self.with_text(text),
            Json::Array(items) => {
                let items = items.iter().map(|item| self.with_json(item));
                self.with_value(Value::List(items.collect()))
            }
            Json::Object(members) => {
                let entries = members
                    .iter()
                    .filter(|(_, member)| !member.is_null())
                    .map(|(key, member)| (self.with_text(key), self.with_json(member)));
                self.with_value(Value::Map(entries.collect()))
            }
            other => self.with_text(&other.to_string()),
        }
    }

    /// Makes a quoted scalar on this value's line.
    fn with_text(&self, text: &str) -> Self {
        self.with_value(Value::Scalar(Scalar {
            text: text.into(),
            written: text.into(),
            is_plain: false,
        }))
    }

    fn with_value(&self, value: Value) -> Self {
        Self {
            line: self.line,
            value,
        }
    }
}
