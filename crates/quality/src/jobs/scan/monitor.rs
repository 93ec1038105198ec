//! Runs the parts of a scan side by side, saves their progress, and restarts those that stall.
//!
//! A *part* is a partition of the keys, or the *baseline*, which indexes edges. Each runs as an
//! [`Attempt`] on a separate thread. The monitor gathers their verdicts, and *stages* them (stores
//! them apart from the check's dataset) together with a checkpoint, so a part's cursor is never
//! ahead of its stored verdicts.
//!
//! A thread cannot be stopped from outside, so a stalled attempt is *disowned*: the monitor forgets
//! it, and ignores whatever it still sends.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;
use std::{fmt, mem, thread};

use plimsoll_contract::{DependencyKey, JobError, Period, Row, Timestamp};
use plimsoll_cursor::encode;
use plimsoll_cursor::scan::Progress;
use plimsoll_handler::JobContext;

use super::attempt::{Attempt, KeyRange, Report};
use super::page::Page;
use crate::validation::RowValidator;

const DEFAULT_STALL_AFTER: Period = Period::seconds(300);
const DEFAULT_MAX_RETRIES: u32 = 3;
/// The most partitions that may be handed out to other workers at a time.
const MAX_DISPATCHED: usize = 64;
/// How many reports each attempt may queue, so that it works on while a checkpoint is written.
const QUEUED_REPORTS_PER_ATTEMPT: usize = 16;
/// How long the monitor waits for a report before it looks for stalls anyway.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A checkpoint is due after this long.
const SAVE_INTERVAL: Period = Period::seconds(5);
/// A checkpoint is due once the unsaved verdicts take this much memory.
const SAVE_BYTES: usize = 16 << 20;
/// An estimate of the memory that a verdict takes beyond its key and its row.
const VERDICT_OVERHEAD_BYTES: usize = 64;
/// A checkpoint is due once the unsaved dependencies are half as many as the saved ones, within
/// these bounds. They are inserted all over an index in the store, so the larger that index is, the
/// more a large batch saves.
const MIN_SAVE_DEPENDENCIES: usize = 30_000;
const MAX_SAVE_DEPENDENCIES: usize = 250_000;

/// Runs every part that is not complete yet, and returns how many rows were validated.
pub(super) fn run_parts(
    job: &JobContext,
    validator: Arc<RowValidator>,
    progress: &mut Progress,
) -> Result<u64, JobError> {
    let mut monitor = Monitor {
        job,
        validator,
        waiting: incomplete_parts(progress),
        progress,
        running: BTreeMap::new(),
        next_attempt_id: 0,
        unsaved: Unsaved::default(),
        saved_dependency_count: 0,
        saved_at: job.now(),
        validated_count: 0,
    };
    monitor.run()?;
    Ok(monitor.validated_count)
}

fn incomplete_parts(progress: &Progress) -> VecDeque<WaitingPart> {
    let mut parts = Vec::new();
    if let Some(baseline) = &progress.baseline
        && !baseline.completed
    {
        parts.push(Part::Baseline);
    }
    for (index, partition) in progress.partitions.iter().enumerate() {
        if !partition.completed {
            parts.push(Part::Partition(index));
        }
    }
    let parts = parts.into_iter();
    parts.map(|part| WaitingPart { part, retries: 0 }).collect()
}

struct Monitor<'a> {
    job: &'a JobContext,
    validator: Arc<RowValidator>,
    progress: &'a mut Progress,
    waiting: VecDeque<WaitingPart>,
    /// The attempts that are running and have not been disowned, keyed by id.
    running: BTreeMap<u64, RunningPart>,
    next_attempt_id: u64,
    unsaved: Unsaved,
    saved_dependency_count: usize,
    saved_at: Timestamp,
    validated_count: u64,
}

#[derive(Clone, Copy)]
enum Part {
    Baseline,
    /// The partition at this index of [`Progress::partitions`].
    Partition(usize),
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Baseline => formatter.write_str("the baseline"),
            Self::Partition(index) => write!(formatter, "partition {}", index + 1),
        }
    }
}

struct WaitingPart {
    part: Part,
    /// How many times the part has been restarted since it last got further.
    retries: u32,
}

struct RunningPart {
    part: Part,
    /// See [`WaitingPart::retries`].
    retries: u32,
    heartbeat: Arc<AtomicU64>,
    /// The heartbeat's count when the monitor last looked.
    last_beat: u64,
    /// When the monitor first saw that count.
    last_beat_at: Timestamp,
}

/// What the attempts have reported since the last checkpoint.
#[derive(Default)]
struct Unsaved {
    verdicts: Vec<(String, Row)>,
    dependencies: Vec<(DependencyKey, String)>,
    verdict_bytes: usize,
}

