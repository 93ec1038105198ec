//! Converts the instances (nodes and edges) of Cognite Data Fusion (CDF) to the rows of an RDF
//! dataset.
//!
//! A row's key is the instance's IRI, and one of its cells has the instance's class and properties
//! as N-Triples. Values get the datatypes and text that `cognite-data-quality` gives them, so that
//! existing rules keep their verdicts.
//!
//! A *selection* is the set of instances that one dataset holds: those of a view, or the edges of a
//! type.

mod json;
mod python;

use std::collections::BTreeSet;
use std::fmt::Write;

use plimsoll_contract::{Column, ColumnType, EdgeType, Edges, Row, Schema};
use plimsoll_handler::{Product, Table};
use plimsoll_quality::binding::{BASE, instance_iri};
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::{UNTYPED, rdf, xsd};
use schemars::JsonSchema;
use serde::Deserialize;

use self::json::Json;
use self::python::PythonRepr;
use crate::identifier::{InvalidIdentifier, validate_identifier};
use crate::selection::Selection;
use crate::view::{InstanceKind, Property, View, ViewId};

/// A node or an edge, as CDF's API gives it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an instance")]
pub(crate) struct RawInstance<'a> {
    space: String,
    external_id: String,
    #[serde(default)]
    last_updated_time: i64,
    deleted_time: Option<i64>,
    /// The values, nested by the view's space, then by `VIEW/VERSION`, then by property.
    #[serde(borrow, default)]
    properties: Json<'a>,
    pub(crate) start_node: Option<EdgeEnd>,
    pub(crate) end_node: Option<EdgeEnd>,
}

/// The node at one end of an edge.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "a node's `space` and `externalId`"
)]
pub(crate) struct EdgeEnd {
    space: String,
    external_id: String,
}

impl EdgeEnd {
    pub(crate) fn iri(&self) -> String {
        instance_iri(&self.space, &self.external_id)
    }
}

