//! What one job loads for one stream, or for a source without streams.

use foldhash::HashSet;
use plimsoll_contract::{ErrorCode, JobError, MalformedRow, Version, Window};
use plimsoll_cursor::pull::{LoadHistory, Restart};
use plimsoll_graph::Tolerance;
use plimsoll_runtime::JobContext;

use super::late::LateWindow;
use super::{Fetch, Turn};
use crate::tables::{Columns, Layout, Put, Rows};

/// What a stream's tables have come to so far.
pub(super) struct Table<'a> {
    layout: &'a Layout,
    pub(super) columns: Columns<'a>,
    pub(super) flaws: Vec<MalformedRow>,
    pub(super) read: u64,
    pub(super) warnings: Vec<String>,
}

impl<'a> Table<'a> {
    pub(super) fn new(layout: &'a Layout, columns: Columns<'a>, flaws: Vec<MalformedRow>) -> Self {
        Self {
            layout,
            columns,
            flaws,
            read: 0,
            warnings: Vec::new(),
        }
    }

    /// The rows of the next fetch. They get the flaws that it `may_mend`.
    fn open(
        &mut self,
        job: &JobContext,
        window: Option<Window>,
        may_mend: impl Fn(&MalformedRow) -> bool,
    ) -> Rows<'a> {
        let mut rows = Rows::new(self.layout, self.columns.clone());
        rows.window = window;
        rows.reports_malformed = self.layout.reports_malformed(job);
        // With neither a key nor a window, a flaw has nothing to wait for but the next fetch.
        self.flaws
            .retain(|flaw| flaw.key.is_some() || flaw.window.is_some());
        rows.old_flaws = self.flaws.extract_if(.., |flaw| may_mend(flaw)).collect();
        rows
    }

    fn close(&mut self, mut rows: Rows<'a>) {
        rows.old_flaws.splice(..0, self.flaws.drain(..));
        self.flaws = rows.take_flaws();
        self.read += rows.outcome.read;
        self.warnings.append(&mut rows.outcome.warnings);
        self.columns = rows.columns;
    }
}

/// Asks the source for a stream's rows.
struct Fetcher<'s> {
    job: &'s JobContext,
    fetch: Fetch<'s>,
    stream: Option<&'s str>,
    table_name: &'s str,
    /// A stream's keys start with its name, so that streams cannot replace or delete each other's rows.
    prefix: String,
}

impl Fetcher<'_> {
    fn fetch(
        &self,
        window: Option<Window>,
        rows: Option<&mut Rows<'_>>,
        put: Put<'_>,
    ) -> Result<(), JobError> {
        let stream = self.stream.map(|name| format!("stream {name}"));
        let context = Vec::from_iter(
            stream
                .into_iter()
                .chain(window.map(|window| format!("from {window}"))),
        );
        if !context.is_empty() {
            self.job.log(&context.join(", "));
        }
        let put: Put<'_> = &mut |key, row| put(self.stored_key(key), row);
        (self.fetch)(Turn {
            stream: self.stream,
            table_name: self.table_name,
            window,
            rows,
            put,
        })
    }

    fn stored_key(&self, key: String) -> String {
        if self.prefix.is_empty() {
            key
        } else {
            self.prefix.clone() + &key
        }
    }

    /// Fetches a window that is older than some in the history, and passes on only what undoes none of those.
    fn fetch_late(
        &self,
        window: Window,
        history: &LoadHistory,
        rows: &mut Rows<'_>,
        put: Put<'_>,
    ) -> Result<bool, JobError> {
        // Any of the columns may have come after this window.
        rows.newer_columns = rows.columns.names_in_use().cloned().collect();
        let mut late = LateWindow::new(window, history, self.job.previous());
        let mut has_deletions = false;
        self.fetch(Some(window), Some(rows), &mut |key, row| {
            has_deletions |= row.is_none();
            late.offer(key, row, put)
        })?;
        for newer in late.windows_to_consult(put)? {
            self.job.log(
                "a newer window is fetched again, to see which of these rows it has changed since",
            );
            let mut ignored = Rows::new(rows.layout, rows.columns.clone());
            ignored.reports_malformed = true;
            let consulted = self.fetch(Some(newer), Some(&mut ignored), &mut |key, _| {
                late.supersede(key);
                Ok(())
            });
            consulted.map_err(|error| {
                error.reworded(|cause| {
                    format!(
                        "it needs {newer} too, so as to undo none of that time's changes: {cause}"
                    )
                })
            })?;
        }
        let superseded = late.finish(put)?;
        rows.flaws.retain(|flaw| {
            flaw.key
                .clone()
                .is_none_or(|key| !superseded.contains(&self.stored_key(key)))
        });
        Ok(has_deletions)
    }
}

pub(super) struct StreamLoad<'s, 'a> {
    fetcher: Fetcher<'s>,
    /// `None` if the node has no rows.
    table: Option<Table<'a>>,
    restart: Option<Restart>,
    /// In a restart, the keys that have come.
    seen: Option<HashSet<String>>,
}

impl<'s, 'a> StreamLoad<'s, 'a> {
    pub(super) fn new(
        job: &'s JobContext,
        fetch: Fetch<'s>,
        stream: Option<&'s str>,
        table_name: &'s str,
        table: Option<Table<'a>>,
        restart: Option<Restart>,
    ) -> Self {
        let prefix = stream.map(|name| format!("{name}/")).unwrap_or_default();
        let fetcher = Fetcher {
            job,
            fetch,
            stream,
            table_name,
            prefix,
        };
        Self {
            fetcher,
            table,
            restart,
            seen: restart.map(|_| HashSet::default()),
        }
    }

