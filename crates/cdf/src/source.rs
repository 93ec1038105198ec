//! The source that mirrors a set of instances (nodes or edges) in Cognite Data Fusion (CDF),
//! through CDF's sync endpoint.
//!
//! One cursor of CDF's serves the first load and all the changes after it, so no change falls
//! between them. It is committed together with the rows. From time to time the source *reloads*:
//! it reads all instances again, and deletes the rows of those that did not come.

use std::collections::HashMap;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use foldhash::HashSet;
use plimsoll_contract::{DependencyKey, Digest, JobError, Outcome, Period, Row, Timestamp};
use plimsoll_cursor::cdf::InstancesCursor;
use plimsoll_handler::{Description, Handler, JobContext, Review, WithCursor};
use plimsoll_records::{Api, ApiError, Connection};
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Value, json};

use crate::catalog::Query;
use crate::instances::{self, RawInstance, Typing};
use crate::rules::CheckError;
use crate::selection::Selection;
use crate::view::View;

/// The numbers of instances to ask for. After a timeout, the next smaller one is tried.
const PAGE_SIZES: [usize; 7] = [2000, 1000, 500, 200, 100, 10, 1];
/// How many fetched pages may wait to be written. This is enough to go on fetching while the store
/// writes a batch.
const PAGES_AHEAD: usize = 8;
/// If changes never stop coming, a job ends after this many pages in a row whose changes were all
/// made after the job started.
const MAX_NEWER_PAGES: u32 = 3;

/// An instance's key with its row, or with `None` if the instance is deleted.
type Change = (String, Option<Row>);

pub(crate) struct InstanceSource {
    pub(crate) connection: Connection,
    pub(crate) selection: Selection,
    pub(crate) typing: Typing,
    /// How often to reload. CDF says nothing of an instance that leaves a view without being
    /// deleted, so only a reload finds that.
    pub(crate) reload_every: Period,
}

impl Handler for InstanceSource {
    fn describe(&self) -> Description {
        Description::new()
            .as_source()
            .makes(instances::product(&self.selection))
            .with_logic(self.query_digest())
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        review.makes(instances::schema(review.node(), &self.selection));
        Ok(())
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let api = Api::new(&self.connection)?;
        let (view, definition) = self.fetch_view(&api)?;
        let feed = Feed {
            source: self,
            api: &api,
            view: view.as_ref(),
        };

        let now = job.details().started_at();
        let query = self.query_digest();
        let previous = job.load_cursor::<InstancesCursor>()?;
        let previous = previous.filter(|cursor| cursor.query == query);
        let is_same_query = previous.is_some();

        let mut outcome = Outcome::default();
        let mut progress = Progress::default();
        let mut continued = None;
        if let Some(previous) = previous
            && !previous.needs_reload(&definition, self.reload_every, now)
        {
            match feed.copy(job, Some(previous.cursor), &mut progress) {
                Err(FeedError::CursorExpired) if progress.read == 0 => outcome.warnings.push(
                    "its cursor had expired, so every instance was loaded again and compared"
                        .into(),
                ),
                result => continued = Some((result?, previous.loaded_at)),
            }
        }
        let (cursor, loaded_at) = match continued {
            Some(continued) => continued,
            None => (feed.reload(job, is_same_query, &mut progress)?, now),
        };

        outcome.read = progress.read;
        outcome.schema = Some(instances::schema(job.node(), &self.selection));
        outcome.coverage.as_of = Some(now);
        outcome.with_cursor(&InstancesCursor {
            cursor,
            query,
            definition,
            loaded_at,
        })
    }
}

impl InstanceSource {
    /// Returns a digest of all that decides which rows the dataset has.
    fn query_digest(&self) -> Digest {
        Digest::from_parts([
            self.connection.url(),
            &json!(self.selection).to_string(),
            &format!("{:?}", self.typing),
        ])
    }

    /// Returns the current definition of the selected view, if there is one, and its digest.
    fn fetch_view(&self, api: &Api) -> Result<(Option<View>, Digest), JobError> {
        let definition = match self.selection.view() {
            Some(id) => Query::View(id.clone()).fetch(api)?,
            None => Value::Null,
        };
        let view = Option::<View>::deserialize(&definition).map_err(|error| {
            JobError::permanent(format!("the view's definition cannot be read: {error}"))
        })?;
        if let Some(id) = self.selection.view()
            && view.is_none()
        {
            return Err(JobError::permanent(CheckError::MissingView(id.clone())));
        }
        Ok((view, Digest::from_parts([definition.to_string()])))
    }
}

/// Reads a source's instances and their changes from the sync endpoint.
struct Feed<'a> {
    source: &'a InstanceSource,
    api: &'a Api,
    view: Option<&'a View>,
}

struct Page {
    changes: Vec<Change>,
    /// The time of the page's earliest change, in milliseconds since the epoch.
    oldest_ms: Option<i64>,
    next_cursor: String,
}

/// Why a feed has stopped before it caught up.
enum FeedError {
    CursorExpired,
    Job(JobError),
}

impl From<JobError> for FeedError {
    fn from(error: JobError) -> Self {
        Self::Job(error)
    }
}

impl From<FeedError> for JobError {
    fn from(error: FeedError) -> Self {
        match error {
            // This job's rows are dropped, so the next job can start afresh.
            FeedError::CursorExpired => {
                Self::interrupted("CDF's cursor expired while it was being read")
            }
            FeedError::Job(error) => error,
        }
    }
}

/// What a job has read so far.
#[derive(Default)]
struct Progress {
    read: u64,
    /// The hashed keys of the instances that exist. They are kept only while rows are reloaded.
    present: Option<HashSet<DependencyKey>>,
}

