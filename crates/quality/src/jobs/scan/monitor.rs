//! Runs a scan's parts side by side, keeps their cursors, and restarts those that stall.
//!
//! A thread cannot be stopped, so a stalled attempt is disowned: whatever it still sends is dropped.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use plimsoll_contract::{DependencyKey, JobError, Period, Row, Timestamp};
use plimsoll_cursor::encode;
use plimsoll_runtime::JobContext;

use serde::{Deserialize, Serialize};

use super::Progress;
use super::slice::{Slice, Sliced};
use crate::row_graph::Tables;
use crate::validation::{Batch, Judged, RowValidator};

const STALL_AFTER: Period = Period::seconds(300);
const MAX_RETRIES: u32 = 3;
/// So many partitions are with other workers at a time.
const MAX_DISPATCHED: usize = 64;
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A checkpoint is due after this long, or this much. Reads land all over their index, so large batches pay.
const SAVE_EVERY: Period = Period::seconds(5);
const SAVE_READS: usize = 250_000;
/// While the index is small they need not be large, and are stored while the partitions work.
const SAVE_READS_AT_FIRST: usize = 30_000;
const SAVE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
enum Part {
    Baseline,
    Partition(usize),
}

enum News {
    Page(Page),
    Ended(Result<(), JobError>),
}

/// Some rows of a partition, judged.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Page {
    #[serde(skip)]
    pub(super) verdicts: Vec<(String, Row)>,
    #[serde(skip)]
    pub(super) reads: Vec<(DependencyKey, String)>,
    last_key: Option<String>,
    rows: u64,
    validated: u64,
    /// Whether another worker has stopped noting reads.
    pub(super) is_untracked: bool,
}

struct Attempt {
    part: Part,
    /// Restarts since the part last got further.
    failures: u32,
    pulse: Arc<AtomicU64>,
    /// The pulse, and since when it has stood there.
    seen: (u64, Timestamp),
}

struct Monitor<'a> {
    job: &'a JobContext,
    judge: &'a Arc<RowValidator>,
    progress: &'a mut Progress,
    waiting: VecDeque<(Part, u32)>,
    attempts: BTreeMap<u64, Attempt>,
    verdicts: Vec<(String, Row)>,
    reads: Vec<(DependencyKey, String)>,
    saved_reads: usize,
    bytes: usize,
    saved_at: Timestamp,
    validated: u64,
}

/// Returns how many rows it validated, once every part is complete.
pub(super) fn run_parts(
    job: &JobContext,
    judge: &Arc<RowValidator>,
    progress: &mut Progress,
) -> Result<u64, JobError> {
    let baseline = progress
        .baseline
        .iter()
        .filter(|baseline| !baseline.completed)
        .map(|_| Part::Baseline);
    let partitions = progress
        .partitions
        .iter()
        .enumerate()
        .filter(|(_, partition)| !partition.completed);
    let waiting = baseline
        .chain(partitions.map(|(number, _)| Part::Partition(number)))
        .map(|part| (part, 0))
        .collect();
    let mut monitor = Monitor {
        job,
        judge,
        progress,
        waiting,
        attempts: BTreeMap::new(),
        verdicts: Vec::new(),
        reads: Vec::new(),
        saved_reads: 0,
        bytes: 0,
        saved_at: job.now(),
        validated: 0,
    };
    monitor.run().map(|()| monitor.validated)
}

