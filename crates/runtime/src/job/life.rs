use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use plimsoll_contract::{ClockReading, JobError};
use plimsoll_store::LOG_LINES;

/// What passes between a handler's threads and whoever keeps its lease.
#[derive(Default)]
pub(crate) struct Heartbeat {
    has_stirred: AtomicBool,
    must_stop: AtomicBool,
    lines: Mutex<VecDeque<String>>,
    progress: Mutex<Option<(u64, u64)>>,
    clock: Mutex<Option<ClockReading>>,
}

impl Heartbeat {
    /// A sign of life. It fails if the job is to stop.
    pub(crate) fn beat(&self) -> Result<(), JobError> {
        self.has_stirred.store(true, Ordering::Relaxed);
        if self.must_stop() {
            Err(JobError::interrupted("the job was stopped"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn must_stop(&self) -> bool {
        self.must_stop.load(Ordering::Relaxed)
    }

    /// Since the last call.
    pub(crate) fn has_stirred(&self) -> bool {
        self.has_stirred.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn stop(&self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }

    pub(crate) fn log(&self, line: String) {
        self.has_stirred.store(true, Ordering::Relaxed);
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        if lines.len() == LOG_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    /// Returns what it replaces.
    pub(crate) fn set_progress(&self, progress: Option<(u64, u64)>) -> Option<(u64, u64)> {
        std::mem::replace(
            &mut self.progress.lock().unwrap_or_else(PoisonError::into_inner),
            progress,
        )
    }

    pub(crate) fn note_clock(&self, reading: ClockReading) {
        let mut noted = self.clock.lock().unwrap_or_else(PoisonError::into_inner);
        *noted = Some(noted.map_or(reading, |earlier| earlier.and(reading)));
    }

    pub(crate) fn clock_reading(&self) -> Option<ClockReading> {
        *self.clock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_lines(&self) -> Vec<String> {
        std::mem::take(&mut *self.lines.lock().unwrap_or_else(PoisonError::into_inner)).into()
    }
}
