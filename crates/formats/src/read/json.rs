//! Reads JSON documents and JSON Lines from files.

use std::io::Read;

use serde_json::value::RawValue;

use super::lines::{Line, Lines, western};
use super::{MAX_WHOLE_BYTES, TableFile};
use crate::json::{Object, RecordReader, describe_syntax_error, find_records};
use crate::{Cells, FormatError, Malformed, Sink};

/// Reads JSON Lines, or else one document if the first line shows that the file is one.
pub(super) fn read_lines<S: Sink>(file: &TableFile<'_>, sink: &mut S) -> Result<(), S::Error> {
    let mut lines = Lines::open(file)?;
    let mut line = Line::default();
    let mut records = RecordReader::default();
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
            let cause =
                "the file ends in the middle of a record, so it is taken to be half-written";
            return Err(FormatError::at_line(file.label, line.number, cause).into());
        }
        if line.is_garbled {
            sink.malformed(Malformed {
                line: line.number,
                cause: Line::GARBLED.into(),
                text,
                cells: &Cells::default(),
            })?;
        } else {
            records.read(line.number, text, sink)?;
        }
    }
    Ok(())
}

/// Reads one document, or else JSON Lines if the first lines show that the file has those.
pub(super) fn read_document<S: Sink>(file: &TableFile<'_>, sink: &mut S) -> Result<(), S::Error> {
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

fn read_whole<S: Sink>(file: &TableFile<'_>, sink: &mut S) -> Result<(), S::Error> {
    let mut bytes = Vec::new();
    if file
        .text()?
        .take(MAX_WHOLE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(file.failed())? as u64
        > MAX_WHOLE_BYTES
    {
        let cause = "a JSON document has at most 1 GiB; JSON Lines has no limit";
        return Err(file.error(cause).into());
    }
    let text = String::from_utf8(bytes).or_else(|error| {
        let (before, _) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let line = 1 + memchr::memchr_iter(b'\n', before).count() as u64;
        western(error.as_bytes())
            .filter(|_| before.is_ascii())
            .ok_or_else(|| {
                FormatError::at_line(
                    file.label,
                    line,
                    "this line is not UTF-8; save the file as UTF-8, or set `encoding`",
                )
            })
    })?;
    if text.trim().is_empty() {
        return Err(file.error("the file is empty").into());
    }
    let mut records = RecordReader::default();
    let mut line = 1;
    let mut counted = 0;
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
                format!("this is not JSON: {}", describe_syntax_error(&error, &text))
            };
            FormatError::at_line(file.label, error.line() as u64, cause)
        })?;
        let is_record = file.records.is_none()
            && Object::parse(document).is_some_and(|object| {
                file.known_names
                    .is_record(object.0.iter().map(|(name, _)| &**name))
            });
        let items = if is_record {
            Ok(vec![document])
        } else {
            find_records(document, file.records)
        };
        for item in
            items.map_err(|cause| FormatError::at_line(file.label, line_of(document), cause))?
        {
            records.read(line_of(item), item.get(), sink)?;
        }
    }
    Ok(())
}
