use plimsoll_contract::{JobError, JobRunId, Scan};
use plimsoll_runtime::InputReader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A scan's checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Progress {
    /// What its partitions, its baseline and its sync share.
    #[schemars(with = "String")]
    pub job_run_id: JobRunId,
    /// The instance spaces as they were when it started, or `None` for all.
    pub instance_spaces: Option<Vec<String>>,
    /// Its partitions, in order of their keys.
    pub partitions: Vec<Partition>,
    /// Set if its shapes count edges.
    pub baseline: Option<Baseline>,
    /// Why its sync could not be set up.
    pub sync_trigger_error: Option<String>,
    /// Whether the reads of every row so far are noted.
    pub(crate) tracked: bool,
}

/// A range of keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Partition {
    /// How many rows it has.
    pub rows: u64,
    /// How many it has been through.
    pub processed_count: u64,
    /// The key after which it carries on.
    pub cursor: Option<String>,
    /// Its last key. The last partition has none.
    pub through: Option<String>,
    /// Whether it is done.
    pub completed: bool,
    /// How often it was restarted, after a stall or a temporary error.
    pub restarts: u32,
}

/// The edges as of the cutoff, indexed by their nodes. The partitions count each node's edges there.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Baseline {
    /// How many edges there are.
    pub edges: u64,
    /// Whether it is done.
    pub completed: bool,
    /// How often it was restarted.
    pub restarts: u32,
}

impl Progress {
    /// `None` until the scan has discovered its partitions.
    pub fn of(scan: &Scan) -> Option<Self> {
        Self::deserialize(scan.checkpoint.as_ref()?).ok()
    }

    /// The rows that its partitions have been through, and those that they have.
    pub fn rows(&self) -> (u64, u64) {
        self.partitions.iter().fold((0, 0), |(done, all), part| {
            (done + part.processed_count, all + part.rows)
        })
    }

    pub(super) fn stored(&self) -> Result<serde_json::Value, JobError> {
        serde_json::to_value(self).map_err(JobError::permanent)
    }
}

/// Up to `wanted` ranges that cover every key, and differ by at most one row.
pub(super) fn discover(input: &InputReader, wanted: u32) -> Result<Vec<Partition>, JobError> {
    let (size, mut partitions) = (input.size(), Vec::<Partition>::new());
    let count = u64::from(wanted).min(size).max(1);
    for number in 0..count {
        let rows = size / count + u64::from(number < size % count);
        let cursor = partitions.last().and_then(|before| before.through.clone());
        let through = match u32::try_from(rows) {
            Ok(rows) if number + 1 < count => input.skip(cursor.clone(), rows)?,
            _ => None,
        };
        let is_last = through.is_none();
        partitions.push(Partition {
            rows,
            cursor,
            through,
            ..Partition::default()
        });
        if is_last {
            break;
        }
    }
    Ok(partitions)
}
