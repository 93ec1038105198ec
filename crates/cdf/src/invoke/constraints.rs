//! The payloads that state one `dqs:` constraint. Each is written as a shape, for a check of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_contract::Verdict;
use plimsoll_rdf::{Source, Term};
use plimsoll_records::Instance;
use plimsoll_runtime::InputReader;
use plimsoll_shacl::{Dialect, Path, Shapes};
use serde_json::{Value, json};

use super::views::Standing;
use super::{Call, Done, Payload, Result, batches, refused};
use crate::catalog::Question;
use crate::nodes::compile;
use crate::view::{View, verify};

const UNIQUENESS: &str = "dqs:uniqueness";

/// `fields` are those of the constraint's block, with values that are text or numbers.
fn shape(payload: Payload<'_>, constraint: &str, fields: &[(&str, Value)]) -> Result<Arc<Shapes>> {
    let term = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), |text| Term::string(text).to_string())
    };
    let fields = Vec::from_iter(
        fields
            .iter()
            .filter(|own| !own.1.is_null())
            .map(|(name, value)| format!("{name} {}", term(value))),
    );
    let text = format!(
        "@prefix dqs: <http://purl.org/cognite/dqs#> . @prefix dq: <http://purl.org/cognite/cdf_dq/DataQuality/> .
         [] <http://www.w3.org/ns/shacl#targetClass> <{}> ; {constraint} [ {} ] .",
        payload.view()?.class(),
        fields.join(" ; ")
    );
    compile(
        Source::turtle("the payload's rule", &text),
        Dialect::Cognite,
    )
    .map_err(refused)
}

pub(super) struct EdgeRule {
    pub(super) edge_type: Instance,
    pub(super) inwards: bool,
    pub(super) shapes: Arc<Shapes>,
    property: String,
    id: String,
}

impl EdgeRule {
    pub(super) fn of(payload: Payload<'_>) -> Result<Self> {
        let (property, edge_type): (String, Instance) = (
            payload.need("relation_property")?,
            payload.need("edge_type")?,
        );
        verify("property", &property)
            .and(verify("space", &edge_type.space))
            .map_err(refused)?;
        let (id, direction) = (
            payload
                .get("rule_id")?
                .unwrap_or(format!("edge_exists_{property}")),
            payload.get("direction")?.unwrap_or("outwards".to_owned()),
        );
        let fields = [
            ("dqs:connectionProperty", json!(property)),
            (
                "dqs:edgeType",
                json!(format!("{}/{}", edge_type.space, edge_type.external_id)),
            ),
            ("dqs:direction", json!(direction)),
            ("dqs:minCount", json!(payload.get::<u32>("min_count")?)),
            ("dqs:maxCount", json!(payload.get::<u32>("max_count")?)),
            ("dqs:ruleId", json!(id)),
        ];
        Ok(Self {
            edge_type,
            inwards: direction == "inwards",
            shapes: shape(payload, "dqs:edgeExistenceConstraint", &fields)?,
            property,
            id,
        })
    }

    pub(super) fn response(&self, done: &Done) -> Value {
        json!({
            "status": "success",
            "rule_id": self.id,
            "evaluated": done.validated,
            "skipped": 0,
            "violations": done.violations(),
            "records_posted": done.records,
            "records_errors": [],
            "warnings": done.warnings,
        })
    }
}

/// A new run id gets a scan, so that the run has all of its records.
fn run_under_its_id(call: &Call<'_>, payload: Payload<'_>, standing: &Standing) -> Result<Done> {
    let (given, stored) = (payload.get::<String>("job_run_id")?, standing.job_run_id()?);
    if payload.get("force_rerun")? == Some(true)
        || given
            .zip(stored)
            .is_some_and(|(given, stored)| !stored.matches(&given))
    {
        standing.rescan()?;
    }
    standing.run(call)
}

pub(super) fn edge_baseline(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let rule = EdgeRule::of(payload)?;
    let standing = call.standing(
        payload,
        Arc::clone(&rule.shapes),
        &format!("edges {}", rule.property),
        &mut call.catalog(),
    )?;
    let done = run_under_its_id(call, payload, &standing)?;
    let (mut response, page_size) = (
        rule.response(&done),
        payload.get::<u64>("page_size")?.unwrap_or(200).max(1),
    );
    (response["job_run_id"], response["pages_processed"]) = (
        json!(standing.job_run_id()?),
        done.validated.div_ceil(page_size).into(),
    );
    (
        response["processed_total"],
        response["resume_cursor"],
        response["message"],
    ) = (
        done.tally.rows.into(),
        Value::Null,
        "the baseline is complete".into(),
    );
    Ok(response)
}

