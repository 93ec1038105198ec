//! Finds records in JSON that is in memory, and turns them into rows.
//!
//! Values stay as the text that they were written in, so a number keeps all its digits.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Cells, Field, Form, Malformed, Shape, Sink};

/// How many of a document's members an error lists.
const MAX_LISTED_MEMBERS: usize = 20;
/// How many pieces of a malformed record are kept as its cells.
const MAX_MALFORMED_PIECES: usize = 200;

/// A JSON object: the name and the unparsed value of each member, in their order.
#[derive(Debug)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let members = std::iter::from_fn(|| map.next_entry::<Name<'de>, _>().transpose());
                members
                    .map(|member| member.map(|(name, value)| (name.0, value)))
                    .collect::<Result<_, _>>()
                    .map(Object)
            }
        }

        deserializer.deserialize_map(Members)
    }
}

impl<'a> Object<'a> {
    /// Returns the members of a value, if it is an object.
    pub fn parse(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    fn get(&self, wanted: &str) -> Option<&'a RawValue> {
        let (_, value) = self.0.iter().find(|(name, _)| name == wanted)?;
        Some(*value)
    }
}

/// Returns the value at a path such as `meta.next`. A member's name may contain dots too.
pub fn member<'a>(value: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    let object = Object::parse(value)?;
    if let Some(found) = object.get(path) {
        return Some(found);
    }
    let (first, rest) = path.split_once('.')?;
    member(object.get(first)?, rest)
}

/// Returns the text of a string, any other value as it is written, or `None` for null.
pub fn scalar(value: &RawValue) -> Option<String> {
    let json = value.get();
    if json == "null" {
        return None;
    }
    Some(serde_json::from_str(json).unwrap_or_else(|_| json.into()))
}

/// A JSON document has no list of records where one was looked for.
#[derive(Debug, thiserror::Error)]
pub struct NoRecordsError {
    path: Option<String>,
    /// The names of the document's first members.
    members: Vec<String>,
}

impl fmt::Display for NoRecordsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "there is no list at `{path}`")?,
            None => f.write_str(
                "it is not a list, so name the list of records in it with `records`, such as \
                 `records: data.items`",
            )?,
        }
        let names = self.members.join("`, `");
        if !names.is_empty() {
            write!(f, "; it has `{names:.300}`")?;
        }
        Ok(())
    }
}

/// Returns the records of a document: the items of the list at `path`. Without a path, the list is
/// the document itself, or else its only member that is a list.
///
/// # Errors
/// Fails if there is no such list.
pub fn find_records<'a>(
    document: &'a RawValue,
    path: Option<&str>,
) -> Result<Vec<&'a RawValue>, NoRecordsError> {
    let records = match path {
        Some(path) => member(document, path).and_then(items),
        None => items(document).or_else(|| items(only_list(document)?)),
    };
    records.ok_or_else(|| {
        let members = Object::parse(document)
            .into_iter()
            .flat_map(|object| object.0);
        NoRecordsError {
            path: path.map(String::from),
            members: members
                .take(MAX_LISTED_MEMBERS)
                .map(|(name, _)| name.into_owned())
                .collect(),
        }
    })
}

/// Returns the items of a value, if it is a list.
fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// Returns the member of an object that is a list, if there is exactly one.
fn only_list(document: &RawValue) -> Option<&RawValue> {
    let values = Object::parse(document)?
        .0
        .into_iter()
        .map(|(_, value)| value);
    let mut lists = values.filter(|value| value.get().starts_with('['));
    let first = lists.next()?;
    lists.next().is_none().then_some(first)
}

/// Turns the JSON objects of one table into rows. Each new member name becomes a column.
#[derive(Debug, Default)]
pub struct RecordReader {
    /// The index of each column so far, by its name.
    indexes: HashMap<String, usize>,
    cells: Cells,
}

impl RecordReader {
    /// Hands `sink` one record: as a row, or as a malformed row if it is no sound JSON object.
    ///
    /// # Errors
    /// Fails if the sink does.
    pub fn read<S: Sink>(&mut self, line: u64, text: &str, sink: &mut S) -> Result<(), S::Error> {
        self.cells.clear();
        let cause = match serde_json::from_str::<Object<'_>>(text) {
            Ok(object) => {
                self.add_columns(line, &object, sink)?;
                match self.fill_cells(&object) {
                    Ok(()) => return sink.row(line, &mut self.cells),
                    Err(error) => error.to_string(),
                }
            }
            Err(error) => format!(
                "this is not a JSON object: {}",
                describe_syntax_error(&error, text)
            ),
        };

        // The record's key may be any of its strings, so each becomes a cell.
        self.cells.clear();
        for piece in text.split(['"', ':', ',', '}']).take(MAX_MALFORMED_PIECES) {
            self.cells.push(Some(piece.trim()), Form::Written);
        }
        sink.malformed(Malformed {
            line,
            cause,
            text,
            cells: &self.cells,
        })
    }

    fn add_columns<S: Sink>(
        &mut self,
        line: u64,
        object: &Object<'_>,
        sink: &mut S,
    ) -> Result<(), S::Error> {
        let mut fields = Vec::new();
        for (name, _) in &object.0 {
            if !self.indexes.contains_key(&**name) {
                self.indexes.insert(name.to_string(), self.indexes.len());
                fields.push(Field::named(name));
            }
        }
        // A sink learns the table's shape from the first record, even if that is empty.
        if !fields.is_empty() || self.indexes.is_empty() {
            sink.fields(line, &fields, Shape::Sparse)?;
        }
        Ok(())
    }

    fn fill_cells(&mut self, object: &Object<'_>) -> Result<(), MemberError> {
        for (name, value) in &object.0 {
            let index = self.indexes[&**name];
            if self.cells.get(index).is_some() {
                return Err(MemberError::Repeated(name.to_string()));
            }

            let json = value.get();
            match json.as_bytes().first() {
                Some(b'n') | None => {}
                Some(b'{' | b'[') => self.cells.set(index, &compact(json), Form::Nested),
                Some(b'"') if !json.contains('\\') => {
                    self.cells
                        .set(index, &json[1..json.len() - 1], Form::Quoted);
                }
                Some(b'"') => {
                    let text = serde_json::from_str::<String>(json).map_err(|error| {
                        MemberError::BadString {
                            name: name.to_string(),
                            cause: describe_syntax_error(&error, json),
                        }
                    })?;
                    self.cells.set(index, &text, Form::Quoted);
                }
                Some(_) => self.cells.set(index, json, Form::Exact),
            }
        }
        Ok(())
    }
}

/// Why a member of a record cannot be a cell.
#[derive(Debug, thiserror::Error)]
enum MemberError {
    #[error("it has `{0}` twice")]
    Repeated(String),
    #[error("`{name}` is not valid text: {cause}")]
    BadString { name: String, cause: String },
}

/// Returns valid JSON without the space between its tokens, so that a file's layout changes no row.
pub fn compact(json: &str) -> String {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let is_kept = |c: &char| {
        is_quoted ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

/// Describes an error in `json`, with the text at the error in place of its line and column.
pub(crate) fn describe_syntax_error(error: &serde_json::Error, json: &str) -> String {
    let message = error.to_string();
    let cause = match message.rsplit_once(" at line ") {
        Some((cause, _)) => cause,
        None => &message,
    };
    let line = json.lines().nth(error.line().saturating_sub(1));
    let line = line.unwrap_or_default();
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    format!("{cause:.200}, at `{rest:.20}`")
}
