//! Instances, as the rows of a graph.

mod json;
mod python;

use std::collections::BTreeSet;
use std::fmt::Write;

use json::Json;
use plimsoll_contract::{Column, ColumnType, EdgeType, Edges, Row, Schema};
use plimsoll_quality::binding::{BASE, instance_iri};
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::{UNTYPED, rdf, xsd};
use plimsoll_runtime::{Product, Table};
use python::Python;
use serde::Deserialize;

use crate::view::{Selection, View, ViewId, verify};

/// What decides a value's datatype.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Typing {
    /// Its JSON alone.
    #[default]
    Json,
    /// The view's definition.
    Schema,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Item<'a> {
    pub(crate) space: String,
    pub(crate) external_id: String,
    #[serde(default)]
    pub(crate) last_updated_time: i64,
    pub(crate) deleted_time: Option<i64>,
    #[serde(borrow, default)]
    properties: Json<'a>,
    pub(crate) start_node: Option<End>,
    pub(crate) end_node: Option<End>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct End {
    pub(crate) space: String,
    pub(crate) external_id: String,
}

impl End {
    pub(crate) fn iri(&self) -> String {
        instance_iri(&self.space, &self.external_id)
    }
}

impl Item<'_> {
    pub(crate) fn key(&self) -> String {
        instance_iri(&self.space, &self.external_id)
    }

    /// Those that it has properties of.
    pub(crate) fn views(&self) -> BTreeSet<ViewId> {
        let names = self
            .properties
            .members()
            .flat_map(|(space, views)| views.members().map(move |(name, _)| (space, name)));
        let id = |(space, name): (&str, &str)| {
            let (name, version) = name.split_once('/').unwrap_or((name, ""));
            ViewId {
                space: space.into(),
                external_id: name.into(),
                version: version.into(),
            }
        };
        names.map(id).collect()
    }

    /// Its row, with its class and properties in each of the views. `None` if it is deleted.
    pub(crate) fn row(
        &self,
        key: &str,
        views: &[&View],
        typing: Typing,
    ) -> Result<Option<Row>, String> {
        if self.deleted_time.is_some() {
            return Ok(None);
        }
        let mut triples = String::new();
        for View { id, properties, .. } in views {
            let start = format!("<{key}> <{BASE}{}/{}/", id.space, id.external_id);
            // Writing to a string cannot fail.
            let _ = writeln!(triples, "<{key}> <{}> <{}> .", rdf::TYPE, id.class());
            let is_own = |name: &str| name.split('/').next() == Some(&id.external_id);
            let own = self
                .properties
                .get(&id.space)
                .into_iter()
                .flat_map(Json::members)
                .filter(|(name, _)| is_own(name));
            // The server's order must not make a new version.
            let mut values = Vec::from_iter(own.flat_map(|(_, values)| values.members()));
            values.sort_unstable_by_key(|(name, _)| *name);
            for (name, value) in values {
                verify("property", name)?;
                let declared = properties.get(name).filter(|_| typing == Typing::Schema);
                let is_whole =
                    declared.is_some_and(|own| own.type_name() == "json" && !own.is_list());
                let mut objects = match value {
                    Json::List(items) if !is_whole => {
                        Vec::from_iter(items.iter().filter_map(|item| {
                            object(item, id, declared.map(|own| own.type_name()))
                        }))
                    }
                    _ => Vec::from_iter(object(value, id, declared.map(|own| own.type_name()))),
                };
                objects.sort_unstable();
                objects.dedup();
                objects
                    .iter()
                    .for_each(|object| triples.extend([&start, name, "> ", object, " .\n"]));
            }
        }
        let [start, end] = [&self.start_node, &self.end_node].map(|own| own.as_ref().map(End::iri));
        if views.is_empty() && (start.is_none() || end.is_none()) {
            return Err(format!(
                "the edge {}:{} lacks its `startNode` or its `endNode`",
                self.space, self.external_id
            ));
        }
        Ok(Some(
            [
                Some(key),
                Some(&triples),
                Some(&self.space),
                Some(&self.external_id),
                start.as_deref(),
                end.as_deref(),
            ]
            .into_iter()
            .collect(),
        ))
    }
}

/// In N-Triples syntax. `declared` is the property's type, if that is to count.
fn object(value: &Json<'_>, view: &ViewId, declared: Option<&str>) -> Option<String> {
    let typed = |text: &str, datatype| Some(Term::typed(text, datatype).to_string());
    match (value, declared) {
        (Json::Null, Some(_)) => None,
        (_, Some("json")) => typed(&serde_json::to_string(value).ok()?, rdf::JSON),
        (Json::Text(text), Some("timestamp")) => typed(text, xsd::DATE_TIME),
        (Json::Text(text), Some("date")) => typed(text, xsd::DATE),
        (Json::Text(text), _) => typed(text, xsd::STRING),
        (Json::Bool(value), _) => typed(&value.to_string(), xsd::BOOLEAN),
        (Json::Integer(value), Some("float32" | "float64")) => {
            typed(&format!("{value}.0"), xsd::DOUBLE)
        }
        (Json::Integer(value), _) => typed(&value.to_string(), xsd::INTEGER),
        (Json::Float(_), _) => typed(&Python(value).to_string(), xsd::DOUBLE),
        _ => match value.get("externalId").and_then(Json::text) {
            Some(id) => Some(format!(
                "<{}>",
                instance_iri(
                    value
                        .get("space")
                        .and_then(Json::text)
                        .unwrap_or(&view.space),
                    id
                )
            )),
            None => typed(&Python(value).to_string(), UNTYPED),
        },
    }
}

fn edges(selection: &Selection) -> Option<Edges> {
    let Selection::Edges(kind) = selection else {
        return None;
    };
    Some(Edges::new(
        EdgeType::Fixed(format!("{}/{}", kind.space, kind.external_id)),
        "startNode".into(),
        "endNode".into(),
    ))
}

pub(crate) fn product(selection: &Selection) -> Product {
    let mut table = Table::default();
    (table.is_graph, table.edges) = (true, edges(selection));
    Product::Table(table)
}

pub(crate) fn schema(dataset: &str, selection: &Selection) -> Schema {
    // A graph's keys are IRIs, so a reference to any graph is to any instance.
    let end = if edges(selection).is_some() {
        ColumnType::Ref(dataset.into())
    } else {
        ColumnType::Text
    };
    let texts = ["subject", "triples", "space", "externalId"]
        .map(|name| Column::new(name, Some(ColumnType::Text)));
    let ends = ["startNode", "endNode"]
        .into_iter()
        .filter(|_| selection.kind() == "edge")
        .map(|name| Column::new(name, Some(end.clone())));
    let mut schema = Schema::new(None, texts.into_iter().chain(ends).collect());
    (schema.is_graph, schema.key, schema.space, schema.edges) = (
        true,
        vec!["subject".into()],
        Some("space".into()),
        edges(selection),
    );
    schema
}
