//! Builds the JSON Schema of the project file, which editors use to complete and check it.
//!
//! The schema is derived from the types that the file is read into: those of this crate, and those
//! that each handler has recorded in the [`Registry`]. It is then widened to fit YAML as people
//! write it, where `5` may be text and `${VARIABLE}` may be a number.

use plimsoll_contract::Period;
use plimsoll_handler::Registry;
use plimsoll_handler::host::{Registrations, SchemaFactory, registrations};
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::Header;
use super::node_options::NodeOptions;

/// Matches text that uses a `${VARIABLE}`.
const VARIABLE_PATTERN: &str = r"\$\{";

/// Returns the JSON Schema of a project file that is loaded with this registry.
///
/// A kind of node or a section accepts any value, unless its schema has been recorded with
/// [`Registry::register_options_schema`] or [`Registry::register_section_schema`].
///
/// ```
/// use plimsoll_runtime::{Registry, project_schema};
///
/// let schema = project_schema(&Registry::new());
/// assert_eq!(schema["required"][0], "name");
/// ```
pub fn project_schema(registry: &Registry) -> Value {
    let registered = registrations(registry);
    let mut generator = SchemaGenerator::default();

    let mut properties = section_schemas(registered, &mut generator);
    let nodes = json!({
        "description": "The nodes, by name. A name has letters, digits, `_` and `-`.",
        "type": "object",
        "additionalProperties": node_schema(registered, &mut generator),
    });
    properties.insert("nodes".into(), nodes);

    let period = Period::json_schema(&mut generator);
    let mut schema = generator.into_root_schema_for::<Header>();
    close_object(&mut schema, properties);
    RecursiveTransform(widen_scalar).transform(&mut schema);

    // A length of time needs its unit, so it is the one kind of text that no number can be.
    if let Some(definition) = schema.pointer_mut(&format!("/$defs/{}", Period::schema_name())) {
        *definition = period.to_value();
    }
    schema.to_value()
}

/// Returns the schema of an option that takes either of two forms.
pub(super) fn either<A: JsonSchema, B: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let first = generator.subschema_for::<A>();
    let second = generator.subschema_for::<B>();
    json_schema!({ "anyOf": [first, second] })
}

/// Returns the schema of each top-level key that has been registered.
fn section_schemas(
    registered: &Registrations,
    generator: &mut SchemaGenerator,
) -> Map<String, Value> {
    let mut schemas = Map::new();
    // A file may be meant for another build of the program, which has the section.
    for (key, message) in &registered.unavailable_sections {
        schemas.insert(key.clone(), json!({ "description": message }));
    }
    for key in registered
        .sections
        .keys()
        .chain(registered.expansions.keys())
    {
        let schema = recorded_schema(registered.section_schemas.get(key), generator);
        schemas.insert(key.clone(), schema);
    }
    for (key, kind) in &registered.folders {
        let description = format!("A folder of YAML files, with one {kind} in each.");
        let schema = json!({ "description": description, "type": "string" });
        schemas.insert(key.clone(), schema);
    }
    schemas
}

/// Returns the schema of one node: the keys that all nodes have, and a key for each kind.
fn node_schema(registered: &Registrations, generator: &mut SchemaGenerator) -> Schema {
    let mut kinds = Map::new();
    for kind in registered.factories.keys() {
        let schema = recorded_schema(registered.options_schemas.get(kind), generator);
        kinds.insert(kind.clone(), schema);
    }
    let mut schema = NodeOptions::json_schema(generator);
    close_object(&mut schema, kinds);
    schema
}

/// Returns the schema that has been recorded, or else one that accepts anything.
fn recorded_schema(factory: Option<&SchemaFactory>, generator: &mut SchemaGenerator) -> Value {
    match factory {
        Some(factory) => factory(generator).to_value(),
        None => json!({}),
    }
}

/// Adds the last properties to the schema of an object, and forbids any others.
fn close_object(schema: &mut Schema, added: Map<String, Value>) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.extend(added);
    }
    schema.insert("additionalProperties".into(), false.into());
}

/// Widens the schema of a scalar to all that the project file accepts there.
///
/// Every scalar is read as text first. So text may look like a number or a boolean to an editor,
/// and a number or a boolean may be written as a `${VARIABLE}`.
fn widen_scalar(schema: &mut Schema) {
    if schema.get("enum").is_some() || schema.get("const").is_some() {
        return;
    }
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(single) => vec![single.clone()],
        None => return,
    };
    let has_type = |name: &str| types.iter().any(|listed| listed == name);

    if has_type("string") {
        let is_constrained = schema.get("pattern").is_some();
        if is_constrained || has_type("number") || has_type("boolean") {
            return;
        }
        types.extend(["number".into(), "boolean".into()]);
    } else if has_type("integer") || has_type("number") || has_type("boolean") {
        // A pattern applies only to strings, and a bound only to numbers.
        types.push("string".into());
        schema.insert("pattern".into(), VARIABLE_PATTERN.into());
    } else {
        return;
    }
    schema.insert("type".into(), types.into());
}

#[cfg(test)]
mod tests {
    use plimsoll_handler::{Description, Handler};

    use super::super::header::BUILT_IN_KEYS;
    use super::super::node_options::COMMON_KEYS;
    use super::*;

    const NODE: &str = "/properties/nodes/additionalProperties";

    #[derive(serde::Deserialize, JsonSchema)]
    struct Mailer {
        dataset: String,
    }

    impl Handler for Mailer {
        fn describe(&self) -> Description {
            Description::new().reads(&self.dataset)
        }
    }

    fn assert_has_keys(object: &Value, expected: &[&str]) {
        let mut keys: Vec<_> = object["properties"].as_object().unwrap().keys().collect();
        keys.sort();
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(keys, expected);
        assert_eq!(object["additionalProperties"], false);
    }

    #[test]
    fn the_schema_has_the_keys_that_the_loader_knows() {
        let schema = project_schema(&Registry::new());
        assert_has_keys(&schema, &BUILT_IN_KEYS);
        assert_has_keys(schema.pointer(NODE).unwrap(), &COMMON_KEYS);
        assert_eq!(schema.pointer(NODE).unwrap().get("required"), None);
        assert_eq!(schema["$defs"]["input"].get("required"), None);
    }

    #[test]
    fn a_kind_accepts_anything_unless_it_has_recorded_a_schema() {
        let mut registry = Registry::new();
        registry.register("plain", |setup| setup.options::<Mailer>());
        registry.register("mailer", |setup| setup.options::<Mailer>());
        registry.register_options_schema::<Mailer>("mailer");

        let schema = project_schema(&registry);
        let kinds = &schema.pointer(NODE).unwrap()["properties"];
        assert_eq!(kinds["plain"], json!({}));
        assert_eq!(kinds["mailer"], json!({ "$ref": "#/$defs/Mailer" }));
        assert_eq!(
            schema["$defs"]["Mailer"]["properties"]["dataset"]["type"],
            json!(["string", "number", "boolean"])
        );
    }

    #[test]
    fn a_variable_may_stand_for_a_number_but_no_number_is_a_period() {
        let schema = project_schema(&Registry::new());
        let routine = &schema["$defs"]["workers"]["properties"]["routine"];
        assert_eq!(routine["type"], json!(["integer", "null", "string"]));
        assert_eq!(routine["pattern"], VARIABLE_PATTERN);
        assert_eq!(schema["$defs"]["period"]["type"], "string");
    }
}
