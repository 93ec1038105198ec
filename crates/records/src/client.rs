use std::fmt;
use std::str::FromStr;

use plimsoll_contract::{ErrorCode, JobError, Parsed, Period, Record};
use serde::{Deserialize, Serialize};

use crate::Filter;

/// The most records in one page.
pub const MAX_PAGE: u32 = 1000;

/// Somewhere that keeps streams of records.
#[allow(
    clippy::missing_errors_doc,
    reason = "each fails as `RecordsError` describes"
)]
pub trait Records: Send + Sync {
    /// Adds records to a stream. Of several with one id the last counts, and to write the same again changes nothing.
    fn write(&self, target: &Source, records: &[Record]) -> Result<(), RecordsError>;

    /// Up to `limit` of the records written after `start`, in that order.
    fn sync(&self, selection: &Selection, start: &Start, limit: u32) -> Result<Page, RecordsError>;

    /// Up to `limit` of those last updated at or after a time, oldest first. `after` is the cursor of the page before.
    fn filter(
        &self,
        selection: &Selection,
        since_ms: i64,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Page, RecordsError>;

    /// Whether no record can appear before one that [`filter`](Self::filter) has given, so that its cursors hold for good.
    fn keeps_order(&self) -> bool {
        false
    }
}

/// One container's records in one stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The stream.
    pub stream: String,
    /// The container's space.
    pub space: String,
    /// The container.
    pub container: String,
}

impl Source {
    /// A source.
    pub fn new(
        stream: impl Into<String>,
        space: impl Into<String>,
        container: impl Into<String>,
    ) -> Self {
        Self {
            stream: stream.into(),
            space: space.into(),
            container: container.into(),
        }
    }
}

/// Which records to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Selection {
    /// Where they are.
    pub source: Source,
    /// What they must have.
    pub filter: Filter,
}

impl Selection {
    /// All of a source's.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            filter: Filter::default(),
        }
    }
}

/// Where a sync starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// So long ago.
    Ago(Ago),
    /// After a page.
    Cursor(String),
}

/// A time before now, such as `30m-ago` or `7d-ago`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Parsed<Ago>", into = "String")]
pub struct Ago(pub Period);

impl FromStr for Ago {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = text
            .strip_suffix("-ago")
            .filter(|own| own.ends_with(['s', 'm', 'h', 'd', 'w']))
            .and_then(|own| own.parse().ok());
        length.map(Self).ok_or_else(|| {
            format!(
                "`{text}` is no time before now; write one such as `30m-ago`, `12h-ago` or `7d-ago`"
            )
        })
    }
}

impl fmt::Display for Ago {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.duration().as_secs();
        let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
            .into_iter()
            .find(|(size, _)| seconds.is_multiple_of(*size))
            .unwrap_or((1, 's'));
        write!(f, "{}{unit}-ago", seconds / size)
    }
}

impl From<Parsed<Self>> for Ago {
    fn from(parsed: Parsed<Self>) -> Self {
        parsed.0
    }
}

impl From<Ago> for String {
    fn from(ago: Ago) -> Self {
        ago.to_string()
    }
}

/// A record as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// The record. One that is deleted has no properties.
    pub record: Record,
    /// When it was last updated.
    pub updated_ms: i64,
    /// Whether it is deleted.
    pub is_deleted: bool,
}

impl Item {
    /// A record that exists.
    pub fn new(record: Record, updated_ms: i64) -> Self {
        Self {
            record,
            updated_ms,
            is_deleted: false,
        }
    }
}

/// Some records. It may have none though more follow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The records.
    pub items: Vec<Item>,
    /// Where the next page starts.
    pub cursor: String,
    /// Whether more may follow now.
    pub has_next: bool,
}

impl Page {
    /// A page.
    pub fn new(items: Vec<Item>, cursor: String, has_next: bool) -> Self {
        Self {
            items,
            cursor,
            has_next,
        }
    }
}

/// Why records could not be read or written. Each message names a remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordsError {
    /// There is no such stream.
    #[error("there is no stream `{0}`; check `stream_id`, or create the stream")]
    UnknownStream(String),
    /// There is no such container.
    #[error("there is no container `{}` in the space `{}` for the stream `{}`; check `records_container` and `records_space`", .0.container, .0.space, .0.stream)]
    UnknownContainer(Source),
    /// The cursor has expired, or is not the other side's.
    #[error(
        "the cursor is no longer accepted ({0}); to read again from an earlier time, change `initialize_cursor`"
    )]
    CursorExpired(String),
    /// The stream cannot be filtered so far back.
    #[error(
        "the server refuses a window from {since_ms} ms ({cause}); use `source_mode: sync`, or set a later `initial_watermark_ms`"
    )]
    WindowRefused {
        /// Where it starts.
        since_ms: i64,
        /// What the server said.
        cause: String,
    },
    /// The credentials are missing, have expired or do not allow it.
    #[error(
        "the server does not accept the credentials ({0}); renew them, and see that they may read and write the stream"
    )]
    Unauthorized(String),
    /// The request is at fault in another way.
    #[error("{0}")]
    Refused(String),
    /// It may pass by itself.
    #[error("{0}")]
    Unavailable(String),
}

impl From<RecordsError> for JobError {
    fn from(error: RecordsError) -> Self {
        match error {
            RecordsError::Unavailable(_) => Self::temporary(error),
            RecordsError::Unauthorized(_) => {
                Self::permanent(error).with_code(ErrorCode::Credentials)
            }
            _ => Self::permanent(error),
        }
    }
}