    /// For a source without windows.
    pub(super) fn load_whole(&mut self, put: Put<'_>) -> Result<(), JobError> {
        let Self {
            fetcher,
            table,
            seen,
            ..
        } = self;
        let Some(table) = table else {
            return fetcher.fetch(None, None, put);
        };
        let mut rows = table.open(fetcher.job, None, |_| true);
        fetcher.fetch(None, Some(&mut rows), &mut |key, row| {
            note(seen, &key);
            put(key, row)
        })?;
        if rows.is_snapshot() {
            rows.sweep(fetcher.job, &fetcher.prefix, put)?;
        }
        table.close(rows);
        Ok(())
    }

    /// `windows` are oldest first.
    pub(super) fn load_windows(
        &mut self,
        windows: &[Window],
        history: &mut LoadHistory,
        put: Put<'_>,
    ) -> Result<(), JobError> {
        let job = self.fetcher.job;
        if windows.is_empty() {
            job.log("no new time has settled, so nothing is fetched");
        }
        // A restart vouches for every row, even those that it leaves unchanged.
        let base = if self.restart.is_some() {
            Version(0)
        } else {
            job.previous().version()
        };
        for &window in windows {
            let loaded = self.load_window(window, history, put);
            let has_deletions = loaded.map_err(|error| self.explain(error))?;
            history.record(base, window, has_deletions);
        }
        Ok(())
    }

    /// In a restart, a source may fail only because it is asked for more than usual.
    fn explain(&self, error: JobError) -> JobError {
        let Some(restart) = self.restart else {
            return error;
        };
        error.reworded(|cause| {
            format!(
                "{cause} (it is loaded afresh since {}; `deletion_tracking: false` turns that off)",
                restart.cause()
            )
        })
    }

    /// Returns whether the window has deletions.
    fn load_window(
        &mut self,
        window: Window,
        history: &LoadHistory,
        put: Put<'_>,
    ) -> Result<bool, JobError> {
        let Self {
            fetcher,
            table,
            seen,
            ..
        } = self;
        let Some(table) = table else {
            return fetcher.fetch(Some(window), None, put).map(|()| false);
        };
        // An older state of a row does not mend what was wrong with a newer one.
        let is_no_newer =
            |flaw: &MalformedRow| flaw.window.is_none_or(|other| other.to <= window.to);
        let mut rows = table.open(fetcher.job, Some(window), is_no_newer);
        let mut has_deletions = false;
        if history.is_late(window) {
            has_deletions = fetcher.fetch_late(window, history, &mut rows, put)?;
        } else {
            fetcher.fetch(Some(window), Some(&mut rows), &mut |key, row| {
                has_deletions |= row.is_none();
                note(seen, &key);
                put(key, row)
            })?;
        }
        narrow_flaws(&mut table.flaws, window, &rows.flaws);
        table.close(rows);
        Ok(has_deletions)
    }

    /// After a restart it deletes the rows that have not come again, unless the breaker holds that.
    pub(super) fn finish(self, put: Put<'_>) -> Result<Option<Table<'a>>, JobError> {
        let (Some(table), Some(restart), Some(seen)) = (&self.table, self.restart, &self.seen)
        else {
            return Ok(self.table);
        };
        let Fetcher { job, prefix, .. } = &self.fetcher;
        let default_limit = match restart {
            // The source may have forgotten its old windows, so not one row goes unasked.
            Restart::LaterStart | Restart::NewRequest => Some(Tolerance::Count(0)),
            Restart::NewKeys => None,
        };
        let limit = table.layout.max_deletions().or(default_limit);
        let is_kept = |key: &str| seen.contains(&self.fetcher.stored_key(key.into()));
        job.sweep(limit, prefix, table.read, is_kept, put)
            .map_err(|error| match error.code() {
                Some(ErrorCode::Held(gone)) => error.reworded(|_| {
                    format!(
                        "{}, and loading it afresh would delete {gone} of its rows, so it is held; \
                     if that is right, run `plimsoll confirm {}`, \
                     or to keep them set `deletion_tracking: false`",
                        restart.cause(),
                        job.node()
                    )
                }),
                _ => error,
            })?;
        Ok(self.table)
    }
}

fn note(seen: &mut Option<HashSet<String>>, key: &str) {
    if let Some(seen) = seen {
        seen.insert(key.into());
    }
}

/// A backfill fetches a flaw's window again in parts, oldest first. Each part either has the bad row, or
/// shows that it can only be in the rest. `flaws` are those whose windows go on after the part, and `found`
/// are the part's.
fn narrow_flaws(flaws: &mut [MalformedRow], part: Window, found: &[MalformedRow]) {
    let found = HashSet::from_iter(found.iter().map(|flaw| (&flaw.text, flaw.kind)));
    for flaw in flaws {
        let is_found = found.contains(&(&flaw.text, flaw.kind));
        let Some(window) = flaw.window.as_mut().filter(|window| window.overlaps(&part)) else {
            continue;
        };
        if is_found {
            *window = Window::new(window.from.max(part.from), part.to);
        } else if part.from <= window.from {
            window.from = part.to;
        }
    }
}