/// What decides the datatype of a property's value.
// The `Debug` text is hashed into the logic of sources, and so must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "CdfTyping")]
pub(crate) enum Typing {
    /// The value's JSON alone decides, so a timestamp is a string.
    #[default]
    Json,
    /// The type that the view declares for the property decides.
    Schema,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidInstance {
    #[error(transparent)]
    PropertyName(#[from] InvalidIdentifier),
    #[error("the edge {space}:{external_id} lacks its `startNode` or its `endNode`")]
    MissingEnd { space: String, external_id: String },
}

impl RawInstance<'_> {
    /// Returns the instance's IRI, which is the key of its row.
    pub(crate) fn key(&self) -> String {
        instance_iri(&self.space, &self.external_id)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.deleted_time.is_some()
    }

    /// Returns when the instance was last updated or deleted, in milliseconds since the epoch.
    pub(crate) fn changed_ms(&self) -> i64 {
        self.deleted_time.unwrap_or(self.last_updated_time)
    }

    /// Returns the views in which the instance has properties.
    pub(crate) fn views(&self) -> BTreeSet<ViewId> {
        let mut ids = BTreeSet::new();
        for (space, views) in self.properties.members() {
            for (name, _) in views.members() {
                let (external_id, version) = name.split_once('/').unwrap_or((name, ""));
                ids.insert(ViewId {
                    space: space.into(),
                    external_id: external_id.into(),
                    version: version.into(),
                });
            }
        }
        ids
    }

    /// Returns the instance's row, or `None` if it is deleted.
    ///
    /// The row has the class and the properties of each of `views`. With no views, the instance
    /// must be an edge.
    pub(crate) fn to_row(
        &self,
        key: &str,
        views: &[&View],
        typing: Typing,
    ) -> Result<Option<Row>, InvalidInstance> {
        if self.is_deleted() {
            return Ok(None);
        }
        let mut triples = String::new();
        for view in views {
            self.write_triples(key, view, typing, &mut triples)?;
        }

        let start_node = self.start_node.as_ref().map(EdgeEnd::iri);
        let end_node = self.end_node.as_ref().map(EdgeEnd::iri);
        if views.is_empty() && (start_node.is_none() || end_node.is_none()) {
            return Err(InvalidInstance::MissingEnd {
                space: self.space.clone(),
                external_id: self.external_id.clone(),
            });
        }

        // The cells are in the order of the columns of `schema`.
        let cells = [
            Some(key),
            Some(&triples),
            Some(&self.space),
            Some(&self.external_id),
            start_node.as_deref(),
            end_node.as_deref(),
        ];
        Ok(Some(cells.into_iter().collect()))
    }

    /// Appends the instance's class and properties in one view as N-Triples.
    ///
    /// They are sorted, so that the order in which CDF sends them does not change the row.
    fn write_triples(
        &self,
        key: &str,
        view: &View,
        typing: Typing,
        triples: &mut String,
    ) -> Result<(), InvalidIdentifier> {
        let id = &view.id;
        // Writing to a string cannot fail.
        let _ = writeln!(triples, "<{key}> <{}> <{}> .", rdf::TYPE, id.class());

        let line_start = format!("<{key}> <{BASE}{}/{}/", id.space, id.external_id);
        for (name, value) in self.sorted_values(id) {
            validate_identifier("property", name)?;
            let declared = match typing {
                Typing::Json => None,
                Typing::Schema => view.properties.get(name),
            };
            for object in sorted_objects(value, id, declared) {
                triples.extend([&line_start, name, "> ", &object, " .\n"]);
            }
        }
        Ok(())
    }

    /// Returns the instance's values in any version of the view, sorted by property.
    fn sorted_values(&self, view: &ViewId) -> Vec<(&str, &Json<'_>)> {
        let mut values = Vec::new();
        let Some(views_in_space) = self.properties.get(&view.space) else {
            return values;
        };
        for (name_and_version, properties) in views_in_space.members() {
            if name_and_version.split('/').next() == Some(&view.external_id) {
                values.extend(properties.members());
            }
        }
        values.sort_unstable_by_key(|(name, _)| *name);
        values
    }
}

/// Returns the distinct RDF terms of a property's value. A list gives one for each item.
fn sorted_objects(value: &Json<'_>, view: &ViewId, declared: Option<&Property>) -> Vec<String> {
    let declared_type = declared.map(Property::type_name);
    let is_one_json_value =
        declared.is_some_and(|property| property.type_name() == "json" && !property.is_list());
    let items = match value {
        Json::List(items) if !is_one_json_value => items,
        _ => std::slice::from_ref(value),
    };

    let mut objects: Vec<String> = items
        .iter()
        .filter_map(|item| to_object(item, view, declared_type))
        .collect();
    objects.sort_unstable();
    objects.dedup();
    objects
}

/// Returns a value in N-Triples syntax. `declared_type` is the property's type in the view, and is
/// given only with `Typing::Schema`.
fn to_object(value: &Json<'_>, view: &ViewId, declared_type: Option<&str>) -> Option<String> {
    let literal = |text: &str, datatype| Term::typed(text, datatype).to_string();
    let object = match (value, declared_type) {
        (Json::Null, Some(_)) => return None,
        // A value that was parsed from JSON can always be written as JSON.
        (_, Some("json")) => literal(&serde_json::to_string(value).ok()?, rdf::JSON),
        (Json::Text(text), Some("timestamp")) => literal(text, xsd::DATE_TIME),
        (Json::Text(text), Some("date")) => literal(text, xsd::DATE),
        (Json::Text(text), _) => literal(text, xsd::STRING),
        (Json::Bool(value), _) => literal(&value.to_string(), xsd::BOOLEAN),
        (Json::Integer(value), Some("float32" | "float64")) => {
            literal(&format!("{value}.0"), xsd::DOUBLE)
        }
        (Json::Integer(value), _) => literal(&value.to_string(), xsd::INTEGER),
        (Json::Float(_), _) => literal(&PythonRepr(value).to_string(), xsd::DOUBLE),
        _ => match relation_target(value, view) {
            Some(iri) => format!("<{iri}>"),
            None => literal(&PythonRepr(value).to_string(), UNTYPED),
        },
    };
    Some(object)
}

/// Returns the IRI of the instance that a value refers to. Its space defaults to the view's.
fn relation_target(value: &Json<'_>, view: &ViewId) -> Option<String> {
    let external_id = value.get("externalId")?.text()?;
    let space = value.get("space").and_then(Json::text);
    Some(instance_iri(space.unwrap_or(&view.space), external_id))
}

/// Describes the dataset of a selection to the project.
pub(crate) fn product(selection: &Selection) -> Product {
    let mut table = Table::default();
    table.is_graph = true;
    table.edges = edges(selection);
    Product::Table(table)
}

/// Returns the schema of the dataset that mirrors a selection.
pub(crate) fn schema(dataset: &str, selection: &Selection) -> Schema {
    let mut columns = Vec::new();
    for name in ["subject", "triples", "space", "externalId"] {
        columns.push(Column::new(name, Some(ColumnType::Text)));
    }
    if selection.kind() == InstanceKind::Edge {
        let end_type = match selection {
            // A graph's keys are IRIs, so a reference to any graph can lead to any instance.
            Selection::Edges(_) => ColumnType::Ref(dataset.into()),
            Selection::View { .. } => ColumnType::Text,
        };
        columns.push(Column::new("startNode", Some(end_type.clone())));
        columns.push(Column::new("endNode", Some(end_type)));
    }

    let mut schema = Schema::new(None, columns);
    schema.is_graph = true;
    schema.key = vec!["subject".into()];
    schema.space_column = Some("space".into());
    schema.edges = edges(selection);
    schema
}

/// Says how the rows count as edges, if the selection is that of an edge type.
fn edges(selection: &Selection) -> Option<Edges> {
    let Selection::Edges(edge_type) = selection else {
        return None;
    };
    let name = format!("{}/{}", edge_type.space, edge_type.external_id);
    Some(Edges::new(
        EdgeType::Fixed(name),
        "startNode".into(),
        "endNode".into(),
    ))
}
