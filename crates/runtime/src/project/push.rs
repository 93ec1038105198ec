//! Accepts *pushes*: rows that a sender posts to a source. They wait in the store for the source's
//! next job.
//!
//! A sender may give a push an *idempotency key*. The store remembers each key in a document, so
//! that a push which is sent twice is stored once.

use plimsoll_contract::{Digest, Period, Timestamp};
use plimsoll_store::{DocumentEdit, Push, Store, StoreError};
use serde_json::json;

use crate::Project;

/// How long an idempotency key is remembered.
const KEY_LIFETIME: Period = Period::days(7);
/// How far a sender's clock may be ahead.
const MAX_CLOCK_SKEW: Period = Period::seconds(300);

/// The confirmation that a push is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PushReceipt {
    /// How many entities the push has.
    pub entities: u64,
    /// Whether the push had been stored before, under the same idempotency key.
    pub is_repeat: bool,
}

/// Why a push was not stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PushError {
    /// The node could not load the push. The message says why, with any secret redacted.
    #[error("{0}")]
    Refused(String),
    /// The idempotency key has been used for other content.
    #[error("this idempotency key has been used for another push")]
    KeyReused,
    /// The store failed, or is full.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Project {
    /// Stores entities for a node's next job. It blocks.
    ///
    /// `complete_through` defaults to `now`, and `key` is the push's idempotency key.
    ///
    /// # Errors
    /// Fails, and stores nothing, if the node could not load all of the entities, if the key
    /// belongs to another push, or if the store fails.
    pub fn push(
        &self,
        store: &dyn Store,
        node: &str,
        body: Vec<u8>,
        complete_through: Option<Timestamp>,
        key: Option<&str>,
        now: Timestamp,
    ) -> Result<PushReceipt, PushError> {
        let takes_pushes = self.dag().node(node).is_some_and(|node| node.takes_pushes);
        let Some(handler) = self.handler(node).filter(|_| takes_pushes) else {
            let message = format!("{node} takes no pushes; a source with `push: true` does");
            return Err(PushError::Refused(message));
        };
        if let Some(time) = complete_through
            && time > MAX_CLOCK_SKEW.after(now)
        {
            return Err(PushError::Refused(format!(
                "nothing can be complete through {time:.0}, which is in the future"
            )));
        }

        let key = key.map(|key| IdempotencyKey::new(node, key, &body, complete_through));
        if let Some(key) = &key
            && let Some(receipt) = key.earlier_receipt(store)?
        {
            return Ok(receipt);
        }

        let schema = store.dataset(node, store.node(node)?.version)?.schema;
        let entities = handler
            .validate_push(&body, &schema)
            .map_err(|error| PushError::Refused(self.redact(&error.to_string())))?;

        let push = Push::new(body, complete_through.unwrap_or(now));
        let key_edit = key.as_ref().map(|key| key.remember(entities, now));
        if store.push(node, &push, key_edit.as_slice())? {
            return Ok(PushReceipt {
                entities,
                is_repeat: false,
            });
        }

        // Another request has stored a push under the same key in the meantime.
        let key = key.ok_or(PushError::KeyReused)?;
        key.earlier_receipt(store)?.ok_or(PushError::KeyReused)
    }
}

/// A push's idempotency key, with a digest of the content that it stands for.
struct IdempotencyKey<'a> {
    /// The collection of documents that has the node's keys.
    collection: String,
    key: &'a str,
    digest: Digest,
}

impl<'a> IdempotencyKey<'a> {
    fn new(node: &str, key: &'a str, body: &[u8], complete_through: Option<Timestamp>) -> Self {
        let time = json!(complete_through).to_string();
        Self {
            collection: format!("pushes/{node}"),
            key,
            digest: Digest::from_parts([body, time.as_bytes()]),
        }
    }

    /// Returns the receipt of the same push, if the store has seen it before.
    fn earlier_receipt(&self, store: &dyn Store) -> Result<Option<PushReceipt>, PushError> {
        let Some(document) = store.document(&self.collection, self.key)? else {
            return Ok(None);
        };
        if document["digest"] != self.digest.as_str() {
            return Err(PushError::KeyReused);
        }
        Ok(Some(PushReceipt {
            entities: document["entities"].as_u64().unwrap_or_default(),
            is_repeat: true,
        }))
    }

    /// Returns the edit that stores the key, provided that it is not stored yet.
    fn remember(&self, entities: u64, now: Timestamp) -> DocumentEdit {
        let document = json!({ "digest": self.digest, "entities": entities });
        DocumentEdit::new(&self.collection, self.key, None, Some(document))
            .until(KEY_LIFETIME.after(now))
    }
}
