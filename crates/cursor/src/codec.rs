//! The [`Cursor`] trait, and how a cursor becomes JSON and back.
//!
//! A stored cursor has two *tags* beside its fields, which say what it is:
//!
//! ```json
//! {"$kind": "orders_api", "$version": 1, "page": 7}
//! ```
//!
//! The fields stay at the top level, because the store's SQL looks at some of them. A cursor that
//! is not a JSON object is wrapped: `{"$kind": "last_id", "$version": 1, "$value": 7}`.
//!
//! An *untagged* value was stored by release 0.1.0, or by a handler that writes raw JSON. It is
//! read as version 1.

use plimsoll_contract::{Digest, JobError, NodeState};
use serde::Serialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Map, Value};

use crate::{CursorError, kinds};

const KIND_TAG: &str = "$kind";
const VERSION_TAG: &str = "$version";
const WRAPPED_VALUE: &str = "$value";

/// The version that an untagged value is read as.
const UNTAGGED_VERSION: u32 = 1;

/// A value that says where the next run carries on.
///
/// ```
/// # use plimsoll_cursor::Cursor;
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct LastId(u64);
/// impl Cursor for LastId { const KIND: &str = "last_id"; }
/// ```
///
/// Give a struct `#[serde(deny_unknown_fields)]`, and no `#[serde(default)]`. Otherwise serde reads
/// a damaged value as an empty cursor, and the work silently starts again.
pub trait Cursor: Serialize + DeserializeOwned {
    /// The name that tells this type from other cursors. It is stored, so it must never change.
    /// Names that start with `plimsoll.` are reserved for the built-in cursors.
    const KIND: &str;

    /// The version of the type's JSON. Raise it when older JSON would not decode, or would mean
    /// something else, and implement [`upgrade`](Self::upgrade).
    const VERSION: u32 = 1;

    /// What an operator can do about a damaged cursor. It ends the message of the failed job.
    const REMEDY: &str = "restore a backup with `plimsoll store restore` and `--replace`, or \
                          start afresh: give the node a new name, and `plimsoll drop` the old \
                          one, which leaves what it has delivered where it is";

    /// Reads the JSON of an older `version`, which comes without its tags.
    ///
    /// # Errors
    /// Fails if `fields` is not a cursor of that version. The default implementation always fails.
    fn upgrade(version: u32, fields: Value) -> serde_json::Result<Self> {
        let _ = fields;
        Err(serde_json::Error::custom(format!(
            "there is no upgrade from version {version}"
        )))
    }
}

/// Returns the JSON to store for a cursor: its fields, with its kind and version beside them.
///
/// # Errors
/// Fails if serde cannot write the cursor as JSON, as with a map whose keys are not strings.
pub fn encode<C: Cursor>(cursor: &C) -> Result<Value, CursorError> {
    let json = serde_json::to_value(cursor).map_err(|source| CursorError::Unencodable {
        kind: C::KIND,
        source,
    })?;

    let mut object = match json {
        Value::Object(fields) if !has_reserved_name(&fields) => fields,
        other => {
            let mut wrapper = Map::new();
            wrapper.insert(WRAPPED_VALUE.into(), other);
            wrapper
        }
    };
    object.insert(KIND_TAG.into(), C::KIND.into());
    object.insert(VERSION_TAG.into(), C::VERSION.into());
    Ok(Value::Object(object))
}

/// Reads a stored cursor. `None` means that the work starts from the beginning.
///
/// | Stored | Result |
/// |---|---|
/// | Nothing, or `null` | `None`: this is the first run |
/// | This kind, this version | The cursor |
/// | This kind, an older version | The cursor, through [`Cursor::upgrade`] |
/// | This kind, a newer version | [`CursorError::Newer`] |
/// | This kind, but it does not decode | [`CursorError::Damaged`] |
/// | A kind that starts with `plimsoll.` and is not built in | [`CursorError::Damaged`] |
/// | Another kind | `None`: the cursor belongs to what had this name before |
/// | Untagged, with the fields of a built-in kind | As version 1 of that kind |
/// | Untagged, and it decodes as version 1 | The cursor |
/// | Untagged, and it does not | [`CursorError::Unrecognized`] |
///
/// # Errors
/// Fails in the four cases of the table. A cursor that cannot be read is never a fresh start.
pub fn decode<C: Cursor>(stored: Option<Value>) -> Result<Option<C>, CursorError> {
    match stored {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Object(object)) if is_tagged(&object) => decode_tagged(object),
        Some(untagged) => decode_untagged(untagged),
    }
}

