//! Turns the results of inference rules into `RuleEngineResult` records.
//!
//! An *inference rule* is a `sh:rule`. The ids and fields are those of Cognite's container of that
//! name. A result that stops holding is replaced by a *retraction*: a record with the same id, and
//! the type `Retraction`.

use plimsoll_contract::{DependencyKey, Digest, Finding, JobError, Record};
use plimsoll_handler::RecordTopic;
use plimsoll_records::Source;
use plimsoll_shacl::{Cause, RuleInfo, RuleResult};
use serde_json::{Map, Value, json};
use sha1::{Digest as _, Sha1};

/// The `resultType` of a retraction.
const RETRACTION: &str = "Retraction";
/// The properties that say what a result found, which a retraction leaves out.
const RESULT_CONTENT: [&str; 3] = ["resultValue", "resultPayload", "causedBy"];
/// The most characters that an external id may have.
const MAX_ID_LENGTH: usize = 256;
/// How many hexadecimal digits of its hash a shortened id ends in.
const HASH_DIGITS: usize = 16;

/// Builds the result records of one check or listener.
pub(crate) struct ResultBuilder {
    /// Where the records go.
    pub(crate) target: Source,
    pub(crate) rule_set: String,
    /// The version of the rule set.
    pub(crate) version: String,
    /// The records' `dataDomainExternalId`.
    pub(crate) domain: Option<String>,
}

/// A rule's result, with the external id of its record.
struct IdentifiedResult<'a> {
    id: String,
    result: &'a RuleResult,
}

impl IdentifiedResult<'_> {
    fn sort_key(&self) -> (&str, &str, Option<&str>) {
        let result = self.result;
        (&self.id, &result.focus_node, result.iri.as_deref())
    }

    fn shares_record_with(&self, other: &Self) -> bool {
        self.id == other.id && self.result.focus_node == other.result.focus_node
    }
}

impl ResultBuilder {
    /// Returns the records of these results, sorted by id, and as yet without a run id or a time.
    ///
    /// `instance_of` gives the `focusNodeInstance` of a focus node. `consumed_record` takes the IRI
    /// of an earlier stage's result, and gives a reference to its record.
    pub(crate) fn records(
        &self,
        results: &[RuleResult],
        instance_of: impl Fn(&str) -> Option<Value>,
        consumed_record: impl Fn(&str) -> Option<Value>,
    ) -> Result<Vec<Record>, JobError> {
        let mut identified = Vec::with_capacity(results.len());
        for result in results {
            let id = self.result_id(result);
            identified.push(IdentifiedResult { id, result });
        }
        identified.sort_by(|left, right| left.sort_key().cmp(&right.sort_key()));

        let mut records = Vec::new();
        // A result that was derived in several ways gets one record, with all of its causes.
        for derivations in identified.chunk_by(IdentifiedResult::shares_record_with) {
            validate_derivations(derivations)?;
            let causes = self.causes(derivations, &consumed_record)?;

            let IdentifiedResult { id, result } = &derivations[0];
            let instance = instance_of(&result.focus_node);
            let mut record = self.record(id.clone(), &result.rule_id, &result.focus_node, instance);
            record.properties.extend(non_null_fields(json!({
                "resultType": result.result_type.as_deref().unwrap_or("Inference"),
                "resultValue": result.value,
                "resultPayload": result.payload.as_deref().map(json_or_text),
                "causedBy": (!causes.is_empty()).then_some(causes),
            })));
            records.push(record);
        }
        Ok(records)
    }

