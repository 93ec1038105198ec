use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One entry of a stream. A later record of the same identity is a new version of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Its stream.
    pub stream: String,
    /// The space that its id is in.
    pub space: String,
    /// Its id.
    pub external_id: String,
    /// What it is about. It keeps two records apart whose ids happen to read the same.
    pub subject: String,
    /// The container that says what its properties are, such as `DataQualityValidationRecord`.
    pub container: String,
    /// Its properties.
    pub properties: Map<String, Value>,
    /// Whether it only says that something is over. It is then pruned in time, even as the latest version.
    pub closes: bool,
    /// Whether it replaces the records of its id whatever their node and subject, and not only those with its own.
    pub owns_id: bool,
}
