//! Builds the OpenAPI document from the routes' Rust types and their doc comments.

use plimsoll_operations::tokens::Access;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::route::MIB;
use super::{Empty, JSON, Route};
use crate::error::ApiError;

/// An OpenAPI document that routes are being added to.
pub(super) struct Document {
    paths: Value,
    /// Collects the named schemas that the operations refer to.
    schemas: SchemaGenerator,
}

impl Document {
    pub(super) fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self {
            paths: json!({}),
            schemas: settings.into_generator(),
        }
    }

    /// Describes a route that needs a token.
    pub(super) fn add<Query: JsonSchema, Body: JsonSchema, Reply: JsonSchema>(
        &mut self,
        route: &Route,
        media_type: &str,
    ) {
        let mut operation = self.describe::<Query, Reply>(route, media_type);
        operation["security"] = json!([{ "token": [route.access] }]);
        if route.access == Access::Operator {
            operation["description"] = "It needs an operator's token.".into();
        }
        if Body::schema_id() != Empty::schema_id() {
            operation["requestBody"] = json!({
                "description": format!("At most {} MiB", route.max_body_bytes / MIB),
                "content": self.content::<Body>(JSON),
            });
        }
        self.insert(route, operation);
    }

    /// Describes a route that needs no token, and takes no query and no body.
    pub(super) fn add_public<Reply: JsonSchema>(&mut self, route: &Route) {
        let mut operation = self.describe::<Empty, Reply>(route, JSON);
        operation["security"] = json!([]);
        self.insert(route, operation);
    }

    pub(super) fn finish(mut self) -> Value {
        let apply_transforms = true;
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Plimsoll", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(apply_transforms),
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            },
        })
    }

    /// Returns the parts of an operation that every route has.
    fn describe<Query: JsonSchema, Reply: JsonSchema>(
        &mut self,
        route: &Route,
        media_type: &str,
    ) -> Value {
        let query_schema = json!(Query::json_schema(&mut self.schemas));
        let mut parameters = path_parameters(route);
        parameters.extend(query_parameters(&query_schema));
        parameters.extend(header_parameters(route));

        json!({
            "operationId": operation_id(route),
            "summary": route.summary,
            "parameters": parameters,
            "responses": {
                "200": { "description": "Done", "content": self.content::<Reply>(media_type) },
                "default": { "description": "Not done", "content": self.content::<ApiError>(JSON) },
            },
        })
    }

    fn content<T: JsonSchema>(&mut self, media_type: &str) -> Value {
        json!({ media_type: { "schema": self.schemas.subschema_for::<T>() } })
    }

    fn insert(&mut self, route: &Route, operation: Value) {
        let method = route.method.as_str().to_lowercase();
        self.paths[route.full_path()][method] = operation;
    }
}

/// Joins the words of a route's path: `nodes/{node}/why` becomes `nodes_node_why`.
fn operation_id(route: &Route) -> String {
    let path = route.path.trim_start_matches("/api/v1");
    let words: Vec<&str> = path
        .trim_start_matches('/')
        .split(['/', '.'])
        .map(|word| word.trim_matches(['{', '}']))
        .collect();
    words.join("_")
}

fn path_parameters(route: &Route) -> Vec<Value> {
    let mut parameters = Vec::new();
    for segment in route.full_path().split('/') {
        if segment.starts_with('{') {
            parameters.push(json!({
                "name": segment.trim_matches(['{', '}']),
                "in": "path",
                "required": true,
                "schema": { "type": "string" },
            }));
        }
    }
    parameters
}

/// Returns a parameter for each property in the schema of a query.
fn query_parameters(query_schema: &Value) -> Vec<Value> {
    let Some(properties) = query_schema["properties"].as_object() else {
        return Vec::new();
    };
    let required_names = query_schema["required"].as_array();

    let mut parameters = Vec::new();
    for (name, property) in properties {
        // An `Option` has the type `[T, "null"]`, but a query has no null: it omits the parameter.
        let mut schema = property.clone();
        let kind = &property["type"];
        schema["type"] = kind.get(0).unwrap_or(kind).clone();

        parameters.push(json!({
            "name": name,
            "in": "query",
            "required": required_names.is_some_and(|names| names.contains(&json!(name))),
            "description": property["description"].as_str().unwrap_or_default(),
            "schema": schema,
        }));
    }
    parameters
}

fn header_parameters(route: &Route) -> impl Iterator<Item = Value> {
    route.headers.iter().map(|(name, description)| {
        json!({
            "name": name,
            "in": "header",
            "description": description,
            "schema": { "type": "string" },
        })
    })
}
