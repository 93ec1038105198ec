//! The project file as a tree that remembers its lines, and keeps every scalar as written.

mod de;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use saphyr_parser::{Event, Parser, ScalarStyle};

pub use de::{OneOrMany, read_yaml};

use crate::ProjectError;

const MAX_DEPTH: usize = 64;
/// Counted after aliases are copied.
const MAX_VALUES: usize = 2_000_000;
/// Stand in for the braces of `${VAR}`, which would end a `{ flow: mapping }`.
const OPEN: char = '\u{E000}';
const CLOSE: char = '\u{E001}';

#[derive(Clone, Debug)]
pub(crate) struct Yaml {
    line: usize,
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    /// `text` has its variables expanded, and may be secret. Errors show `written`.
    Scalar {
        text: String,
        written: String,
        plain: bool,
    },
    List(Vec<Yaml>),
    Map(Vec<(Yaml, Yaml)>),
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Fault {
    line: Option<usize>,
    cause: String,
}

impl Fault {
    pub(crate) fn in_file(self, file: &Path) -> ProjectError {
        ProjectError {
            file: file.into(),
            line: self.line,
            cause: self.cause,
        }
    }

    pub(crate) fn and(self, more: &str) -> Self {
        Self {
            cause: format!("{} {more}", self.cause),
            ..self
        }
    }

    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            cause: cause.into(),
        }
    }
}

pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Yaml {
    pub(crate) fn parse(text: &str, variables: Variables<'_>) -> Result<Self, Fault> {
        let masked = mask(text);
        // The collections still open, each with its anchor and whether it is a map.
        let mut open: Vec<(usize, usize, bool, Vec<Yaml>)> = Vec::new();
        let (mut anchors, mut values, mut root) = (HashMap::<usize, Yaml>::new(), 0, None);
        for event in Parser::new_from_str(&masked) {
            let (event, span) =
                event.map_err(|error| Fault::at(error.marker().line(), error.info()))?;
            let line = span.start.line();
            let (anchor, yaml) = match event {
                Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                    open.push((
                        line,
                        anchor,
                        matches!(event, Event::MappingStart(..)),
                        Vec::new(),
                    ));
                    if open.len() > MAX_DEPTH {
                        return Err(Fault::at(
                            line,
                            format!("values are nested more than {MAX_DEPTH} deep"),
                        ));
                    }
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let Some((line, anchor, is_map, items)) = open.pop() else {
                        continue;
                    };
                    (
                        anchor,
                        Self {
                            line,
                            value: if is_map {
                                Value::Map(entries(items)?)
                            } else {
                                Value::List(items)
                            },
                        },
                    )
                }
                Event::Scalar(masked, style, anchor, _) => {
                    let text =
                        expand(&masked, variables).map_err(|cause| Fault::at(line, cause))?;
                    let written = masked.replace(OPEN, "{").replace(CLOSE, "}");
                    (
                        anchor,
                        Self {
                            line,
                            value: Value::Scalar {
                                text,
                                written,
                                plain: style == ScalarStyle::Plain,
                            },
                        },
                    )
                }
                Event::Alias(anchor) => {
                    let original = anchors
                        .get(&anchor)
                        .ok_or_else(|| Fault::at(line, "this alias is inside its own anchor"))?;
                    let (size, depth) = original.extent();
                    values += size;
                    if values > MAX_VALUES || open.len() + depth > MAX_DEPTH {
                        return Err(Fault::at(
                            line,
                            format!(
                                "aliases expand past {MAX_VALUES} values or {MAX_DEPTH} levels"
                            ),
                        ));
                    }
                    (0, original.clone())
                }
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, yaml.clone());
            }
            match open.last_mut() {
                Some((.., items)) => items.push(yaml),
                None if root.is_none() => root = Some(yaml),
                None if yaml.is_null() => {}
                None => {
                    return Err(Fault::at(
                        yaml.line,
                        "a project file holds one document, and a second starts here",
                    ));
                }
            }
        }
        root.ok_or_else(|| Fault::at(1, "the file is empty"))
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// A scalar before its variables were expanded.
    pub(crate) fn written(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { written, .. } => Some(written),
            _ => None,
        }
    }

    fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { written, plain: true, .. } if matches!(written.as_str(), "" | "~" | "null"))
    }

    /// A missing value is an empty map.
    pub(crate) fn entries(&self) -> Result<&[(Yaml, Yaml)], Fault> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.expected("keys with values")),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Yaml> {
        self.entry(key).map(|(_, value)| value)
    }

    fn entry(&self, key: &str) -> Option<&(Yaml, Yaml)> {
        self.entries()
            .ok()?
            .iter()
            .find(|(own, _)| own.text() == Some(key))
    }

    fn item(&self, place: &str) -> Option<&Yaml> {
        self.items().get(place.parse::<usize>().ok()?)
    }

    pub(crate) fn items(&self) -> &[Yaml] {
        if let Value::List(items) = &self.value {
            items
        } else {
            &[]
        }
    }

    /// A value on the same line, without its null members.
    pub(crate) fn holding(&self, value: &serde_json::Value) -> Self {
        let value = match value {
            serde_json::Value::String(text) => return self.with_text(text),
            serde_json::Value::Array(items) => {
                Value::List(items.iter().map(|own| self.holding(own)).collect())
            }
            serde_json::Value::Object(members) => {
                let present = members.iter().filter(|(_, own)| !own.is_null());
                Value::Map(
                    present
                        .map(|(key, own)| (self.with_text(key), self.holding(own)))
                        .collect(),
                )
            }
            other => return self.with_text(&other.to_string()),
        };
        Self {
            line: self.line,
            value,
        }
    }

    /// A map with another's keys too, where it has no value for them.
    pub(crate) fn and(mut self, other: Self) -> Self {
        if let (Value::Map(own), Value::Map(more)) = (&mut self.value, other.value) {
            own.retain(|(_, value)| !value.is_null());
            for entry in more {
                own.extend(
                    own.iter()
                        .all(|(key, _)| key.text() != entry.0.text())
                        .then_some(entry),
                );
            }
        }
        self
    }

    /// The deepest of these nested values that exists.
    pub(crate) fn at<'k>(&self, keys: impl Iterator<Item = &'k str>) -> &Yaml {
        keys.fold(self, |at, key| at.get(key).or(at.item(key)).unwrap_or(at))
    }

    /// A scalar on the same line.
    pub(crate) fn with_text(&self, text: &str) -> Self {
        Self {
            line: self.line,
            value: Value::Scalar {
                text: text.into(),
                written: text.into(),
                plain: false,
            },
        }
    }

    /// A fault at the deepest of these nested keys that exists.
    pub(crate) fn fault_at(&self, keys: &[&str], cause: String) -> Fault {
        let (mut line, mut at) = (self.line, self);
        for key in keys {
            let Some((key, value)) = at
                .entry(key)
                .map(|(key, value)| (key, value))
                .or(at.item(key).map(|item| (item, item)))
            else {
                break;
            };
            (line, at) = (key.line, value);
        }
        Fault::at(line, cause)
    }

    fn expected(&self, what: &str) -> Fault {
        let found = match &self.value {
            Value::Scalar { .. } if self.is_null() => "nothing".into(),
            Value::Scalar { written, .. } => format!("`{written}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "keys with values".into(),
        };
        Fault::at(self.line, format!("expected {what}, found {found}"))
    }

    /// Text that is the same whenever the content is, whatever the layout or the order of keys.
    pub(crate) fn canonical(&self) -> String {
        match &self.value {
            Value::Scalar { text, .. } => format!("{}:{text}", text.len()),
            Value::List(items) => format!(
                "[{}]",
                items.iter().map(Self::canonical).collect::<String>()
            ),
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

    /// A map, less some of its keys.
    pub(crate) fn without(&self, keys: &[impl AsRef<str>]) -> Self {
        let Value::Map(entries) = &self.value else {
            return self.clone();
        };
        let kept = entries.iter().filter(|(key, _)| {
            !keys
                .iter()
                .any(|left_out| key.text() == Some(left_out.as_ref()))
        });
        Self {
            line: self.line,
            value: Value::Map(kept.cloned().collect()),
        }
    }

    pub(crate) fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let entry = |(key, value): (&str, Self)| {
            (
                Self {
                    line: value.line,
                    value: Value::Scalar {
                        text: key.into(),
                        written: key.into(),
                        plain: true,
                    },
                },
                value,
            )
        };
        Self {
            line: 1,
            value: Value::Map(entries.into_iter().map(entry).collect()),
        }
    }

    /// How many values it holds, and how deep.
    fn extent(&self) -> (usize, usize) {
        let add = |(size, depth): (usize, usize), inner: &Yaml| {
            let extent = inner.extent();
            (size + extent.0, depth.max(extent.1 + 1))
        };
        match &self.value {
            Value::Scalar { .. } => (1, 0),
            Value::List(items) => items.iter().fold((1, 1), add),
            Value::Map(entries) => entries.iter().map(|(_, value)| value).fold((1, 1), add),
        }
    }
}

/// Pairs keys with values, and applies `<<` merges.
fn entries(items: Vec<Yaml>) -> Result<Vec<(Yaml, Yaml)>, Fault> {
    let (mut items, mut entries, mut merged, mut seen) =
        (items.into_iter(), Vec::new(), Vec::new(), HashSet::new());
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        let name = key.text().ok_or_else(|| key.expected("a name"))?;
        if !seen.insert(name.to_owned()) {
            return Err(Fault::at(key.line, format!("the key `{name}` is repeated")));
        }
        match (name, &value.value) {
            ("<<", Value::List(maps)) => maps
                .iter()
                .try_for_each(|map| map.entries().map(|all| merged.extend_from_slice(all)))?,
            ("<<", _) => merged.extend_from_slice(value.entries()?),
            _ => entries.push((key, value)),
        }
    }
    entries.extend(
        merged
            .into_iter()
            .filter(|(key, _)| seen.insert(key.text().unwrap_or_default().into())),
    );
    Ok(entries)
}

/// `None` if a variable is not set.
pub(crate) fn expand_written(written: &str, variables: Variables<'_>) -> Option<String> {
    expand(&mask(written), variables).ok()
}

fn mask(text: &str) -> String {
    let mut parts = text.split("${");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |masked, part| {
        match part
            .split_once('}')
            .filter(|(inside, _)| !inside.contains('\n'))
        {
            Some((inside, rest)) => masked + &format!("${OPEN}{inside}{CLOSE}{rest}"),
            None => masked + "${" + part,
        }
    })
}

fn expand(masked: &str, variables: Variables<'_>) -> Result<String, String> {
    if masked.split("${").skip(1).any(|rest| !rest.contains('}')) {
        return Err("a `${` is never closed".into());
    }
    let mut parts = masked.split(OPEN);
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (inside, rest) = part
            .split_once(CLOSE)
            .ok_or("this `${...}` needs quotes around the whole value")?;
        let value = match inside.split_once(":-") {
            Some((name, default)) => variables(name)
                .filter(|value| !value.is_empty())
                .unwrap_or_else(|| default.into()),
            None => variables(inside)
                .ok_or_else(|| format!("the environment variable {inside} is not set"))?,
        };
        text.pop();
        text.extend([&value, rest]);
    }
    Ok(text)
}
