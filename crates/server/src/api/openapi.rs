//! The OpenAPI document, from the routes' own types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::{Nothing, Route};
use crate::problem::Problem;
use plimsoll_operations::tokens::Access;

pub(super) struct Document {
    paths: Value,
    schemas: SchemaGenerator,
}

impl Document {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|own| own.definitions_path = "/components/schemas".into());
        Self {
            paths: json!({}),
            schemas: settings.into_generator(),
        }
    }

    pub(super) fn add<Q: JsonSchema, B: JsonSchema, R: JsonSchema>(
        &mut self,
        route: &Route,
        media: &str,
        is_guarded: bool,
    ) {
        let (path, query, text) = (
            route.full_path(),
            json!(Q::json_schema(&mut self.schemas)),
            json!({ "type": "string" }),
        );
        let in_path = path
            .split('/')
            .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path = in_path
            .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": text }));
        let in_query = query["properties"].as_object().into_iter().flatten().map(|(name, own)| {
            let is_required = query["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let mut schema = own.clone();
            // A query leaves out what it does not give.
            schema["type"] = own["type"].get(0).unwrap_or(&own["type"]).clone();
            json!({ "name": name, "in": "query", "required": is_required, "description": own["description"].as_str().unwrap_or_default(), "schema": schema })
        });
        let in_headers = route.headers.iter().map(
            |(name, about)| json!({ "name": name, "in": "header", "description": about, "schema": text }),
        );
        let words = path
            .split(['/', '.'])
            .skip_while(|&part| matches!(part, "" | "api" | "v1"))
            .skip(if route.path.starts_with('/') { 0 } else { 2 });
        let mut operation = json!({
            "operationId": Vec::from_iter(words.map(|word| word.trim_matches(['{', '}']))).join("_"),
            "summary": route.summary,
            "parameters": Vec::from_iter(in_path.chain(in_query).chain(in_headers)),
            "security": if is_guarded { json!([{ "token": [route.access] }]) } else { json!([]) },
            "responses": {
                "200": { "description": "Done", "content": { media: { "schema": self.schemas.subschema_for::<R>() } } },
                "default": { "description": "Not done", "content": { "application/json": { "schema": self.schemas.subschema_for::<Problem>() } } },
            },
        });
        if route.access == Access::Operator {
            operation["description"] = "It needs an operator's token.".into();
        }
        if B::schema_id() != Nothing::schema_id() {
            let content =
                json!({ "application/json": { "schema": self.schemas.subschema_for::<B>() } });
            operation["requestBody"] = json!({ "description": format!("At most {} MiB", route.max_bytes >> 20), "content": content });
        }
        self.paths[path][route.method.as_str().to_lowercase()] = operation;
    }

    pub(super) fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Plimsoll", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "components": { "schemas": self.schemas.take_definitions(true), "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
        })
    }
}
