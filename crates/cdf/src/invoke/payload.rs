//! Reads the fields of a payload: the JSON request that a workflow in Cognite Data Fusion sends.
//!
//! Parsing is lenient. A name may be in snake case or camel case, a number or a list may come as
//! text, and a field that is null or empty counts as missing.

use std::sync::Arc;

use plimsoll_contract::JobRunId;
use plimsoll_quality::binding::{Binding, Recording};
use plimsoll_rdf::Source;
use plimsoll_shacl::{Dialect, Shapes};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Result, refused};
use crate::catalog::Catalog;
use crate::records::Streams;
use crate::rules::{RuleSetId, compile};
use crate::selection::Spaces;
use crate::view::{InstanceKind, ViewId};

/// A payload, or an object within one.
#[derive(Clone, Copy)]
pub(super) struct Payload<'a>(pub(super) &'a Value);

impl<'a> Payload<'a> {
    /// Returns a field's JSON. Case and underscores in its name are ignored.
    pub(super) fn raw(self, name: &str) -> Option<&'a Value> {
        let wanted = name.replace('_', "");
        for (key, value) in self.0.as_object()? {
            let is_blank = value.is_null() || *value == "";
            if !is_blank && key.replace('_', "").eq_ignore_ascii_case(&wanted) {
                return Some(value);
            }
        }
        None
    }

    /// Returns an optional field.
    pub(super) fn get<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.raw(name) else {
            return Ok(None);
        };
        let error = match T::deserialize(value) {
            Ok(parsed) => return Ok(Some(parsed)),
            Err(error) => error,
        };

        // Try text as JSON, and a number as text. If that fails too, the first error says more.
        let second_try: Option<Option<T>> = match value {
            Value::String(text) => serde_json::from_str(text).ok(),
            Value::Number(number) => serde_json::from_value(number.to_string().into()).ok(),
            _ => None,
        };
        second_try.ok_or_else(|| refused(format!("`{name}`: {:.200}", error.to_string())))
    }

    /// Returns a field that must be there.
    pub(super) fn require<T: DeserializeOwned>(self, name: &str) -> Result<T> {
        self.get(name)?
            .ok_or_else(|| refused(format!("the payload needs `{name}`")))
    }

    /// Returns a boolean field, which is `false` if it is missing.
    pub(super) fn flag(self, name: &str) -> Result<bool> {
        Ok(self.get(name)?.unwrap_or(false))
    }

    /// Returns the view that the payload is about.
    pub(super) fn view(self) -> Result<ViewId> {
        let view = match self.get("view")? {
            Some(view) => view,
            None => ViewId {
                space: self.view_part("space")?,
                external_id: self.view_part("external_id")?,
                version: self.view_part("version")?,
            },
        };
        view.validate().map_err(refused)?;
        Ok(view)
    }

    /// Returns the field `view_{part}`. A deployed workflow names its view in the fields for a data
    /// model, so `datamodel_{part}` is the fallback.
    fn view_part(self, part: &str) -> Result<String> {
        if let Some(value) = self.get(&format!("view_{part}"))? {
            return Ok(value);
        }
        self.get(&format!("datamodel_{part}"))?.ok_or_else(|| {
            refused(format!(
                "the payload needs `view_{part}` or `datamodel_{part}`"
            ))
        })
    }

    /// Returns whether the payload is about nodes or edges, if it says.
    pub(super) fn instance_kind(self) -> Result<Option<InstanceKind>> {
        let used_for: Option<String> = self.get("used_for")?;
        let instance_type = self.get("instance_type")?;
        match used_for.or(instance_type).as_deref() {
            None => Ok(None),
            Some("node") => Ok(Some(InstanceKind::Node)),
            Some("edge") => Ok(Some(InstanceKind::Edge)),
            Some(other) => Err(refused(format!(
                "an instance is a `node` or an `edge`, not `{other:.80}`"
            ))),
        }
    }

    pub(super) fn spaces(self) -> Result<Spaces> {
        let mut names = self.one_or_many("instance_spaces")?;
        if names.is_empty() {
            names = self.one_or_many("instance_space")?;
        }
        Spaces::from_names(names).map_err(refused)
    }

    fn one_or_many(self, name: &str) -> Result<Vec<String>> {
        match self.raw(name) {
            Some(Value::String(one)) if !one.starts_with('[') => Ok(vec![one.clone()]),
            _ => Ok(self.get(name)?.unwrap_or_default()),
        }
    }

    pub(super) fn has_rules(self) -> bool {
        self.raw("shacl_rules").is_some() || self.raw("ruleset_references").is_some()
    }

    /// Compiles the payload's rules, which are inline Turtle or references to rule sets.
    pub(super) fn shapes(self, catalog: &mut Catalog, dialect: Dialect) -> Result<Arc<Shapes>> {
        let inline: Option<String> = self.get("shacl_rules")?;
        let rule_sets: Vec<RuleSetId> = self.get("ruleset_references")?.unwrap_or_default();
        let shapes = if let Some(turtle) = inline {
            compile(Source::turtle("shacl_rules", &turtle), dialect)
        } else if !rule_sets.is_empty() {
            let turtle = catalog.turtle(&rule_sets)?.map_err(refused)?;
            compile(Source::turtle("ruleset_references", &turtle), dialect)
        } else {
            return Err(refused(
                "the payload needs `shacl_rules` or `ruleset_references`",
            ));
        };
        shapes.map_err(refused)
    }

    /// Returns the object with the settings for records: `records_config`, or the payload itself.
    pub(super) fn records_config(self) -> Self {
        self.raw("records_config").map_or(self, Payload)
    }

    /// Returns the check's settings, and where its records go. Without a `stream_id` none is sent.
    pub(super) fn check_settings(
        self,
        default_stream_type: Option<&str>,
    ) -> Result<(Binding, Option<Streams>)> {
        let config = self.records_config();
        let recording = config.recording()?;
        let stream_type: Option<String> = config.get("stream_type")?;
        let mut streams = None;
        if recording.stream_id.is_some() {
            let stream_type = stream_type.as_deref().or(default_stream_type);
            streams = Some(Streams::new(&recording, stream_type).map_err(refused)?);
        }

        let mut binding = Binding::default();
        binding.recording = recording;
        binding.job_run_id = self.job_run_id()?.filter(|id| !id.is_legacy());
        binding.partitions = self.get("partition_count")?;
        binding.max_retries = self.get("max_retries")?;
        Ok((binding, streams))
    }

    fn recording(self) -> Result<Recording> {
        let mut recording = Recording::default();
        recording.stream_id = self.get("stream_id")?;
        recording.rule_set_id = self.get("rule_set_id")?;
        recording.rule_set_version = self.get("rule_set_version")?;
        recording.records_space = self.get("records_space")?;
        recording.records_container = self.get("records_container")?;
        recording.record_space = self.get("record_space")?;
        recording.rule_engine_stream_id = self.get("rule_engine_stream_id")?;
        recording.rule_engine_container = self.get("rule_engine_container")?;
        recording.use_instance_space = self.flag("use_instance_space")?;
        recording.data_domain_external_id = self.get("data_domain_external_id")?;
        if recording.stream_id.is_some() && recording.rule_set_id.is_none() {
            return Err(refused("records need a `rule_set_id`"));
        }
        Ok(recording)
    }

    pub(super) fn job_run_id(self) -> Result<Option<JobRunId>> {
        let text: Option<String> = self.get("job_run_id")?;
        Ok(text.map(|text| JobRunId::new_unchecked(&text)))
    }

    /// Returns the instances that the payload carries.
    ///
    /// They are one list, or the result sets of a query by name, and may be wrapped in `items`.
    /// With `only_set`, the other result sets are left out.
    pub(super) fn instances(self, only_set: Option<&str>) -> Result<Vec<&'a Value>> {
        let Some(given) = self.raw("instances").or(self.raw("items")) else {
            return Err(refused("the payload needs `instances`"));
        };
        let lists: Vec<&Value> = match given.get("items").unwrap_or(given) {
            Value::Object(sets) => sets
                .iter()
                .filter(|(name, _)| only_set.is_none_or(|wanted| wanted == *name))
                .map(|(_, list)| list)
                .collect(),
            list => vec![list],
        };

        let mut instances = Vec::new();
        for list in lists {
            let Value::Array(items) = list else {
                return Err(refused(
                    "`instances.items` is a list of instances, or such lists by name",
                ));
            };
            instances.extend(items);
        }
        Ok(instances)
    }
}
