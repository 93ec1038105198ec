//! The cursors of destinations.
//!
//! A destination that sends only changes keeps a copy of what it has sent as its dataset, and a
//! [`SentChanges`] describes that copy. A file that is written whole needs no copy, and has a
//! [`WrittenFile`].
//!
//! An *order to resend* tells a destination to send everything again. It is identified by its time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use plimsoll_contract::{ColumnType, Digest, Schema, Timestamp, Version};
use serde::{Deserialize, Serialize};

use crate::{Cursor, kinds};

/// What a destination's last success sent, and where to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SentChanges {
    /// A digest of where the rows went. If it changes, the new target has none of the rows.
    pub target: Digest,
    /// A digest of how the target was reached. A new address may or may not lead to the same rows.
    pub address: Digest,
    /// Which rows were sent.
    pub dataset: SentDataset,
    /// The schema that the rows were sent with.
    pub schema: Schema,
    /// A digest of the node's options.
    pub logic: Digest,
    /// The versions that the job read, if they alone say which rows it saw.
    // `deserialize_with` makes a missing field an error, where serde would read `None`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub inputs: Option<BTreeMap<String, Version>>,
    /// The generation of the next delivery.
    pub generation: Generation,
    /// The time of the last order to send everything again that has been carried out. A restore of
    /// the store finds these cursors by the name of this field.
    #[serde(deserialize_with = "Option::deserialize")]
    pub resent: Option<Timestamp>,
}

impl Cursor for SentChanges {
    const KIND: &str = kinds::SENT_CHANGES;
}

impl SentChanges {
    /// Whether even the unchanged rows must be sent again. They must if the address has changed, if
    /// the rows would be delivered with other columns or types, or if `resend` is a new order.
    pub fn must_resend(
        &self,
        address: &Digest,
        schema: &Schema,
        resend: Option<Timestamp>,
    ) -> bool {
        self.resent != resend
            || self.address != *address
            || !as_delivered(&self.schema).is_compatible_with(&as_delivered(schema))
    }

    /// Returns the generation of the next delivery, given the node's latest order to `resend`.
    pub fn generation_under(&self, resend: Option<Timestamp>) -> Generation {
        if self.resent == resend {
            return self.generation.clone();
        }
        // Restoring the store gives an order to resend. The same versions then come again with
        // other rows, and must not get the same idempotency keys.
        Generation::derive(self.generation.as_str(), &format!("{resend:?}"))
    }
}

/// Returns the schema with each inferred integer column as a decimal one. A whole number is
/// delivered alike whether or not its column has fractions. So a change between those two inferred
/// types resends nothing.
fn as_delivered(schema: &Schema) -> Schema {
    let mut schema = schema.clone();
    for column in &mut schema.columns {
        if column.inferred && column.kind == Some(ColumnType::Integer) {
            column.kind = Some(ColumnType::Decimal);
        }
    }
    schema
}

/// Names the deliveries between two successes of a destination.
///
/// A job that is tried again has the same generation. So it finds the keys that the failed job
/// noted, and repeats its idempotency keys. The generation changes with each success, and differs
/// between stores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Generation(Digest);

impl Generation {
    /// Returns the generation of the first delivery to `target`. `since` tells stores apart: it is
    /// the time of the latest order to resend, or else when the node's first job was queued.
    pub fn first(target: &Digest, since: Option<Timestamp>) -> Self {
        Self::derive(target.as_str(), &format!("{since:?}"))
    }

    /// Returns the generation that follows the success of a job that started at this time.
    pub fn next(&self, started_at: Timestamp) -> Self {
        Self::derive(self.as_str(), &started_at.to_string())
    }

    /// Returns the generation in hexadecimal.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    fn derive(base: &str, event: &str) -> Self {
        Self(Digest::from_parts([base, event]))
    }
}

/// The rows that a destination sends. Its JSON is an array of its two fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(String, bool)", into = "(String, bool)")]
pub struct SentDataset {
    /// The name that the dataset had then.
    pub name: String,
    /// Whether they are the rows that its gates held back, rather than those that passed.
    pub is_quarantine: bool,
}

impl From<(String, bool)> for SentDataset {
    fn from((name, is_quarantine): (String, bool)) -> Self {
        Self {
            name,
            is_quarantine,
        }
    }
}

impl From<SentDataset> for (String, bool) {
    fn from(dataset: SentDataset) -> Self {
        (dataset.name, dataset.is_quarantine)
    }
}

/// The file that a destination's last success wrote. The next job measures what it would lose
/// against this. In the older store format 1, such a destination stored `null`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenFile {
    /// The path as the project names it.
    pub file: PathBuf,
    /// Whether the file has the rows that gates held back, rather than those that passed.
    pub is_quarantine: bool,
    /// The names of the file's columns.
    pub columns: Vec<String>,
}

impl Cursor for WrittenFile {
    const KIND: &str = kinds::WRITTEN_FILE;
}

#[cfg(test)]
mod tests {
    use plimsoll_contract::Column;

    use super::*;

    const ORDER: Option<Timestamp> = Some(Timestamp::constant(5, 0));

    fn inferred_schema(kind: ColumnType) -> Schema {
        let mut column = Column::new("total", Some(kind));
        column.inferred = true;
        Schema::new(None, vec![column])
    }

    fn sent() -> SentChanges {
        let target = Digest::from_parts(["table"]);
        SentChanges {
            generation: Generation::first(&target, None),
            target,
            address: Digest::from_parts(["host"]),
            dataset: ("orders".to_owned(), false).into(),
            schema: inferred_schema(ColumnType::Integer),
            logic: Digest::default(),
            inputs: None,
            resent: None,
        }
    }

    #[test]
    fn everything_is_resent_for_a_new_order_address_or_type() {
        let sent = sent();
        let decimal = inferred_schema(ColumnType::Decimal);
        let text = inferred_schema(ColumnType::Text);
        assert!(!sent.must_resend(&sent.address, &decimal, None));
        assert!(sent.must_resend(&sent.address, &text, None));
        assert!(sent.must_resend(&sent.address, &decimal, ORDER));
        assert!(sent.must_resend(&Digest::from_parts(["other host"]), &decimal, None));
    }

    #[test]
    fn the_generation_changes_only_with_a_success_or_an_order_to_resend() {
        let sent = sent();
        assert_eq!(sent.generation_under(None), sent.generation);
        assert_ne!(sent.generation_under(ORDER), sent.generation);
        assert_ne!(sent.generation.next(Timestamp::UNIX_EPOCH), sent.generation);
    }
}
