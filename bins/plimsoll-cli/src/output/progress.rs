//! A progress bar for each running job. The bars are drawn only if standard error is a terminal.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use plimsoll::contract::{Job, JobId};
use plimsoll::runtime::RunObserver;

use super::log;

const TEMPLATE: &str = "{prefix:24} {bar:30} {percent:>3}% {elapsed}";
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// Follows the jobs of a run. It also tells the user when the run waits, and for what.
#[derive(Default)]
pub(crate) struct ProgressBars {
    screen: MultiProgress,
    bars: Mutex<HashMap<JobId, ProgressBar>>,
}

impl ProgressBars {
    fn bars(&self) -> MutexGuard<'_, HashMap<JobId, ProgressBar>> {
        self.bars.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RunObserver for ProgressBars {
    fn started(&self, job: &Job) {
        let style =
            ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::hidden()
            .with_style(style)
            .with_prefix(job.spec.node.clone());
        let bar = self.screen.add(bar);
        if !bar.is_hidden() {
            bar.enable_steady_tick(REDRAW_INTERVAL);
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
        if let Some(bar) = self.bars().remove(&job.id) {
            bar.finish_and_clear();
        }
        if let (Some(retry_at), Some(error)) = (job.not_before, &job.error) {
            let node = &job.spec.node;
            let message = format!("{node}: {error}; it is tried again at {retry_at:.0}");
            self.screen.suspend(|| log::warning(message));
        }
    }

    fn waits_for(&self, job: &Job) {
        let message = format!(
            "waiting for job {} of {}, which another process holds",
            job.id, job.spec.node
        );
        self.screen.suspend(|| log::info(message));
    }
}
