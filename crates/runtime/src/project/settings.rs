//! How jobs are run. None of it changes their results.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use plimsoll_contract::{Parsed, Period, Queue};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Workers {
    routine: Option<NonZeroU16>,
    backfill: Option<NonZeroU16>,
    memory: Option<Parsed<Bytes>>,
    drain: Option<Period>,
    /// Starts a child, in place of this program.
    #[serde(default)]
    pub(crate) command: Vec<String>,
}

impl Workers {
    /// How many of a queue's jobs one process runs at a time.
    pub(crate) fn capacity(&self, queue: Queue) -> usize {
        let cores = || {
            std::thread::available_parallelism()
                .map_or(1, usize::from)
                .max(2)
        };
        match queue {
            Queue::Routine => self.routine.map_or_else(cores, |count| count.get().into()),
            Queue::Backfill => self.backfill.map_or(1, |count| count.get().into()),
        }
    }

    /// It is within the 30 seconds that container platforms commonly allow.
    pub(crate) fn drain(&self) -> Period {
        self.drain.unwrap_or(Period::seconds(25))
    }
}

/// One node's limits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) timeout: Option<Period>,
    pub(crate) stall_timeout: Option<Period>,
    pub(crate) memory: Option<Bytes>,
}

impl Limits {
    pub(crate) fn stall_timeout(&self) -> Period {
        self.stall_timeout.unwrap_or(Period::seconds(3600))
    }

    pub(crate) fn memory(&self, workers: &Workers) -> Bytes {
        self.memory
            .or(workers.memory.map(|bytes| bytes.0))
            .unwrap_or(Bytes(4_000_000_000))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bytes(pub(crate) u64);

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let units = [
            ("mb", 1e6),
            ("gb", 1e9),
            ("mib", f64::from(1 << 20)),
            ("gib", f64::from(1 << 30)),
        ];
        let lower = text.to_lowercase();
        let bytes = units.iter().find_map(|(unit, size)| {
            Some(lower.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size)
        });
        let bytes = bytes.filter(|bytes| (1e6..1e15).contains(bytes));
        bytes.map(|bytes| Self(bytes as u64)).ok_or_else(|| {
            format!("`{text}` is no amount of memory; write one such as `512 MB` or `4 GiB`")
        })
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MB", self.0 / 1_000_000)
    }
}