impl Monitor<'_> {
    fn run(&mut self) -> Result<(), JobError> {
        let cores = if self.job.can_dispatch() {
            MAX_DISPATCHED
        } else {
            thread::available_parallelism().map_or(1, usize::from)
        };
        // Deep enough that the threads work on while a checkpoint is written.
        let (sender, news) = sync_channel(16 * cores);
        let mut ids = 0..;
        while !self.waiting.is_empty() || !self.attempts.is_empty() {
            while self.attempts.len() < cores
                && let Some((part, failures)) = self.waiting.pop_front()
            {
                self.launch(
                    ids.next().unwrap_or_default(),
                    part,
                    failures,
                    sender.clone(),
                )?;
            }
            match news.recv_timeout(LOOK_EVERY) {
                Ok((id, News::Page(page))) => self.take(id, page),
                Ok((id, News::Ended(outcome))) => self.end(id, outcome)?,
                Err(_) => {}
            }
            self.look_for_stalls()?;
            if self.reads.len() >= (self.saved_reads / 2).clamp(SAVE_READS_AT_FIRST, SAVE_READS)
                || self.bytes >= SAVE_BYTES
                || SAVE_EVERY.after(self.saved_at) <= self.job.now()
            {
                self.save()?;
            }
        }
        self.save()
    }

    fn launch(
        &mut self,
        id: u64,
        part: Part,
        failures: u32,
        sender: SyncSender<(u64, News)>,
    ) -> Result<(), JobError> {
        let (job, judge, pulse) = (
            self.job.clone(),
            Arc::clone(self.judge),
            Arc::new(AtomicU64::new(0)),
        );
        self.attempts.insert(
            id,
            Attempt {
                part,
                failures,
                pulse: Arc::clone(&pulse),
                seen: (0, job.now()),
            },
        );
        let scope = self.progress.instance_spaces.clone();
        let range = match part {
            Part::Baseline => None,
            Part::Partition(number) => self
                .progress
                .partitions
                .get(number)
                .map(|own| (own.cursor.clone(), own.through.clone())),
        };
        let attempt = move || {
            let work = || {
                let tables = Tables::new(&judge.check, &job, scope.as_deref(), &pulse)?;
                let Some((after, through)) = range else {
                    return index_edges(&tables);
                };
                let send = |page| {
                    let is_wanted = Arc::strong_count(&pulse) > 1
                        && sender.send((id, News::Page(page))).is_ok();
                    is_wanted
                        .then_some(())
                        .ok_or_else(|| JobError::temporary("the attempt was disowned"))
                };
                if !job.can_dispatch() {
                    let pages = tables.checked().input.pages_between(after, through);
                    return judge.work(
                        &tables,
                        pages.map(|page| {
                            Ok(Batch {
                                rows: page?,
                                absent: Vec::new(),
                            })
                        }),
                        |judged| send(Page::of(judged)?),
                    );
                }
                let (mut slice, mut number) = (
                    Slice {
                        after,
                        through,
                        scope: scope.clone(),
                        now: judge.now,
                    },
                    id << 32,
                );
                loop {
                    let Sliced { page, has_more } = job.dispatch(number, &slice)?;
                    (slice.after, number) = (page.last_key.clone(), number + 1);
                    tables.beat();
                    send(page)?;
                    if !has_more {
                        return Ok(());
                    }
                }
            };
            let outcome = catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|_| Err(JobError::permanent("a partition panicked")));
            // The store is free as soon as the job has ended.
            drop((job, judge));
            // Nobody listens once the job has failed.
            let _ = sender.send((id, News::Ended(outcome)));
        };
        thread::Builder::new()
            .stack_size(plimsoll_shacl::STACK_BYTES)
            .spawn(attempt)
            .map(drop)
            .map_err(JobError::temporary)
    }

    fn take(&mut self, id: u64, page: Page) {
        let Some(Attempt {
            part: Part::Partition(number),
            failures,
            ..
        }) = self.attempts.get_mut(&id)
        else {
            return;
        };
        if page.last_key.is_some() {
            *failures = 0;
        }
        self.progress.partitions[*number].advance(page.last_key, page.rows);
        self.progress.is_tracked &= !page.is_untracked;
        self.validated += page.validated;
        self.bytes += page
            .verdicts
            .iter()
            .map(|(key, row)| key.len() + row.as_bytes().len() + 64)
            .sum::<usize>();
        self.verdicts.extend(page.verdicts);
        self.reads.extend(page.reads);
        let (done, total) = self.progress.rows();
        self.job.progress(done, total);
    }

    fn end(&mut self, id: u64, outcome: Result<(), JobError>) -> Result<(), JobError> {
        let Some(Attempt { part, failures, .. }) = self.attempts.remove(&id) else {
            return Ok(());
        };
        let (name, completed, restarts) = match part {
            Part::Baseline => {
                let own = self.progress.baseline.get_or_insert_default();
                ("the baseline".into(), &mut own.completed, &mut own.restarts)
            }
            Part::Partition(number) => {
                let own = &mut self.progress.partitions[number];
                (
                    format!("partition {}", number + 1),
                    &mut own.completed,
                    &mut own.restarts,
                )
            }
        };
        match outcome {
            Ok(()) => *completed = true,
            Err(error) if !error.is_temporary() => return Err(error),
            Err(error)
                if failures < self.judge.check.options.max_retries.unwrap_or(MAX_RETRIES) =>
            {
                tracing::warn!(check = self.job.node(), %error, "{name} restarts from its cursor");
                *restarts += 1;
                self.waiting.push_back((part, failures + 1));
            }
            Err(error) => {
                self.save()?;
                return Err(JobError::temporary(format!(
                    "{name}: {error}; the next run carries on from there"
                )));
            }
        }
        Ok(())
    }

    fn look_for_stalls(&mut self) -> Result<(), JobError> {
        let (now, patience) = (
            self.job.now(),
            self.judge.check.options.stall_after.unwrap_or(STALL_AFTER),
        );
        let mut stalled = Vec::new();
        for (&id, attempt) in &mut self.attempts {
            match attempt.pulse.load(Ordering::Relaxed) {
                pulse if pulse != attempt.seen.0 => attempt.seen = (pulse, now),
                _ => stalled.extend((patience.after(attempt.seen.1) <= now).then_some(id)),
            }
        }
        stalled.into_iter().try_for_each(|id| {
            self.end(
                id,
                Err(JobError::temporary(format!(
                    "it made no progress for {patience}"
                ))),
            )
        })
    }

    fn save(&mut self) -> Result<(), JobError> {
        self.progress.is_tracked &= self.judge.is_tracked();
        self.saved_reads += self.reads.len();
        self.job.stage(
            std::mem::take(&mut self.verdicts),
            std::mem::take(&mut self.reads),
            &encode(self.progress)?,
        )?;
        (self.bytes, self.saved_at) = (0, self.job.now());
        Ok(())
    }
}

impl Page {
    pub(super) fn add(&mut self, next: Self) {
        self.verdicts.extend(next.verdicts);
        self.reads.extend(next.reads);
        (self.last_key, self.rows, self.validated) = (
            next.last_key.or(self.last_key.take()),
            self.rows + next.rows,
            self.validated + next.validated,
        );
    }

    pub(super) fn of(judged: Judged) -> Result<Self, JobError> {
        let Judged {
            verdicts,
            reads,
            validated,
        } = judged;
        let (rows, last_key) = (
            verdicts.len() as u64,
            verdicts.last().map(|(key, _)| key.clone()),
        );
        let kept = verdicts
            .into_iter()
            .filter_map(|(key, verdict)| Some(verdict?.to_row().map(|row| (key, row))));
        Ok(Self {
            verdicts: kept.collect::<Result<_, _>>()?,
            reads,
            last_key,
            rows,
            validated,
            is_untracked: false,
        })
    }
}

fn index_edges(tables: &Tables<'_>) -> Result<(), JobError> {
    for table in &tables.all {
        for column in [false, true]
            .into_iter()
            .filter_map(|inwards| table.edge_column(inwards))
        {
            tables.index(table, &table.columns[column])?;
        }
    }
    Ok(())
}
