//! The cursor of a listener, which reads a stream of records and runs rules on them.

use std::collections::BTreeMap;

use plimsoll_contract::{Digest, JobId, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::check::SweepCounter;
use crate::{Cursor, kinds};

/// What a listener's last job read and answered. It is committed together with the job's results.
///
/// `Checkpoint` is the records client's position in the stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListenerCursor<Checkpoint> {
    /// How far the stream has been read.
    pub checkpoint: Checkpoint,
    /// The options that the stream was read under.
    pub digests: OptionDigests,
    /// A digest of all the node's options and rules.
    pub logic: Digest,
    /// The version of each dataset that the rules read. The store's audit reads this field.
    pub inputs: BTreeMap<String, Version>,
    /// Whether the store has a note of the data that was read for every result.
    pub is_tracked: bool,
    /// How many focus nodes have outdated notes of that kind, which are yet to be deleted.
    pub unswept: SweepCounter,
    /// The number of jobs that the listener has committed.
    pub runs: u64,
    /// The time of the newest record that the listener has read, in milliseconds since 1970.
    pub newest_ms: Option<i64>,
    /// The job that committed the cursor.
    pub job: JobId,
    /// That job's response, as `plimsoll listen` prints it.
    pub response: Value,
}

impl<Checkpoint: Serialize + DeserializeOwned> Cursor for ListenerCursor<Checkpoint> {
    const KIND: &str = kinds::LISTENER;
}

impl<Checkpoint> ListenerCursor<Checkpoint> {
    /// Returns the checkpoint to read on from, unless it was made under other options.
    pub fn checkpoint_under(&self, digests: &OptionDigests) -> Option<&Checkpoint> {
        if self.digests != *digests {
            return None;
        }
        Some(&self.checkpoint)
    }

    /// Carries the counters and the newest record's time over from `previous` into a new cursor.
    /// These are kept even if the options have changed.
    pub fn continue_from(&mut self, previous: &Self) {
        self.unswept = previous.unswept;
        self.runs = previous.runs + 1;
        self.newest_ms = self.newest_ms.max(previous.newest_ms);
    }
}

/// Digests of a listener's options. Its JSON is an array of its two fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[Digest; 2]", into = "[Digest; 2]")]
pub struct OptionDigests {
    /// A digest of the options that say where the records come from.
    pub origin: Digest,
    /// A digest of all the options that the checkpoint depends on, the filter included.
    pub selection: Digest,
}

impl From<[Digest; 2]> for OptionDigests {
    fn from([origin, selection]: [Digest; 2]) -> Self {
        Self { origin, selection }
    }
}

impl From<OptionDigests> for [Digest; 2] {
    fn from(digests: OptionDigests) -> Self {
        [digests.origin, digests.selection]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_run(filter: &str, newest_ms: Option<i64>) -> ListenerCursor<u32> {
        ListenerCursor {
            checkpoint: 7,
            digests: [Digest::from_parts(["stream"]), Digest::from_parts([filter])].into(),
            logic: Digest::default(),
            inputs: BTreeMap::new(),
            is_tracked: true,
            unswept: SweepCounter::default(),
            runs: 1,
            newest_ms,
            job: JobId(1),
            response: Value::Null,
        }
    }

    #[test]
    fn other_options_void_the_checkpoint_but_not_the_counts() {
        let previous = first_run("late", Some(50));
        let mut next = first_run("lost", None);
        assert_eq!(previous.checkpoint_under(&previous.digests), Some(&7));
        assert_eq!(previous.checkpoint_under(&next.digests), None);

        next.continue_from(&previous);
        assert_eq!(next.runs, 2);
        assert_eq!(next.newest_ms, Some(50));
    }
}
