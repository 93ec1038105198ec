//! A bar for each running job. They are drawn only on a terminal.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use plimsoll::contract::{Job, JobId};
use plimsoll::runtime::Observer;

use crate::output::say;

#[derive(Default)]
pub(super) struct Bars {
    screen: MultiProgress,
    bars: Mutex<HashMap<JobId, ProgressBar>>,
}

impl Bars {
    fn bars(&self) -> MutexGuard<'_, HashMap<JobId, ProgressBar>> {
        self.bars.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Bars {
    fn started(&self, job: &Job) {
        let style = ProgressStyle::with_template("{prefix:24} {bar:30} {percent:>3}% {elapsed}");
        let bar = ProgressBar::hidden()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let bar = self.screen.add(bar.with_prefix(job.spec.node.clone()));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        self.bars().insert(job.id, bar);
    }

    fn progressed(&self, job: &Job, done: u64, total: u64) {
        if let Some(bar) = self.bars().get(&job.id) {
            bar.set_length(total);
            bar.set_position(done);
        }
    }

    fn ended(&self, job: &Job) {
        self.bars()
            .remove(&job.id)
            .inspect(ProgressBar::finish_and_clear);
        if let Some((time, error)) = job.not_before.zip(job.error.as_ref()) {
            self.screen.suspend(|| {
                say(format_args!(
                    "warning: {}: {error}; it is tried again at {time:.0}",
                    job.spec.node
                ))
            });
        }
    }

    fn waits_for(&self, job: &Job) {
        self.screen.suspend(|| {
            say(format_args!(
                "waiting for job {} of {}, which another process holds",
                job.id, job.spec.node
            ))
        });
    }
}
