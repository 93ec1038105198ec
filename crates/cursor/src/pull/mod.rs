//! The cursor of a source that is asked for its rows: an HTTP source or a command.
//!
//! Such a source may be *incremental*, and is then asked for one window of time after another. Its
//! [`PullCursor`] has a *watermark*, which is the end of the last *routine* window (one that is not
//! a backfill's), and a [`LoadHistory`] of all the windows, backfills included. A [`Timeline`]
//! works out the windows of a job. A source with streams has one cursor for each, in
//! [`StreamCursors`].
//!
//! [`StreamCursors`]: crate::StreamCursors

mod history;
mod timeline;

use plimsoll_contract::{Digest, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::history::{LoadHistory, Origin, merge_windows};
pub use self::timeline::Timeline;
use crate::{Cursor, kinds};

/// How far a source, or one of its streams, has been loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PullCursor {
    /// The end of the last routine window. A source that is not incremental has none.
    // `deserialize_with` makes a missing field an error, where serde would read `None`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub watermark: Option<Timestamp>,
    /// A digest of the options under which the stored rows were read, such as `key`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub reading: Option<Digest>,
    /// The windows that have been loaded. A source that is not incremental has no history, and nor
    /// has a cursor of the older store format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<LoadHistory>,
}

impl Cursor for PullCursor {
    const KIND: &str = kinds::PULL;
}

impl PullCursor {
    /// Returns why the loaded rows differ from those that `start` and `request` would give, if they
    /// do. `request` is a digest of what the source is asked for, apart from the window.
    pub fn outdated_by(&self, start: Timestamp, request: &Digest) -> Option<Restart> {
        let history = self.history.as_ref()?;
        if let Some(previous_request) = &history.request
            && previous_request != request
        {
            return Some(Restart::NewRequest);
        }

        let started_earlier = history.start.is_some_and(|previous| previous < start);
        if started_earlier && self.watermark.is_some() {
            return Some(Restart::LaterStart);
        }
        None
    }

    /// Whether the last load was a snapshot, which leaves nothing to carry on from.
    pub fn follows_snapshot(&self) -> bool {
        *self == Self::default()
    }

    /// Forgets every window, so that the stream is loaded again from its start.
    pub fn restart(&mut self) {
        self.watermark = None;
        self.history = None;
    }
}

/// Why a stream of changes is loaded afresh, and then loses the rows that have not come again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// The option `start` has moved past some of the loaded time.
    LaterStart,
    /// The source is asked for something else.
    NewRequest,
    /// The stored keys start with the names of streams, and the source has no streams any more.
    NewKeys,
    /// The source has become incremental, and its rows are from a snapshot or another handler.
    NewlyIncremental,
}

impl Restart {
    /// Returns the reason as a clause for a message about the source.
    pub fn cause(self) -> &'static str {
        match self {
            Self::LaterStart => "its `start` is later than before",
            Self::NewRequest => "its request or program has changed",
            Self::NewKeys => "it has no streams any more",
            Self::NewlyIncremental => "its rows are from before it was incremental",
        }
    }
}
