//! One CSV file's header and rows, however it was saved.

use std::io::{self, Cursor, Read};
use std::path::Path;

use csv::{ByteRecord, StringRecord};
use plimsoll_contract::JobError;

use super::quoting::{Malformed, Strict};
use crate::digests::{BUFFER, about};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_COLUMNS: usize = 10_000;

pub(super) struct TableReader<'a> {
    path: &'a Path,
    reader: csv::Reader<Strict<Box<dyn Read + 'a>>>,
    record: Option<StringRecord>,
    /// The line on which the current row starts.
    pub(super) line: u64,
}

impl<'a> TableReader<'a> {
    /// Returns the header too. The delimiter is the one under which the header has a column named `key`.
    pub(super) fn open(
        path: &'a Path,
        bytes: impl Read + Send + 'a,
        key: &str,
    ) -> Result<(Self, Vec<String>), JobError> {
        let (text, head) = decode(bytes).map_err(|error| io_error(path, &error))?;
        let cells = |delimiter: u8| {
            let mut reader = builder(delimiter).from_reader(&head[..]);
            let header = reader.byte_records().flatten().find(|record| !is_blank(record)).unwrap_or_default();
            (header.iter().any(|name| name.trim_ascii() == key.as_bytes()), header.len())
        };
        // Of equals, the last wins.
        let delimiter =
            DELIMITERS.into_iter().rev().max_by_key(|&delimiter| cells(delimiter)).unwrap_or(b',');
        let mut table = Self {
            path,
            reader: builder(delimiter).from_reader(Strict::new(text, delimiter)),
            record: None,
            line: 1,
        };
        if !table.advance()? {
            return Err(about(path)("the file is empty: it has no header"));
        }
        let header: Vec<String> = table.cells().map(|name| name.trim().into()).collect();
        if header.len() > MAX_COLUMNS {
            return Err(table.error(format!("the header has more than {MAX_COLUMNS} columns")));
        }
        let mut seen = foldhash::HashSet::default();
        match header.iter().find(|&name| !name.is_empty() && !seen.insert(name)) {
            Some(repeated) => Err(table.error(format!("the header has two columns named `{repeated}`"))),
            None => Ok((table, header)),
        }
    }

    /// Moves to the next row that has anything in it.
    pub(super) fn advance(&mut self) -> Result<bool, JobError> {
        let mut record = self.record.take().map(StringRecord::into_byte_record).unwrap_or_default();
        loop {
            match self.reader.read_byte_record(&mut record) {
                Ok(true) if is_blank(&record) => {}
                Ok(true) => break,
                Ok(false) => return Ok(false),
                Err(error) => {
                    return Err(if let csv::ErrorKind::Io(error) = error.kind() {
                        io_error(self.path, error)
                    } else {
                        about(self.path)(error)
                    });
                }
            }
        }
        // The record's own position is that of any blank lines before it.
        self.line = self.reader.position().line()
            - 1
            - record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let record = StringRecord::from_byte_record(record)
            .map_err(|_| self.error("this row is not UTF-8; save the file as UTF-8"))?;
        self.record = Some(record);
        Ok(true)
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().flatten()
    }

    pub(super) fn width(&self) -> usize {
        self.record.as_ref().map_or(0, StringRecord::len)
    }

    pub(super) fn cell(&self, column: usize) -> &str {
        self.record.as_ref().and_then(|record| record.get(column)).unwrap_or_default()
    }

    /// An error at the current row.
    pub(super) fn error(&self, cause: impl std::fmt::Display) -> JobError {
        JobError::permanent(format!("{}:{}: {cause}", self.path.display(), self.line))
    }
}

fn builder(delimiter: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(BUFFER);
    builder
}

fn is_blank(record: &ByteRecord) -> bool {
    record.as_slice().iter().all(u8::is_ascii_whitespace)
}

/// The text as UTF-8, and a copy of its start.
fn decode<'a>(bytes: impl Read + Send + 'a) -> io::Result<(Box<dyn Read + 'a>, Vec<u8>)> {
    let mut text = plimsoll_rdf::decode(bytes)?;
    let mut head = Vec::new();
    text.by_ref().take(BUFFER as u64).read_to_end(&mut head)?;
    Ok((Box::new(Cursor::new(head.clone()).chain(text)), head))
}

fn io_error(path: &Path, error: &io::Error) -> JobError {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Malformed(line, cause)) => JobError::permanent(format!("{}:{line}: {cause}", path.display())),
        None => about(path)(error),
    }
}
