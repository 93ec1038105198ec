//! Where a source, or one of its streams, has come to, and which windows its next job loads.

use plimsoll_contract::{Digest, JobError, Task, Timestamp, Version, Window};
use plimsoll_cursor::Incremental;
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::history::History;

const FIELDS: [&str; 3] = ["watermark", "reading", "history"];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    pub(super) watermark: Option<Timestamp>,
    /// Of the options under which its rows were read.
    pub(super) reading: Option<Digest>,
    /// A source without windows has none, and nor has a cursor of store format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) history: Option<History>,
}

impl Cursor {
    /// `None` if there is none, or it was left by a node of another kind under this name.
    pub(super) fn decode(stored: Option<&Value>) -> Result<Option<Self>, JobError> {
        let is_ours = |value: &&Value| {
            value.as_object().is_some_and(|fields| {
                fields.contains_key("watermark")
                    && fields.keys().all(|name| FIELDS.contains(&name.as_str()))
            })
        };
        let decoded = stored.filter(is_ours).map(Self::deserialize).transpose();
        decoded.map_err(|error| {
            JobError::permanent(format!(
                "its stored cursor is damaged ({error}); run `plimsoll store check`"
            ))
        })
    }

    pub(super) fn encode(&self) -> Result<Value, JobError> {
        serde_json::to_value(self).map_err(JobError::permanent)
    }

    /// Why the rows that it has loaded are not those that this `start` and request would give, if they are
    /// not.
    pub(super) fn outdated_by(&self, start: Timestamp, request: &Digest) -> Option<Restart> {
        let history = self.history.as_ref()?;
        if history
            .request
            .as_ref()
            .is_some_and(|before| before != request)
        {
            return Some(Restart::NewRequest);
        }
        let has_earlier_time =
            self.watermark.is_some() && history.start.is_some_and(|time| time < start);
        has_earlier_time.then_some(Restart::LaterStart)
    }
}

/// Why a stream of changes is loaded afresh, and then loses the rows that have not come again.
#[derive(Clone, Copy)]
pub(super) enum Restart {
    LaterStart,
    NewRequest,
    /// Its stored keys start with the names of streams that it has no more.
    NewKeys,
}

impl Restart {
    pub(super) fn cause(self) -> &'static str {
        match self {
            Self::LaterStart => "its `start` is later than before",
            Self::NewRequest => "its request or program has changed",
            Self::NewKeys => "it has no streams any more",
        }
    }
}

/// What decides the windows of every stream in a job.
pub(super) struct Timeline {
    pub(super) rule: Incremental,
    now: Timestamp,
    /// The part of a backfill that the job is for.
    part: Option<Window>,
    /// What earlier backfills have loaded.
    backfilled: Vec<Window>,
    /// Whether the node's options differ from those of its last success.
    is_edited: bool,
}

impl Timeline {
    pub(super) fn of(job: &JobContext, rule: Incremental) -> Result<Self, JobError> {
        let state = job.state()?;
        Ok(Self {
            rule,
            now: job.started_at(),
            part: if let Task::Backfill(part) = job.task() {
                Some(*part)
            } else {
                None
            },
            backfilled: state.agenda.loaded,
            is_edited: state
                .last_success
                .is_some_and(|last| last.spec.logic != *job.logic()),
        })
    }

    /// Gives a stored cursor that has no history the one that follows from its watermark.
    pub(super) fn reconstruct(&self, cursor: &mut Cursor) {
        if cursor.history.is_some() {
            return;
        }
        let history = cursor.history.insert(History::default());
        let routine = cursor
            .watermark
            .map(|watermark| Window::new(self.rule.start.min(watermark), watermark));
        for window in self.backfilled.iter().copied().chain(routine) {
            history.record(Version(0), window, true);
        }
        // An edit may have moved `start`. With no record of the old one, only the watermark is sure.
        history.start = routine.map(|window| {
            if self.is_edited {
                window.to
            } else {
                self.rule.start
            }
        });
    }

    /// The windows to load, oldest first. Only a job that `catches_up` moves the cursor.
    pub(super) fn advance(
        &self,
        cursor: &mut Cursor,
        request: Digest,
        catches_up: bool,
    ) -> Vec<Window> {
        let start = self.rule.start;
        let mut windows = Vec::from_iter(self.part);
        // A new stream gets what backfills have loaded for the others.
        if cursor.history.is_none() {
            let before_start = self.backfilled.iter().filter(|window| window.from < start);
            windows
                .extend(before_start.map(|window| Window::new(window.from, window.to.min(start))));
        }
        let history = cursor.history.get_or_insert_default();
        if catches_up || history.request.is_none() {
            history.request = Some(request);
        }
        if catches_up {
            let loaded_from = history.start.replace(start).min(cursor.watermark);
            windows.extend(
                loaded_from
                    .filter(|&time| start < time)
                    .map(|time| Window::new(start, time)),
            );
            let latest = self.rule.window(cursor.watermark, self.now);
            cursor.watermark = latest.map(|window| window.to).or(cursor.watermark);
            windows.extend(latest);
        }
        windows.sort_unstable_by_key(|window| window.to);
        windows
    }
}
