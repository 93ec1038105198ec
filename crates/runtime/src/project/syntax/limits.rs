//! The settings for how jobs are run: how many at a time, for how long, and with how much memory.
//! None of them changes a job's result.

use std::num::NonZeroU16;
use std::str::FromStr;
use std::sync::LazyLock;
use std::{fmt, thread};

use plimsoll_contract::{Parsed, Period, Queue};
use schemars::JsonSchema;
use serde::Deserialize;

const MIN_DEFAULT_ROUTINE_JOBS: usize = 2;
const DEFAULT_BACKFILL_JOBS: usize = 1;
const DEFAULT_MEMORY: Bytes = Bytes(4_000_000_000);
const DEFAULT_STALL_TIMEOUT: Period = Period::seconds(3600);
/// This is within the 30 seconds that container platforms commonly allow for a shutdown.
const DEFAULT_DRAIN: Period = Period::seconds(25);

/// How each worker process runs jobs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "workers")]
pub(crate) struct Workers {
    /// How many routine jobs run at a time. The default is the number of cores, and at least 2.
    routine: Option<NonZeroU16>,
    /// How many backfills and historic scans run at a time. The default is 1.
    backfill: Option<NonZeroU16>,
    /// The most memory that a job may use, with the programs that it starts. The default is 4 GB.
    memory: Option<Parsed<Bytes>>,
    /// How long running jobs get to finish after SIGTERM or SIGINT. The default is 25 seconds.
    drain: Option<Period>,
    /// The program and arguments that start a job's process, in place of the worker's program.
    #[serde(default)]
    pub(crate) command: Vec<String>,
}

/// Counting the cores reads files, so it is done only once.
static CORE_COUNT: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

impl Workers {
    /// Returns how many of a queue's jobs one process runs at a time.
    pub(crate) fn capacity(&self, queue: Queue) -> usize {
        let configured = match queue {
            Queue::Routine => self.routine,
            Queue::Backfill => self.backfill,
        };
        if let Some(count) = configured {
            return count.get().into();
        }
        match queue {
            Queue::Routine => MIN_DEFAULT_ROUTINE_JOBS.max(*CORE_COUNT),
            Queue::Backfill => DEFAULT_BACKFILL_JOBS,
        }
    }

    /// Returns how long running jobs get to finish when their worker is shut down.
    pub(crate) fn drain_time(&self) -> Period {
        self.drain.unwrap_or(DEFAULT_DRAIN)
    }
}

/// The limits that one node sets for its jobs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    /// How long one attempt may run.
    pub(crate) timeout: Option<Period>,
    pub(super) stall_timeout: Option<Period>,
    pub(super) memory: Option<Bytes>,
}

impl Limits {
    /// Returns how long a job may show no sign of life.
    pub(crate) fn stall_timeout(&self) -> Period {
        self.stall_timeout.unwrap_or(DEFAULT_STALL_TIMEOUT)
    }

    /// Returns how much memory a job may use: the node's limit, or else that of the workers.
    pub(crate) fn memory(&self, workers: &Workers) -> Bytes {
        let workers_limit = workers.memory.map(|Parsed(bytes)| bytes);
        self.memory.or(workers_limit).unwrap_or(DEFAULT_MEMORY)
    }
}

/// An amount of memory, which is written as in `512 MB` or `4 GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bytes(pub(crate) u64);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an amount of memory; write one such as `512 MB` or `4 GiB`")]
pub(crate) struct ParseBytesError(String);

impl FromStr for Bytes {
    type Err = ParseBytesError;

    fn from_str(text: &str) -> Result<Self, ParseBytesError> {
        const UNITS: [(&str, f64); 4] = [
            ("mb", 1e6),
            ("gb", 1e9),
            ("mib", 1024.0 * 1024.0),
            ("gib", 1024.0 * 1024.0 * 1024.0),
        ];
        const PLAUSIBLE_BYTES: std::ops::Range<f64> = 1e6..1e15;

        let lowercase = text.to_lowercase();
        for (unit, unit_bytes) in UNITS {
            if let Some(number) = lowercase.strip_suffix(unit)
                && let Ok(number) = number.trim().parse::<f64>()
                && PLAUSIBLE_BYTES.contains(&(number * unit_bytes))
            {
                return Ok(Self((number * unit_bytes) as u64));
            }
        }
        Err(ParseBytesError(text.into()))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MB", self.0 / 1_000_000)
    }
}
