//! The source that entities are pushed to.

use std::sync::Arc;

use plimsoll_contract::{ErrorCode, JobError, Outcome, Schema};
use plimsoll_cursor::push::PushCursor;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_formats::json::{RecordReader, find_records};
use plimsoll_runtime::{Description, Handler, JobContext, ProjectError, Setup, async_trait};
use serde_json::value::RawValue;

use crate::tables::{Columns, Layout, Mode, Options, Put, Rows, check_reading};

/// What any store takes. A push that its job could not store would hold up all that come after it.
const MAX_KEY_BYTES: usize = 2600;

pub(crate) struct PushSource(Layout);

impl PushSource {
    pub(crate) fn new(setup: &Setup<'_>, options: Options) -> Result<Self, ProjectError> {
        let layout = options
            .only("a push source", &["push", "key", "records"])
            .and_then(|()| Layout::new(options, Mode::Changes));
        match layout.map_err(|(option, cause)| setup.error(option, cause))? {
            layout if layout.mode == Mode::Changes => Ok(Self(layout)),
            _ => Err(setup.error(
                "mode",
                "a push is no snapshot: it sets or deletes the rows that it names",
            )),
        }
    }

    fn columns<'a>(&'a self, schema: &'a Schema) -> Columns<'a> {
        Columns::new(schema, &self.0.options.columns, false)
    }

    fn rows<'a>(&'a self, columns: Columns<'a>) -> Rows<'a> {
        let mut rows = Rows::new(&self.0, columns);
        // A declared column need not be in any push yet, and a later entity replaces an earlier one.
        (rows.is_lenient, rows.allows_repeats) = (true, true);
        rows
    }

    /// A body is any number of JSON values, each an entity or a list of them. Returns how many entities it has.
    fn read(&self, body: &[u8], rows: &mut Rows<'_>, put: Put<'_>) -> Result<u64, JobError> {
        let text = str::from_utf8(body)
            .map_err(|error| JobError::permanent(format!("the body is not UTF-8: {error}")))?;
        let (mut records, mut count, path) = (
            RecordReader::default(),
            0,
            self.0.options.records.as_deref(),
        );
        rows.stream("entity", put, |intake| {
            for value in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'))
                .into_iter::<&RawValue>()
            {
                let value = value.map_err(|error| {
                    JobError::permanent(format!("the body is not JSON: {error}"))
                })?;
                let is_one = path.is_none() && !value.get().starts_with('[');
                for entity in if is_one {
                    vec![value]
                } else {
                    find_records(value, path).map_err(JobError::permanent)?
                } {
                    count += 1;
                    records.read(count, entity.get(), intake)?;
                }
            }
            Ok(())
        })?;
        Ok(count)
    }

    fn load(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let stored = job.cursor()?;
        let previous = decode_for_node(stored.clone(), job.logic(), || job.state())?;
        let mut cursor = previous.unwrap_or_else(|| PushCursor::replacing(stored.as_ref()));
        check_reading(&self.0, &mut cursor.reading)?;
        let (mut rows, is_confirmed) = (
            self.rows(self.columns(job.previous().schema())),
            job.state()?.agenda.confirmed.is_some(),
        );
        rows.notice_stored_rows(job.previous())?;
        let (mut read, mut taken) = (0, None);
        job.write(|output| {
            for push in job.pushes() {
                let (place, push) = push?;
                taken = Some(place);
                // It was admitted under other columns or options.
                if is_confirmed
                    && let Err(error) = self.read(
                        &push.body,
                        &mut self.rows(rows.columns.clone()),
                        &mut |_, _| Ok(()),
                    )
                {
                    rows.outcome
                        .warnings
                        .push(format!("a push is left out, as confirmed: {error}"));
                    continue;
                }
                read += self
                    .read(&push.body, &mut rows, &mut |key, row| output.put(key, row))
                    .map_err(|error| held(job, error))?;
                cursor.advance(push.complete_through);
            }
            Ok(())
        })?;
        let mut outcome = rows.conclude(false)?;
        (outcome.read, outcome.taken, outcome.is_partial) =
            (read, taken, cursor.complete_through.is_none());
        // Nothing is complete beyond its job's start, so a sender's fast clock takes one more job.
        (outcome.as_of, outcome.expires_at) = (
            Some(cursor.complete_through.unwrap_or_default()),
            cursor
                .complete_through
                .filter(|&time| time > job.started_at()),
        );
        outcome.cursor = Some(encode(&cursor)?);
        Ok(outcome)
    }
}

fn held(job: &JobContext, error: JobError) -> JobError {
    if error.is_temporary() {
        return error;
    }
    error.with_code(ErrorCode::Held(1)).reworded(|cause| {
        format!("a push cannot be loaded: {cause}; change the options to fit it, or drop such pushes with `plimsoll confirm {}`", job.node())
    })
}

#[async_trait]
impl Handler for PushSource {
    fn describe(&self) -> Description {
        Description::new().takes_pushes().makes(self.0.product())
    }

    fn admit(&self, body: &[u8], schema: &Schema) -> Result<u64, JobError> {
        self.read(
            body,
            &mut self.rows(self.columns(schema)),
            &mut |key, _| match key.len() {
                ..=MAX_KEY_BYTES => Ok(()),
                _ => Err(JobError::permanent(format!(
                    "the key `{key:.40}…` is longer than {MAX_KEY_BYTES} bytes"
                ))),
            },
        )
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.load(job)).await
    }
}
