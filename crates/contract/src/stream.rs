use serde::{Deserialize, Serialize};

use crate::{JobError, Period, Timestamp};

/// How one of a source's streams has been failing. A stream that works has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StreamHealth {
    /// How often in a row.
    pub failures: u32,
    /// The latest error.
    pub error: JobError,
    /// When that was.
    pub failed_at: Timestamp,
}

impl StreamHealth {
    /// After so many failures in a row a stream is stopped.
    pub const LIMIT: u32 = 15;
    /// A little under a day, so that a daily schedule does not miss it by a moment.
    const REST: Period = Period::seconds(23 * 3600);

    /// After one more failure.
    pub fn after_failure(before: Option<&Self>, error: JobError, now: Timestamp) -> Self {
        Self {
            failures: before.map_or(1, |before| before.failures.saturating_add(1)),
            error,
            failed_at: now,
        }
    }

    /// Whether the circuit breaker holds it until someone confirms its deletions.
    pub fn is_held(&self) -> bool {
        matches!(self.error.code(), Some(crate::ErrorCode::Held(_)))
    }

    /// If it is stopped, when it is next tried.
    pub fn stopped_until(&self) -> Option<Timestamp> {
        (self.failures >= Self::LIMIT).then(|| Self::REST.after(self.failed_at))
    }
}
