//! What is stored about a node, beside its rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Build, Cause, Completeness, Digest, ErrorCode, ErrorKind, Failure, Filled, Flips, History, Job,
    JobError, JobId, NodeSignature, Period, Stale, StreamHealth, Task, Timestamp, Version, Window,
    Work,
};

/// A time that is further ahead came from a wrong clock, and must not hold up a schedule once that is mended.
const MAX_SKEW: Period = Period::seconds(3600);

/// Orders the changes to an account's nodes. The default is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub i64);

/// What is stored about a node. The default is that of one that has never run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeState {
    /// The account's revision when this last changed.
    pub revision: Revision,
    /// The current version of its dataset.
    pub version: Version,
    /// How many entities that version has.
    pub len: u64,
    /// The latest job to hold its lock.
    pub last: Option<Job>,
    /// Its latest successful job.
    pub last_success: Option<Job>,
    /// The latest job of a scan, unless it has gone on to take the lock.
    pub scan_job: Option<Job>,
    /// Its scans and its sync.
    pub history: History,
    /// What it has been told, and the times that its schedule counts from.
    pub agenda: Agenda,
    /// The versions of its dataset that are kept, oldest first, each with the time that its entities are as of.
    pub versions: Vec<(Version, Timestamp)>,
    /// The partitions of its dataset that have entities, in order.
    pub filled: Vec<Filled>,
    /// The partitions that it has built, in order.
    pub builds: Vec<Build>,
    /// If it is not partitioned, the watched inputs that have changed since its last success.
    pub stale: Vec<Stale>,
}

impl NodeState {
    /// The active job that holds its lock.
    pub fn lock_holder(&self) -> Option<&Job> {
        self.last.as_ref().filter(|job| job.status.is_active())
    }

    /// The active job of a scan that has not taken the lock.
    pub fn scanning(&self) -> Option<&Job> {
        self.scan_job.as_ref().filter(|job| job.status.is_active())
    }

    /// Both of those.
    pub fn active_jobs(&self) -> impl Iterator<Item = &Job> {
        self.lock_holder().into_iter().chain(self.scanning())
    }

    /// If its last job or one of its streams is [held](ErrorCode::Held), the most that any of them would delete.
    pub fn held(&self) -> Option<u64> {
        let errors = self
            .last
            .iter()
            .filter_map(Job::failure)
            .chain(self.agenda.streams.values().map(|stream| &stream.error));
        errors
            .filter_map(|error| {
                if let Some(ErrorCode::Held(count)) = error.code() {
                    Some(count)
                } else {
                    None
                }
            })
            .max()
    }

    /// Whether the store has anything of the node that would be missed: the results of a job, or pushes that wait.
    pub fn has_data(&self) -> bool {
        self.last_success.is_some() || self.agenda.pushed.is_some()
    }

    /// What the node was at its last success. A store of format 1 does not say.
    pub fn signature(&self) -> Option<&NodeSignature> {
        self.last_success.as_ref()?.outcome.signature.as_ref()
    }

    /// The job that tells how it stands: that of an unfinished scan, or else the latest.
    pub fn latest(&self) -> Option<&Job> {
        self.scan_job.as_ref().or(self.last.as_ref())
    }
}

/// The datasets that a node found itself to depend on while it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lineage {
    /// The logic under which it did. Under other logic they do not count.
    pub logic: Digest,
    /// The datasets.
    pub reads: Vec<String>,
}

impl Lineage {
    /// A lineage.
    pub fn new(logic: Digest, reads: Vec<String>) -> Self {
        Self { logic, reads }
    }
}

/// What a node has been told, and the times that its schedule counts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Agenda {
    /// Whether someone has paused it.
    pub paused: bool,
    /// When someone asked for a run that it has not had.
    pub request: Option<Timestamp>,
    /// When someone last asked for one.
    pub requested_at: Option<Timestamp>,
    /// How far it was last known to be complete.
    pub completeness: Completeness,
    /// When its first job was queued. An interval counts from here, whatever its length becomes.
    pub anchor: Option<Timestamp>,
    /// Its last job that was no backfill and no order, and the time up to which its ticks are spent.
    pub updated: Option<(JobId, Timestamp)>,
    /// The parts that a backfill has still to load, oldest first.
    pub backfill: Vec<Window>,
    /// The parts that were left when a backfill stopped, until they are loaded.
    pub unfinished: Vec<Window>,
    /// What backfills have loaded, in order and with neighbours joined.
    pub loaded: Vec<Window>,
    /// Its streams that are failing.
    pub streams: BTreeMap<String, StreamHealth>,
    /// How many deletions someone has allowed its next job.
    pub confirmed: Option<u64>,
    /// When the oldest of the pushes came that it has not taken.
    pub pushed: Option<Timestamp>,
    /// When the last came that did so while its latest job had not succeeded.
    pub pushed_again: Option<Timestamp>,
    /// When it was last told to send everything again.
    pub resend: Option<Timestamp>,
    /// What it last said that it depends on.
    pub lineage: Option<Lineage>,
    /// The failures that stand, because the same work has not succeeded since.
    pub failing: Vec<Failure>,
    /// For a check, when its verdicts last flipped. It is kept only while a reader needs it.
    pub flips: Option<Flips>,
    /// The names that it had before it was renamed, oldest first.
    pub former_names: Vec<String>,
}

