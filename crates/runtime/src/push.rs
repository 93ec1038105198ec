//! Accepts pushes, and stores them for their node's next job.

use plimsoll_contract::{Digest, Period, Timestamp};
use plimsoll_store::{Edit, Push, Store, StoreError};
use serde_json::json;

use crate::Project;

/// How long an idempotency key is remembered.
const KEY_LIFE: Period = Period::days(7);
/// How far a sender's clock may be ahead.
const SKEW: Period = Period::seconds(300);

/// A push that is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// RENAME: PushReceipt
pub struct Receipt {
    /// How many entities it has.
    pub entities: u64,
    /// Whether it had been stored before, under its key.
    pub is_repeat: bool,
}

/// Why nothing of a push is stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PushError {
    /// The node could not load it.
    #[error("{0}")]
    Refused(String),
    /// Its key has been used for other content.
    #[error("this idempotency key has been used for another push")]
    KeyReused,
    /// The store failed, or is full.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Project {
    /// Stores entities for a node's next job. Without a time they are complete through `now`. It blocks.
    ///
    /// # Errors
    /// If they are not stored.
    pub fn push(
        &self,
        store: &dyn Store,
        node: &str,
        body: Vec<u8>,
        complete_through: Option<Timestamp>,
        key: Option<&str>,
        now: Timestamp,
    ) -> Result<Receipt, PushError> {
        let handler = self
            .handler(node)
            .filter(|_| self.dag().node(node).is_some_and(|own| own.takes_pushes));
        let handler = handler.ok_or_else(|| {
            PushError::Refused(format!(
                "{node} takes no pushes; a source with `push: true` does"
            ))
        })?;
        if let Some(time) = complete_through.filter(|&time| time > SKEW.after(now)) {
            return Err(PushError::Refused(format!(
                "nothing can be complete through {time:.0}, which is in the future"
            )));
        }
        let shelf = format!("pushes/{node}");
        let keyed = key.map(|key| {
            (
                key,
                Digest::of([&body, json!(complete_through).to_string().as_bytes()]),
            )
        });
        let earlier = || {
            let Some((key, digest)) = &keyed else {
                return Ok(None);
            };
            match store.document(&shelf, key)? {
                Some(seen) if seen["digest"] != digest.as_str() => Err(PushError::KeyReused),
                seen => Ok(seen.map(|seen| Receipt {
                    entities: seen["entities"].as_u64().unwrap_or_default(),
                    is_repeat: true,
                })),
            }
        };
        if let Some(receipt) = earlier()? {
            return Ok(receipt);
        }
        let schema = store.dataset(node, store.node(node)?.version)?.schema;
        let entities = handler
            .admit(&body, &schema)
            .map_err(|error| PushError::Refused(self.redact(&error.to_string())))?;
        let note = |(key, digest): &(&str, Digest)| {
            Edit::new(
                &shelf,
                key,
                None,
                Some(json!({ "digest": digest, "entities": entities })),
            )
            .until(KEY_LIFE.after(now))
        };
        if store.push(
            node,
            &Push::new(body, complete_through.unwrap_or(now)),
            keyed.as_ref().map(note).as_slice(),
        )? {
            return Ok(Receipt {
                entities,
                is_repeat: false,
            });
        }
        earlier()?.ok_or(PushError::KeyReused)
    }
}
