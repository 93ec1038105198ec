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

/// So many requests go side by side, as in Cognite's own client.
const LANES: usize = 2;
/// Each lane's share nearly always fits one request.
const PAGE: u32 = LANES as u32 * MAX_PAGE * 9 / 10;
/// A job commits after so many, so that a kill repeats no more.
const PAGES_PER_JOB: usize = 100;

struct Page {
    /// The versions of a record are in one lane, in order.
    lanes: [Vec<Record>; LANES],
    end: RecordPosition,
}

impl Page {
    fn of(stored: Vec<StoredRecord>) -> Option<Self> {
        let mut page = Self { end: stored.last()?.position, lanes: Default::default() };
        // A few are not worth a second request.
        let lanes = if stored.len() > MAX_PAGE as usize { LANES } else { 1 };
        for StoredRecord { record, .. } in stored {
            page.lanes[record.external_id.bytes().map(usize::from).sum::<usize>() % lanes]
                .push(limits::fit(record));
        }
        page.lanes
            .iter_mut()
            .for_each(|own| own.sort_by(|a, b| (&a.stream, &a.container).cmp(&(&b.stream, &b.container))));
        Some(page)
    }
}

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

    fn write(&self, client: &HttpRecords, records: &[Record]) -> Result<(), JobError> {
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
        Ok(())
    }

    fn post(
        &self,
        client: &HttpRecords,
        Page { lanes, end }: Page,
        cursor: &mut Cursor,
    ) -> Result<(), JobError> {
        let all = || lanes.iter().flatten();
        let (count, results) = (
            all().count() as u64,
            all().filter(|own| own.container == self.streams.results.container).count() as u64,
        );
        thread::scope(|scope| {
            let writers = lanes.map(|own| scope.spawn(move || self.write(client, &own)));
            writers
                .into_iter()
                .try_for_each(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        (cursor.after, cursor.records, cursor.results) =
            ((end.0, end.1), cursor.records + count - results, cursor.results + results);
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
                let Some(page) = Page::of(job.records_of(&self.check, after, PAGE)?) else {
                    return Ok(false);
                };
                after = page.end;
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
