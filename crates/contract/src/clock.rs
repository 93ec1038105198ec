//! The source of the current time, and the note that a job leaves when its result depends on it.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A source of the current time.
///
/// Only a binary's `main` chooses the real clock, so that tests can inject another. Any
/// `Fn() -> Timestamp` is a clock.
pub trait Clock: Send + Sync {
    /// Returns the current time.
    fn now(&self) -> Timestamp;

    /// Tells the clock that a run has nothing to do before this time. A simulated clock may jump
    /// there.
    fn idle_until(&self, _time: Timestamp) {}
}

impl<F: Fn() -> Timestamp + Send + Sync> Clock for F {
    fn now(&self) -> Timestamp {
        self()
    }
}

/// The time that a job's result was computed for. The plan uses it to decide when to run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClockReading {
    /// The time that the job was given.
    pub at: Timestamp,
    /// When the result goes out of date, if the job used only a coarse part of the time. For a job
    /// that used only the date, this is the next midnight.
    pub holds_until: Option<Timestamp>,
}

impl ClockReading {
    /// Creates a reading. Without `holds_until`, any later time may give another result.
    pub fn new(at: Timestamp, holds_until: Option<Timestamp>) -> Self {
        Self { at, holds_until }
    }

    /// Returns a reading that is out of date as soon as either of the two is.
    pub fn combine(self, other: Self) -> Self {
        // `None` sorts before every time, and is also the first to go out of date.
        let holds_until = self.holds_until.min(other.holds_until);
        Self::new(self.at.min(other.at), holds_until)
    }
}
