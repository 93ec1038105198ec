//! The records that checks and listeners publish to streams, for other systems to read.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One entry of a stream. A later record with the same identity is a new version of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The stream that the record is in.
    pub stream: String,
    /// The namespace of the record's id.
    pub space: String,
    /// The record's id within its space.
    pub external_id: String,
    /// What the record is about, such as the key of a row. It keeps two records apart whose ids
    /// happen to be the same.
    pub subject: String,
    /// The container, which says what properties the record has, such as
    /// `DataQualityValidationRecord`.
    pub container: String,
    /// The record's values, keyed by property.
    pub properties: Map<String, Value>,
    /// Whether the record only says that something is over, such as a row's findings. The store
    /// then prunes it eventually, even if it is the latest version.
    #[serde(rename = "closes")]
    pub is_closing: bool,
    /// Whether the record replaces every record with its id. Otherwise it replaces only those that
    /// also have the same node and subject.
    #[serde(rename = "owns_id")]
    pub replaces_by_id: bool,
}
