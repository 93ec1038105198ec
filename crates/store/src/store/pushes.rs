//! The store's role of holding pushed data until a job loads it.

use plimsoll_contract::Timestamp;

use crate::{DocumentEdit, StoreError};

/// How many bytes of pushes may wait for one node before further pushes are refused.
pub const MAX_INBOX_BYTES: u64 = 1 << 30;

/// Holds what senders have pushed to a node, until a job of that node has consumed it. The job
/// says so with `last_consumed_push` in [`Outcome::commit`](plimsoll_contract::Outcome::commit).
pub trait PushInbox: Send + Sync {
    /// Adds a push to a node's inbox and makes `edits`, in one transaction.
    ///
    /// If an edit does not find the value that it expects, nothing changes and the result is
    /// `false`. A caller can use that to recognise a request that it has already handled.
    ///
    /// # Errors
    /// Fails with [`StoreError::InboxFull`] if [`MAX_INBOX_BYTES`] are already waiting.
    fn push(&self, node: &str, push: &Push, edits: &[DocumentEdit]) -> Result<bool, StoreError>;

    /// Returns the first push in a node's inbox after the position `after`. The start is 0.
    fn next_push(&self, node: &str, after: u64) -> Result<Option<StoredPush>, StoreError>;
}

/// Entities that were pushed to a node, exactly as they arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Push {
    /// The request's body, which only the node's handler interprets.
    pub body: Vec<u8>,
    /// The time through which the sender has sent everything.
    pub complete_through: Timestamp,
}

impl Push {
    /// Creates a push.
    pub fn new(body: Vec<u8>, complete_through: Timestamp) -> Self {
        Self {
            body,
            complete_through,
        }
    }
}

/// A push that waits in a node's inbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredPush {
    /// The push's position in the inbox. Later pushes have higher positions.
    pub position: u64,
    /// When the push was stored.
    pub received_at: Timestamp,
    /// The push.
    pub push: Push,
}
