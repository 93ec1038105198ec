//! A temporary file in which a stream's changes wait until the stream has succeeded.
//!
//! Each change is the length of its key and the length of its row, both as little-endian `u64`,
//! followed by the key and the row.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use plimsoll_contract::{JobError, Row};

use crate::Output;

/// The length of the row of a change that is a deletion.
const DELETED: u64 = u64::MAX;

/// Changes that are set aside on disk. Dropping the spool discards them.
pub(super) struct Spool {
    file: BufWriter<File>,
}

impl Spool {
    pub(super) fn create_in(folder: &Path) -> Result<Self, JobError> {
        let file = tempfile::tempfile_in(folder).map_err(disk_error)?;
        Ok(Self {
            file: BufWriter::new(file),
        })
    }

    /// Adds a key's new row, or its deletion.
    pub(super) fn push(&mut self, key: &str, row: Option<&Row>) -> Result<(), JobError> {
        write_change(&mut self.file, key, row).map_err(disk_error)
    }

    /// Passes all changes to the job's output, in their order.
    pub(super) fn drain_into(self, output: &mut Output<'_>) -> Result<(), JobError> {
        let flushed = self.file.into_inner();
        let mut file = flushed.map_err(|error| disk_error(error.into_error()))?;
        file.rewind().map_err(disk_error)?;

        let mut reader = BufReader::new(file);
        while let Some((key, row)) = read_change(&mut reader).map_err(disk_error)? {
            output.put(key, row)?;
        }
        Ok(())
    }
}

fn write_change(writer: &mut impl Write, key: &str, row: Option<&Row>) -> io::Result<()> {
    let row_bytes = row.map(Row::as_bytes);
    let row_length = row_bytes.map_or(DELETED, |bytes| bytes.len() as u64);
    writer.write_all(&(key.len() as u64).to_le_bytes())?;
    writer.write_all(&row_length.to_le_bytes())?;
    writer.write_all(key.as_bytes())?;
    writer.write_all(row_bytes.unwrap_or_default())
}

/// Returns the next key with its row, or `None` at the end of the file.
fn read_change(reader: &mut impl BufRead) -> io::Result<Option<(String, Option<Row>)>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let key_length = read_length(reader)?;
    let row_length = read_length(reader)?;

    let key = String::from_utf8(read_bytes(reader, key_length)?).map_err(io::Error::other)?;
    if row_length == DELETED {
        return Ok(Some((key, None)));
    }
    let row = Row::from_bytes(read_bytes(reader, row_length)?).ok_or(io::ErrorKind::InvalidData)?;
    Ok(Some((key, Some(row))))
}

fn read_length(reader: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; size_of::<u64>()];
    reader.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

fn read_bytes(reader: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn disk_error(error: io::Error) -> JobError {
    JobError::temporary(format!("a stream's rows could not be set aside: {error}"))
}
