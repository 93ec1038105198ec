//! Sends a check's records from the store to their streams, in order and at least once.

mod limits;
mod setup;

use std::sync::{Arc, mpsc};
use std::thread;

use plimsoll_contract::{Digest, JobError, Outcome, Record};
use plimsoll_records::{Api, Connection, HttpRecords, MAX_PAGE, Records, RecordsError, Source};
use plimsoll_runtime::{Description, Handler, JobContext, async_trait};
use plimsoll_store::{RecordPosition, StoredRecord};
use serde::{Deserialize, Serialize};
use serde_json::json;
pub(crate) use setup::Streams;

/// A job commits after so many, so that a kill repeats no more.
const PAGES_PER_JOB: usize = 200;

pub(crate) struct Sender {
    pub(crate) connection: Connection,
    pub(crate) check: String,
    pub(crate) streams: Streams,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    after: (i64, i64),
    /// Of where they go. Another place gets all that the store still has.
    target: Digest,
    /// How many validation records it has sent in all.
    pub(crate) records: u64,
    /// How many rule results.
    pub(crate) results: u64,
}

impl Sender {
    fn target(&self) -> Digest {
        Digest::of([self.connection.url(), &self.check])
    }

    fn post(
        &self,
        client: &HttpRecords,
        page: Vec<StoredRecord>,
        cursor: &mut Cursor,
    ) -> Result<(), JobError> {
        let Some(RecordPosition(batch, id)) = page.last().map(|own| own.position) else { return Ok(()) };
        let mut records = Vec::from_iter(page.into_iter().map(|own| limits::fit(own.record)));
        // The sort is stable, so the versions of a record stay in order.
        records.sort_by(|a, b| (&a.stream, &a.container).cmp(&(&b.stream, &b.container)));
        for same in records.chunk_by(|a, b| (&a.stream, &a.container) == (&b.stream, &b.container)) {
            let target = Source::new(&same[0].stream, &self.streams.space, &same[0].container);
            match client.write(&target, same) {
                Err(RecordsError::UnknownStream(_) | RecordsError::UnknownContainer(_)) => {
                    self.streams.ensure(&Api::new(&self.connection)?)?;
                    client.write(&target, same)
                }
                written => written,
            }?;
        }
        let results =
            records.iter().filter(|own: &&Record| own.container == self.streams.results.container).count()
                as u64;
        (cursor.after, cursor.records, cursor.results) =
            ((batch, id), cursor.records + records.len() as u64 - results, cursor.results + results);
        Ok(())
    }

    fn send(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let (api, mut outcome) = (Api::new(&self.connection)?, Outcome::default());
        let before = job
            .cursor()?
            .and_then(|own| Cursor::deserialize(own).ok())
            .filter(|own| own.target == self.target());
        if before.is_none() {
            outcome.warnings = self.streams.ensure(&api)?;
        }
        let before = before.unwrap_or(Cursor { target: self.target(), ..Cursor::default() });
        let (client, mut cursor, (reader, pages)) =
            (HttpRecords::through(api), before.clone(), mpsc::sync_channel(2));
        let read = move || {
            let mut after = RecordPosition(before.after.0, before.after.1);
            for _ in 0..PAGES_PER_JOB {
                let page = job.records_of(&self.check, after, MAX_PAGE)?;
                let Some(last) = page.last() else { return Ok(false) };
                after = last.position;
                if reader.send(page).is_err() {
                    break;
                }
            }
            Ok::<_, JobError>(true)
        };
        let (posted, has_more) = thread::scope(|scope| {
            let reader = scope.spawn(read);
            // A holder that has lost its lease could put an old record over a newer one.
            let posted = pages.into_iter().try_for_each(|page| {
                job.carry_on()
                    .and_then(|()| job.confirm_lease())
                    .and_then(|()| self.post(&client, page, &mut cursor))
            });
            (posted, reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        outcome.read = cursor.records + cursor.results - before.records - before.results;
        // What has been sent is committed, and the next job meets the failure for itself.
        let failure = posted.and(has_more.clone().map(drop)).err();
        failure.clone().filter(|_| outcome.read == 0).map_or(Ok(()), Err)?;
        outcome.expires_at = (failure.is_some() || has_more?).then_some(job.started_at());
        outcome.warnings.extend(failure.map(|error| format!("some records are still to be sent: {error}")));
        (outcome.written, outcome.cursor) = (outcome.read, Some(json!(cursor)));
        Ok(outcome)
    }
}

#[async_trait]
impl Handler for Sender {
    fn describe(&self) -> Description {
        Description::new()
            .follows(&self.check)
            .delivers_to(&self.streams.records.stream)
            .with_logic(self.target())
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.send(job)).await
    }
}
