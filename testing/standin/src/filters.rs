//! CDF's filter language, for instances and for records.
//!
//! A filter is an object with one member, such as `{"equals": {"property": [...], "value": 1}}`.

use std::cmp::Ordering;

use serde_json::Value;

use crate::protocol::{ApiError, Result, list, members, require, text};

const MAX_DEPTH: usize = 10;

/// Splits a filter into its operator and its operand.
fn split(filter: &Value) -> Option<(&str, &Value)> {
    let object = filter.as_object().filter(|object| object.len() == 1)?;
    let (operator, operand) = object.iter().next()?;
    Some((operator, operand))
}

/// Refuses a filter that CDF would refuse, and returns how many operators it has.
/// `max_values` limits each list of values.
pub(crate) fn validate(filter: &Value, max_values: usize) -> Result<usize> {
    validate_at_depth(filter, max_values, 0)
}

fn validate_at_depth(filter: &Value, max_values: usize, depth: usize) -> Result<usize> {
    require(depth < MAX_DEPTH, "The filter is too deep")?;
    if filter.is_null() {
        return Ok(0);
    }
    let invalid = || ApiError::bad_request(format!("Invalid filter: {:.300}", filter.to_string()));
    let (operator, operand) = split(filter).ok_or_else(invalid)?;

    let has_property = (1..=3).contains(&list(&operand["property"]).len());
    let is_allowed_list = |values| (1..=max_values).contains(&list(values).len());
    let nested: &[Value] = match operator {
        "and" | "or" if !list(operand).is_empty() => list(operand),
        "not" => std::slice::from_ref(operand),
        "in" | "containsAny" if has_property && is_allowed_list(&operand["values"]) => &[],
        "hasData" | "instanceReferences" if is_allowed_list(operand) => &[],
        "equals" | "range" | "exists" | "prefix" if has_property => &[],
        "matchAll" => &[],
        _ => return Err(invalid()),
    };
    let mut operator_count = 1;
    for inner in nested {
        operator_count += validate_at_depth(inner, max_values, depth + 1)?;
    }
    Ok(operator_count)
}

/// Whether an instance or a record passes a filter. Everything passes a null filter.
pub(crate) fn passes(filter: &Value, item: &Value) -> bool {
    let Some((operator, operand)) = split(filter) else {
        return true;
    };
    let value = || property(item, &operand["property"]);
    match operator {
        "and" => list(operand).iter().all(|inner| passes(inner, item)),
        "or" => list(operand).iter().any(|inner| passes(inner, item)),
        "not" => !passes(operand, item),
        "in" | "containsAny" => {
            let wanted = list(&operand["values"]);
            wanted.contains(value()) || list(value()).iter().any(|element| wanted.contains(element))
        }
        "equals" => operand["value"] == *value(),
        "prefix" => text(value()).starts_with(text(&operand["value"])),
        "exists" => !value().is_null(),
        "range" => is_in_range(value(), operand),
        "instanceReferences" => list(operand).iter().any(|id| is_same_instance(id, item)),
        "hasData" => list(operand).iter().all(|source| has_data(item, source)),
        _ => true,
    }
}

fn is_in_range(value: &Value, range: &Value) -> bool {
    let is_within = |bound: &str, is_allowed: fn(Ordering) -> bool| {
        range[bound].is_null() || is_allowed(compare(value, &range[bound]))
    };
    !value.is_null()
        && is_within("gt", Ordering::is_gt)
        && is_within("gte", Ordering::is_ge)
        && is_within("lt", Ordering::is_lt)
        && is_within("lte", Ordering::is_le)
}

pub(crate) fn is_same_instance(a: &Value, b: &Value) -> bool {
    a["space"] == b["space"] && a["externalId"] == b["externalId"]
}

/// Orders two strings by their text, and any other pair as numbers.
pub(crate) fn compare(a: &Value, b: &Value) -> Ordering {
    match (a.as_str(), b.as_str()) {
        (Some(a), Some(b)) => a.cmp(b),
        _ => number(a).partial_cmp(&number(b)).unwrap_or(Ordering::Equal),
    }
}

/// Reads a number, or a time in ISO 8601 as its milliseconds.
fn number(value: &Value) -> Option<f64> {
    let Some(time) = value.as_str() else {
        return value.as_f64();
    };
    let time: jiff::Timestamp = time.parse().ok()?;
    Some(time.as_millisecond() as f64)
}

/// Looks up a property by its path, such as `["node", "space"]` or `[space, "View/v1", name]`.
pub(crate) fn property<'a>(item: &'a Value, path: &Value) -> &'a Value {
    let is_instance = item["instanceType"].is_string();
    match list(path) {
        [instance_type, name] if item["instanceType"] == *instance_type => &item[text(name)],
        // Here a container holds what the view of its name does.
        [space, container, name] if is_instance && !text(container).contains('/') => {
            let view = format!("{}/v1", text(container));
            &item["properties"][text(space)][view][text(name)]
        }
        [space, source, name] => &item["properties"][text(space)][text(source)][text(name)],
        names => names.iter().fold(item, |value, name| &value[text(name)]),
    }
}

/// Returns an item's properties in a view or a container, or null if it has none there.
pub(crate) fn properties_in<'a>(item: &'a Value, source: &Value) -> &'a Value {
    let name = text(&source["externalId"]);
    for (key, properties) in members(&item["properties"][text(&source["space"])]) {
        let is_source = match key.split_once('/') {
            Some((view, version)) => view == name && version == text(&source["version"]),
            None => key == name,
        };
        if is_source {
            return properties;
        }
    }
    &Value::Null
}

pub(crate) fn has_data(item: &Value, source: &Value) -> bool {
    properties_in(item, source).is_object()
}
