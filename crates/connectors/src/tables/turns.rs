//! One job of a source that is asked for its rows: once, or once for each stream, and perhaps for a window of time.

use std::collections::BTreeSet;

use plimsoll_contract::{Digest, JobError, Outcome, Period, Task, Timestamp, Window};
use plimsoll_cursor::Incremental;
use plimsoll_invalidation::Zone;
use plimsoll_runtime::{Description, JobContext};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::options::Objection;
use super::{Columns, Layout, Mode, Options, Put, Rows};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IncrementalOptions {
    start: String,
    lag: Option<Period>,
    lookback: Option<Period>,
}

/// Where the source, or one of its streams, has come to.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cursor {
    watermark: Option<Timestamp>,
    /// Of the options under which its rows were read.
    reading: Option<Digest>,
}

pub(crate) struct Turns {
    /// `None` if it has no rows.
    pub(crate) layout: Option<Layout>,
    pub(crate) streams: Option<Vec<String>>,
    pub(crate) incremental: Option<Incremental>,
}

/// What one turn is to fetch, and where that goes.
pub(crate) struct Turn<'t, 'a> {
    pub(crate) stream: Option<&'t str>,
    pub(crate) window: Option<Window>,
    pub(crate) rows: Option<&'t mut Rows<'a>>,
    pub(crate) put: Put<'t>,
}

type Fetch<'f> = &'f mut dyn FnMut(Turn<'_, '_>) -> Result<(), JobError>;

impl Turns {
    pub(crate) fn new(
        output: Option<Options>,
        streams: Option<Vec<String>>,
        incremental: Option<IncrementalOptions>,
        zone: &Zone,
    ) -> Result<Self, Objection> {
        let incremental = incremental.map(|own| {
            let mut rule = Incremental::starting(zone.start_of(&own.start)?);
            (rule.lag, rule.lookback) = (own.lag.unwrap_or(rule.lag), own.lookback.unwrap_or(rule.lookback));
            Ok(rule)
        });
        let incremental = incremental.transpose().map_err(|cause| ("incremental", cause))?;
        let layout = output
            .map(|own| Layout::new(own, if incremental.is_some() { Mode::Changes } else { Mode::Snapshot }))
            .transpose()?;
        if incremental.is_some() && layout.as_ref().is_some_and(|own| own.mode == Mode::Snapshot) {
            return Err(("mode", "a window of time is no snapshot: it would delete every other row".into()));
        }
        let is_name = |name: &String| !name.is_empty() && !name.contains('/');
        if streams.as_ref().is_some_and(|own| {
            own.is_empty() || !own.iter().all(is_name) || BTreeSet::from_iter(own).len() < own.len()
        }) {
            return Err(("streams", "list at least one stream, each once and without a `/`".into()));
        }
        Ok(Self { layout, streams, incremental })
    }

    pub(crate) fn describe(&self, description: Description) -> Description {
        let description = self.layout.iter().map(Layout::product).fold(description, Description::makes);
        let description = if self.streams.is_some() { description.as_source() } else { description };
        let is_snapshot = self.layout.as_ref().is_none_or(|layout| layout.mode == Mode::Snapshot);
        let description = description.reproducible(is_snapshot && self.incremental.is_none());
        if self.incremental.is_some() { description.backfills() } else { description }
    }

