//! A whole job: it loads each stream, and gathers what they leave into one outcome.

use std::collections::BTreeMap;

use plimsoll_contract::{JobError, MalformedRow, NodeState, Outcome, Task, Timestamp};
use plimsoll_cursor::pull::{PullCursor, Restart, Timeline};
use plimsoll_cursor::{Incremental, StreamCursors, decode_for_node, encode};
use plimsoll_runtime::JobContext;

use super::leftovers::Leftovers;
use super::stream::{StreamLoad, Table};
use super::{Fetch, Request, Turns, check_reading};
use crate::tables::{Columns, Mode, Put, Rows};

pub(super) fn without_streams(
    turns: &Turns,
    job: &JobContext,
    request: Request<'_>,
    fetch: Fetch<'_>,
) -> Result<Outcome, JobError> {
    let cursor: Option<PullCursor> = decode_for_node(job.cursor()?, job.logic(), || job.state())?;
    let mut pull = Pull::new(turns, job, request, fetch)?;
    // The keys of rows that streams have loaded are more than their columns, so no change would replace them.
    let had_streams =
        cursor.is_none() && job.previous().size() > 0 && job.previous().schema().key.is_empty();
    let restart = had_streams
        .then_some(Restart::NewKeys)
        .filter(|_| pull.can_restart());
    pull.catches_up |= restart.is_some();
    let mut outcome = Outcome::default();
    let cursor =
        job.write(|output| pull.load(None, cursor, restart, &mut |key, row| output.put(key, row)))?;
    outcome.cursor = Some(encode(&cursor)?);
    pull.conclude(outcome)
}

pub(super) fn with_streams(
    turns: &Turns,
    job: &JobContext,
    names: &[String],
    request: Request<'_>,
    fetch: Fetch<'_>,
) -> Result<Outcome, JobError> {
    let mut cursors = stored_stream_cursors(job)?;
    let leftovers = Leftovers::find(job, names, &cursors)?;
    let mut pull = Pull::new(turns, job, request, fetch)?;
    // A renamed stream must have all of its rows again by the time that the old ones go.
    pull.catches_up |= leftovers.is_some();
    if let Some((rows, leftovers)) = pull.rows.as_mut().zip(leftovers.as_ref()) {
        leftovers
            .columns
            .iter()
            .for_each(|name| rows.columns.withdraw(name));
    }
    let mut outcome = job.load_streams(names, |stream| {
        let name = stream.name;
        let cursor = cursors.get(name)?;
        let cursor = pull.load(Some(name), cursor, None, &mut |key, row| {
            stream.put(&key, row.as_ref())
        })?;
        cursors.set(name, &cursor)?;
        Ok(())
    })?;
    if let Some((rows, leftovers)) = pull.rows.as_mut().zip(leftovers.as_ref()) {
        if names.iter().any(|name| !cursors.contains(name)) {
            return Err(JobError::temporary(format!(
                "{} cannot go until each new stream has loaded: {}",
                leftovers.describe(),
                outcome.warnings.join("; ")
            )));
        }
        leftovers.delete(job, rows.layout, rows.outcome.read)?;
    }
    // A stream that fails keeps its rows, and so its columns.
    if let Some(rows) = pull
        .rows
        .as_mut()
        .filter(|rows| rows.is_snapshot() && outcome.is_partial)
    {
        let loaded = Vec::from_iter(rows.columns.names_in_use().cloned());
        rows.columns.keep_stored();
        let departing = leftovers.iter().flat_map(|leftovers| &leftovers.columns);
        departing
            .filter(|name| !loaded.contains(name))
            .for_each(|name| rows.columns.withdraw(name));
    }
    if job.tracks_deletions() {
        cursors.retain(names);
    }
    outcome.cursor = Some(encode(&cursors)?);
    pull.conclude(outcome)
}

fn stored_stream_cursors(job: &JobContext) -> Result<StreamCursors, JobError> {
    let stored: Option<StreamCursors> =
        decode_for_node(job.cursor()?, job.logic(), || job.state())?;
    let Some(mut cursors) = stored else {
        return Ok(StreamCursors::default());
    };
    if is_edited(job, &job.state()?) {
        cursors.reset_unrecognized::<PullCursor>();
    }
    Ok(cursors)
}

/// Whether the node's options differ from those of its last success.
fn is_edited(job: &JobContext, state: &NodeState) -> bool {
    let last_success = state.last_success.as_ref();
    last_success.is_some_and(|last| last.spec.logic != *job.logic())
}

fn timeline(job: &JobContext, rule: Incremental) -> Result<Timeline, JobError> {
    let state = job.state()?;
    let backfill = match job.task() {
        Task::Backfill(part) => Some(*part),
        _ => None,
    };
    Ok(Timeline {
        rule,
        now: job.started_at(),
        backfill,
        is_edited: is_edited(job, &state),
        backfilled: state.agenda.loaded,
    })
}