impl Progress {
    fn count(&mut self, key: &str, row: Option<&Row>) {
        self.read += 1;
        if let Some(present) = &mut self.present
            && row.is_some()
        {
            present.insert(DependencyKey::from_parts(&[key]));
        }
    }
}

impl Feed<'_> {
    /// Loads every instance, deletes all other rows, and returns CDF's cursor.
    fn reload(
        &self,
        job: &JobContext,
        is_same_query: bool,
        progress: &mut Progress,
    ) -> Result<String, JobError> {
        if job.previous().size() > 0 {
            progress.present = Some(HashSet::default());
        }
        let cursor = self.copy(job, None, progress)?;
        let Some(present) = &progress.present else {
            return Ok(cursor);
        };

        let keep = |key: &str| present.contains(&DependencyKey::from_parts(&[key]));
        job.write(|output| {
            // Rows that go because the query was edited need not pass the circuit breaker.
            if !is_same_query {
                return output.retain(keep);
            }
            let put = |key, row| output.put(key, row);
            job.deletions()
                .delete_missing(None, "", present.len() as u64, keep, put)
        })?;
        Ok(cursor)
    }

    /// Writes the changes after `start` to the dataset, or all instances if there is no `start`.
    /// Returns the cursor that it has reached.
    fn copy(
        &self,
        job: &JobContext,
        start: Option<String>,
        progress: &mut Progress,
    ) -> Result<String, FeedError> {
        let (sender, pages) = mpsc::sync_channel(PAGES_AHEAD);
        let started_at = job.details().started_at();
        thread::scope(|scope| {
            let fetcher = scope.spawn(move || self.fetch_pages(start, started_at, &sender));
            let written = job.write(|output| {
                job.carry_on()?;
                for (key, row) in pages.into_iter().flatten() {
                    progress.count(&key, row.as_ref());
                    output.put(key, row)?;
                }
                Ok(())
            });
            let cursor = crate::join(fetcher);
            written?;
            cursor
        })
    }

    /// Sends pages until it has caught up or the receiver is gone. Returns the last cursor.
    fn fetch_pages(
        &self,
        mut cursor: Option<String>,
        started_at: Timestamp,
        pages: &SyncSender<Vec<Change>>,
    ) -> Result<String, FeedError> {
        let mut page_sizes = &PAGE_SIZES[..];
        let mut is_first_load = cursor.is_none();
        let mut newer_pages = 0;
        loop {
            let page_size = page_sizes[0];
            let page = match self.fetch_page(cursor.as_deref(), page_size) {
                Ok(page) => page,
                Err(error) if error.status() == 408 && page_sizes.len() > 1 => {
                    page_sizes = &page_sizes[1..];
                    continue;
                }
                Err(error) if error.is_cursor_expired() && cursor.is_some() => {
                    return Err(FeedError::CursorExpired);
                }
                Err(error) => return Err(FeedError::Job(error.into())),
            };
            if !page.changes.is_empty() && cursor.as_ref() == Some(&page.next_cursor) {
                let message = "CDF gives more instances, and its cursor does not move";
                return Err(JobError::temporary(message).into());
            }

            if !is_first_load && page.oldest_ms > Some(started_at.as_millisecond()) {
                newer_pages += 1;
            } else {
                newer_pages = 0;
            }
            // A short page ends the first load, and only after that does an empty page end the job.
            let has_caught_up = !is_first_load && page.changes.is_empty();
            if page.changes.len() < page_size {
                is_first_load = false;
            }

            let is_receiver_gone = pages.send(page.changes).is_err();
            if is_receiver_gone || has_caught_up || newer_pages == MAX_NEWER_PAGES {
                return Ok(page.next_cursor);
            }
            cursor = Some(page.next_cursor);
        }
    }

    fn fetch_page(&self, cursor: Option<&str>, limit: usize) -> Result<Page, Box<ApiError>> {
        let selection = &self.source.selection;
        let nodes_or_edges = format!("{}s", selection.kind().as_str());
        let select = match self.view {
            Some(view) => {
                json!({ "sources": [{ "source": view.id.reference(), "properties": ["*"] }] })
            }
            None => json!({}),
        };
        let cursors = match cursor {
            Some(cursor) => json!({ "all": cursor }),
            None => json!({}),
        };
        // The query has a single result set, which is named `all`.
        let body = json!({
            "with": {
                "all": {
                    "limit": limit,
                    "mode": "twoPhase",
                    nodes_or_edges: { "filter": selection.to_filter() },
                },
            },
            "select": { "all": select },
            "cursors": cursors,
        });

        let path = ["models", "instances", "sync"];
        self.api.call(&path, &[], Some(&body.to_string()), |bytes| {
            self.parse_page(bytes)
        })
    }

    fn parse_page(&self, bytes: &[u8]) -> serde_json::Result<Page> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply<'a> {
            #[serde(borrow)]
            items: HashMap<String, Vec<RawInstance<'a>>>,
            next_cursor: HashMap<String, String>,
        }

        let mut reply: Reply<'_> = serde_json::from_slice(bytes)?;
        let (instances, next_cursor) = reply
            .items
            .remove("all")
            .zip(reply.next_cursor.remove("all"))
            .ok_or_else(|| serde_json::Error::custom("it lacks the items or their cursor"))?;

        let mut changes = Vec::with_capacity(instances.len());
        for instance in &instances {
            let key = instance.key();
            let row = instance
                .to_row(&key, self.view.as_slice(), self.source.typing)
                .map_err(serde_json::Error::custom)?;
            changes.push((key, row));
        }
        Ok(Page {
            changes,
            oldest_ms: instances.iter().map(RawInstance::changed_ms).min(),
            next_cursor,
        })
    }
}
