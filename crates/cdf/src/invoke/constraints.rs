//! The payload `aggregate_uniqueness`, and the extensions of other payloads.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`. An
//! *extension* is a constraint over a whole view that a payload asks for beside its rules. Only
//! uniqueness is supported. Each such constraint is written as a shape, for a check of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_contract::Verdict;
use plimsoll_handler::InputReader;
use plimsoll_rdf::{Source, Term};
use plimsoll_shacl::{Dialect, Path, Shapes};
use serde_json::{Value, json};

use super::stored_check::{Purpose, StoredCheck};
use super::{Call, Payload, Result, refused};
use crate::rules::compile;
use crate::view::ViewId;

const UNIQUENESS: &str = "dqs:uniqueness";
/// The fields that an extension takes from its payload, unless it has them itself.
const INHERITED_FIELDS: [&str; 9] = [
    "property",
    "filter",
    "query",
    "dimension",
    "instance_type",
    "instance_spaces",
    "instance_space",
    "records_config",
    "job_run_id",
];

/// Checks that no two instances of the view have the same value of a property.
pub(super) fn aggregate_uniqueness(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    payload.require::<String>("job_run_id")?;
    let property: String = payload.require("property")?;
    let view = payload.view()?;
    let catalog = &mut call.new_catalog();
    if let Some(definition) = catalog.view(&view)?
        && !definition.properties.contains_key(&property)
    {
        return Err(refused(format!(
            "`{property:.80}` is not a property of {view}"
        )));
    }
    if payload.raw("query").is_some() {
        return Err(refused("a `query` is not supported; use a `filter`"));
    }

    let fields = [
        ("dqs:property", json!(property)),
        ("dqs:ruleId", json!(payload.get::<String>("rule_id")?)),
        ("dq:dimension", json!(payload.get::<String>("dimension")?)),
    ];
    let shapes = compile_constraint(&view, "dqs:uniquenessConstraint", &fields)?;
    let check = StoredCheck::open(
        call,
        payload,
        shapes,
        Purpose::Uniqueness(&property),
        catalog,
    )?;
    let report = check.run_in_full(call, payload)?;

    let duplicates = duplicate_counts(&check)?;
    let warning = (!report.warnings.is_empty()).then(|| report.warnings.join("; "));
    Ok(json!({
        "status": "success",
        "ruleType": "aggregate_uniqueness",
        "property": property,
        "aggregateLimit": null,
        "returnedBuckets": duplicates.len(),
        "violatingBuckets": duplicates.len(),
        "maxDuplicateCount": duplicates.iter().max().unwrap_or(&0),
        "truncated": false,
        "violatingInstanceCount": report.tally.by_rule.values().sum::<u64>(),
        "processedDuplicateValues": duplicates.len(),
        "detailFetchFailures": 0,
        "detailTruncatedValues": 0,
        "recordsPosted": report.records_sent,
        "recordsSuppressed": 0,
        "recordsErrorCount": 0,
        "recordsErrors": [],
        "warning": warning,
    }))
}

/// Returns, for each value that is not unique, the number of instances that have it.
fn duplicate_counts(check: &StoredCheck) -> Result<Vec<u64>> {
    let version = check.store.node(&check.name)?.version;
    let verdicts = InputReader::open(Arc::clone(&check.store), &check.name, version)?;
    let mut counts = BTreeMap::new();
    for page in verdicts.pages() {
        for entity in page? {
            for finding in Verdict::from_row(&entity.row)?.findings {
                *counts.entry(finding.value).or_default() += 1;
            }
        }
    }
    Ok(counts.into_values().collect())
}

/// Compiles a shape that targets the view and has a single `dqs:` constraint.
///
/// `fields` are the constraint's properties. Each value is text or a number, or null to omit it.
pub(super) fn compile_constraint(
    view: &ViewId,
    constraint: &str,
    fields: &[(&str, Value)],
) -> Result<Arc<Shapes>> {
    let mut properties = Vec::new();
    for (name, value) in fields {
        match value {
            Value::Null => {}
            Value::String(text) => properties.push(format!("{name} {}", Term::string(text))),
            number => properties.push(format!("{name} {number}")),
        }
    }
    let turtle = format!(
        "@prefix dqs: <http://purl.org/cognite/dqs#> . \
         @prefix dq: <http://purl.org/cognite/cdf_dq/DataQuality/> .
         [] <http://www.w3.org/ns/shacl#targetClass> <{}> ; {constraint} [ {} ] .",
        view.class(),
        properties.join(" ; ")
    );
    compile(
        Source::turtle("the payload's rule", &turtle),
        Dialect::Cognite,
    )
    .map_err(refused)
}

pub(super) fn listed_extensions(payload: Payload<'_>) -> Result<Vec<Value>> {
    Ok(payload.get("extensions")?.unwrap_or_default())
}

/// Returns an extension for each uniqueness constraint that the payload's rules have on its view.
pub(super) fn extensions_from_rules(call: &Call<'_>, payload: Payload<'_>) -> Result<Vec<Value>> {
    let shapes = payload.shapes(&mut call.new_catalog(), Dialect::Cognite)?;
    let mut extensions = Vec::new();
    for rule in shapes.rules_for(Some(&payload.view()?.class())) {
        if rule.component_name() == "UniquenessConstraint"
            && let Some(Path::Predicate(iri)) = rule.path()
        {
            extensions.push(json!({
                "extensionType": UNIQUENESS,
                "name": rule.name(),
                "property": iri.rsplit('/').next(),
                "dimension": rule.dimension(),
            }));
        }
    }
    Ok(extensions)
}

/// Runs the extensions of a payload, and returns the list of their results.
pub(super) fn run_extensions(
    call: &Call<'_>,
    payload: Payload<'_>,
    extensions: &[Value],
) -> Result<Value> {
    let mut results = Vec::new();
    for extension in extensions.iter().map(Payload) {
        let kind: String = extension.require("extension_type")?;
        if kind != UNIQUENESS {
            return Err(refused(format!(
                "the extensionType `{kind:.80}` is not supported; only `{UNIQUENESS}` is"
            )));
        }

        let merged = to_uniqueness_payload(call, extension, payload)?;
        let mut result = aggregate_uniqueness(call, Payload(&merged))?;
        result["ruleType"] = "uniqueness".into();
        results.push(json!({
            "name": extension.raw("name"),
            "extensionType": kind,
            "compiledExecutor": "uniqueness",
            "result": result,
        }));
    }
    Ok(results.into())
}

/// Returns the `aggregate_uniqueness` payload that an extension of `parent` stands for.
fn to_uniqueness_payload(
    call: &Call<'_>,
    extension: Payload<'_>,
    parent: Payload<'_>,
) -> Result<Value> {
    let mut merged = json!({});
    for name in INHERITED_FIELDS {
        merged[name] = json!(extension.raw(name).or(parent.raw(name)));
    }
    if merged["records_config"].is_null() {
        // The parent has its settings for records among its top-level fields.
        let mut fields = parent.0.as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| value.is_string() || value.is_boolean());
        merged["records_config"] = fields.into();
    }

    let view = match extension.raw("view") {
        Some(_) => extension.view()?,
        None => parent.view()?,
    };
    if merged["job_run_id"].is_null() {
        let view_name = view.external_id.to_lowercase();
        let now = call.clock.now().as_second();
        merged["job_run_id"] = format!("job_{view_name}_uniqueness_{now}").into();
    }
    merged["view"] = json!(view);
    merged["rule_id"] = json!(extension.raw("rule_id").or(extension.raw("name")));
    Ok(merged)
}
