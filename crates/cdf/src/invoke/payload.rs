//! A payload's fields. A workflow may give a number or a list as text, and a name in either case style.

use std::sync::Arc;

use plimsoll_contract::JobRunId;
use plimsoll_quality::binding::{Binding, Recording};
use plimsoll_rdf::Source;
use plimsoll_shacl::{Dialect, Shapes};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{InvokeError, Result};
use crate::catalog::{Catalog, Reference};
use crate::nodes::compile;
use crate::records::Streams;
use crate::view::{Spaces, ViewId};

#[derive(Clone, Copy)]
pub(super) struct Payload<'a>(pub(super) &'a Value);

pub(super) fn refused(cause: impl ToString) -> InvokeError {
    InvokeError::Refused(cause.to_string())
}

impl<'a> Payload<'a> {
    /// `name` is in snake case.
    pub(super) fn raw(self, name: &str) -> Option<&'a Value> {
        let is_it = |own: &str| {
            own.replace('_', "")
                .eq_ignore_ascii_case(&name.replace('_', ""))
        };
        let mut members = self
            .0
            .as_object()?
            .iter()
            .filter(|(_, value)| !value.is_null() && *value != "");
        members.find(|(own, _)| is_it(own)).map(|(_, value)| value)
    }

    pub(super) fn get<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.raw(name) else {
            return Ok(None);
        };
        let respelt = || match value {
            Value::String(text) => serde_json::from_str::<Option<T>>(text).ok(),
            Value::Number(number) => serde_json::from_value(number.to_string().into()).ok(),
            _ => None,
        };
        T::deserialize(value).map(Some).or_else(|error| {
            respelt().ok_or_else(|| refused(format!("`{name}`: {:.200}", error.to_string())))
        })
    }

    pub(super) fn need<T: DeserializeOwned>(self, name: &str) -> Result<T> {
        self.get(name)?
            .ok_or_else(|| refused(format!("the payload needs `{name}`")))
    }

    /// The view that it names, or else its data model, which in a deployment is that view.
    pub(super) fn view(self) -> Result<ViewId> {
        let part = |name| match self.get(&format!("view_{name}"))? {
            Some(own) => Ok(own),
            None => self.get(&format!("datamodel_{name}"))?.ok_or_else(|| {
                refused(format!(
                    "the payload needs `view_{name}` or `datamodel_{name}`"
                ))
            }),
        };
        let view = self.get("view")?.map_or_else(
            || {
                Ok::<_, InvokeError>(ViewId {
                    space: part("space")?,
                    external_id: part("external_id")?,
                    version: part("version")?,
                })
            },
            Ok,
        )?;
        view.verify().map(|()| view).map_err(refused)
    }

    /// `None` leaves it to the view.
    pub(super) fn is_edge(self) -> Result<Option<bool>> {
        match self
            .get::<String>("used_for")?
            .or(self.get("instance_type")?)
            .as_deref()
        {
            Some(other) if !["node", "edge"].contains(&other) => Err(refused(format!(
                "an instance is a `node` or an `edge`, not `{other:.80}`"
            ))),
            kind => Ok(kind.map(|own| own == "edge")),
        }
    }

    pub(super) fn spaces(self) -> Result<Spaces> {
        let named = |name| match self.raw(name) {
            Some(Value::String(one)) if !one.starts_with('[') => Ok(vec![one.clone()]),
            _ => self.get(name).map(Option::unwrap_or_default),
        };
        let all: Vec<String> = named("instance_spaces")?;
        Spaces::of(if all.is_empty() {
            named("instance_space")?
        } else {
            all
        })
        .map_err(refused)
    }

    pub(super) fn has_rules(self) -> bool {
        self.raw("shacl_rules")
            .or(self.raw("ruleset_references"))
            .is_some()
    }

    pub(super) fn shapes(self, catalog: &mut Catalog, dialect: Dialect) -> Result<Arc<Shapes>> {
        let (name, text) = match (
            self.get("shacl_rules")?,
            self.get::<Vec<Reference>>("ruleset_references")?
                .filter(|own| !own.is_empty()),
        ) {
            (Some(text), _) => ("shacl_rules", text),
            (None, Some(references)) => (
                "ruleset_references",
                catalog.rules(&references)?.map_err(refused)?,
            ),
            (None, None) => {
                return Err(refused(
                    "the payload needs `shacl_rules` or `ruleset_references`",
                ));
            }
        };
        compile(Source::turtle(name, &text), dialect).map_err(refused)
    }

    /// With its records' settings, which are flat or under `records_config`. Without a `stream_id` no record is sent.
    pub(super) fn binding(self, stream_type: Option<&str>) -> Result<(Binding, Option<Streams>)> {
        let (out, mut recording, mut binding) = (
            self.raw("records_config").map_or(self, Payload),
            Recording::default(),
            Binding::default(),
        );
        (
            recording.stream_id,
            recording.rule_set_id,
            recording.rule_set_version,
        ) = (
            out.get("stream_id")?,
            out.get("rule_set_id")?,
            out.get("rule_set_version")?,
        );
        (
            recording.records_space,
            recording.records_container,
            recording.record_space,
        ) = (
            out.get("records_space")?,
            out.get("records_container")?,
            out.get("record_space")?,
        );
        (
            recording.rule_engine_stream_id,
            recording.rule_engine_container,
        ) = (
            out.get("rule_engine_stream_id")?,
            out.get("rule_engine_container")?,
        );
        (
            recording.use_instance_space,
            recording.data_domain_external_id,
        ) = (
            out.get("use_instance_space")? == Some(true),
            out.get("data_domain_external_id")?,
        );
        if recording.stream_id.is_some() && recording.rule_set_id.is_none() {
            return Err(refused("records need a `rule_set_id`"));
        }
        let stream_type = out
            .get::<String>("stream_type")?
            .or(stream_type.map(String::from));
        let streams = recording
            .stream_id
            .as_ref()
            .map(|_| Streams::new(&recording, stream_type.as_deref()))
            .transpose()
            .map_err(refused)?;
        binding.job_run_id = self
            .get::<String>("job_run_id")?
            .map(|id| JobRunId::given(&id))
            .filter(|id| !id.is_legacy());
        (binding.recording, binding.partitions, binding.max_retries) = (
            recording,
            self.get("partition_count")?,
            self.get("max_retries")?,
        );
        Ok((binding, streams))
    }

    /// Its `instances`, which are a list, or lists by name, perhaps under `items`.
    pub(super) fn items(self, only: Option<&str>) -> Result<Vec<&'a Value>> {
        let given = self
            .raw("instances")
            .or(self.raw("items"))
            .ok_or_else(|| refused("the payload needs `instances`"))?;
        let lists = match given.get("items").unwrap_or(given) {
            Value::Object(sets) => Vec::from_iter(
                sets.iter()
                    .filter(|(name, _)| only.is_none_or(|only| only == *name))
                    .map(|(_, own)| own),
            ),
            list => vec![list],
        };
        let lists = lists.into_iter().map(|own| {
            own.as_array().ok_or_else(|| {
                refused("`instances.items` is a list of instances, or such lists by name")
            })
        });
        Ok(lists
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }
}