/// An operator's word to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Start no job.
    Pause,
    /// Undo a pause.
    Resume,
    /// Run now. If a job is active or a request waits, this joins it.
    Request,
    /// Forget a request that has not been served.
    Withdraw,
    /// Load these parts as well, other than those that are loaded or waiting.
    Backfill(Vec<Window>),
    /// Forget that this range is loaded.
    Unload(Window),
    /// Forget what it said that it depends on.
    ForgetLineage,
    /// Forget what it has sent, since the other side may have had more than the store knows.
    Resend,
    /// Let the next job do what was [held](crate::ErrorCode::Held), with so many deletions.
    Confirm(u64),
    /// Forget the failures of this stream, or of all.
    Reactivate(Option<String>),
}

impl Agenda {
    /// `is_active` says whether a job is bringing the node up to date.
    pub fn obey(&mut self, control: &Control, is_active: bool, now: Timestamp) {
        match control {
            Control::Pause | Control::Resume => self.paused = *control == Control::Pause,
            Control::Request => {
                (self.request, self.requested_at) =
                    (self.request.or((!is_active).then_some(now)), Some(now))
            }
            Control::Resend => self.resend = Some(now),
            Control::ForgetLineage => self.lineage = None,
            Control::Withdraw => (self.request, self.confirmed) = (None, None),
            Control::Confirm(deletions) => {
                self.confirmed = Some(*deletions);
                self.streams
                    .retain(|_, stream| !matches!(stream.error.code(), Some(ErrorCode::Held(_))));
            }
            Control::Backfill(parts) => {
                self.backfill.extend(parts);
                self.backfill.sort_unstable();
                self.backfill.dedup();
                self.skip_loaded();
            }
            Control::Unload(range) => {
                let rests = self.loaded.iter().flat_map(|own| {
                    [
                        Window::new(own.from, own.to.min(range.from)),
                        Window::new(own.from.max(range.to), own.to),
                    ]
                });
                self.loaded = rests.filter(|rest| rest.from < rest.to).collect();
            }
            Control::Reactivate(name) => self
                .streams
                .retain(|own, _| name.as_ref().is_some_and(|name| name != own)),
        }
    }

    /// The range of the parts that a stopped backfill has left.
    pub fn gap(&self) -> Option<Window> {
        Some(Window::new(
            self.unfinished.first()?.from,
            self.unfinished.last()?.to,
        ))
        .filter(|_| self.backfill.is_empty())
    }

    /// Takes note of a job that has been queued.
    pub fn job_queued(&mut self, job: &Job) {
        self.anchor.get_or_insert(job.queued_at);
        self.request
            .take_if(|time| job.spec.cause == Cause::Request(*time));
    }

    /// Takes note of a job that has ended.
    pub fn job_ended(&mut self, job: &Job) {
        crate::failure::note_end(&mut self.failing, job);
        self.confirmed.take_if(|_| {
            job.spec.task == Task::Update && !job.error.as_ref().is_some_and(JobError::is_temporary)
        });
        let is_whole = job.status.is_success()
            && !job.outcome.is_partial
            && !matches!(job.spec.task, Task::Backfill(_) | Task::Order(_));
        let own = job
            .outcome
            .as_of
            .map(|time| Completeness::of(&job.spec.node, Some(time)));
        // A scan may have gone on to other versions than it was planned on, but never to earlier ones.
        if let Some(reached) = own
            .or_else(|| job.spec.scope.reaches.clone())
            .filter(|_| is_whole)
        {
            self.completeness = reached;
        }
        match (&job.spec.task, job.error.as_ref().map(JobError::kind)) {
            (Task::Update | Task::Scan(_), _) => {
                self.updated = job
                    .ended_at
                    .map(|time| (job.id, self.spent_through(job, time)))
            }
            (Task::Backfill(part), None) => {
                self.loaded.push(*part);
                self.loaded.sort_unstable();
                self.loaded.dedup_by(|later, earlier| {
                    let touches = later.from <= earlier.to;
                    earlier.to = if touches {
                        earlier.to.max(later.to)
                    } else {
                        earlier.to
                    };
                    touches
                });
                self.skip_loaded();
            }
            (Task::Backfill(_), Some(ErrorKind::Permanent | ErrorKind::Temporary)) => {
                self.unfinished.append(&mut self.backfill);
                self.unfinished.sort_unstable();
                self.unfinished.dedup();
            }
            _ => {}
        }
    }

    /// A tick stays spent if the clock is set back, or if the worker's is behind the orchestrator's.
    fn spent_through(&self, job: &Job, ended_at: Timestamp) -> Timestamp {
        let tick = if let Cause::Schedule(tick) = job.spec.cause {
            Some(tick)
        } else {
            None
        };
        let known = [
            tick,
            Some(job.queued_at),
            self.updated.map(|(_, time)| time),
        ]
        .into_iter()
        .flatten();
        known
            .filter(|&time| time <= MAX_SKEW.after(ended_at))
            .fold(ended_at, Ord::max)
    }

    fn skip_loaded(&mut self) {
        for parts in [&mut self.backfill, &mut self.unfinished] {
            parts.retain(|part| !self.loaded.iter().any(|loaded| loaded.covers(part)));
        }
        // A window that failed may have been loaded since in shorter parts.
        self.failing.retain(|failure| match failure.work {
            Work::Backfill(window) => !self.loaded.iter().any(|loaded| loaded.covers(&window)),
            _ => true,
        });
    }
}