    pub(crate) fn run(&self, job: &JobContext, fetch: Fetch<'_>) -> Result<Outcome, JobError> {
        let (before, mut outcome) = (job.previous().schema(), Outcome::default());
        let mut all = self.layout.as_ref().map(|layout| {
            // A stream that fails keeps its rows, and so its columns.
            let replaces = layout.mode == Mode::Snapshot && self.streams.is_none();
            let mut rows = Rows::new(layout, Columns::new(before, &layout.options.columns, replaces, false));
            rows.old_flaws.clone_from(&before.flaws);
            rows
        });
        if let Some(rows) = all.as_mut().filter(|rows| !rows.is_snapshot()) {
            rows.notice_stored_rows(job.previous())?;
        }
        let mut as_of = None::<Timestamp>;
        let mut turn = |stream: Option<&str>, cursor: Option<Value>, put: Put<'_>| {
            let (cursor, window) = self.advance(job, cursor)?;
            if self.incremental.is_some() {
                as_of = as_of.into_iter().chain([cursor.watermark.unwrap_or(Timestamp::UNIX_EPOCH)]).min();
            }
            match window {
                Some(window) => take_turn(job, all.as_mut(), stream, window, fetch, put)?,
                None => job.log("no new time has settled, so nothing is fetched"),
            }
            serde_json::to_value(cursor).map(Some).map_err(JobError::permanent)
        };
        match &self.streams {
            None => {
                outcome.cursor =
                    job.write(|output| turn(None, job.cursor()?, &mut |key, row| output.put(key, row)))?
            }
            Some(names) => {
                outcome = job.load_streams(names, |stream| {
                    stream.cursor = turn(Some(stream.name), stream.cursor.take(), &mut |key, row| {
                        stream.put(&key, row.as_ref())
                    })?;
                    Ok(())
                })?;
            }
        }
        if let Some(own) = all.map(|rows| rows.conclude(self.streams.is_some())).transpose()? {
            (outcome.schema, outcome.read) = (own.schema, own.read);
            outcome.warnings.extend(own.warnings);
        }
        outcome.as_of = as_of;
        Ok(outcome)
    }

    /// The cursor to commit, and the window if there is anything to fetch.
    fn advance(
        &self,
        job: &JobContext,
        cursor: Option<Value>,
    ) -> Result<(Cursor, Option<Option<Window>>), JobError> {
        // Another handler's cursor counts as none.
        let mut cursor: Cursor =
            cursor.and_then(|cursor| serde_json::from_value(cursor).ok()).unwrap_or_default();
        if let Some(layout) = self.layout.as_ref().filter(|layout| layout.mode == Mode::Changes) {
            check_reading(layout, &mut cursor.reading)?;
        }
        let window = match (job.task(), self.incremental) {
            (Task::Backfill(part), _) => Some(Some(*part)),
            (_, Some(rule)) => rule
                .window(cursor.watermark, job.started_at())
                .inspect(|window| cursor.watermark = Some(window.to))
                .map(Some),
            (_, None) => Some(None),
        };
        Ok((cursor, window))
    }
}

/// `reading` stands for the options under which the stored rows were read. They may not change.
pub(crate) fn check_reading(layout: &Layout, reading: &mut Option<Digest>) -> Result<(), JobError> {
    if reading.replace(layout.reading()).is_some_and(|before| before != layout.reading()) {
        return Err(JobError::permanent(
            "`key` or `nulls` changed, and the stored rows were read under the old ones; undo the change, or rename the node to start afresh",
        ));
    }
    Ok(())
}

/// A stream's keys start with its name, so that streams cannot replace or delete each other's rows.
fn take_turn(
    job: &JobContext,
    all: Option<&mut Rows<'_>>,
    stream: Option<&str>,
    window: Option<Window>,
    fetch: Fetch<'_>,
    put: Put<'_>,
) -> Result<(), JobError> {
    let context = Vec::from_iter(
        stream
            .map(|name| format!("stream {name}"))
            .into_iter()
            .chain(window.map(|own| format!("from {own}"))),
    );
    if !context.is_empty() {
        job.log(&context.join(", "));
    }
    let Some(all) = all else { return fetch(Turn { stream, window, rows: None, put }) };
    // A copy, since a stream that fails must leave no trace.
    let (mut rows, prefix) = (
        Rows::new(all.layout, all.columns.clone()),
        stream.map(|name| format!("{name}/")).unwrap_or_default(),
    );
    rows.old_flaws.clone_from(&all.old_flaws);
    // Nothing could mend a flaw of a window that has passed.
    rows.reports_malformed = rows.is_snapshot() && all.layout.reports_malformed(job);
    fetch(Turn {
        stream,
        window,
        rows: Some(&mut rows),
        put: &mut |key, row| put(prefix.clone() + &key, row),
    })?;
    if rows.is_snapshot() {
        rows.sweep(job, &prefix, put)?;
    }
    all.old_flaws = rows.take_flaws();
    all.outcome.read += rows.outcome.read;
    all.outcome.warnings.extend(rows.outcome.warnings);
    all.columns = rows.columns;
    Ok(())
}
