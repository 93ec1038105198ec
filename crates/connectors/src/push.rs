//! The source that entities are pushed to.

use std::sync::Arc;

use plimsoll_contract::{JobError, Outcome, Schema, Timestamp};
use plimsoll_runtime::{Description, Handler, JobContext, ProjectError, Setup, async_trait};
use serde_json::value::RawValue;

use crate::formats::json::{Records, records_of};
use crate::tables::{Columns, Layout, Mode, Options, Put, Rows, check_reading};

pub(crate) struct PushSource(Layout);

impl PushSource {
    pub(crate) fn new(setup: &Setup<'_>, options: Options) -> Result<Self, ProjectError> {
        let layout = options
            .only("a push source", &["push", "key", "records"])
            .and_then(|()| Layout::new(options, Mode::Changes));
        match layout.map_err(|(option, cause)| setup.error(option, cause))? {
            layout if layout.mode == Mode::Changes => Ok(Self(layout)),
            _ => Err(setup.error("mode", "a push is no snapshot: it sets or deletes the rows that it names")),
        }
    }

    fn rows<'a>(&'a self, schema: &'a Schema) -> Rows<'a> {
        let mut rows = Rows::new(&self.0, Columns::new(schema, &self.0.options.columns, false, false));
        // A declared column need not be in any push yet, and a later entity replaces an earlier one.
        (rows.is_lenient, rows.allows_repeats) = (true, true);
        rows
    }

    /// A body is any number of JSON values, each an entity or a list of them. Returns how many entities it has.
    fn read(&self, body: &[u8], rows: &mut Rows<'_>, put: Put<'_>) -> Result<u64, JobError> {
        let text = str::from_utf8(body)
            .map_err(|error| JobError::permanent(format!("the body is not UTF-8: {error}")))?;
        let (mut records, mut count, path) = (Records::default(), 0, self.0.options.records.as_deref());
        rows.stream("entity", put, |intake| {
            for value in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'))
                .into_iter::<&RawValue>()
            {
                let value =
                    value.map_err(|error| JobError::permanent(format!("the body is not JSON: {error}")))?;
                let is_one = path.is_none() && !value.get().starts_with('[');
                for entity in
                    if is_one { vec![value] } else { records_of(value, path).map_err(JobError::permanent)? }
                {
                    count += 1;
                    records.take(count, entity.get(), intake)?;
                }
            }
            Ok(())
        })?;
        Ok(count)
    }

    fn load(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let (mut rows, mut reading) = (
            self.rows(job.previous().schema()),
            job.cursor()?.and_then(|own| serde_json::from_value(own).ok()),
        );
        check_reading(&self.0, &mut reading)?;
        rows.notice_stored_rows(job.previous())?;
        let (mut read, mut taken) = (0, None);
        let mut as_of = job.state()?.agenda.completeness.time_of(job.node());
        job.write(|output| {
            for push in job.pushes() {
                let (place, push) = push?;
                read += self.read(&push.body, &mut rows, &mut |key, row| output.put(key, row))?;
                (taken, as_of) = (Some(place), as_of.max(Some(push.complete_through)));
            }
            Ok(())
        })?;
        let mut outcome = rows.conclude(false)?;
        (outcome.read, outcome.taken, outcome.is_partial) = (read, taken, taken.is_none());
        (outcome.as_of, outcome.cursor) =
            (Some(as_of.unwrap_or(Timestamp::UNIX_EPOCH)), Some(serde_json::json!(reading)));
        Ok(outcome)
    }
}

#[async_trait]
impl Handler for PushSource {
    fn describe(&self) -> Description {
        Description::new().takes_pushes().makes(self.0.product())
    }

    fn admit(&self, body: &[u8], schema: &Schema) -> Result<u64, JobError> {
        self.read(body, &mut self.rows(schema), &mut |_, _| Ok(()))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.load(job)).await
    }
}