    /// Returns references to the records that caused a result, sorted and each once.
    fn causes(
        &self,
        derivations: &[IdentifiedResult<'_>],
        consumed_record: impl Fn(&str) -> Option<Value>,
    ) -> Result<Vec<Value>, JobError> {
        let mut references = Vec::new();
        for cause in derivations.iter().flat_map(|found| &found.result.causes) {
            let reference = match cause {
                Cause::Result(result) => {
                    json!({ "space": self.target.space, "externalId": self.result_id(result) })
                }
                Cause::Other(iri) => consumed_record(iri).ok_or_else(|| {
                    let problem = format!(
                        "is caused by `{iri}`, which is not a result; \
                         match the cause with `a dqs:RuleEngineResult`"
                    );
                    result_error(derivations[0].result, &problem)
                })?,
            };
            references.push(reference);
        }
        references.sort_by_cached_key(Value::to_string);
        references.dedup();
        Ok(references)
    }

    /// Returns the result record for a row that shares a value which should be unique.
    pub(super) fn duplicate(
        &self,
        finding: &Finding,
        key: &str,
        focus_iri: &str,
        instance: Option<Value>,
    ) -> Record {
        // The keys `a/b` and `a_b` would have the same id, so the first gets a suffix.
        let name = if key.contains(['/', '#']) {
            format!("{focus_iri}_{:.8}", Digest::from_parts([key]).as_str())
        } else {
            focus_iri.into()
        };
        let id = external_id(&self.rule_set, &finding.rule, &name);
        let mut record = self.record(id, &finding.rule, focus_iri, instance);
        record.properties.extend(non_null_fields(json!({
            "resultType": "Uniqueness",
            "resultValue": finding.value_text,
        })));
        record
    }

    /// Returns the external id of a result. One without an IRI is named after its content.
    fn result_id(&self, result: &RuleResult) -> String {
        if let Some(iri) = &result.iri {
            return external_id(&self.rule_set, &result.rule_id, iri);
        }
        let content = json!([
            result.focus_node,
            result.result_type,
            result.value,
            result.payload,
        ]);
        let digest = Digest::from_parts([content.to_string()]);
        let name = format!("{}_{:.8}", result.focus_node, digest.as_str());
        external_id(&self.rule_set, &result.rule_id, &name)
    }

    /// Returns a record with the properties that every result has.
    fn record(&self, id: String, rule: &str, focus_iri: &str, instance: Option<Value>) -> Record {
        let mut record = Record::default();
        record.stream = self.target.stream.clone();
        record.space = self.target.space.clone();
        record.container = self.target.container.clone();
        record.external_id = id;
        record.subject = focus_iri.into();
        record.replaces_by_id = true;
        record.properties = non_null_fields(json!({
            "ruleSetId": self.rule_set,
            "ruleSetVersion": self.version,
            "ruleId": rule,
            "focusNode": focus_iri,
            "focusNodeInstance": instance,
            "dataDomainExternalId": self.domain,
        }));
        record
    }
}

/// Fails unless the results, which share an id and a focus node, can be one record.
fn validate_derivations(derivations: &[IdentifiedResult<'_>]) -> Result<(), JobError> {
    let first = derivations[0].result;
    if first.result_type.as_deref() == Some(RETRACTION) {
        let problem = format!("has the type `{RETRACTION}`, which is reserved; give it another");
        return Err(result_error(first, &problem));
    }
    for IdentifiedResult { result, .. } in derivations {
        if let Some(other_iri) = &result.iri
            && result.iri != first.iri
        {
            let problem = format!(
                "has the same id as <{other_iri}>, since `#`, `/` and spaces become `_`; \
                 build its IRI with ENCODE_FOR_URI"
            );
            return Err(result_error(first, &problem));
        }
    }
    Ok(())
}

fn result_error(result: &RuleResult, problem: &str) -> JobError {
    JobError::permanent(format!(
        "the result of `{}` for {} {problem}",
        result.rule_id, result.focus_node
    ))
}

/// Parses the text as JSON, or keeps it as a string if it is not JSON.
fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| Value::from(text))
}

/// Returns whether the record says that the rule result with its id has stopped holding.
pub fn is_retraction(record: &Record) -> bool {
    text_property(record, "resultType") == Some(RETRACTION)
}

/// Turns a result into its retraction.
///
/// It keeps the properties that listeners filter by, so that it reaches all who read the result.
pub(crate) fn retraction(mut record: Record) -> Record {
    let properties = &mut record.properties;
    properties.retain(|name, _| !RESULT_CONTENT.contains(&name.as_str()));
    properties.insert("resultType".into(), RETRACTION.into());
    record
}

/// Returns the dependency key that stands for one result. It is tracked for each key that derives
/// the result, so the store can say which keys do.
pub(crate) fn result_key(record: &Record) -> DependencyKey {
    DependencyKey::from_parts(&["result", &record.stream, &record.space, &record.external_id])
}

/// Returns a property of a record, if it is a string.
pub(crate) fn text_property<'r>(record: &'r Record, property: &str) -> Option<&'r str> {
    record.properties.get(property)?.as_str()
}

/// Returns the name by which the project matches the writers of records with their readers.
pub(crate) fn channel(source: &Source) -> String {
    format!("{}/{}", source.stream, source.container)
}

/// Returns what a node with these inference rules publishes to `target`.
pub(crate) fn topic(target: &Source, rules: &RuleInfo) -> RecordTopic {
    RecordTopic::new(channel(target), rules.results.clone(), rules.computes_ids)
}

/// Returns the external id of the result with this IRI.
pub(crate) fn external_id(rule_set: &str, rule: &str, iri: &str) -> String {
    let id = format!("re_{rule_set}_{rule}_{iri}");
    shorten_id(id.replace(['#', '/', ' '], "_"))
}

/// Cuts an id that is too long, and ends it in its hash so that it stays distinct.
pub(crate) fn shorten_id(id: String) -> String {
    if id.chars().count() <= MAX_ID_LENGTH {
        return id;
    }
    let start: String = id.chars().take(MAX_ID_LENGTH - HASH_DIGITS - 1).collect();
    let hash: String = Sha1::digest(&id)
        .iter()
        .take(HASH_DIGITS / 2)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("{start}_{hash}")
}

/// Returns the fields of a JSON object that are not null.
pub(crate) fn non_null_fields(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else {
        return Map::new();
    };
    fields.retain(|_, value| !value.is_null());
    fields
}
