//! How long an orchestrator or a worker waits between two polls of the store.

use std::time::Duration;

const MIN_WAIT: Duration = Duration::from_millis(2);
const MAX_WAIT: Duration = Duration::from_millis(200);

/// A wait that is short just after something has happened, and grows while nothing does.
pub(super) struct Backoff {
    wait: Duration,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self { wait: MIN_WAIT }
    }

    /// Returns the next wait, given whether anything has happened since the last one began.
    pub(super) fn next_wait(&mut self, was_active: bool) -> Duration {
        self.wait = if was_active {
            MIN_WAIT
        } else {
            (self.wait * 3 / 2).min(MAX_WAIT)
        };
        self.wait
    }
}
