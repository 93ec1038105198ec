//! Sends a check's records from the store to their streams, in order and at least once.

mod limits;
mod setup;

use std::sync::{Arc, mpsc};
use std::thread;

use plimsoll_contract::{Digest, ErrorCode, JobError, Outcome, Record};
use plimsoll_cursor::cdf::SenderCursor;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_records::{Api, Connection, HttpRecords, MAX_PAGE, Records, RecordsError, Source};
use plimsoll_runtime::{Description, Handler, JobContext, async_trait};
use plimsoll_store::{RecordPosition, StoredRecord};
pub(crate) use setup::Streams;

use crate::nodes::sender_of;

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
    fn of(stored: Vec<StoredRecord>, streams: &Streams) -> Option<Self> {
        let mut page = Self {
            end: stored.last()?.position,
            lanes: Default::default(),
        };
        // A few are not worth a second request.
        let lanes = if stored.len() > MAX_PAGE as usize {
            LANES
        } else {
            1
        };
        for record in stored
            .into_iter()
            .map(|own| own.record)
            .filter(|own| streams.takes(own))
        {
            page.lanes[record.external_id.bytes().map(usize::from).sum::<usize>() % lanes]
                .push(limits::fit(record));
        }
        page.lanes.iter_mut().for_each(|own| {
            own.sort_by(|a, b| (&a.stream, &a.container).cmp(&(&b.stream, &b.container)))
        });
        Some(page)
    }
}

pub(crate) struct Sender {
    pub(crate) connection: Connection,
    pub(crate) check: String,
    pub(crate) streams: Streams,
}

impl Sender {
    fn target(&self) -> Digest {
        Digest::of([self.connection.url(), &self.check])
    }

    /// A request that is refused is halved, to find the record at fault. With `may_drop` those are left out, and returned.
    fn write(
        &self,
        client: &HttpRecords,
        records: &[Record],
        may_drop: bool,
    ) -> Result<Vec<String>, JobError> {
        let mut waiting = Vec::from_iter(
            records
                .chunk_by(|a, b| (&a.stream, &a.container) == (&b.stream, &b.container))
                .rev(),
        );
        let mut dropped = Vec::new();
        while let Some(same @ [first, ..]) = waiting.pop() {
            let target = Source::new(&first.stream, &self.streams.space, &first.container);
            let written = match client.write(&target, same) {
                Err(RecordsError::UnknownStream(_) | RecordsError::UnknownContainer(_)) => {
                    self.streams.ensure(&Api::new(&self.connection)?)?;
                    client.write(&target, same)
                }
                written => written,
            };
            match written {
                Err(RecordsError::Refused(_)) if same.len() > 1 => {
                    waiting.extend([&same[same.len() / 2..], &same[..same.len() / 2]])
                }
                Err(RecordsError::Refused(_)) if may_drop => {
                    dropped.push(first.external_id.clone())
                }
                Err(RecordsError::Refused(cause)) => {
                    let cause = format!(
                        "the record `{}` is refused, and holds up those behind it: {cause}; mend that, or leave out what is refused with `plimsoll confirm {}`",
                        first.external_id,
                        sender_of(&self.check)
                    );
                    return Err(JobError::permanent(cause).with_code(ErrorCode::Held(1)));
                }
                written => written?,
            }
        }
        Ok(dropped)
    }

    /// Returns the ids of the records that it has left out.
    fn post(
        &self,
        client: &HttpRecords,
        Page { lanes, end }: Page,
        may_drop: bool,
        cursor: &mut SenderCursor,
    ) -> Result<Vec<String>, JobError> {
        let all = || lanes.iter().flatten();
        let (count, results) = (
            all().count() as u64,
            all()
                .filter(|own| own.container == self.streams.results.container)
                .count() as u64,
        );
        let dropped = thread::scope(|scope| {
            let writers = lanes.map(|own| scope.spawn(move || self.write(client, &own, may_drop)));
            writers
                .into_iter()
                .map(|own| {
                    own.join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect::<Result<Vec<_>, _>>()
        })?;
        cursor.advance((end.0, end.1), count - results, results);
        Ok(dropped.concat())
    }

    fn send(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let (api, agenda, mut outcome, mut dropped) = (
            Api::new(&self.connection)?,
            job.state()?.agenda,
            Outcome::default(),
            Vec::new(),
        );
        let target = Digest::of([self.target().as_str(), &format!("{:?}", agenda.resend)]);
        let before: Option<SenderCursor> =
            decode_for_node(job.cursor()?, job.logic(), || job.state())?;
        let before = before.filter(|cursor| cursor.target == target);
        if before.is_none()
            || job
                .state()?
                .last_success
                .is_some_and(|own| own.spec.logic != *job.logic())
        {
            outcome.warnings = self.streams.ensure(&api)?;
        }
        let before = before.unwrap_or_else(|| SenderCursor::new(target));
        let (client, mut cursor, (reader, pages)) = (
            HttpRecords::through(api),
            before.clone(),
            mpsc::sync_channel(2),
        );
        let read = move || {
            let mut after = RecordPosition(before.after.0, before.after.1);
            for _ in 0..PAGES_PER_JOB {
                let Some(page) = Page::of(job.records_of(&self.check, after, PAGE)?, &self.streams)
                else {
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
                    .and_then(|()| {
                        self.post(&client, page, agenda.confirmed.is_some(), &mut cursor)
                    })
                    .map(|own| dropped.extend(own))
            });
            (
                posted,
                reader
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        outcome.read = cursor.sent_count() - before.sent_count();
        // What has been sent is committed, and the next job meets the failure for itself.
        let failure = posted.and(has_more.clone().map(drop)).err();
        failure
            .clone()
            .filter(|_| cursor.after == before.after)
            .map_or(Ok(()), Err)?;
        outcome.expires_at = (failure.is_some() || has_more?).then_some(job.started_at());
        outcome
            .warnings
            .extend(failure.map(|error| format!("some records are still to be sent: {error}")));
        outcome.warnings.extend(dropped.first().map(|first| {
            format!(
                "{} of the records were refused and left out, such as `{first}`",
                dropped.len()
            )
        }));
        (outcome.written, outcome.cursor) = (
            outcome.read.saturating_sub(dropped.len() as u64),
            Some(encode(&cursor)?),
        );
        Ok(outcome)
    }
}

#[async_trait]
impl Handler for Sender {
    fn describe(&self) -> Description {
        Description::new()
            .follows(&self.check)
            .delivers_to(&self.streams.records.stream)
            .with_logic(Digest::of([
                self.target().as_str(),
                &format!("{:?}", self.streams),
            ]))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.send(job)).await
    }
}
