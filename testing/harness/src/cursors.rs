//! Reads and replaces the stored cursors of a scratch project's nodes.

use serde_json::Value;

use crate::{Scratch, start_job};

impl Scratch {
    /// Returns the cursor that a node last committed.
    pub fn cursor(&self, node: &str) -> Value {
        self.store().cursor(node).unwrap().unwrap()
    }

    /// Commits a node's last success once more, with another cursor.
    pub fn set_cursor(&self, node: &str, cursor: Value) -> &Self {
        let store = self.store();
        let last = store.node(node).unwrap().last_success.unwrap();
        let mut outcome = last.outcome;
        outcome.cursor = Some(cursor);

        let lease = start_job(&*store, &last.spec).lease();
        store.begin(lease).unwrap();
        store.commit(lease, outcome).unwrap();
        self
    }
}
