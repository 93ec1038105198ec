//! The filter language, for instances and for records.

use std::cmp::Ordering;

use serde_json::Value;

use crate::{Refusal, list, require, text};

fn parts(filter: &Value) -> Option<(&str, &Value)> {
    filter
        .as_object()
        .filter(|own| own.len() == 1)?
        .iter()
        .next()
        .map(|(name, own)| (name.as_str(), own))
}

pub(crate) fn property<'a>(item: &'a Value, path: &Value) -> &'a Value {
    let start = if list(path).len() == 3 {
        &item["properties"]
    } else {
        item
    };
    match list(path) {
        [kind, name] if item["instanceType"] == *kind => &item[text(name)],
        // A container holds what the view of its name does.
        [space, source, name]
            if item["instanceType"].is_string() && !text(source).contains('/') =>
        {
            &start[text(space)][format!("{}/v1", text(source))][text(name)]
        }
        all => all.iter().fold(start, |value, name| &value[text(name)]),
    }
}

/// A time may be given in ISO 8601, in UTC.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| {
        Some(
            value
                .as_str()?
                .parse::<jiff::Timestamp>()
                .ok()?
                .as_millisecond() as f64,
        )
    })
}

pub(crate) fn compare(a: &Value, b: &Value) -> Ordering {
    match (a.as_str(), b.as_str()) {
        (Some(a), Some(b)) => a.cmp(b),
        _ => number(a).partial_cmp(&number(b)).unwrap_or(Ordering::Equal),
    }
}

/// Returns how many nodes it has.
pub(crate) fn verify(filter: &Value, most_values: usize, levels: usize) -> Result<usize, Refusal> {
    require(levels > 0, "The filter is too deep")?;
    let inner = |own| verify(own, most_values, levels - 1);
    let has_path = |own: &Value| (1..=3).contains(&list(&own["property"]).len());
    let nodes = match parts(filter) {
        _ if filter.is_null() => 0,
        Some(("and" | "or", parts)) if !list(parts).is_empty() => {
            1 + list(parts).iter().map(inner).sum::<Result<usize, _>>()?
        }
        Some(("not", own)) => 1 + inner(own)?,
        Some(("in" | "containsAny", own))
            if has_path(own) && (1..=most_values).contains(&list(&own["values"]).len()) =>
        {
            1
        }
        Some(("hasData" | "instanceReferences", own))
            if (1..=most_values).contains(&list(own).len()) =>
        {
            1
        }
        Some(("equals" | "range" | "exists" | "prefix", own)) if has_path(own) => 1,
        Some(("matchAll", _)) => 1,
        _ => return Err((400, format!("Invalid filter: {:.300}", filter.to_string()))),
    };
    Ok(nodes)
}

/// An item's properties in a view or a container.
pub(crate) fn data<'a>(item: &'a Value, source: &Value) -> &'a Value {
    let (all, name) = (
        &item["properties"][text(&source["space"])],
        text(&source["externalId"]),
    );
    let is_it = |key: &str| {
        key.split_once('/')
            .map_or(key == name, |own| own == (name, text(&source["version"])))
    };
    all.as_object()
        .and_then(|own| own.iter().find(|(key, _)| is_it(key)))
        .map_or(&Value::Null, |(_, own)| own)
}

pub(crate) fn passes(filter: &Value, item: &Value) -> bool {
    let Some((name, own)) = parts(filter) else {
        return true;
    };
    let value = || property(item, &own["property"]);
    match name {
        "and" => list(own).iter().all(|part| passes(part, item)),
        "or" => list(own).iter().any(|part| passes(part, item)),
        "not" => !passes(own, item),
        "in" | "containsAny" => list(value())
            .iter()
            .chain([value()])
            .any(|value| list(&own["values"]).contains(value)),
        "equals" => own["value"] == *value(),
        "prefix" => text(value()).starts_with(text(&own["value"])),
        "exists" => !value().is_null(),
        "range" => {
            let bounds = [
                ("gt", Ordering::is_gt as fn(_) -> _),
                ("gte", Ordering::is_ge),
                ("lt", Ordering::is_lt),
                ("lte", Ordering::is_le),
            ];
            !value().is_null()
                && bounds
                    .iter()
                    .all(|(name, holds)| own[name].is_null() || holds(compare(value(), &own[name])))
        }
        "instanceReferences" => list(own)
            .iter()
            .any(|id| id["externalId"] == item["externalId"] && id["space"] == item["space"]),
        "hasData" => list(own)
            .iter()
            .all(|source| data(item, source).is_object()),
        _ => true,
    }
}
