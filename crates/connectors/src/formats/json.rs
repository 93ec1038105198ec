//! JSON and JSON Lines. Numbers keep their digits.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;

use foldhash::HashMap;
use plimsoll_contract::JobError;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::lines::{Line, Lines, western};
use super::{Cells, Field, Form, MAX_WHOLE_BYTES, Malformed, Shape, Sink, TableFile, at_line};

/// An object's members in their order, each as it is written.
pub(crate) struct Object<'a>(pub(crate) Vec<(Cow<'a, str>, &'a RawValue)>);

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
    pub(crate) fn of(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| *value)
    }
}

/// The value at a path such as `meta.next`. A name may have dots of its own.
pub(crate) fn member<'a>(value: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    let object = Object::of(value)?;
    object.get(path).or_else(|| {
        path.split_once('.')
            .and_then(|(first, rest)| member(object.get(first)?, rest))
    })
}

/// A string's text, or any other value as it is written. `None` for null.
pub(crate) fn scalar(value: &RawValue) -> Option<String> {
    (value.get() != "null")
        .then(|| serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into()))
}

/// The records of a document: those at `path`, or else its own items, or else those of its only list.
pub(crate) fn records_of<'a>(
    document: &'a RawValue,
    path: Option<&str>,
) -> Result<Vec<&'a RawValue>, String> {
    let items = |value: &'a RawValue| serde_json::from_str::<Vec<&RawValue>>(value.get()).ok();
    let members = || Object::of(document).map(|own| own.0).unwrap_or_default();
    let lists = || {
        Vec::from_iter(
            members()
                .into_iter()
                .filter(|(_, value)| value.get().starts_with('[')),
        )
    };
    let found = match path {
        Some(path) => member(document, path).and_then(items),
        None => items(document).or_else(|| {
            if let [(_, only)] = lists()[..] {
                items(only)
            } else {
                None
            }
        }),
    };
    found.ok_or_else(|| {
        let names = Vec::from_iter(members().into_iter().take(20).map(|(name, _)| name)).join("`, `");
        let has = if names.is_empty() { String::new() } else { format!("; it has `{names:.300}`") };
        match path {
            Some(path) => format!("there is no list at `{path}`{has}"),
            None => format!("it is no list, so name the list of records in it with `records`, such as `records: data.items`{has}"),
        }
    })
}

/// Turns objects into rows.
#[derive(Default)]
pub(crate) struct Records {
    places: HashMap<String, usize>,
    cells: Cells,
}

impl Records {
    pub(crate) fn take(
        &mut self,
        line: u64,
        text: &str,
        sink: &mut dyn Sink,
    ) -> Result<(), JobError> {
        self.cells.clear();
        let cause = match serde_json::from_str::<Object<'_>>(text) {
            Ok(object) => match self.fill(line, &object, sink)? {
                Some(cause) => cause,
                None => return sink.row(line, &mut self.cells),
            },
            Err(error) => format!("this is no JSON object: {}", without_place(&error, text)),
        };
        // Its strings, among which its key may be.
        self.cells.clear();
        text.split(['"', ':', ',', '}'])
            .take(200)
            .for_each(|part| self.cells.push(Some(part.trim()), Form::Written));
        sink.malformed(Malformed {
            line,
            cause,
            text,
            cells: &self.cells,
        })
    }

    /// Returns what is wrong with it.
    fn fill(
        &mut self,
        line: u64,
        object: &Object<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<String>, JobError> {
        let mut fields = Vec::new();
        for (name, _) in &object.0 {
            if !self.places.contains_key(&**name) {
                self.places.insert(name.to_string(), self.places.len());
                fields.push(Field::named(name));
            }
        }
        if !fields.is_empty() || self.places.is_empty() {
            sink.fields(line, &fields, Shape::Sparse)?;
        }
        for (name, value) in &object.0 {
            let (place, text) = (self.places[&**name], value.get());
            match text.as_bytes().first() {
                _ if self.cells.get(place).is_some() => {
                    return Ok(Some(format!("it has `{name}` twice")));
                }
                Some(b'n') | None => {}
                Some(b'{' | b'[') => self.cells.set(place, &compact(text), Form::Nested),
                Some(b'"') if !text.contains('\\') => {
                    self.cells
                        .set(place, &text[1..text.len() - 1], Form::Quoted)
                }
                Some(b'"') => match serde_json::from_str::<String>(text) {
                    Ok(text) => self.cells.set(place, &text, Form::Quoted),
                    Err(error) => {
                        return Ok(Some(format!(
                            "`{name}` is no text: {}",
                            without_place(&error, text)
                        )));
                    }
                },
                Some(_) => self.cells.set(place, text, Form::Exact),
            }
        }
        Ok(None)
    }
}

