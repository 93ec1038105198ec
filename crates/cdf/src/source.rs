//! Keeps a dataset in step with some instances, through the sync endpoint.
//!
//! One cursor serves the first load and all that follows it, so no change falls between them. It is committed with the rows.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::thread;

use foldhash::HashSet;
use plimsoll_contract::{DependencyKey, Digest, JobError, Outcome, Period, Row, Timestamp};
use plimsoll_cursor::cdf::InstancesCursor;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_records::{Api, Connection, Refusal};
use plimsoll_runtime::{Description, Handler, JobContext, Review, async_trait};
use serde::Deserialize;
use serde::de::Error;
use serde_json::json;

use crate::catalog::{Question, ask};
use crate::instances::{self, Item, Typing};
use crate::view::{Selection, View};

/// After a timeout the next is tried.
const PAGE_SIZES: [usize; 7] = [2000, 1000, 500, 200, 100, 10, 1];
/// Enough to go on fetching while the store takes a batch.
const PAGES_AHEAD: usize = 8;
/// Where changes never stop coming, a job ends after so many pages in a row that are newer than itself.
const NEWER_PAGES: u32 = 3;

pub(crate) struct Source {
    pub(crate) connection: Connection,
    pub(crate) selection: Selection,
    pub(crate) typing: Typing,
    /// The feed says nothing of an instance that leaves a view without being deleted, so only a reload finds that.
    pub(crate) reload_every: Period,
}

struct Page {
    changes: Vec<(String, Option<Row>)>,
    oldest_ms: Option<i64>,
    cursor: String,
}

/// Why a feed has stopped short.
enum Stop {
    Expired,
    Failed(JobError),
}

impl From<JobError> for Stop {
    fn from(error: JobError) -> Self {
        Self::Failed(error)
    }
}

impl Source {
    fn query(&self) -> Digest {
        Digest::of([
            self.connection.url(),
            &json!(self.selection).to_string(),
            &format!("{:?}", self.typing),
        ])
    }

