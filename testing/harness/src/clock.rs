//! The clock of a scratch project.

use std::sync::atomic::{AtomicI64, Ordering};

use plimsoll_contract::{Clock, Timestamp};

/// A clock that starts at the beginning of 1970, and counts whole seconds.
///
/// It stands still unless the test moves it, or a run has nothing to do but wait.
#[derive(Default)]
pub(crate) struct SimulatedClock {
    seconds: AtomicI64,
}

impl SimulatedClock {
    pub(crate) fn advance(&self, seconds: i64) {
        self.seconds.fetch_add(seconds, Ordering::SeqCst);
    }

    pub(crate) fn set(&self, time: Timestamp) {
        self.seconds.store(time.as_second(), Ordering::SeqCst);
    }
}

impl Clock for SimulatedClock {
    fn now(&self) -> Timestamp {
        Timestamp::constant(self.seconds.load(Ordering::SeqCst), 0)
    }

    fn idle_until(&self, time: Timestamp) {
        self.seconds.fetch_max(time.as_second(), Ordering::SeqCst);
    }
}