/// Valid JSON without the space between its tokens, so that a file's layout changes no row.
pub(crate) fn compact(json: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_kept = |c: &char| {
        is_quoted ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

/// With what `json` has there.
fn without_place(error: &serde_json::Error, json: &str) -> String {
    let (text, line) = (
        error.to_string(),
        json.lines()
            .nth(error.line().saturating_sub(1))
            .unwrap_or_default(),
    );
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    format!(
        "{:.200}, at `{rest:.20}`",
        text.rsplit_once(" at line ")
            .map_or(text.as_str(), |(cause, _)| cause)
    )
}

pub(super) fn read_lines(file: &TableFile<'_>, sink: &mut dyn Sink) -> Result<(), JobError> {
    let (mut lines, mut line, mut records) =
        (Lines::open(file)?, Line::default(), Records::default());
    let mut first = lines.preview(1)?;
    if first.next(&mut line)?
        && (line.text.trim_start().starts_with('[') || line.text.trim() == "{")
    {
        return read_whole(file, sink);
    }
    while lines.next(&mut line)? {
        // Files that were joined repeat their byte order mark.
        let text = line.content().trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            continue;
        }
        if !line.is_ended()
            && serde_json::from_str::<&RawValue>(text).is_err_and(|error| error.is_eof())
        {
            return Err(at_line(
                file.label,
                line.number,
                "the file ends in the middle of a record, so it is taken to be half-written",
            ));
        }
        match line.is_garbled {
            true => sink.malformed(Malformed {
                line: line.number,
                cause: Line::GARBLED.into(),
                text,
                cells: &Cells::default(),
            })?,
            false => records.take(line.number, text, sink)?,
        }
    }
    Ok(())
}

pub(super) fn read_document(file: &TableFile<'_>, sink: &mut dyn Sink) -> Result<(), JobError> {
    let mut head = Vec::new();
    file.text()?
        .take(1 << 20)
        .read_to_end(&mut head)
        .map_err(file.failed())?;
    let head = String::from_utf8_lossy(&head);
    let mut lines = head
        .split(['\n', '\r'])
        .filter(|line| !line.trim().is_empty());
    let has_lines = lines
        .next()
        .is_some_and(|line| serde_json::from_str::<Object<'_>>(line).is_ok())
        && lines.next().is_some();
    if has_lines && file.records.is_none() {
        read_lines(file, sink)
    } else {
        read_whole(file, sink)
    }
}

fn read_whole(file: &TableFile<'_>, sink: &mut dyn Sink) -> Result<(), JobError> {
    let mut bytes = Vec::new();
    if file
        .text()?
        .take(MAX_WHOLE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(file.failed())? as u64
        > MAX_WHOLE_BYTES
    {
        return Err(file.failed()(
            "a JSON document has at most 1 GiB; JSON Lines has no limit",
        ));
    }
    let text = String::from_utf8(bytes).or_else(|error| {
        let (before, _) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let line = 1 + memchr::memchr_iter(b'\n', before).count() as u64;
        western(error.as_bytes())
            .filter(|_| before.is_ascii())
            .ok_or_else(|| {
                at_line(
                    file.label,
                    line,
                    "this line is not UTF-8; save the file as UTF-8, or set `encoding`",
                )
            })
    })?;
    if text.trim().is_empty() {
        return Err(file.failed()("the file is empty"));
    }
    let (mut records, mut line, mut counted) = (Records::default(), 1, 0);
    let mut line_of = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        line += memchr::memchr_iter(
            b'\n',
            &text.as_bytes()[std::mem::replace(&mut counted, start)..start],
        )
        .count() as u64;
        line
    };
    for document in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
        let document = document.map_err(|error| {
            let cause = if error.is_eof() {
                "the JSON is cut off, so the file is taken to be half-written".into()
            } else {
                format!("this is not JSON: {}", without_place(&error, &text))
            };
            at_line(file.label, error.line() as u64, cause)
        })?;
        let is_record = file.records.is_none()
            && Object::of(document).is_some_and(|own| {
                file.expected
                    .is_record(own.0.iter().map(|(name, _)| &**name))
            });
        let items = if is_record {
            Ok(vec![document])
        } else {
            records_of(document, file.records)
        };
        for item in items.map_err(|cause| at_line(file.label, line_of(document), cause))? {
            records.take(line_of(item), item.get(), sink)?;
        }
    }
    Ok(())
}