    fn page(
        &self,
        api: &Api,
        view: Option<&View>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page, Box<Refusal>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply<'a> {
            #[serde(borrow)]
            items: HashMap<String, Vec<Item<'a>>>,
            next_cursor: HashMap<String, String>,
        }
        let set = format!("{}s", self.selection.kind());
        let body = json!({
            "with": { "all": { "limit": limit, "mode": "twoPhase", set: { "filter": self.selection.filter() } } },
            "select": { "all": view.map_or(json!({}), |own| json!({ "sources": [{ "source": own.id.reference(), "properties": ["*"] }] })) },
            "cursors": cursor.map_or(json!({}), |cursor| json!({ "all": cursor })),
        });
        api.call(
            &["models", "instances", "sync"],
            &[],
            Some(&body.to_string()),
            |bytes| {
                let mut reply: Reply<'_> = serde_json::from_slice(bytes)?;
                let (items, cursor) = reply
                    .items
                    .remove("all")
                    .zip(reply.next_cursor.remove("all"))
                    .ok_or_else(|| Error::custom("it lacks the items or their cursor"))?;
                let change = |item: &Item<'_>| {
                    let key = item.key();
                    item.row(&key, view.as_slice(), self.typing)
                        .map(|row| (key, row))
                        .map_err(Error::custom)
                };
                let oldest_ms = items
                    .iter()
                    .map(|item| item.deleted_time.unwrap_or(item.last_updated_time))
                    .min();
                Ok(Page {
                    changes: items
                        .iter()
                        .map(change)
                        .collect::<serde_json::Result<_>>()?,
                    oldest_ms,
                    cursor,
                })
            },
        )
    }

    /// Sends pages until it has caught up, or nobody takes them. Returns the last cursor.
    fn feed(
        &self,
        api: &Api,
        view: Option<&View>,
        mut cursor: Option<String>,
        since: Timestamp,
        pages: &mpsc::SyncSender<Vec<(String, Option<Row>)>>,
    ) -> Result<String, Stop> {
        let (mut sizes, mut is_loading, mut newer) = (&PAGE_SIZES[..], cursor.is_none(), 0);
        loop {
            let page = match self.page(api, view, cursor.as_deref(), sizes[0]) {
                Err(refusal) if refusal.status() == 408 && sizes.len() > 1 => {
                    sizes = &sizes[1..];
                    continue;
                }
                Err(refusal) if refusal.is_about_cursor() && cursor.is_some() => {
                    return Err(Stop::Expired);
                }
                page => page.map_err(JobError::from)?,
            };
            if !page.changes.is_empty() && cursor.as_ref() == Some(&page.cursor) {
                return Err(JobError::temporary(
                    "CDF gives more instances, and its cursor does not move",
                )
                .into());
            }
            newer = if !is_loading && page.oldest_ms > Some(since.as_millisecond()) {
                newer + 1
            } else {
                0
            };
            // A short page ends the first load, and only then does an empty one end the changes.
            let is_last = !is_loading && page.changes.is_empty() || newer == NEWER_PAGES;
            is_loading &= page.changes.len() >= sizes[0];
            if pages.send(page.changes).is_err() || is_last {
                return Ok(page.cursor);
            }
            cursor = Some(page.cursor);
        }
    }

    /// Goes on from a cursor, or without one loads all.
    fn pass(
        &self,
        job: &JobContext,
        api: &Api,
        view: Option<&View>,
        start: Option<String>,
        tally: &mut Tally,
    ) -> Result<String, Stop> {
        let (sender, pages) = mpsc::sync_channel(PAGES_AHEAD);
        thread::scope(|scope| {
            let feed = scope.spawn(move || self.feed(api, view, start, job.started_at(), &sender));
            let written = job.write(|output| {
                job.carry_on()?;
                pages.into_iter().flatten().try_for_each(|(key, row)| {
                    tally.note(&key, row.is_some());
                    output.put(key, row)
                })
            });
            let fed = feed
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            written.map_err(Stop::from).and(fed)
        })
    }

    fn sync(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let (api, mut outcome) = (Api::new(&self.connection)?, Outcome::default());
        let definition = self
            .selection
            .view()
            .map(|id| ask(&api, &Question::View(id.clone())))
            .transpose()?
            .unwrap_or_default();
        let view = Option::<View>::deserialize(&definition).map_err(|error| {
            JobError::permanent(format!("the view's definition cannot be read: {error}"))
        })?;
        if let Some(id) = self.selection.view().filter(|_| view.is_none()) {
            return Err(JobError::permanent(format!(
                "CDF has no view {id}, or does not show it to these credentials"
            )));
        }
        let definition = Digest::of([definition.to_string()]);
        let before: Option<InstancesCursor> =
            decode_for_node(job.cursor()?, job.logic(), || job.state())?;
        let before = before.filter(|cursor| cursor.query == self.query());
        let (is_same_query, now) = (before.is_some(), job.started_at());
        let before =
            before.filter(|cursor| !cursor.needs_reload(&definition, self.reload_every, now));
        let (mut loaded_at, mut tally) = (
            before.as_ref().map_or(now, |own| own.loaded_at),
            Tally::default(),
        );
        let followed = match before
            .map(|own| self.pass(job, &api, view.as_ref(), Some(own.cursor), &mut tally))
        {
            Some(Err(Stop::Expired)) if tally.read == 0 => {
                outcome.warnings.push(
                    "its cursor had expired, so every instance was loaded again and compared"
                        .into(),
                );
                None
            }
            followed => followed,
        };
        let cursor = followed.unwrap_or_else(|| {
            (loaded_at, tally.present) = (now, (job.previous().size() > 0).then(HashSet::default));
            self.pass(job, &api, view.as_ref(), None, &mut tally)
        });
        // The next job starts afresh, since this one's rows are dropped.
        let cursor = cursor.map_err(|stop| {
            if let Stop::Failed(error) = stop {
                error
            } else {
                JobError::interrupted("CDF's cursor expired while it was being read")
            }
        })?;
        if let Some(present) = &tally.present {
            let keep = |key: &str| present.contains(&DependencyKey::of(&[key]));
            job.write(|output| match is_same_query {
                true => job.sweep(None, "", present.len() as u64, keep, |key, row| {
                    output.put(key, row)
                }),
                false => output.retain(keep),
            })?;
        }
        (outcome.read, outcome.schema, outcome.as_of) = (
            tally.read,
            Some(instances::schema(job.node(), &self.selection)),
            Some(now),
        );
        let cursor = InstancesCursor {
            cursor,
            query: self.query(),
            definition,
            loaded_at,
        };
        outcome.cursor = Some(encode(&cursor)?);
        Ok(outcome)
    }
}

#[derive(Default)]
struct Tally {
    read: u64,
    /// Kept during a reload.
    present: Option<HashSet<DependencyKey>>,
}

impl Tally {
    fn note(&mut self, key: &str, is_present: bool) {
        self.read += 1;
        if let Some(present) = self.present.as_mut().filter(|_| is_present) {
            present.insert(DependencyKey::of(&[key]));
        }
    }
}

#[async_trait]
impl Handler for Source {
    fn describe(&self) -> Description {
        Description::new()
            .as_source()
            .makes(instances::product(&self.selection))
            .with_logic(self.query())
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        review.makes(instances::schema(review.node(), &self.selection));
        Ok(())
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.sync(job)).await
    }
}

/// A dataset of rows that are at hand.
pub(crate) struct Given {
    pub(crate) selection: Selection,
    pub(crate) rows: Vec<(String, Row)>,
}

#[async_trait]
impl Handler for Given {
    fn describe(&self) -> Description {
        Description::new()
            .as_source()
            .makes(instances::product(&self.selection))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| {
            job.write(|output| {
                self.rows
                    .iter()
                    .try_for_each(|(key, row)| output.put(key.clone(), Some(row.clone())))
            })?;
            let mut outcome = Outcome::default();
            (outcome.read, outcome.schema) = (
                self.rows.len() as u64,
                Some(instances::schema(job.node(), &self.selection)),
            );
            Ok(outcome)
        })
        .await
    }
}
