//! The unit of validation: a batch of keys going in, and their verdicts coming out.

use plimsoll_contract::{DependencyKey, Entity, JobError, Verdict};
use plimsoll_handler::InputReader;

/// A key with its verdict. The verdict is `None` if there is nothing to store for the key.
pub(crate) type KeyedVerdict = (String, Option<Verdict>);

/// Some keys of the checked dataset, to be validated together.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) rows: Vec<Entity>,
    /// The keys that have no row, such as deleted ones.
    pub(crate) absent: Vec<String>,
}

impl Batch {
    /// Creates a batch in which every key has a row.
    pub(crate) fn from_rows(rows: Vec<Entity>) -> Self {
        Self {
            rows,
            absent: Vec::new(),
        }
    }

    /// Looks the keys up in the dataset.
    pub(crate) fn fetch(input: &InputReader, keys: &[String]) -> Result<Self, JobError> {
        let mut batch = Self::default();
        for (key, row) in keys.iter().cloned().zip(input.get(keys)?) {
            match row {
                Some(row) => batch.rows.push(Entity::new(key, row, input.version())),
                None => batch.absent.push(key),
            }
        }
        Ok(batch)
    }
}

/// What validating a [`Batch`] gave.
#[derive(Default)]
pub(crate) struct ValidatedBatch {
    /// One entry for each key of the batch: first its rows, and then its absent keys.
    pub(crate) verdicts: Vec<KeyedVerdict>,
    /// What the verdicts depend on, each with the key whose verdict depends on it.
    pub(crate) dependencies: Vec<(DependencyKey, String)>,
    /// How many keys the shapes were evaluated for.
    pub(crate) validated_count: u64,
}