struct Pull<'a> {
    turns: &'a Turns,
    job: &'a JobContext,
    request: Request<'a>,
    fetch: Fetch<'a>,
    timeline: Option<Timeline>,
    /// Whether it loads the time since the watermark, as any job but a backfill's does.
    catches_up: bool,
    /// What the streams that have succeeded add up to. `None` if the node has no rows.
    rows: Option<Rows<'a>>,
    /// The flaws of each stream, by the name of its table. Those of former streams are left out.
    flaws: BTreeMap<String, Vec<MalformedRow>>,
    /// The earliest of the watermarks.
    as_of: Option<Timestamp>,
}

impl<'a> Pull<'a> {
    fn new(
        turns: &'a Turns,
        job: &'a JobContext,
        request: Request<'a>,
        fetch: Fetch<'a>,
    ) -> Result<Self, JobError> {
        let before = job.previous().schema();
        let mut rows = turns.layout.as_ref().map(|layout| {
            let replaces = layout.mode == Mode::Snapshot;
            Rows::new(
                layout,
                Columns::new(before, &layout.options.columns, replaces),
            )
        });
        if let Some(rows) = rows.as_mut().filter(|rows| !rows.is_snapshot()) {
            rows.notice_stored_rows(job.previous())?;
        }
        let streams = match &turns.streams {
            Some(names) => names.iter().map(|name| Some(name.as_str())).collect(),
            None => vec![None],
        };
        let mut flaws = BTreeMap::from_iter(
            streams
                .into_iter()
                .map(|stream| ((turns.table_name)(stream), Vec::new())),
        );
        for flaw in &before.flaws {
            if let Some(of_table) = flaws.get_mut(&flaw.file) {
                of_table.push(flaw.clone());
            }
        }
        Ok(Self {
            turns,
            job,
            request,
            fetch,
            timeline: turns
                .incremental
                .map(|rule| timeline(job, rule))
                .transpose()?,
            catches_up: !matches!(job.task(), Task::Backfill(_)),
            rows,
            flaws,
            as_of: None,
        })
    }

    /// Whether loading a stream afresh could rid it of rows that its changes would leave.
    fn can_restart(&self) -> bool {
        self.job.tracks_deletions() && self.rows.as_ref().is_some_and(|rows| !rows.is_snapshot())
    }

    /// Loads one stream, and returns its new cursor. If it fails, it leaves no trace.
    fn load(
        &mut self,
        stream: Option<&str>,
        stored: Option<PullCursor>,
        mut restart: Option<Restart>,
        put: Put<'_>,
    ) -> Result<PullCursor, JobError> {
        let is_new = stored.is_none();
        let mut cursor = stored.unwrap_or_default();
        if let Some(rows) = self.rows.as_ref().filter(|rows| !rows.is_snapshot()) {
            check_reading(rows.layout, &mut cursor.reading)?;
        }
        let request = (self.request)(stream);
        if let Some(timeline) = self.timeline.as_ref().filter(|_| !is_new) {
            timeline.reconstruct_history(&mut cursor);
            restart = cursor.outdated_by(timeline.rule.start, &request);
            restart = restart.filter(|_| self.catches_up && self.can_restart());
            if restart.is_some() {
                cursor.restart();
            }
        }
        let windows = self.timeline.as_ref().map(|timeline| {
            if self.catches_up {
                timeline.catch_up(&mut cursor, request)
            } else {
                timeline.backfill_only(&mut cursor, request)
            }
        });

        let name = (self.turns.table_name)(stream);
        let table = self.rows.as_ref().map(|rows| {
            let flaws = self.flaws.get(&name).filter(|_| restart.is_none());
            let mut columns = rows.columns.clone();
            columns
                .gaps
                .retain_tables(|table| restart.is_none() || table != name);
            Table::new(rows.layout, columns, flaws.cloned().unwrap_or_default())
        });
        let mut load = StreamLoad::new(self.job, self.fetch, stream, &name, table, restart);
        match windows.zip(cursor.history.as_mut()) {
            Some((windows, history)) => load.load_windows(&windows, history, put)?,
            None => load.load_whole(put)?,
        }
        if let Some((table, rows)) = load.finish(put)?.zip(self.rows.as_mut()) {
            rows.columns = table.columns;
            rows.outcome.read += table.read;
            rows.outcome.warnings.extend(table.warnings);
            self.flaws.insert(name, table.flaws);
        }
        if self.timeline.is_some() {
            let watermark = cursor.watermark.unwrap_or(Timestamp::UNIX_EPOCH);
            self.as_of = Some(self.as_of.map_or(watermark, |other| other.min(watermark)));
        }
        Ok(cursor)
    }

    fn conclude(self, mut outcome: Outcome) -> Result<Outcome, JobError> {
        if let Some(mut rows) = self.rows {
            if self.job.tracks_deletions() {
                rows.columns
                    .gaps
                    .retain_tables(|table| self.flaws.contains_key(table));
            }
            rows.old_flaws = self.flaws.into_values().flatten().collect();
            let concluded = rows.conclude(self.turns.streams.is_some())?;
            outcome.schema = concluded.schema;
            outcome.read = concluded.read;
            outcome.warnings.extend(concluded.warnings);
        }
        outcome.as_of = self.as_of;
        Ok(outcome)
    }
}
