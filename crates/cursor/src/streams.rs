//! The cursor of a source whose streams succeed and fail one by one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cursor, CursorError, decode, encode, kinds};

/// One cursor for each stream of a source, by the stream's name.
///
/// Each stays JSON until its stream asks for it, so a damaged one fails only that stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StreamCursors(BTreeMap<String, Value>);

impl Cursor for StreamCursors {
    const KIND: &str = kinds::STREAMS;
}

impl StreamCursors {
    /// Decodes the cursor of a stream. `None` means that the stream starts from the beginning.
    ///
    /// # Errors
    /// Fails as [`decode`] does.
    pub fn get<C: Cursor>(&self, stream: &str) -> Result<Option<C>, CursorError> {
        decode(self.get_raw(stream).cloned())
    }

    /// Replaces the cursor of a stream.
    ///
    /// # Errors
    /// Fails as [`encode`] does.
    pub fn set<C: Cursor>(&mut self, stream: &str, cursor: &C) -> Result<(), CursorError> {
        self.set_raw(stream, encode(cursor)?);
        Ok(())
    }

    /// Returns the JSON that is stored for a stream.
    pub fn get_raw(&self, stream: &str) -> Option<&Value> {
        self.0.get(stream)
    }

    /// Replaces the JSON that is stored for a stream.
    pub fn set_raw(&mut self, stream: &str, cursor: Value) {
        self.0.insert(stream.into(), cursor);
    }

    /// Whether the stream has ever been loaded.
    pub fn contains(&self, stream: &str) -> bool {
        self.0.contains_key(stream)
    }

    /// Whether some stream has been loaded, and every one that has is among `streams`.
    pub fn has_only(&self, streams: &[String]) -> bool {
        !self.0.is_empty() && self.0.keys().all(|name| streams.contains(name))
    }

    /// Forgets each stream that is not among `streams`.
    pub fn retain(&mut self, streams: &[String]) {
        self.0.retain(|name, _| streams.contains(name));
    }

    /// Resets each stream whose cursor is [unrecognized](CursorError::Unrecognized) as a `C`.
    ///
    /// Call it in the first job after the node was edited, when such values are the raw cursors of
    /// an earlier handler. A stream that fails in that job can then still start in a later one.
    pub fn reset_unrecognized<C: Cursor>(&mut self) {
        for stored in self.0.values_mut() {
            if let Err(CursorError::Unrecognized { .. }) = decode::<C>(Some(stored.clone())) {
                // The name stays, because the stream's rows do.
                *stored = Value::Null;
            }
        }
    }
}
