//! The cursor of a SQL model.

use plimsoll_contract::Digest;
use serde::{Deserialize, Serialize};

use crate::{Cursor, kinds};

/// The logic that last built a model's dataset.
///
/// A model has no position to carry on from. But a job that builds one partition keeps the columns
/// and types of the others only if the same query made them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ModelCursor {
    /// A digest of the model's query and options.
    pub logic: Digest,
}

impl Cursor for ModelCursor {
    const KIND: &str = kinds::MODEL;
}
