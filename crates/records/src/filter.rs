//! Selects records by the values of their properties.

use plimsoll_contract::Record;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Instance;

/// Lists of allowed values, each for one property of a record.
///
/// A record passes if, for each list that is not empty, its property has one of the list's values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "RecordFilter"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Filter {
    /// The allowed values of `ruleId`.
    pub rule_ids: Vec<String>,
    /// The allowed values of `ruleSetId`.
    pub rule_set_ids: Vec<String>,
    /// The allowed values of `ruleSetVersion`.
    pub rule_set_versions: Vec<String>,
    /// The allowed values of `focusNode`.
    pub focus_nodes: Vec<String>,
    /// The allowed values of `focusNodeInstance`. Each is the text `space:id`, or an object with
    /// `space` and `externalId`.
    #[cfg_attr(feature = "schema", schemars(with = "Vec<Value>"))]
    pub focus_node_instances: Vec<Instance>,
    /// The allowed values of `dataDomainExternalId`.
    pub data_domain_external_ids: Vec<String>,
}

/// Describes one of the lists of a [`Filter`].
struct List {
    /// The name of the list's field, which is also its key in a project file.
    name: &'static str,
    /// The property of a record that the list is about.
    property: &'static str,
    values: fn(&Filter) -> Vec<Value>,
    /// Copies the list from the second filter to the first.
    copy: fn(&mut Filter, &Filter),
}

/// Describes the list in a field of [`Filter`].
macro_rules! list {
    ($field:ident, $property:literal) => {
        List {
            name: stringify!($field),
            property: $property,
            values: |filter| filter.$field.iter().map(|value| json!(value)).collect(),
            copy: |to, from| to.$field.clone_from(&from.$field),
        }
    };
}

const LISTS: [List; 6] = [
    list!(rule_ids, "ruleId"),
    list!(rule_set_ids, "ruleSetId"),
    list!(rule_set_versions, "ruleSetVersion"),
    list!(focus_nodes, "focusNode"),
    list!(focus_node_instances, "focusNodeInstance"),
    list!(data_domain_external_ids, "dataDomainExternalId"),
];

impl Filter {
    /// Returns each property that the filter restricts, with its allowed values.
    pub fn conditions(&self) -> Vec<(&'static str, Vec<Value>)> {
        LISTS
            .iter()
            .map(|list| (list.property, (list.values)(self)))
            .filter(|(_, values)| !values.is_empty())
            .collect()
    }

    /// Returns a function that tells whether a record passes the filter.
    pub fn matcher(&self) -> impl Fn(&Record) -> bool + use<> {
        let conditions = self.conditions();
        move |record| {
            conditions.iter().all(|(property, allowed)| {
                let value = record.properties.get(*property);
                value.is_some_and(|value| allowed.contains(value))
            })
        }
    }

    /// Builds the filter up one list at a time, to find which list leaves no records.
    ///
    /// Returns the name of each list that is not empty, with a filter that has only that list and
    /// those before it.
    pub fn stages(&self) -> Vec<(&'static str, Self)> {
        let mut stages = Vec::new();
        let mut partial = Self::default();
        for list in &LISTS {
            if !(list.values)(self).is_empty() {
                (list.copy)(&mut partial, self);
                stages.push((list.name, partial.clone()));
            }
        }
        stages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_adds_one_list_that_is_not_empty() {
        let first = Filter {
            rule_ids: vec!["Late".into()],
            ..Filter::default()
        };
        let whole = Filter {
            focus_node_instances: vec!["orders:o1".parse().unwrap()],
            ..first.clone()
        };

        let expected = [("rule_ids", first), ("focus_node_instances", whole.clone())];
        assert_eq!(whole.stages(), expected);
    }
}
