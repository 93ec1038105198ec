//! A listener's options.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use plimsoll_contract::{Digest, Period, Timestamp};
use plimsoll_cursor::listener::OptionDigests;
use plimsoll_records::{
    Ago, Checkpoint, Connection, Filter, MAX_PAGE, OAuth, RecordsError, Selection, Source,
};
use plimsoll_runtime::OneOrMany;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::spec::{RESULTS, SPACE, STREAM};

/// Changing these reads nothing again.
pub(super) const TUNING: [&str; 6] = [
    "page_limit",
    "max_records",
    "limit",
    "include_items",
    "token",
    "oauth",
];
const MAX_RECORDS: usize = 10_000;
/// The longest period that there is.
const ALL_HISTORY: Period = Period::days(36_500);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    pub(super) listener_id: Option<String>,
    stream_id: Option<String>,
    records_space: Option<String>,
    records_container: Option<String>,
    #[serde(default)]
    pub(super) source_mode: Mode,
    initialize_cursor: Option<Ago>,
    initial_watermark_ms: Option<i64>,
    #[serde(default)]
    pub(super) filter: Filter,
    page_limit: Option<u32>,
    #[serde(alias = "limit")]
    max_records: Option<NonZeroUsize>,
    #[serde(default)]
    pub(super) include_items: bool,
    #[serde(default)]
    pub(super) shapes: OneOrMany<PathBuf>,
    pub(super) rule_set_id: Option<String>,
    pub(super) rule_set_version: Option<String>,
    pub(super) data_domain_external_id: Option<String>,
    rule_engine_stream_id: Option<String>,
    rule_engine_container: Option<String>,
    pub(super) url: Option<String>,
    token: Option<String>,
    oauth: Option<OAuth>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    #[default]
    Sync,
    Filter,
}

impl Options {
    /// The option at fault, and why.
    pub(super) fn objection(&self) -> Option<(&'static str, String)> {
        if !(1..=MAX_PAGE).contains(&self.page_limit()) {
            Some(("page_limit", format!("a page has 1 to {MAX_PAGE} records")))
        } else if self.url.is_none() {
            let given = self
                .token
                .as_ref()
                .map(|_| "token")
                .or(self.oauth.as_ref().map(|_| "oauth"));
            given.map(|key| {
                (
                    key,
                    format!("a `{key}` is for a server, and there is no `url`"),
                )
            })
        } else {
            None
        }
    }

    pub(super) fn connection(&self) -> Result<Option<Connection>, RecordsError> {
        self.url
            .as_ref()
            .map(|url| Connection::new(url, self.token.as_deref(), self.oauth.as_ref()))
            .transpose()
    }

    pub(super) fn page_limit(&self) -> u32 {
        self.page_limit.unwrap_or(MAX_PAGE)
    }

    pub(super) fn max_records(&self) -> usize {
        self.max_records.map_or(MAX_RECORDS, usize::from)
    }

    pub(super) fn selection(&self) -> Selection {
        let or = |own: &Option<String>, usual: &str| own.clone().unwrap_or(usual.into());
        let mut selection = Selection::new(Source::new(
            or(&self.stream_id, STREAM),
            or(&self.records_space, SPACE),
            or(&self.records_container, RESULTS),
        ));
        selection.filter.clone_from(&self.filter);
        selection
    }

    /// Where its own results go.
    pub(super) fn target(&self) -> Source {
        let Source { stream, space, .. } = self.selection().source;
        Source::new(
            self.rule_engine_stream_id.clone().unwrap_or(stream),
            space,
            self.rule_engine_container.as_deref().unwrap_or(RESULTS),
        )
    }

    /// The checkpoint to begin with, the time that it starts from, and the option that says so.
    pub(super) fn start(&self, now: Timestamp) -> (Checkpoint, i64, &'static str) {
        // A result is written only when it changes, so rules must see the old ones too. A server limits how far back.
        let reads_all = self.url.is_none() && !self.shapes.0.is_empty();
        let (usual_ago, usual_watermark) = match reads_all {
            true => (ALL_HISTORY, 0),
            false => (
                Period::days(7),
                Period::days(6).before(now).as_millisecond(),
            ),
        };
        let ago = self.initialize_cursor.unwrap_or(Ago(usual_ago));
        let watermark = self.initial_watermark_ms.unwrap_or(usual_watermark);
        match self.source_mode {
            Mode::Sync => (
                Checkpoint::sync(ago),
                ago.0.before(now).as_millisecond(),
                "initialize_cursor",
            ),
            Mode::Filter => (
                Checkpoint::filter(watermark),
                watermark,
                "initial_watermark_ms",
            ),
        }
    }

    /// Of where the records come from, and of all that a checkpoint rests on.
    pub(super) fn digests(&self) -> OptionDigests {
        let origin = json!([self.url, self.selection().source]);
        let reading = json!([
            origin,
            self.filter,
            self.source_mode,
            self.initialize_cursor,
            self.initial_watermark_ms,
            self.shapes.0.is_empty()
        ]);
        OptionDigests {
            origin: Digest::of([origin.to_string()]),
            selection: Digest::of([reading.to_string()]),
        }
    }
}
