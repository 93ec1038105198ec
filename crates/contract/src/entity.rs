//! The members of a dataset, and changes to them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Row, Window};

/// One member of a dataset: a row with its key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entity {
    /// The text that identifies the entity in its dataset.
    pub key: String,
    /// The entity's values.
    pub row: Row,
    /// The version of the dataset in which the entity last changed.
    pub version: Version,
}

impl Entity {
    /// Creates an entity that has had these values since `version`.
    pub fn new(key: String, row: Row, version: Version) -> Self {
        Self { key, row, version }
    }
}

/// An insertion, update or deletion of one entity.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The entity's key.
    pub key: String,
    /// The entity's new values, or `None` for a deletion.
    pub row: Option<Row>,
    /// The period of the entity's partition, if that is known when the row is written.
    pub partition: Option<Window>,
}

impl Change {
    /// Creates a change that sets a key's values, or deletes the key if `row` is `None`.
    pub fn new(key: impl Into<String>, row: Option<Row>) -> Self {
        Self {
            key: key.into(),
            row,
            partition: None,
        }
    }
}

/// Numbers the states of a dataset.
///
/// Version 0 is the empty state before the first commit. Each commit that changes the dataset adds
/// one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Version(pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
