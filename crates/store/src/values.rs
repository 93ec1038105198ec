//! What a store takes and gives.

use plimsoll_contract::{History, Job, Period, Record, Scan, Schema, Timestamp, Version};
use serde::Deserialize;

/// A place in one version's changes. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub i64);

/// Grows whenever what is stored about a node changes. The default is that of an unknown node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub i64);

/// What the store knows of a node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeRecord {
    /// Which state of the node this is.
    pub revision: Revision,
    /// The current version of its dataset.
    pub version: Version,
    /// How many entities that version has.
    pub len: u64,
    /// The latest job to hold its lock.
    pub last: Option<Job>,
    /// Its latest successful job.
    pub last_success: Option<Job>,
    /// Until when that job holds the lease. `None` if the holder is known to be gone.
    pub lease_until: Option<Timestamp>,
    /// The latest job of a scan, unless it has gone on to take the lock.
    pub scan_job: Option<Job>,
    /// Until when that job holds its lease.
    pub scan_lease_until: Option<Timestamp>,
    /// Its scans and its sync.
    pub history: History,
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
}

impl Default for RecordQuery {
    fn default() -> Self {
        Self { after: RecordPosition::default(), limit: 1000, node: None, history: false }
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
    /// Its jobs and records are kept this long too.
    pub time: Period,
}

impl Default for Retention {
    fn default() -> Self {
        Self { runs: std::num::NonZeroU16::MIN.saturating_add(9), time: Period::days(30) }
    }
}
