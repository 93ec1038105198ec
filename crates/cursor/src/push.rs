//! The cursor of a source that rows are pushed to.

use plimsoll_contract::{Digest, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cursor, kinds};

/// What a push source remembers between jobs. The pushes themselves wait in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PushCursor {
    /// A digest of the options under which the stored rows were read, such as `key`.
    // `deserialize_with` makes a missing field an error, where serde would read `None`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub reading: Option<Digest>,
    /// The latest time through which a sender has said that the rows are complete.
    #[serde(rename = "through", deserialize_with = "Option::deserialize")]
    pub complete_through: Option<Timestamp>,
}

impl Cursor for PushCursor {
    const KIND: &str = kinds::PUSH;
}

impl PushCursor {
    /// Returns the first cursor of a push source, given what another kind of node has stored.
    ///
    /// A push source keeps the rows that a source of files, an HTTP source or a command left under
    /// its name. So it also keeps their `reading`, and notices if they have other keys.
    pub fn replacing(other: Option<&Value>) -> Self {
        let reading = other.and_then(|cursor| cursor.get("reading"));
        Self {
            // A custom handler may mean anything by a field of that name.
            reading: reading.and_then(|field| Digest::deserialize(field).ok()),
            complete_through: None,
        }
    }

    /// Notes a push that was complete through this time. The cursor never moves back.
    pub fn advance(&mut self, complete_through: Timestamp) {
        self.complete_through = self.complete_through.max(Some(complete_through));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_older_push_does_not_take_completeness_back() {
        let mut cursor = PushCursor::default();
        cursor.advance(Timestamp::constant(20, 0));
        cursor.advance(Timestamp::constant(10, 0));
        assert_eq!(cursor.complete_through, Some(Timestamp::constant(20, 0)));
    }

    #[test]
    fn the_reading_of_an_earlier_source_is_kept() {
        let reading = Digest::from_parts(["key: id"]);
        let earlier = json!({ "reading": reading, "watermark": null });
        assert_eq!(PushCursor::replacing(Some(&earlier)).reading, Some(reading));
        assert_eq!(PushCursor::replacing(Some(&json!(7))).reading, None);
    }
}
