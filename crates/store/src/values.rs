//! What a store takes and gives.

use plimsoll_contract::{
    JobId, JobStatus, Period, Queue, Record, Scan, Schema, Timestamp, Version, Window,
};
use serde::Deserialize;
use serde_json::Value;

/// A place in one version's changes. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub i64);

/// Which queued job a worker asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claim {
    /// The oldest of this queue whose time has come.
    Next(Queue),
    /// This one, if its time has come.
    Job(JobId),
}

/// Which jobs to list, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobQuery {
    /// Only those of this node.
    pub node: Option<String>,
    /// Only those with one of these statuses, if there are any.
    pub statuses: Vec<JobStatus>,
    /// Only those that came after this one.
    pub after: Option<JobId>,
    /// Only those that came before this one.
    pub before: Option<JobId>,
    /// At most so many.
    pub limit: Option<u32>,
}

/// One line of a job's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogLine {
    /// Its number, from 1. Only a job's last [`LOG_LINES`](crate::LOG_LINES) are kept.
    pub number: u64,
    /// When it was stored.
    pub at: Timestamp,
    /// The line.
    pub text: String,
}

/// Where a key's latest state is, which may be its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The version that made it.
    pub version: Version,
    /// Its partition.
    pub partition: Option<Window>,
}

/// One version of a dataset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dataset {
    /// What its rows mean.
    pub schema: Schema,
    /// How many entities it has.
    pub len: u64,
}

/// What became of a request for a scan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Admission {
    /// The node's active scan.
    pub scan: Scan,
    /// Whether this request made it.
    pub is_new: bool,
    /// The scan whose place it took.
    pub superseded: Option<Scan>,
}

/// A place among an account's records. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordPosition(pub i64, pub i64);

impl RecordPosition {
    /// Reads what it displays as.
    pub fn parse(text: &str) -> Option<Self> {
        text.split_once('.')
            .and_then(|(batch, id)| Some(Self(batch.parse().ok()?, id.parse().ok()?)))
    }
}

impl std::fmt::Display for RecordPosition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// Which records to read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordQuery {
    /// Only those after this place.
    pub after: RecordPosition,
    /// At most so many.
    pub limit: u32,
    /// Only those that this node wrote.
    pub node: Option<String>,
    /// Whether to include the versions that later ones have replaced.
    pub history: bool,
    /// Only those of this stream.
    pub stream: Option<String>,
    /// Only those of this container.
    pub container: Option<String>,
    /// Only those with one of these ids, if there are any.
    pub external_ids: Vec<String>,
    /// A text that the wanted ones have as a value. Some of the others are left out, without being read.
    pub hint: Option<String>,
}

/// A stream of records, as of one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stream {
    /// The containers that it has been written in. Without any, it does not exist.
    pub containers: Vec<String>,
    /// The place after all that is older than the time asked for.
    pub start: RecordPosition,
    /// The place after all.
    pub end: RecordPosition,
}

impl Default for RecordQuery {
    fn default() -> Self {
        Self {
            after: RecordPosition::default(),
            limit: 1000,
            node: None,
            history: false,
            stream: None,
            container: None,
            external_ids: Vec::new(),
            hint: None,
        }
    }
}

/// A committed record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// Its place.
    pub position: RecordPosition,
    /// The node that wrote it.
    pub node: String,
    /// When it was committed.
    pub at: Timestamp,
    /// The record.
    pub record: Record,
}

/// How much of each node's past is kept, beyond what its readers need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// So many of its versions, jobs, scans and batches of records are kept in any case.
    pub runs: std::num::NonZeroU16,
    /// Its jobs, with their logs, and its records are kept this long too.
    pub time: Period,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            runs: std::num::NonZeroU16::MIN.saturating_add(9),
            time: Period::days(30),
        }
    }
}

/// A change to a document: a small JSON value under a key, on one of an account's shelves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edit {
    /// The shelf.
    pub shelf: String,
    /// The key.
    pub key: String,
    /// What must be there for the change to be made.
    pub seen: Option<Value>,
    /// What takes its place.
    pub value: Option<Value>,
    /// When that is forgotten.
    pub expires_at: Option<Timestamp>,
}

impl Edit {
    /// Puts `value` in the place of `seen`, for good.
    pub fn new(shelf: &str, key: &str, seen: Option<Value>, value: Option<Value>) -> Self {
        Self {
            shelf: shelf.into(),
            key: key.into(),
            seen,
            value,
            expires_at: None,
        }
    }

    /// The same, until a time.
    pub fn until(self, time: Timestamp) -> Self {
        Self {
            expires_at: Some(time),
            ..self
        }
    }
}

/// Entities that were pushed to a node, as they came.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Push {
    /// Only the node's handler understands it.
    pub body: Vec<u8>,
    /// The time through which the sender has sent everything.
    pub complete_through: Timestamp,
}

impl Push {
    /// A push.
    pub fn new(body: Vec<u8>, complete_through: Timestamp) -> Self {
        Self {
            body,
            complete_through,
        }
    }
}
