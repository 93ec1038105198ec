//! One job of a source that is asked for its rows: once, or once for each stream, and perhaps for windows of
//! time.

mod late;
mod leftovers;
mod pull;
mod stream;

use std::collections::BTreeSet;

use plimsoll_contract::{Digest, JobError, Outcome, Period, Window};
use plimsoll_cursor::Incremental;
use plimsoll_invalidation::Zone;
use plimsoll_runtime::{Description, JobContext};
use serde::Deserialize;

use super::options::Objection;
use super::{Layout, Mode, Options, Put, Rows};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IncrementalOptions {
    start: String,
    lag: Option<Period>,
    lookback: Option<Period>,
}

impl IncrementalOptions {
    fn resolve(&self, zone: &Zone) -> Result<Incremental, Objection> {
        let start = zone
            .start_of(&self.start)
            .map_err(|error| ("incremental", error.to_string()))?;
        let mut rule = Incremental::starting(start);
        rule.lag = self.lag.unwrap_or(rule.lag);
        rule.lookback = self.lookback.unwrap_or(rule.lookback);
        Ok(rule)
    }
}

/// What errors and findings call the table of a stream, or of a source without streams.
type TableName = fn(Option<&str>) -> String;

pub(crate) struct Turns {
    /// `None` if it has no rows.
    pub(crate) layout: Option<Layout>,
    pub(crate) streams: Option<Vec<String>>,
    pub(crate) incremental: Option<Incremental>,
    table_name: TableName,
}

/// What one turn is to fetch, and where that goes.
pub(crate) struct Turn<'t, 'a> {
    pub(crate) stream: Option<&'t str>,
    /// The name under which to hand its table to `rows`.
    pub(crate) table_name: &'t str,
    pub(crate) window: Option<Window>,
    pub(crate) rows: Option<&'t mut Rows<'a>>,
    pub(crate) put: Put<'t>,
}

type Fetch<'f> = &'f dyn Fn(Turn<'_, '_>) -> Result<(), JobError>;

/// Stands for what a stream asks for, apart from its window and its credentials.
type Request<'r> = &'r dyn Fn(Option<&str>) -> Digest;

impl Turns {
    pub(crate) fn new(
        output: Option<Options>,
        streams: Option<Vec<String>>,
        incremental: Option<IncrementalOptions>,
        zone: &Zone,
        table_name: TableName,
    ) -> Result<Self, Objection> {
        let incremental = incremental
            .map(|options| options.resolve(zone))
            .transpose()?;
        let default_mode = if incremental.is_some() {
            Mode::Changes
        } else {
            Mode::Snapshot
        };
        let layout = output
            .map(|options| Layout::new(options, default_mode))
            .transpose()?;
        if incremental.is_some()
            && layout
                .as_ref()
                .is_some_and(|layout| layout.mode == Mode::Snapshot)
        {
            return Err((
                "mode",
                "a window of time is no snapshot: it would delete every other row".into(),
            ));
        }
        let is_name = |name: &String| !name.is_empty() && !name.contains('/');
        if streams.as_ref().is_some_and(|names| {
            names.is_empty()
                || !names.iter().all(is_name)
                || BTreeSet::from_iter(names).len() < names.len()
        }) {
            return Err((
                "streams",
                "list at least one stream, each once and without a `/`".into(),
            ));
        }
        Ok(Self {
            layout,
            streams,
            incremental,
            table_name,
        })
    }

    pub(crate) fn describe(&self, description: Description) -> Description {
        let description = self
            .layout
            .iter()
            .map(Layout::product)
            .fold(description, Description::makes);
        let description = if self.streams.is_some() {
            description.as_source()
        } else {
            description
        };
        let is_snapshot = self
            .layout
            .as_ref()
            .is_none_or(|layout| layout.mode == Mode::Snapshot);
        let description = description.reproducible(is_snapshot && self.incremental.is_none());
        if self.incremental.is_some() {
            description.backfills()
        } else {
            description
        }
    }

    pub(crate) fn run(
        &self,
        job: &JobContext,
        request: Request<'_>,
        fetch: Fetch<'_>,
    ) -> Result<Outcome, JobError> {
        match &self.streams {
            None => pull::without_streams(self, job, request, fetch),
            Some(names) => pull::with_streams(self, job, names, request, fetch),
        }
    }
}

/// `reading` stands for the options under which the stored rows were read. They may not change.
pub(crate) fn check_reading(layout: &Layout, reading: &mut Option<Digest>) -> Result<(), JobError> {
    if reading
        .replace(layout.reading())
        .is_some_and(|before| before != layout.reading())
    {
        return Err(JobError::permanent(
            "`key` or `nulls` changed, and the stored rows were read under the old ones; \
             undo the change, or start afresh: give the node a new name, and `plimsoll drop` the old one",
        ));
    }
    Ok(())
}
