//! Loads a source whose streams succeed and fail one by one.
//!
//! A *stream* is one of several feeds of a source, such as one shop of an API, with a cursor of its
//! own. Its rows wait in a [`Spool`] until it has succeeded, so that a failure leaves no trace.

use std::path::Path;

use plimsoll_contract::{JobError, Outcome, Row, StreamHealth, Task};
use plimsoll_cursor::{Cursor, StreamCursors};
use serde_json::Value;

use super::spool::Spool;
use crate::{JobContext, Output, WithCursor};

/// The loader for a source with several streams, from [`JobContext::streams`].
#[derive(Clone, Copy)]
pub struct Streams<'a> {
    pub(super) job: &'a JobContext,
}

/// One stream of a source while it is [loaded](Streams::load). Its rows and its cursor count only
/// if it succeeds.
#[non_exhaustive]
pub struct SourceStream<'a> {
    /// The stream's name.
    pub name: &'a str,
    /// Where the stream last stopped, as raw JSON. What is left here is committed with its rows,
    /// except in a backfill.
    pub cursor: Option<Value>,
    spool: Spool,
    job: &'a JobContext,
}

impl SourceStream<'_> {
    /// Sets a key's row, or deletes the key if `row` is `None`.
    ///
    /// # Errors
    /// Fails if the job must stop, or if the disk fails.
    pub fn put(&mut self, key: &str, row: Option<&Row>) -> Result<(), JobError> {
        self.job.carry_on()?;
        self.spool.push(key, row)
    }

    /// Decodes the stream's cursor. Returns `None` if it has none of this kind.
    ///
    /// # Errors
    /// Fails if the stored cursor cannot be decoded.
    pub fn load_cursor<C: Cursor>(&self) -> Result<Option<C>, JobError> {
        let details = self.job.details();
        plimsoll_cursor::decode_for_node(self.cursor.clone(), details.logic(), || {
            details.node_state()
        })
    }

    /// Sets where the stream carries on in the next job.
    ///
    /// # Errors
    /// Fails if the cursor cannot be written as JSON.
    pub fn set_cursor(&mut self, cursor: &impl Cursor) -> Result<(), JobError> {
        self.cursor = Some(plimsoll_cursor::encode(cursor)?);
        Ok(())
    }
}

impl Streams<'_> {
    /// Calls `load_stream` for each named stream, and returns an outcome with their cursors.
    ///
    /// A stream that fails is a warning, and the others go on. After
    /// [`StreamHealth::MAX_FAILURES`] failures in a row it is *stopped*: it is tried about once a
    /// day, until it succeeds or someone resumes the node.
    ///
    /// # Errors
    /// Fails if no stream succeeds, or in a backfill if any stream fails. Also fails if the stored
    /// cursors cannot be decoded, if the store fails, or if the job must stop.
    pub fn load(
        self,
        names: &[String],
        mut load_stream: impl FnMut(&mut SourceStream<'_>) -> Result<(), JobError>,
    ) -> Result<Outcome, JobError> {
        let job = self.job;
        let health = job.details().node_state()?.agenda.failing_streams;
        for removed in health.keys().filter(|&name| !names.contains(name)) {
            job.store()
                .set_stream_health(job.store_lease(), removed, None)?;
        }

        let cursors = job.load_cursor()?.unwrap_or_default();
        let scratch = job.env().scratch_folder()?;
        let mut loader = Loader {
            job,
            is_backfill: matches!(job.details().task(), Task::Backfill(_)),
            scratch: scratch.path(),
            cursors,
            errors: Vec::new(),
        };
        job.write(|output| {
            for name in names {
                loader.load_one(name, health.get(name), output, &mut load_stream)?;
            }
            Ok(())
        })?;
        loader.into_outcome(names.len())
    }
}

/// The state of one call of [`Streams::load`].
struct Loader<'a> {
    job: &'a JobContext,
    is_backfill: bool,
    /// The folder for the streams' spools.
    scratch: &'a Path,
    cursors: StreamCursors,
    /// An error for each stream that has failed or is stopped.
    errors: Vec<JobError>,
}

impl Loader<'_> {
    /// Loads one stream, and stores its new *health*: its failures in a row, and its last error.
    /// `health` is `None` for a stream that works.
    fn load_one(
        &mut self,
        name: &str,
        health: Option<&StreamHealth>,
        output: &mut Output<'_>,
        load_stream: &mut impl FnMut(&mut SourceStream<'_>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let job = self.job;
        // A backfill neither heeds nor changes a stream's health.
        let previous_health = if self.is_backfill { None } else { health };
        if let Some(health) = previous_health
            && health.stopped_until().is_some_and(|time| job.now() < time)
        {
            self.errors.push(self.describe_failure(name, health));
            return Ok(());
        }

        let mut stream = SourceStream {
            name,
            cursor: self.cursors.get_raw(name).cloned(),
            spool: Spool::create_in(self.scratch)?,
            job,
        };
        let current_health = match load_stream(&mut stream) {
            Ok(()) => {
                stream.spool.drain_into(output)?;
                if let Some(cursor) = stream.cursor {
                    self.cursors.set_raw(name, cursor);
                }
                None
            }
            Err(error) if self.is_backfill || job.lease().must_stop() => {
                return Err(error.map_message(|cause| format!("stream `{name}`: {cause}")));
            }
            Err(error) => Some(self.note_failure(name, previous_health, error)),
        };

        if previous_health.is_some() || current_health.is_some() {
            let lease = job.store_lease();
            job.store().set_stream_health(lease, name, current_health)?;
        }
        Ok(())
    }

    /// Adds a stream's failure to the job's errors, and returns the stream's new health.
    fn note_failure(
        &mut self,
        name: &str,
        previous_health: Option<&StreamHealth>,
        mut error: JobError,
    ) -> StreamHealth {
        // An interruption, such as a killed program, becomes a plain temporary error. Otherwise the
        // whole job could count as interrupted, and run again at once.
        if error.is_temporary() {
            error = JobError::temporary(error);
        }
        let error = error.map_message(|cause| self.job.env().redact(cause));
        let health = StreamHealth::after_failure(previous_health, error, self.job.now());
        self.errors.push(self.describe_failure(name, &health));
        health
    }

    fn describe_failure(&self, name: &str, health: &StreamHealth) -> JobError {
        let failures = health.failures;
        let summary = match health.stopped_until() {
            Some(time) => format!(
                "stream `{name}` is stopped until {time:.0}, or `plimsoll resume {}`, after \
                 {failures} failures in a row",
                self.job.node()
            ),
            None => format!(
                "stream `{name}` failed ({failures} of {} in a row)",
                StreamHealth::MAX_FAILURES
            ),
        };
        let error = health.error.clone();
        error.map_message(|cause| format!("{summary}: {cause}"))
    }

    fn into_outcome(self, stream_count: usize) -> Result<Outcome, JobError> {
        let mut outcome = Outcome::default();
        outcome.warnings = self.errors.iter().map(JobError::to_string).collect();
        outcome.coverage.is_partial = !self.errors.is_empty();

        if self.errors.len() == stream_count {
            // The job takes the kind and code of the error that is likeliest to have a remedy.
            let errors = self.errors.into_iter();
            let leading = errors.max_by_key(|error| (error.is_temporary(), error.code().is_some()));
            if let Some(error) = leading {
                return Err(error.map_message(|_| outcome.warnings.join("; ")));
            }
        }

        if self.is_backfill {
            return Ok(outcome);
        }
        outcome.with_cursor(&self.cursors)
    }
}
