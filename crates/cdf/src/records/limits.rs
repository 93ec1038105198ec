//! Cuts a record down to what CDF takes. One that it refused would hold up all behind it.

use plimsoll_contract::Record;
use serde_json::Value;

const TEXT_BYTES: usize = 128_000;
const LIST: usize = 1000;
const RELATIONS: usize = 100;
const JSON_BYTES: usize = 40_960;
const JSON_VALUE_BYTES: usize = 10_240;
const JSON_KEYS: usize = 256;
/// Of a report that is too large, each text keeps so much.
const SHORT_TEXT_BYTES: usize = 500;

pub(super) fn fit(mut record: Record) -> Record {
    for (name, value) in &mut record.properties {
        match (name.as_str(), value) {
            ("validationReport" | "resultPayload", json) => fit_json(json),
            (_, Value::Array(items)) => {
                items.truncate(if name == "causedBy" { RELATIONS } else { LIST })
            }
            (_, text) => shorten(text, TEXT_BYTES),
        }
    }
    record
}

fn shorten(value: &mut Value, bytes: usize) {
    match value {
        Value::String(text) => text.truncate(text.floor_char_boundary(bytes)),
        Value::Array(items) => items.iter_mut().for_each(|own| shorten(own, bytes)),
        Value::Object(members) => members.values_mut().for_each(|own| shorten(own, bytes)),
        _ => {}
    }
}

fn keys(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(keys).sum(),
        Value::Object(members) => members.len() + members.values().map(keys).sum::<usize>(),
        _ => 0,
    }
}

/// Whether it surely fits in the bytes and keys that are left, which is told without writing it out.
fn is_small(json: &Value, left: &mut (usize, usize)) -> bool {
    let mut take = |bytes: usize, keys: usize| {
        left.0
            .checked_sub(bytes)
            .zip(left.1.checked_sub(keys))
            .map(|rest| *left = rest)
            .is_some()
    };
    let written = |text: &str| {
        text.len()
            + 4
            + 5 * text
                .bytes()
                .filter(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
                .count()
    };
    match json {
        Value::String(text) => take(written(text), 0),
        Value::Array(items) => take(3, 0) && items.iter().all(|own| is_small(own, left)),
        Value::Object(members) => {
            take(
                3 + members.keys().map(|own| written(own)).sum::<usize>(),
                members.len(),
            ) && members.values().all(|own| is_small(own, left))
        }
        _ => take(25, 0),
    }
}

fn fits(json: &Value) -> bool {
    let size = |value: &Value| serde_json::to_vec(value).map_or(usize::MAX, |text| text.len());
    let (whole, mut members) = (
        size(json),
        json.as_object().into_iter().flat_map(|own| own.values()),
    );
    keys(json) <= JSON_KEYS
        && (whole <= JSON_VALUE_BYTES
            || whole <= JSON_BYTES
                && json.is_object()
                && members.all(|own| size(own) <= JSON_VALUE_BYTES))
}

/// A report keeps its counts, and as many of its entries as there is room for.
fn fit_json(json: &mut Value) {
    if is_small(json, &mut (JSON_VALUE_BYTES, JSON_KEYS)) || fits(json) {
        return;
    }
    shorten(json, SHORT_TEXT_BYTES);
    while let Value::Object(members) = json {
        members.insert("truncated".into(), true.into());
        let Some(longest) = members
            .values_mut()
            .filter_map(Value::as_array_mut)
            .filter(|own| !own.is_empty())
            .max_by_key(|own| own.len())
        else {
            break;
        };
        let length = longest.len();
        if fits(json) {
            return;
        }
        let lists = json
            .as_object_mut()
            .into_iter()
            .flat_map(|own| own.values_mut())
            .filter_map(Value::as_array_mut);
        lists.for_each(|own| own.truncate(length * 3 / 4));
    }
    if !json.is_object() || !fits(json) {
        *json = serde_json::json!({ "truncated": true });
    }
}
