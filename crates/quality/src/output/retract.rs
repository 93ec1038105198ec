//! Withdraws the records of a check or a listener that has left the project.
//!
//! A record is *standing* if no later one has replaced or ended it.

use plimsoll_contract::{Record, Timestamp};
use plimsoll_store::{RecordQuery, Store, StoreError};
use serde_json::json;

use crate::validation::{is_retraction, retraction};

/// How many records are read from the store at a time.
const PAGE_SIZE: u32 = 10_000;
/// The properties of a validation record that state its verdict. A closing record has none.
const VERDICT_PROPERTIES: [&str; 4] = [
    "passedValidation",
    "groupViolationType",
    "sourceShape",
    "dimensions",
];
/// The properties of a validation record that list its findings. A closing record has them empty.
const FINDING_LISTS: [&str; 3] = [
    "resultSeverity",
    "failedConstraints",
    "failedConstraintNames",
];

/// Returns, for each standing record of a node, the record that ends it.
///
/// That is the retraction of a rule result, or a validation record that says "Not checked". Only
/// the store is read, so the node may be gone from the project.
///
/// Publish them as records of that same node, since a validation record replaces only those that
/// its node wrote.
///
/// # Errors
/// Fails if the store does.
pub fn retractions(
    store: &dyn Store,
    node: &str,
    now: Timestamp,
) -> Result<Vec<Record>, StoreError> {
    let mut query = RecordQuery::default();
    query.node = Some(node.into());
    query.limit = PAGE_SIZE;

    let mut endings = Vec::new();
    loop {
        let page = store.records(&query)?;
        let Some(last) = page.last() else {
            return Ok(endings);
        };
        query.after = last.position;
        for stored in page {
            let record = stored.record;
            let has_ended = record.is_closing || is_retraction(&record);
            if !has_ended {
                endings.push(ending_record(record, now));
            }
        }
    }
}

fn ending_record(mut record: Record, now: Timestamp) -> Record {
    let is_rule_result = record.replaces_by_id;
    let properties = &mut record.properties;
    if is_rule_result {
        properties.insert("producedAt".into(), format!("{now:.3}").into());
        return retraction(record);
    }

    properties.retain(|name, _| !VERDICT_PROPERTIES.contains(&name.as_str()));
    for name in FINDING_LISTS {
        properties.insert(name.into(), json!([]));
    }
    let report = json!({ "violationCount": 0, "violations": [], "summary": "Not checked" });
    properties.insert("validationReport".into(), report);
    record.is_closing = true;
    record
}
