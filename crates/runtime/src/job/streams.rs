//! A source's streams, which succeed and fail one by one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use plimsoll_contract::{JobError, Outcome, Row, StreamHealth, Task};
use serde_json::Value;

use crate::{JobContext, Output};

/// Stands for the length of a deleted row.
const DELETED: u64 = u64::MAX;

/// One stream's turn in a job. Its rows and its cursor count only if it succeeds.
#[non_exhaustive]
pub struct Stream<'a> {
    /// Its name.
    pub name: &'a str,
    /// Where it last stopped. What it leaves here is committed with its rows, except in a backfill.
    pub cursor: Option<Value>,
    /// The rows wait in a file, so that half of them is never written.
    spool: BufWriter<File>,
    job: &'a JobContext,
}

impl Stream<'_> {
    /// Sets a key's row, or with `None` deletes it.
    ///
    /// # Errors
    /// If the job is to stop, or the disk fails.
    pub fn put(&mut self, key: &str, row: Option<&Row>) -> Result<(), JobError> {
        self.job.carry_on()?;
        let lengths = [
            key.len() as u64,
            row.map_or(DELETED, |row| row.as_bytes().len() as u64),
        ]
        .map(u64::to_le_bytes);
        let parts = [
            lengths.as_flattened(),
            key.as_bytes(),
            row.map_or(&[], Row::as_bytes),
        ];
        parts
            .into_iter()
            .try_for_each(|part| self.spool.write_all(part))
            .map_err(spool_failed)
    }

    fn pour(self, output: &mut Output<'_>) -> Result<Option<Value>, JobError> {
        let mut file = self
            .spool
            .into_inner()
            .map_err(|error| spool_failed(error.into_error()))?;
        let mut spool = file
            .rewind()
            .map(|()| BufReader::new(file))
            .map_err(spool_failed)?;
        while let Some((key, row)) = next_change(&mut spool).map_err(spool_failed)? {
            output.put(key, row)?;
        }
        Ok(self.cursor)
    }
}

fn next_change(spool: &mut BufReader<File>) -> io::Result<Option<(String, Option<Row>)>> {
    if spool.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut lengths = [[0; 8]; 2];
    spool.read_exact(lengths.as_flattened_mut())?;
    let [key, row] = lengths.map(u64::from_le_bytes).map(|length| {
        let mut bytes = Vec::new();
        (length != DELETED)
            .then(|| spool.take(length).read_to_end(&mut bytes).map(|_| bytes))
            .transpose()
    });
    let key = String::from_utf8(key?.unwrap_or_default()).map_err(io::Error::other)?;
    Ok(Some((
        key,
        row?.map(|bytes| Row::from_bytes(bytes).ok_or(io::ErrorKind::InvalidData))
            .transpose()?,
    )))
}

fn spool_failed(error: io::Error) -> JobError {
    JobError::temporary(format!("a stream's rows could not be set aside: {error}"))
}

impl JobContext {
    /// Loads each stream through `load`, and returns an outcome with their cursors.
    ///
    /// A stream that fails is a warning, and the others go on. After [`StreamHealth::LIMIT`] failures in a row it is
    /// stopped, and tried about once a day until it succeeds or someone reactivates it.
    ///
    /// # Errors
    /// If no stream succeeds, or in a backfill if any fails. If the store fails, or the job is to stop.
    pub fn load_streams(
        &self,
        names: &[String],
        mut load: impl FnMut(&mut Stream<'_>) -> Result<(), JobError>,
    ) -> Result<Outcome, JobError> {
        let (is_backfill, health) = (
            matches!(self.task(), Task::Backfill(_)),
            self.state()?.agenda.streams,
        );
        for gone in health.keys().filter(|&name| !names.contains(name)) {
            self.store().note_stream(self.lease(), gone, None)?;
        }
        // Another handler's cursor counts as none.
        let mut cursors: BTreeMap<String, Value> = self
            .cursor()?
            .and_then(|cursor| serde_json::from_value(cursor).ok())
            .unwrap_or_default();
        let (scratch, mut errors) = (self.scratch()?, Vec::new());
        self.write(|output| {
            for name in names {
                let before = health.get(name).filter(|_| !is_backfill);
                if let Some(resting) =
                    before.filter(|own| own.stopped_until().is_some_and(|time| self.now() < time))
                {
                    errors.push(self.trouble(name, resting));
                    continue;
                }
                let spool =
                    BufWriter::new(tempfile::tempfile_in(scratch.path()).map_err(spool_failed)?);
                let mut stream = Stream {
                    name,
                    cursor: cursors.get(name).cloned(),
                    spool,
                    job: self,
                };
                let after = match load(&mut stream) {
                    Ok(()) => {
                        cursors.extend(stream.pour(output)?.map(|cursor| (name.clone(), cursor)));
                        None
                    }
                    Err(error) if is_backfill || self.must_stop() => {
                        return Err(error.reworded(|cause| format!("stream `{name}`: {cause}")));
                    }
                    Err(error) => {
                        // A program that was killed is this stream's failure, and no reason to run the job again at once.
                        let error = if error.is_temporary() {
                            JobError::temporary(error)
                        } else {
                            error
                        };
                        let error = error.reworded(|cause| self.redact(cause));
                        Some(StreamHealth::after_failure(before, error, self.now()))
                    }
                };
                errors.extend(after.as_ref().map(|after| self.trouble(name, after)));
                if before.is_some() || after.is_some() {
                    self.store().note_stream(self.lease(), name, after)?;
                }
            }
            Ok(())
        })?;
        let mut outcome = Outcome::default();
        (outcome.warnings, outcome.is_partial) = (
            errors.iter().map(JobError::to_string).collect(),
            !errors.is_empty(),
        );
        if errors.len() == names.len()
            && let Some(error) = errors
                .into_iter()
                .max_by_key(|error| (error.is_temporary(), error.code().is_some()))
        {
            return Err(error.reworded(|_| outcome.warnings.join("; ")));
        }
        outcome.cursor = (!is_backfill).then(|| Value::from_iter(cursors));
        Ok(outcome)
    }

    fn trouble(&self, name: &str, health: &StreamHealth) -> JobError {
        health.error.clone().reworded(|cause| match health.stopped_until() {
            Some(time) => format!(
                "stream `{name}` is stopped until {time:.0}, or `plimsoll resume {}`, after {} failures in a row: {cause}",
                self.node(),
                health.failures
            ),
            None => format!("stream `{name}` failed ({} of {} in a row): {cause}", health.failures, StreamHealth::LIMIT),
        })
    }
}
