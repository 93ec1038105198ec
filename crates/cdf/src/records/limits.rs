//! Cuts a record down to the size limits of Cognite Data Fusion (CDF). Records are sent in order,
//! so one that is refused would hold up all later ones.

use plimsoll_contract::Record;
use serde_json::{Value, json};

const MAX_TEXT_BYTES: usize = 128_000;
const MAX_LIST_ITEMS: usize = 1000;
const MAX_RELATIONS: usize = 100;
/// The limit for a whole JSON property.
const MAX_JSON_BYTES: usize = 40_960;
/// The limit for each top-level member of a JSON property.
const MAX_JSON_MEMBER_BYTES: usize = 10_240;
/// The limit for the keys of a JSON property, at all depths together.
const MAX_JSON_KEYS: usize = 256;
/// In a JSON property that is too large, each text is cut to this length.
const SHORT_TEXT_BYTES: usize = 500;

/// Returns the record with each property truncated to what CDF accepts.
pub(super) fn fit(mut record: Record) -> Record {
    for (name, value) in &mut record.properties {
        match (name.as_str(), value) {
            ("validationReport" | "resultPayload", json) => fit_json(json),
            ("causedBy", Value::Array(items)) => items.truncate(MAX_RELATIONS),
            (_, Value::Array(items)) => items.truncate(MAX_LIST_ITEMS),
            (_, value) => truncate_texts(value, MAX_TEXT_BYTES),
        }
    }
    record
}

/// Shrinks a JSON property. A report keeps its counts, and as many entries as there is room for.
fn fit_json(json: &mut Value) {
    if surely_fits(json) || fits(json) {
        return;
    }
    truncate_texts(json, SHORT_TEXT_BYTES);

    if json.is_object() {
        json["truncated"] = true.into();
        loop {
            if fits(json) {
                return;
            }
            let longest = top_level_lists(json)
                .map(|list| list.len())
                .max()
                .unwrap_or(0);
            if longest == 0 {
                break;
            }
            for list in top_level_lists(json) {
                list.truncate(longest * 3 / 4);
            }
        }
    }
    *json = json!({ "truncated": true });
}

fn top_level_lists(json: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    json.as_object_mut()
        .into_iter()
        .flat_map(|members| members.values_mut())
        .filter_map(Value::as_array_mut)
}

/// Cuts every text in `value`, at any depth, to at most `max_bytes`.
fn truncate_texts(value: &mut Value, max_bytes: usize) {
    match value {
        Value::String(text) => text.truncate(text.floor_char_boundary(max_bytes)),
        Value::Array(items) => {
            for item in items {
                truncate_texts(item, max_bytes);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                truncate_texts(member, max_bytes);
            }
        }
        _ => {}
    }
}

/// Returns whether a JSON property is within CDF's limits, by writing it out.
fn fits(json: &Value) -> bool {
    if count_keys(json) > MAX_JSON_KEYS {
        return false;
    }
    let size = exact_size(json);
    if size <= MAX_JSON_MEMBER_BYTES {
        return true;
    }
    let Value::Object(members) = json else {
        return false;
    };
    size <= MAX_JSON_BYTES
        && members
            .values()
            .all(|member| exact_size(member) <= MAX_JSON_MEMBER_BYTES)
}

fn exact_size(value: &Value) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |bytes| bytes.len())
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_keys).sum(),
        Value::Object(members) => members.len() + members.values().map(count_keys).sum::<usize>(),
        _ => 0,
    }
}

/// A fast path for [`fits`], which overestimates the size in place of writing the JSON out.
fn surely_fits(json: &Value) -> bool {
    let mut budget = Budget {
        bytes: MAX_JSON_MEMBER_BYTES,
        keys: MAX_JSON_KEYS,
    };
    budget.spend_on(json)
}

/// The bytes and keys that a JSON property may still use.
struct Budget {
    bytes: usize,
    keys: usize,
}

impl Budget {
    /// The size of two brackets and a comma.
    const COLLECTION_BYTES: usize = 3;
    /// The size of the longest number, boolean or null, and a comma.
    const SCALAR_BYTES: usize = 25;

    /// Deducts an upper bound of the value's size. Returns `false` once the budget is exceeded.
    fn spend_on(&mut self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.spend(max_text_size(text), 0),
            Value::Array(items) => {
                self.spend(Self::COLLECTION_BYTES, 0)
                    && items.iter().all(|item| self.spend_on(item))
            }
            Value::Object(members) => {
                let key_bytes: usize = members.keys().map(|key| max_text_size(key)).sum();
                self.spend(Self::COLLECTION_BYTES + key_bytes, members.len())
                    && members.values().all(|member| self.spend_on(member))
            }
            _ => self.spend(Self::SCALAR_BYTES, 0),
        }
    }

    fn spend(&mut self, bytes: usize, keys: usize) -> bool {
        if bytes > self.bytes || keys > self.keys {
            return false;
        }
        self.bytes -= bytes;
        self.keys -= keys;
        true
    }
}

/// Returns an upper bound of the size of a text in JSON.
fn max_text_size(text: &str) -> usize {
    /// The size of two quotes, a colon and a comma.
    const PUNCTUATION_BYTES: usize = 4;
    /// The longest escape, `\u0000`, adds five bytes.
    const ESCAPE_BYTES: usize = 5;

    let needs_escape = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\');
    let escape_count = text.bytes().filter(needs_escape).count();
    text.len() + PUNCTUATION_BYTES + ESCAPE_BYTES * escape_count
}
