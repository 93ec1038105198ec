//! The failures of a source's streams.
//!
//! A source may load several *streams*, each with its cursor. One that fails does not stop the
//! others, but after many failures in a row it is itself stopped for a while.

use serde::{Deserialize, Serialize};

use crate::{JobError, Period, Timestamp};

/// How long a stopped stream is left alone. It is a little under a day, so that a daily schedule
/// does not miss the end by a moment.
const STOPPED_FOR: Period = Period::seconds(23 * 3600);

/// How one stream of a source has been failing. A stream that works has no such entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StreamHealth {
    /// How many times in a row the stream has failed.
    pub failures: u32,
    /// The error of the latest failure.
    pub error: JobError,
    /// The time of the latest failure.
    pub failed_at: Timestamp,
}

impl StreamHealth {
    /// A stream is stopped after this many failures in a row.
    pub const MAX_FAILURES: u32 = 15;

    /// Returns a stream's health after one more failure. `previous` is `None` if it was working.
    pub fn after_failure(previous: Option<&Self>, error: JobError, now: Timestamp) -> Self {
        let earlier_failures = previous.map_or(0, |health| health.failures);
        Self {
            failures: earlier_failures.saturating_add(1),
            error,
            failed_at: now,
        }
    }

    /// Whether the circuit breaker holds the stream until someone confirms its deletions.
    pub fn is_held(&self) -> bool {
        self.error.held_deletions().is_some()
    }

    /// If the stream is stopped, returns when it is next tried.
    pub fn stopped_until(&self) -> Option<Timestamp> {
        if self.failures < Self::MAX_FAILURES {
            return None;
        }
        Some(STOPPED_FOR.after(self.failed_at))
    }
}
