use std::str::FromStr;

use plimsoll_contract::Record;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A record passes if it has one of the values of each list that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Filter {
    /// Of `ruleId`.
    pub rule_ids: Vec<String>,
    /// Of `ruleSetId`.
    pub rule_set_ids: Vec<String>,
    /// Of `ruleSetVersion`.
    pub rule_set_versions: Vec<String>,
    /// Of `focusNode`.
    pub focus_nodes: Vec<String>,
    /// Of `focusNodeInstance`.
    pub focus_node_instances: Vec<Instance>,
    /// Of `dataDomainExternalId`.
    pub data_domain_external_ids: Vec<String>,
}

/// Each list's name, and its property.
const FIELDS: [(&str, &str); 6] = [
    ("rule_ids", "ruleId"),
    ("rule_set_ids", "ruleSetId"),
    ("rule_set_versions", "ruleSetVersion"),
    ("focus_nodes", "focusNode"),
    ("focus_node_instances", "focusNodeInstance"),
    ("data_domain_external_ids", "dataDomainExternalId"),
];

impl Filter {
    /// Each property that it asks about, with the values that will do.
    pub fn conditions(&self) -> Vec<(&'static str, Vec<Value>)> {
        let mut own = json!(self);
        let lists = FIELDS.into_iter().filter_map(|(name, property)| {
            Some((property, std::mem::take(own[name].as_array_mut()?)))
        });
        lists.filter(|(_, values)| !values.is_empty()).collect()
    }

    /// A test of whether a record passes.
    pub fn matcher(&self) -> impl Fn(&Record) -> bool + use<> {
        let conditions = self.conditions();
        move |record| {
            conditions.iter().all(|(property, values)| {
                record
                    .properties
                    .get(*property)
                    .is_some_and(|own| values.contains(own))
            })
        }
    }

    /// The name of each list that is not empty, with the filter of just that list and those before it.
    pub fn stages(&self) -> Vec<(&'static str, Self)> {
        let (all, mut own) = (json!(self), json!({}));
        let stages = FIELDS
            .into_iter()
            .filter(|(name, _)| all[name] != json!([]))
            .filter_map(|(name, _)| {
                own[name] = all[name].clone();
                Some((name, Self::deserialize(&own).ok()?))
            });
        stages.collect()
    }
}

/// A node, or a record, in a space. It is read from `space:id`, or from an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    /// Its space.
    pub space: String,
    /// Its id there.
    pub external_id: String,
}

impl FromStr for Instance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (space, id) = text
            .split_once(':')
            .ok_or_else(|| format!("`{text}` is no instance; write `space:id`"))?;
        Ok(Self {
            space: space.into(),
            external_id: id.into(),
        })
    }
}

impl<'de> Deserialize<'de> for Instance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Object {
            space: String,
            #[serde(alias = "externalId")]
            external_id: String,
        }
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Instance;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("`space:id`, or `{ space, externalId }`")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Instance, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Instance, A::Error> {
                Object::deserialize(de::value::MapAccessDeserializer::new(map))
                    .map(|Object { space, external_id }| Instance { space, external_id })
            }
        }
        deserializer.deserialize_any(Either)
    }
}
