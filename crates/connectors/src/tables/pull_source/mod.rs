//! The logic that is common to sources which are asked for their rows: HTTP sources and commands.
//!
//! Such a source supplies one function, which *fetches* a table. This module decides what to fetch,
//! writes the rows, and keeps the cursors. Two options make a job fetch more than once:
//!
//! - `streams` names several feeds, such as the shops of one API. Each has a separate cursor, fails
//!   without stopping the others, and has its keys stored as `STREAM/KEY`.
//! - `incremental` fetches one *window* of time after another. A *backfill* fetches old windows.
//!
//! | Module | Its part |
//! |---|---|
//! | `job` | Loads each stream, and gathers their results into one outcome |
//! | `stream` | Loads the windows of one stream |
//! | `fetcher` | Makes one fetch |
//! | `late_window` | Keeps an old window from undoing the changes of newer ones |
//! | `leftovers` | Deletes the rows of streams that the options have dropped |

mod fetcher;
mod job;
mod late_window;
mod leftovers;
mod stream;

use std::collections::BTreeSet;

use plimsoll_contract::{Digest, JobError, Outcome, Period, Window};
use plimsoll_cursor::Incremental;
use plimsoll_handler::{Description, JobContext};
use plimsoll_invalidation::Zone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Mode, OptionError, Put, RowOptions, Rows, TableSpec};

/// The validated options of a source that is asked for its rows.
pub(crate) struct PullSource {
    /// What the rows become. It is `None` for a command without an `output`, which has no dataset.
    pub(crate) spec: Option<TableSpec>,
    pub(crate) streams: Option<Vec<String>>,
    pub(crate) incremental: Option<Incremental>,
    table_name: TableNameFn,
}

/// What a source is to fetch, and where the rows go.
pub(crate) struct FetchRequest<'t, 'a> {
    pub(crate) stream: Option<&'t str>,
    /// The name under which to read the table into `rows`.
    pub(crate) table_name: &'t str,
    pub(crate) window: Option<Window>,
    /// Keys and types the table's rows. It is `None` if the node has no dataset.
    pub(crate) rows: Option<&'t mut Rows<'a>>,
    /// Receives the rows from `rows`.
    pub(crate) put: Put<'t>,
}

/// Fetches one table.
type FetchFn<'f> = &'f dyn Fn(FetchRequest<'_, '_>) -> Result<(), JobError>;

/// Returns a digest of what a stream asks for, apart from its window and its credentials. An
/// incremental stream is loaded again from its start if this changes.
type RequestDigestFn<'r> = &'r dyn Fn(Option<&str>) -> Digest;

/// Returns what errors and findings call the table of a stream, or of a source without streams.
type TableNameFn = fn(Option<&str>) -> String;

/// Fetches one window of time after another, rather than everything each time.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Incremental")]
pub(crate) struct IncrementalOptions {
    /// The date or time at which the first window starts.
    start: String,
    /// How long data takes to arrive. Each window ends this long before its job starts.
    lag: Option<Period>,
    /// How far each window reaches back into the one before it, to pick up late changes.
    lookback: Option<Period>,
}

impl IncrementalOptions {
    fn to_rule(&self, zone: &Zone) -> Result<Incremental, OptionError> {
        let start = zone
            .parse_start(&self.start)
            .map_err(OptionError::InvalidStart)?;
        let mut rule = Incremental::starting(start);
        rule.lag = self.lag.unwrap_or(rule.lag);
        rule.lookback = self.lookback.unwrap_or(rule.lookback);
        Ok(rule)
    }
}

impl PullSource {
    /// Validates the options. `zone` is that of a `start` without an offset.
    pub(crate) fn new(
        row_options: Option<RowOptions>,
        streams: Option<Vec<String>>,
        incremental: Option<IncrementalOptions>,
        zone: &Zone,
        table_name: TableNameFn,
    ) -> Result<Self, OptionError> {
        let incremental = incremental
            .map(|options| options.to_rule(zone))
            .transpose()?;
        let default_mode = match incremental {
            Some(_) => Mode::Changes,
            None => Mode::Snapshot,
        };
        let spec = row_options
            .map(|options| TableSpec::new(options, default_mode))
            .transpose()?;

        let is_snapshot = spec
            .as_ref()
            .is_some_and(|spec| spec.mode == Mode::Snapshot);
        if is_snapshot && incremental.is_some() {
            return Err(OptionError::IncrementalSnapshot);
        }
        if let Some(names) = &streams {
            validate_stream_names(names)?;
        }
        Ok(Self {
            spec,
            streams,
            incremental,
            table_name,
        })
    }

    /// Adds what these options imply to a handler's description.
    pub(crate) fn describe(&self, mut description: Description) -> Description {
        let mut is_reproducible = self.incremental.is_none();
        if let Some(spec) = &self.spec {
            description = description.makes(spec.product());
            is_reproducible &= spec.mode == Mode::Snapshot;
        }
        if self.streams.is_some() {
            description = description.as_source();
        }
        description = description.reproducible(is_reproducible);
        if self.incremental.is_some() {
            description = description.backfills();
        }
        description
    }

    /// Runs one job, which calls `fetch` for each stream and window that it loads.
    pub(crate) fn run(
        &self,
        job: &JobContext,
        request_digest: RequestDigestFn<'_>,
        fetch: FetchFn<'_>,
    ) -> Result<Outcome, JobError> {
        match &self.streams {
            None => job::run_without_streams(self, job, request_digest, fetch),
            Some(names) => job::run_with_streams(self, job, names, request_digest, fetch),
        }
    }
}

fn validate_stream_names(names: &[String]) -> Result<(), OptionError> {
    // In a stored key, a slash ends the name of the stream.
    let has_invalid_name = names
        .iter()
        .any(|name| name.is_empty() || name.contains('/'));
    let distinct_names: BTreeSet<&String> = names.iter().collect();
    if names.is_empty() || has_invalid_name || distinct_names.len() < names.len() {
        return Err(OptionError::InvalidStreams);
    }
    Ok(())
}
