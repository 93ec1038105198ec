//! The options of a listener in the project file, and their defaults.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use plimsoll_contract::{Digest, Period, Timestamp};
use plimsoll_cursor::listener::OptionDigests;
use plimsoll_handler::{OneOrMany, ProjectError, Setup};
use plimsoll_records::{
    Ago, Checkpoint, Connection, Filter, MAX_PAGE, OAuth, RecordsError, Selection, Source,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::spec::{DEFAULT_SPACE, DEFAULT_STREAM, RESULTS};

/// The options that are not part of a listener's logic. Changing them does not make it read old
/// records again.
pub(super) const TUNING_OPTIONS: [&str; 6] = [
    "page_limit",
    "max_records",
    "limit",
    "include_items",
    "token",
    "oauth",
];
const DEFAULT_MAX_RECORDS: usize = 10_000;
/// The longest period that a project file can state.
const ALL_HISTORY: Period = Period::days(36_500);
/// How far back each mode starts, unless the listener needs all history.
const DEFAULT_SYNC_LOOKBACK: Period = Period::days(7);
const DEFAULT_FILTER_LOOKBACK: Period = Period::days(6);

/// Reads new rule results from a stream of records, and may run further rules on them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Listener", transform = add_limit_alias)]
pub(crate) struct Options {
    /// The id that the listener's state is kept under. The default is the node's name.
    pub(super) listener_id: Option<String>,
    /// The stream to read. The default is `dq_validation_stream`.
    stream_id: Option<String>,
    /// The space of the container to read. The default is `dataQuality`.
    records_space: Option<String>,
    /// The container to read. The default is `RuleEngineResult`.
    records_container: Option<String>,
    /// How the listener remembers what it has read. The default is `sync`.
    #[serde(default)]
    pub(super) source_mode: Mode,
    /// How far back the mode `sync` starts, such as `7d-ago`.
    #[schemars(with = "Option<String>")]
    initialize_cursor: Option<Ago>,
    /// Where the mode `filter` starts, in milliseconds since 1970.
    initial_watermark_ms: Option<i64>,
    /// Which results to read. The default is all of them.
    #[serde(default)]
    pub(super) filter: Filter,
    /// The most records in one request. The default, 1000, is also the maximum.
    page_limit: Option<u32>,
    /// The most records in one job. The default is 10,000.
    #[serde(alias = "limit")]
    max_records: Option<NonZeroUsize>,
    /// Whether the response has the records that were read, as well as their ids.
    #[serde(default)]
    pub(super) include_items: bool,
    /// SHACL files with the rules to run on the results that are read.
    #[serde(default)]
    pub(super) shapes: OneOrMany<PathBuf>,
    /// The `ruleSetId` of the results that the rules derive. The default is the listener's id.
    pub(super) rule_set_id: Option<String>,
    /// The `ruleSetVersion` of the derived results. The default is `1.0`.
    pub(super) rule_set_version: Option<String>,
    /// The `dataDomainExternalId` of the derived results.
    pub(super) data_domain_external_id: Option<String>,
    /// The stream that derived results go to. The default is the stream that is read.
    rule_engine_stream_id: Option<String>,
    /// The container that derived results go to. The default is `RuleEngineResult`.
    rule_engine_container: Option<String>,
    /// A Plimsoll server or a CDF project that has the stream. The default is the project's store.
    url: Option<String>,
    /// A bearer token for `url`.
    token: Option<String>,
    /// OAuth client credentials for `url`, in place of a `token`.
    oauth: Option<OAuth>,
}

/// Adds `limit` to the schema, since `schemars` leaves out serde's aliases.
fn add_limit_alias(schema: &mut schemars::Schema) {
    if let Some(properties) = schema.get_mut("properties") {
        let mut alias = properties["max_records"].clone();
        alias["description"] = "Another name for `max_records`.".into();
        properties["limit"] = alias;
    }
}

/// How a listener remembers what it has read.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ListenerMode")]
pub(super) enum Mode {
    /// It keeps a cursor that the stream gives it.
    #[default]
    Sync,
    /// It keeps a watermark, which is the time of the last record that it has read.
    Filter,
}

/// Where a listener that has no checkpoint starts to read.
pub(super) struct StartingPoint {
    pub(super) checkpoint: Checkpoint,
    /// Records from before this time, in milliseconds since 1970, are not read.
    pub(super) time_ms: i64,
    /// The name of the option that moves the starting point.
    pub(super) option: &'static str,
}

impl Options {
    pub(super) fn validate(&self, setup: &Setup<'_>) -> Result<(), ProjectError> {
        if !(1..=MAX_PAGE).contains(&self.page_limit()) {
            return Err(setup.error(
                "page_limit",
                format!("a page must have 1 to {MAX_PAGE} records"),
            ));
        }
        for (key, is_set) in [
            ("token", self.token.is_some()),
            ("oauth", self.oauth.is_some()),
        ] {
            if is_set && self.url.is_none() {
                let message = format!("a `{key}` is for a server, and there is no `url`");
                return Err(setup.error(key, message));
            }
        }
        Ok(())
    }

    pub(super) fn connection(&self) -> Result<Option<Connection>, RecordsError> {
        let Some(url) = &self.url else {
            return Ok(None);
        };
        Connection::new(url, self.token.as_deref(), self.oauth.as_ref()).map(Some)
    }

    pub(super) fn has_shapes(&self) -> bool {
        !self.shapes.0.is_empty()
    }

    pub(super) fn page_limit(&self) -> u32 {
        self.page_limit.unwrap_or(MAX_PAGE)
    }

    pub(super) fn max_records(&self) -> usize {
        self.max_records.map_or(DEFAULT_MAX_RECORDS, usize::from)
    }

    /// Returns the stream and container that the listener reads.
    pub(super) fn source(&self) -> Source {
        Source::new(
            self.stream_id.as_deref().unwrap_or(DEFAULT_STREAM),
            self.records_space.as_deref().unwrap_or(DEFAULT_SPACE),
            self.records_container.as_deref().unwrap_or(RESULTS),
        )
    }

    /// Returns the source together with the filter.
    pub(super) fn selection(&self) -> Selection {
        let mut selection = Selection::new(self.source());
        selection.filter = self.filter.clone();
        selection
    }

    /// Returns the stream and container that derived results go to.
    pub(super) fn target(&self) -> Source {
        let source = self.source();
        Source::new(
            self.rule_engine_stream_id.clone().unwrap_or(source.stream),
            source.space,
            self.rule_engine_container.as_deref().unwrap_or(RESULTS),
        )
    }

    pub(super) fn starting_point(&self, now: Timestamp) -> StartingPoint {
        // A result is written only when it changes, so rules must see the old results too. But a
        // server limits how far back a reader may start.
        let needs_all_history = self.has_shapes() && self.url.is_none();
        match self.source_mode {
            Mode::Sync => {
                let lookback = match self.initialize_cursor {
                    Some(Ago(period)) => period,
                    None if needs_all_history => ALL_HISTORY,
                    None => DEFAULT_SYNC_LOOKBACK,
                };
                StartingPoint {
                    checkpoint: Checkpoint::sync(Ago(lookback)),
                    time_ms: lookback.before(now).as_millisecond(),
                    option: "initialize_cursor",
                }
            }
            Mode::Filter => {
                let time_ms = match self.initial_watermark_ms {
                    Some(time_ms) => time_ms,
                    None if needs_all_history => 0,
                    None => DEFAULT_FILTER_LOOKBACK.before(now).as_millisecond(),
                };
                StartingPoint {
                    checkpoint: Checkpoint::filter(time_ms),
                    time_ms,
                    option: "initial_watermark_ms",
                }
            }
        }
    }

    /// Returns digests of where the records come from, and of all that a checkpoint depends on.
    pub(super) fn digests(&self) -> OptionDigests {
        let origin = json!([self.url, self.source()]);
        let selection = json!([
            origin,
            self.filter,
            self.source_mode,
            self.initialize_cursor,
            self.initial_watermark_ms,
            !self.has_shapes(),
        ]);
        OptionDigests {
            origin: Digest::from_parts([origin.to_string()]),
            selection: Digest::from_parts([selection.to_string()]),
        }
    }
}
