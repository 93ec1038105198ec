//! Withdraws the records of a check or a listener that has left the project.

use plimsoll_contract::{Record, Timestamp};
use plimsoll_store::{RecordQuery, Store, StoreError};
use serde_json::json;

use crate::validation::{is_retraction, retraction};

const PAGE: u32 = 10_000;
/// The properties of a validation record that hold its verdict.
const VERDICT: [&str; 4] = [
    "passedValidation",
    "groupViolationType",
    "sourceShape",
    "dimensions",
];
const FINDINGS: [&str; 3] = [
    "resultSeverity",
    "failedConstraints",
    "failedConstraintNames",
];

/// For each standing record of a node, the record that ends it: a retraction of a rule's result, or a
/// validation record that says "Not checked". It needs only the store, so the node may be gone from the
/// project.
///
/// Publish them as records of that same node, since a validation record replaces only those of its own node.
///
/// # Errors
/// If the store fails.
pub fn retractions(
    store: &dyn Store,
    node: &str,
    now: Timestamp,
) -> Result<Vec<Record>, StoreError> {
    let mut query = RecordQuery::default();
    query.node = Some(node.into());
    query.limit = PAGE;
    let mut endings = Vec::new();
    loop {
        let page = store.records(&query)?;
        let Some(last) = page.last() else {
            return Ok(endings);
        };
        query.after = last.position;
        let records = page.into_iter().map(|stored| stored.record);
        let standing = records.filter(|record| !record.closes && !is_retraction(record));
        endings.extend(standing.map(|record| ending(record, now)));
    }
}

fn ending(mut record: Record, now: Timestamp) -> Record {
    let is_rule_result = record.owns_id;
    if is_rule_result {
        record
            .properties
            .insert("producedAt".into(), format!("{now:.3}").into());
        return retraction(record);
    }
    record.closes = true;
    record
        .properties
        .retain(|name, _| !VERDICT.contains(&name.as_str()));
    record
        .properties
        .extend(FINDINGS.map(|name| (name.to_owned(), json!([]))));
    let report = json!({ "violationCount": 0, "violations": [], "summary": "Not checked" });
    record.properties.insert("validationReport".into(), report);
    record
}