impl Monitor<'_> {
    fn run(&mut self) -> Result<(), JobError> {
        let max_running = if self.job.parts().can_dispatch() {
            MAX_DISPATCHED
        } else {
            thread::available_parallelism().map_or(1, usize::from)
        };
        let (sender, reports) = sync_channel(QUEUED_REPORTS_PER_ATTEMPT * max_running);

        while !self.waiting.is_empty() || !self.running.is_empty() {
            while self.running.len() < max_running
                && let Some(waiting) = self.waiting.pop_front()
            {
                self.start(waiting, sender.clone())?;
            }
            match reports.recv_timeout(POLL_INTERVAL) {
                Ok(Report::Page { attempt, page }) => self.add_page(attempt, page),
                Ok(Report::Ended { attempt, result }) => self.end_attempt(attempt, result)?,
                // The monitor holds a sender, so this can only be the timeout.
                Err(_) => {}
            }
            self.end_stalled_attempts()?;
            if self.is_checkpoint_due() {
                self.save_checkpoint()?;
            }
        }
        self.save_checkpoint()
    }

    /// Starts an attempt at a part, from the part's cursor.
    fn start(&mut self, waiting: WaitingPart, sender: SyncSender<Report>) -> Result<(), JobError> {
        let id = self.next_attempt_id;
        self.next_attempt_id += 1;
        let heartbeat = Arc::new(AtomicU64::new(0));
        let running = RunningPart {
            part: waiting.part,
            retries: waiting.retries,
            heartbeat: Arc::clone(&heartbeat),
            last_beat: 0,
            last_beat_at: self.job.now(),
        };
        self.running.insert(id, running);

        let range = match waiting.part {
            Part::Baseline => None,
            Part::Partition(index) => {
                let partition = &self.progress.partitions[index];
                Some(KeyRange {
                    after: partition.cursor.clone(),
                    through: partition.through.clone(),
                })
            }
        };
        let attempt = Attempt {
            id,
            range,
            scope: self.progress.instance_spaces.clone(),
            job: self.job.clone(),
            validator: Arc::clone(&self.validator),
            heartbeat,
            sender,
        };
        attempt.spawn()
    }

    /// Advances a partition by a page, unless the attempt that sent it has been disowned.
    fn add_page(&mut self, attempt: u64, page: Page) {
        let Some(running) = self.running.get_mut(&attempt) else {
            return;
        };
        let Part::Partition(index) = running.part else {
            return;
        };
        if page.last_key.is_some() {
            running.retries = 0;
        }
        self.progress.partitions[index].advance(page.last_key, page.row_count);
        self.progress.is_tracked &= !page.is_untracked;
        self.validated_count += page.validated_count;

        for (key, row) in &page.verdicts {
            self.unsaved.verdict_bytes += key.len() + row.as_bytes().len() + VERDICT_OVERHEAD_BYTES;
        }
        self.unsaved.verdicts.extend(page.verdicts);
        self.unsaved.dependencies.extend(page.dependencies);

        let (done, total) = self.progress.rows();
        self.job.progress(done, total);
    }

    /// Completes the attempt's part, queues it again, or fails the job. It does nothing for an
    /// attempt that has been disowned.
    fn end_attempt(&mut self, attempt: u64, result: Result<(), JobError>) -> Result<(), JobError> {
        let Some(RunningPart { part, retries, .. }) = self.running.remove(&attempt) else {
            return Ok(());
        };
        let Err(error) = result else {
            self.mark_completed(part);
            return Ok(());
        };
        if !error.is_temporary() {
            return Err(error);
        }

        let max_retries = self.validator.check.options.max_retries;
        if retries >= max_retries.unwrap_or(DEFAULT_MAX_RETRIES) {
            self.save_checkpoint()?;
            return Err(JobError::temporary(format!(
                "{part}: {error}; the next run carries on from there"
            )));
        }
        tracing::warn!(check = self.job.node(), %error, "{part} restarts from its cursor");
        self.count_restart(part);
        let retries = retries + 1;
        self.waiting.push_back(WaitingPart { part, retries });
        Ok(())
    }

    fn mark_completed(&mut self, part: Part) {
        match part {
            Part::Baseline => self.progress.baseline.get_or_insert_default().completed = true,
            Part::Partition(index) => self.progress.partitions[index].completed = true,
        }
    }

    fn count_restart(&mut self, part: Part) {
        match part {
            Part::Baseline => self.progress.baseline.get_or_insert_default().restarts += 1,
            Part::Partition(index) => self.progress.partitions[index].restarts += 1,
        }
    }

    /// Disowns each attempt whose heartbeat has stood still for too long, as if it had failed.
    fn end_stalled_attempts(&mut self) -> Result<(), JobError> {
        let now = self.job.now();
        let stall_after = self.validator.check.options.stall_after;
        let stall_after = stall_after.unwrap_or(DEFAULT_STALL_AFTER);

        let mut stalled = Vec::new();
        for (&attempt, running) in &mut self.running {
            let beat = running.heartbeat.load(Ordering::Relaxed);
            if beat != running.last_beat {
                running.last_beat = beat;
                running.last_beat_at = now;
            } else if stall_after.after(running.last_beat_at) <= now {
                stalled.push(attempt);
            }
        }
        for attempt in stalled {
            let error = JobError::temporary(format!("it made no progress for {stall_after}"));
            self.end_attempt(attempt, Err(error))?;
        }
        Ok(())
    }

    fn is_checkpoint_due(&self) -> bool {
        let half_of_saved = self.saved_dependency_count / 2;
        let enough_dependencies = half_of_saved.clamp(MIN_SAVE_DEPENDENCIES, MAX_SAVE_DEPENDENCIES);
        self.unsaved.dependencies.len() >= enough_dependencies
            || self.unsaved.verdict_bytes >= SAVE_BYTES
            || SAVE_INTERVAL.after(self.saved_at) <= self.job.now()
    }

    /// Stages the unsaved verdicts and dependencies, together with the progress that they bring.
    fn save_checkpoint(&mut self) -> Result<(), JobError> {
        self.progress.is_tracked &= self.validator.is_tracked();
        let unsaved = mem::take(&mut self.unsaved);
        self.saved_dependency_count += unsaved.dependencies.len();
        let checkpoint = encode(self.progress)?;
        let scan = self.job.scan();
        scan.stage(unsaved.verdicts, unsaved.dependencies, &checkpoint)?;
        self.saved_at = self.job.now();
        Ok(())
    }
}