/// Reads a stored cursor from a place where no other kind belongs.
///
/// # Errors
/// Fails as [`decode`] does, and with [`CursorError::OtherKind`] if anything but a `C` is stored.
pub fn decode_strict<C: Cursor>(stored: Option<Value>) -> Result<Option<C>, CursorError> {
    if stored.is_none() {
        return Ok(None);
    }
    match decode(stored)? {
        Some(cursor) => Ok(Some(cursor)),
        None => Err(CursorError::OtherKind {
            kind: C::KIND,
            remedy: C::REMEDY,
        }),
    }
}

/// Reads the cursor of a node whose options and rules have the digest `logic`.
///
/// It differs from [`decode`] in one case. If the value is [unrecognized], and the node has been
/// edited since its last success, the value is taken for the raw cursor of the handler that the
/// node had before, and the result is `None`. `node_state` is called only for such a value.
///
/// [unrecognized]: CursorError::Unrecognized
///
/// # Errors
/// Fails permanently if the cursor cannot be read, and passes on a failure of `node_state`.
pub fn decode_for_node<C: Cursor>(
    stored: Option<Value>,
    logic: &Digest,
    node_state: impl FnOnce() -> Result<NodeState, JobError>,
) -> Result<Option<C>, JobError> {
    let decoded = decode(stored);
    if let Err(CursorError::Unrecognized { .. }) = decoded {
        let last_success = node_state()?.last_success;
        let is_edited = last_success.is_some_and(|job| job.spec.logic != *logic);
        if is_edited {
            return Ok(None);
        }
    }
    Ok(decoded?)
}

fn has_reserved_name(fields: &Map<String, Value>) -> bool {
    let reserved_names = [KIND_TAG, VERSION_TAG, WRAPPED_VALUE];
    reserved_names.iter().any(|name| fields.contains_key(*name))
}

fn is_tagged(object: &Map<String, Value>) -> bool {
    object.get(KIND_TAG).is_some_and(Value::is_string)
}

fn decode_tagged<C: Cursor>(mut object: Map<String, Value>) -> Result<Option<C>, CursorError> {
    let kind = object.remove(KIND_TAG).unwrap_or_default();
    if kind != C::KIND {
        if kind.as_str().is_some_and(kinds::is_unknown_built_in) {
            let cause = serde_json::Error::custom(format!("its kind {kind} is unknown"));
            return Err(damaged::<C>(cause));
        }
        return Ok(None);
    }

    let Some(version) = object.remove(VERSION_TAG) else {
        return Err(damaged::<C>(serde_json::Error::missing_field(VERSION_TAG)));
    };
    let version: u32 = serde_json::from_value(version).map_err(damaged::<C>)?;
    if version > C::VERSION {
        return Err(CursorError::Newer {
            kind: C::KIND,
            stored: version,
            supported: C::VERSION,
        });
    }

    let fields = match object.remove(WRAPPED_VALUE) {
        Some(wrapped) => wrapped,
        None => Value::Object(object),
    };
    let cursor = decode_version(version, fields).map_err(damaged::<C>)?;
    Ok(Some(cursor))
}

fn decode_untagged<C: Cursor>(value: Value) -> Result<Option<C>, CursorError> {
    if let Some(kind) = kinds::recognize(&value) {
        if kind != C::KIND {
            return Ok(None);
        }
        let cursor = decode_version(UNTAGGED_VERSION, value).map_err(damaged::<C>)?;
        return Ok(Some(cursor));
    }

    // A SQL model's untagged cursor is a bare digest. A handler's page token may look the same, so
    // the value counts as a model's only if it does not decode as a `C`.
    let may_be_a_models = kinds::looks_like_model_cursor(&value);
    match decode_version(UNTAGGED_VERSION, value) {
        Ok(cursor) => Ok(Some(cursor)),
        Err(_) if may_be_a_models => Ok(None),
        Err(source) => Err(CursorError::Unrecognized {
            kind: C::KIND,
            remedy: C::REMEDY,
            source,
        }),
    }
}

fn decode_version<C: Cursor>(version: u32, fields: Value) -> serde_json::Result<C> {
    if version < C::VERSION {
        C::upgrade(version, fields)
    } else {
        serde_json::from_value(fields)
    }
}

fn damaged<C: Cursor>(source: serde_json::Error) -> CursorError {
    CursorError::Damaged {
        kind: C::KIND,
        remedy: C::REMEDY,
        source,
    }
}
