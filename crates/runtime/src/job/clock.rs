//! Results that depend on the time.

use plimsoll_contract::{ClockReading, Outcome};

use crate::JobContext;

impl JobContext {
    /// Says that the job's result depends on the time, so that its node falls due as time passes.
    pub fn depends_on_clock(&self, reading: ClockReading) {
        self.0.life.note_clock(reading);
    }

    /// Adds the readings of the handler and of the views that it has read.
    pub(crate) fn account_for_clock(&self, outcome: &mut Outcome) {
        let readings = outcome.clock.into_iter().chain(self.0.life.clock_reading());
        outcome.clock = readings.reduce(ClockReading::and);
    }
}
