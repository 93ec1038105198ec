//! The store's role of keeping small JSON values.

use plimsoll_contract::Timestamp;
use serde_json::Value;

use crate::StoreError;

/// Keeps *documents*: small JSON values, such as tokens and notifications, each under a key in a
/// named collection.
///
/// A document changes only by compare-and-swap, so several processes can share one safely.
pub trait DocumentStore: Send + Sync {
    /// Returns up to `limit` of a collection's documents with their keys, in byte order of the
    /// keys, starting at the key `from`.
    fn documents(
        &self,
        collection: &str,
        from: &str,
        limit: u32,
    ) -> Result<Vec<(String, Value)>, StoreError>;

    /// Returns the document under one key.
    fn document(&self, collection: &str, key: &str) -> Result<Option<Value>, StoreError> {
        match self.documents(collection, key, 1)?.pop() {
            Some((first_key, value)) if first_key == key => Ok(Some(value)),
            _ => Ok(None),
        }
    }

    /// Makes all of the edits and returns `true`, if each finds the value that it expects.
    /// Otherwise makes none and returns `false`.
    fn edit_documents(&self, edits: &[DocumentEdit]) -> Result<bool, StoreError>;
}

/// A compare-and-swap of one document.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DocumentEdit {
    /// The collection that the document is in.
    pub collection: String,
    /// The document's key.
    pub key: String,
    /// The value that the document must have for the edit to be made. `None` expects no document.
    pub expected: Option<Value>,
    /// The new value. `None` deletes the document.
    pub value: Option<Value>,
    /// When the new value expires, if ever.
    pub expires_at: Option<Timestamp>,
}

impl DocumentEdit {
    /// Creates an edit that replaces `expected` with `value`, which never expires.
    pub fn new(collection: &str, key: &str, expected: Option<Value>, value: Option<Value>) -> Self {
        Self {
            collection: collection.into(),
            key: key.into(),
            expected,
            value,
            expires_at: None,
        }
    }

    /// Makes the new value expire at `time`.
    pub fn until(self, time: Timestamp) -> Self {
        Self {
            expires_at: Some(time),
            ..self
        }
    }
}
