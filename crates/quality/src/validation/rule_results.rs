//! `RuleEngineResult`s, with the ids and fields of Cognite's container of that name.

use plimsoll_contract::{DependencyKey, Digest, Finding, JobError, Record};
use plimsoll_records::Source;
use plimsoll_runtime::Topic;
use plimsoll_shacl::{Cause, RuleInfo, RuleResult};
use serde_json::{Map, Value, json};
use sha1::{Digest as _, Sha1};

const RETRACTION: &str = "Retraction";
const MAX_ID: usize = 256;
const HASH_DIGITS: usize = 16;

/// Whether the record says that the result of its id no longer holds.
pub fn is_retraction(record: &Record) -> bool {
    text_property(record, "resultType") == Some(RETRACTION)
}

pub(crate) fn text_property<'r>(record: &'r Record, property: &str) -> Option<&'r str> {
    record.properties.get(property)?.as_str()
}

/// It keeps what listeners filter by, so that it reaches all who read the result.
pub(crate) fn retraction(mut record: Record) -> Record {
    record
        .properties
        .retain(|name, _| !["resultValue", "resultPayload", "causedBy"].contains(&name.as_str()));
    record
        .properties
        .insert("resultType".into(), RETRACTION.into());
    record
}

pub(crate) fn channel(source: &Source) -> String {
    format!("{}/{}", source.stream, source.container)
}

pub(crate) fn topic(target: &Source, rules: &RuleInfo) -> Topic {
    Topic::new(channel(target), rules.results.clone(), rules.computes_ids)
}

pub(crate) fn external_id(rule_set: &str, rule: &str, iri: &str) -> String {
    shortened(format!("re_{rule_set}_{rule}_{iri}").replace(['#', '/', ' '], "_"))
}

/// An id that is too long ends in its hash.
pub(crate) fn shortened(id: String) -> String {
    if id.chars().count() <= MAX_ID {
        return id;
    }
    let hash = String::from_iter(
        Sha1::digest(&id)
            .iter()
            .take(HASH_DIGITS / 2)
            .map(|byte| format!("{byte:02x}")),
    );
    format!(
        "{}_{hash}",
        String::from_iter(id.chars().take(MAX_ID - HASH_DIGITS - 1))
    )
}

/// Whose results these are, and where they go.
pub(crate) struct ResultBuilder {
    pub(crate) target: Source,
    pub(crate) rule_set: String,
    pub(crate) version: String,
    pub(crate) domain: Option<String>,
}

impl ResultBuilder {
    /// In order, and without a run or a time. `instance` gives a focus node's, and `consumed` the record that another
    /// stage's result stands for.
    pub(crate) fn records(
        &self,
        results: &[RuleResult],
        instance: impl Fn(&str) -> Option<Value>,
        consumed: impl Fn(&str) -> Option<Value>,
    ) -> Result<Vec<Record>, JobError> {
        let mut named = Vec::from_iter(results.iter().map(|result| (self.id(result), result)));
        named.sort_by(|(a, first), (b, second)| {
            (a, &first.focus_node, &first.iri).cmp(&(b, &second.focus_node, &second.iri))
        });
        let record = |twins: &[(String, &RuleResult)]| {
            let (id, result) = &twins[0];
            let refused = |cause: String| {
                JobError::permanent(format!(
                    "the result of `{}` for {} {cause}",
                    result.rule_id, result.focus_node
                ))
            };
            if result.result_type.as_deref() == Some(RETRACTION) {
                return Err(refused(format!(
                    "has the type `{RETRACTION}`, which is reserved; give it another"
                )));
            }
            if let Some(other) = twins
                .iter()
                .find_map(|(_, twin)| twin.iri.as_ref().filter(|_| twin.iri != result.iri))
            {
                return Err(refused(format!(
                    "has the same id as <{other}>, since `#`, `/` and spaces become `_`; build its IRI with ENCODE_FOR_URI"
                )));
            }
            let cause = |cause: &Cause| {
                match cause {
                Cause::Result(own) => Ok(json!({ "space": self.target.space, "externalId": self.id(own) })),
                Cause::Other(iri) => consumed(iri).ok_or_else(|| refused(format!("is caused by `{iri}`, which is no result; match the cause with `a dqs:RuleEngineResult`"))),
            }
            };
            let mut causes = twins
                .iter()
                .flat_map(|(_, twin)| &twin.causes)
                .map(cause)
                .collect::<Result<Vec<_>, _>>()?;
            causes.sort_by_cached_key(Value::to_string);
            causes.dedup();
            let mut record = self.record(
                id.clone(),
                &result.rule_id,
                &result.focus_node,
                instance(&result.focus_node),
            );
            record.properties.extend(present(json!({
                "resultType": result.result_type.as_deref().unwrap_or("Inference"),
                "resultValue": result.value,
                "resultPayload": result.payload.as_deref().map(|text| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text))),
                "causedBy": Some(causes).filter(|all| !all.is_empty()),
            })));
            Ok(record)
        };
        named
            .chunk_by(|a, b| a.0 == b.0 && a.1.focus_node == b.1.focus_node)
            .map(record)
            .collect()
    }

    /// For a row that shares a value which should be unique.
    pub(crate) fn duplicate(
        &self,
        finding: &Finding,
        (key, focus): (&str, &str),
        instance: Option<Value>,
    ) -> Record {
        // In an id, `a/b` is `a_b` too.
        let name = if key.contains(['/', '#']) {
            format!("{focus}_{:.8}", Digest::of([key]).as_str())
        } else {
            focus.into()
        };
        let mut record = self.record(
            external_id(&self.rule_set, &finding.rule, &name),
            &finding.rule,
            focus,
            instance,
        );
        record.properties.extend(present(
            json!({ "resultType": "Uniqueness", "resultValue": finding.value_text }),
        ));
        record
    }

    /// A blank result is named after what it says.
    fn id(&self, result: &RuleResult) -> String {
        let unnamed = || {
            format!(
                "{}_{:.8}",
                result.focus_node,
                Digest::of([json!([
                    result.focus_node,
                    result.result_type,
                    result.value,
                    result.payload
                ])
                .to_string()])
                .as_str()
            )
        };
        external_id(
            &self.rule_set,
            &result.rule_id,
            &result.iri.clone().unwrap_or_else(unnamed),
        )
    }

    fn record(&self, id: String, rule: &str, focus: &str, instance: Option<Value>) -> Record {
        let (
            mut record,
            Source {
                stream,
                space,
                container,
                ..
            },
        ) = (Record::default(), self.target.clone());
        (
            record.stream,
            record.space,
            record.container,
            record.external_id,
            record.subject,
        ) = (stream, space, container, id, focus.into());
        record.owns_id = true;
        record.properties = present(json!({
            "ruleSetId": self.rule_set,
            "ruleSetVersion": self.version,
            "ruleId": rule,
            "focusNode": focus,
            "focusNodeInstance": instance,
            "dataDomainExternalId": self.domain,
        }));
        record
    }
}

/// An object's fields that are not null.
pub(crate) fn present(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else {
        return Map::new();
    };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// Stands for one result, and is noted for each key that derives it.
pub(crate) fn result_key(record: &Record) -> DependencyKey {
    DependencyKey::of(&["result", &record.stream, &record.space, &record.external_id])
}
