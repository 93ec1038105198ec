//! The state that a handler's threads share with the task that keeps their job's lease.
//!
//! The handler *beats* whenever it reads, writes, logs or reports progress. The *host*, which is
//! the runtime that runs the job, polls for beats to notice a stalled job, collects the log and the
//! progress, and asks the job to stop when it is canceled. None of this touches the store, so it is
//! cheap enough to do for every row.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use plimsoll_contract::{ClockReading, JobError};
use plimsoll_store::MAX_LOG_LINES;

/// A running job's signs of life, log and progress, and its host's request to stop.
#[derive(Default)]
pub struct Heartbeat {
    has_beaten: AtomicBool,
    must_stop: AtomicBool,
    /// The lines that have yet to be stored. The oldest go first if there are too many.
    log_lines: Mutex<VecDeque<String>>,
    /// How much is done, and of what total, if that has yet to be stored.
    progress: Mutex<Option<(u64, u64)>>,
    /// The time that the job's result depends on, if it depends on any.
    clock_reading: Mutex<Option<ClockReading>>,
}

impl Heartbeat {
    /// Returns whether the job has shown a sign of life since the last call.
    pub fn take_beat(&self) -> bool {
        self.has_beaten.swap(false, Ordering::Relaxed)
    }

    /// Returns the lines that the job has logged since the last call.
    pub fn take_log_lines(&self) -> Vec<String> {
        std::mem::take(&mut *lock(&self.log_lines)).into()
    }

    /// Returns how much is done and of what total, if the job has said so since the last call.
    pub fn take_progress(&self) -> Option<(u64, u64)> {
        lock(&self.progress).take()
    }

    /// Asks the job to stop. Each of its reads and writes then fails.
    pub fn stop(&self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }

    /// Shows a sign of life, and fails if the job has been asked to stop.
    pub(crate) fn beat(&self) -> Result<(), JobError> {
        self.has_beaten.store(true, Ordering::Relaxed);
        if self.must_stop() {
            return Err(JobError::interrupted("the job was stopped"));
        }
        Ok(())
    }

    pub(crate) fn must_stop(&self) -> bool {
        self.must_stop.load(Ordering::Relaxed)
    }

    pub(crate) fn log(&self, line: String) {
        self.has_beaten.store(true, Ordering::Relaxed);
        let mut lines = lock(&self.log_lines);
        if lines.len() == MAX_LOG_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    pub(crate) fn set_progress(&self, done: u64, total: u64) {
        self.has_beaten.store(true, Ordering::Relaxed);
        *lock(&self.progress) = Some((done, total));
    }

    pub(crate) fn note_clock(&self, reading: ClockReading) {
        let mut noted = lock(&self.clock_reading);
        *noted = Some(match *noted {
            Some(earlier) => earlier.combine(reading),
            None => reading,
        });
    }

    pub(crate) fn clock_reading(&self) -> Option<ClockReading> {
        *lock(&self.clock_reading)
    }
}

/// Locks a mutex even if a handler has panicked while it held it. No value here can be left half
/// changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
