//! The filter language.

use std::cmp::Ordering;

use serde_json::Value;

use crate::Refusal;

const MAX_NODES: usize = 100;
const MAX_VALUES: usize = 100;

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn property<'a>(record: &'a Value, path: &Value) -> &'a Value {
    let start = if list(path).len() == 1 { record } else { &record["properties"] };
    list(path).iter().fold(start, |value, name| &value[name.as_str().unwrap_or_default()])
}

pub(crate) fn compare(a: &Value, b: &Value) -> Ordering {
    (a.as_i64(), a.as_str()).cmp(&(b.as_i64(), b.as_str()))
}

/// Returns how many nodes it has.
pub(crate) fn verify(filter: &Value) -> Result<usize, Refusal> {
    let nodes =
        match filter.as_object().and_then(|own| own.iter().next()).map(|(name, own)| (name.as_str(), own)) {
            Some(("and" | "or", parts)) => 1 + list(parts).iter().map(verify).sum::<Result<usize, _>>()?,
            Some(("in", own)) if list(&own["values"]).len() <= MAX_VALUES => 1,
            Some(("hasData" | "equals" | "range", _)) => 1,
            _ => return Err((400, format!("Invalid filter: {filter}"))),
        };
    if nodes > MAX_NODES { Err((400, "The filter is too large".into())) } else { Ok(nodes) }
}

pub(crate) fn passes(filter: &Value, record: &Value) -> bool {
    let Some((name, own)) = filter.as_object().and_then(|own| own.iter().next()) else { return true };
    let value = property(record, &own["property"]);
    match name.as_str() {
        "and" => list(own).iter().all(|part| passes(part, record)),
        "or" => list(own).iter().any(|part| passes(part, record)),
        "in" => list(&own["values"]).contains(value),
        "equals" => own["value"] == *value,
        "range" => compare(value, &own["gt"]).is_gt(),
        _ => list(own).iter().all(|container| {
            [&container["space"], &container["externalId"]]
                .iter()
                .fold(&record["properties"], |all, name| &all[name.as_str().unwrap_or_default()])
                .is_object()
        }),
    }
}