pub(super) fn uniqueness(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    payload.need::<String>("job_run_id")?;
    let (property, view, catalog) = (
        payload.need::<String>("property")?,
        payload.view()?,
        &mut call.catalog(),
    );
    if catalog
        .get::<View>(Question::View(view.clone()))?
        .is_some_and(|own| !own.properties.contains_key(&property))
    {
        return Err(refused(format!(
            "`{property:.80}` is no property of {view}"
        )));
    } else if payload.raw("query").is_some() {
        return Err(refused("a `query` is not supported; use a `filter`"));
    }
    let fields = [
        ("dqs:property", json!(property)),
        ("dqs:ruleId", json!(payload.get::<String>("rule_id")?)),
        ("dq:dimension", json!(payload.get::<String>("dimension")?)),
    ];
    let standing = call.standing(
        payload,
        shape(payload, "dqs:uniquenessConstraint", &fields)?,
        &format!("unique {property}"),
        catalog,
    )?;
    let (done, mut groups) = (
        run_under_its_id(call, payload, &standing)?,
        BTreeMap::<_, u64>::new(),
    );
    for page in InputReader::open(
        Arc::clone(&standing.store),
        &standing.check,
        standing.store.node(&standing.check)?.version,
    )?
    .pages()
    {
        for entity in page? {
            Verdict::from_row(&entity.row)?
                .findings
                .into_iter()
                .for_each(|finding| *groups.entry(finding.value).or_default() += 1);
        }
    }
    Ok(json!({
        "status": "success",
        "ruleType": "aggregate_uniqueness",
        "property": property,
        "aggregateLimit": null,
        "returnedBuckets": groups.len(),
        "violatingBuckets": groups.len(),
        "maxDuplicateCount": groups.values().max().unwrap_or(&0),
        "truncated": false,
        "violatingInstanceCount": done.tally.by_rule.values().sum::<u64>(),
        "processedDuplicateValues": groups.len(),
        "detailFetchFailures": 0,
        "detailTruncatedValues": 0,
        "recordsPosted": done.records,
        "recordsSuppressed": 0,
        "recordsErrorCount": 0,
        "recordsErrors": [],
        "warning": (!done.warnings.is_empty()).then(|| done.warnings.join("; ")),
    }))
}

/// Runs the payload's `extensions`. If it has none and they may be `discovered`, they are the rules' uniqueness constraints.
pub(super) fn extensions(call: &Call<'_>, payload: Payload<'_>, discovered: bool) -> Result<Value> {
    let mut all = payload.get::<Vec<Value>>("extensions")?.unwrap_or_default();
    if all.is_empty() && discovered && payload.has_rules() {
        let shapes = payload.shapes(&mut call.catalog(), Dialect::Cognite)?;
        for rule in shapes
            .rules_for(Some(&payload.view()?.class()))
            .into_iter()
            .filter(|own| own.component_name() == "UniquenessConstraint")
        {
            let Some(Path::Predicate(iri)) = rule.path() else {
                continue;
            };
            all.push(json!({ "extensionType": UNIQUENESS, "name": rule.name(), "property": iri.rsplit('/').next(), "dimension": rule.dimension() }));
        }
    }
    let run = |extension: &Value| {
        let (own, mut merged) = (Payload(extension), json!({}));
        let kind: String = own.need("extension_type")?;
        if kind != UNIQUENESS {
            return Err(refused(format!(
                "the extensionType `{kind:.80}` is not supported; only `{UNIQUENESS}` is"
            )));
        }
        for name in [
            "property",
            "filter",
            "query",
            "dimension",
            "instance_type",
            "instance_spaces",
            "instance_space",
            "records_config",
            "job_run_id",
        ] {
            merged[name] = json!(own.raw(name).or(payload.raw(name)));
        }
        if merged["records_config"].is_null() {
            let flat = payload
                .0
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, own)| own.is_string() || own.is_boolean());
            merged["records_config"] = flat
                .map(|(name, own)| (name.clone(), own.clone()))
                .collect();
        }
        let view = if own.raw("view").is_some() {
            own.view()?
        } else {
            payload.view()?
        };
        if merged["job_run_id"].is_null() {
            merged["job_run_id"] = format!(
                "job_{}_uniqueness_{}",
                view.external_id.to_lowercase(),
                call.clock.now().as_second()
            )
            .into();
        }
        (merged["view"], merged["rule_id"]) =
            (json!(view), json!(own.raw("rule_id").or(own.raw("name"))));
        let mut result = uniqueness(call, Payload(&merged))?;
        result["ruleType"] = "uniqueness".into();
        Ok(
            json!({ "name": own.raw("name"), "extensionType": kind, "compiledExecutor": "uniqueness", "result": result }),
        )
    };
    all.iter().map(run).collect()
}

pub(super) fn shacl(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let base = payload
        .raw("instances")
        .map(|_| batches::validate_given(call, payload))
        .transpose()?;
    let results = extensions(call, payload, true)?;
    if base.is_none() && results == json!([]) {
        return Err(refused(
            "there is nothing to do: give `instances`, `extensions`, or rules with a dqs:uniquenessConstraint on the view",
        ));
    }
    Ok(
        json!({ "status": "success", "validationType": "shacl", "baseValidation": base, "globalRuleResults": results }),
    )
}
