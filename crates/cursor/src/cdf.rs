//! The cursors of the nodes that read from and write to Cognite Data Fusion (CDF).

use plimsoll_contract::{Digest, Period, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Cursor, kinds};

/// The cursor of a source that mirrors instances through CDF's sync endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstancesCursor {
    /// CDF's opaque cursor. The same kind serves the first load and all the changes after it.
    pub cursor: String,
    /// A digest of all that decides which rows there are. If it changes, this cursor is void.
    pub query: Digest,
    /// A digest of the view's definition.
    pub definition: Digest,
    /// When every instance was last loaded.
    pub loaded_at: Timestamp,
}

impl Cursor for InstancesCursor {
    const KIND: &str = kinds::CDF_INSTANCES;
}

impl InstancesCursor {
    /// Whether a job must load every instance again, rather than follow the changes.
    ///
    /// It must if the view has another definition, and otherwise once in `reload_every`. CDF says
    /// nothing of an instance that leaves a view without being deleted, so only a reload finds it.
    pub fn needs_reload(&self, definition: &Digest, reload_every: Period, now: Timestamp) -> bool {
        self.definition != *definition || reload_every.after(self.loaded_at) <= now
    }
}

/// The cursor of a node that sends a check's records from the store to CDF.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SenderCursor {
    /// The position in the store of the last record that was sent: its commit, and its index there.
    pub after: (i64, i64),
    /// A digest of where the records go. Another target gets all that the store still has.
    pub target: Digest,
    /// The number of validation records that have been sent in all.
    pub records: u64,
    /// The number of rule results that have been sent in all.
    pub results: u64,
}

impl Cursor for SenderCursor {
    const KIND: &str = kinds::CDF_RECORDS;
}

impl SenderCursor {
    /// Returns the cursor of a node that has sent nothing to `target`.
    pub fn new(target: Digest) -> Self {
        Self {
            target,
            ..Self::default()
        }
    }

    /// Moves past a page that ends at `end`, with so many validation records and rule results.
    pub fn advance(&mut self, end: (i64, i64), records: u64, results: u64) {
        self.after = end;
        self.records += records;
        self.results += results;
    }

    /// Returns the number of validation records and rule results together.
    pub fn sent_count(&self) -> u64 {
        self.records + self.results
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_are_reloaded_for_a_new_definition_and_from_time_to_time() {
        let definition = Digest::from_parts(["v1"]);
        let cursor = InstancesCursor {
            cursor: "opaque".into(),
            query: Digest::default(),
            definition: definition.clone(),
            loaded_at: Timestamp::UNIX_EPOCH,
        };
        let minute = Period::seconds(60);
        let soon = Timestamp::constant(59, 0);
        assert!(!cursor.needs_reload(&definition, minute, soon));
        assert!(cursor.needs_reload(&Digest::from_parts(["v2"]), minute, soon));
        assert!(cursor.needs_reload(&definition, minute, Timestamp::constant(60, 0)));
    }

    #[test]
    fn a_sender_adds_up_its_pages() {
        let mut cursor = SenderCursor::new(Digest::default());
        cursor.advance((1, 5), 4, 1);
        cursor.advance((2, 2), 2, 0);
        assert_eq!(cursor.after, (2, 2));
        assert_eq!(cursor.sent_count(), 7);
    }
}
