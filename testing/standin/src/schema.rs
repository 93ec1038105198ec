//! Spaces, containers, views and data models, and the checks of values against them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::protocol::{
    ApiError, Reply, Result, has_valid_external_id, items, list, members, require, text,
};

const MAX_ITEMS: usize = 100;
const MAX_TEXT_BYTES: usize = 128_000;
const MAX_JSON_KEYS: usize = 256;
/// The limit for a JSON value, or for each member of a larger object.
const MAX_JSON_VALUE_BYTES: usize = 10_240;
const MAX_JSON_OBJECT_BYTES: usize = 40_960;

/// Every definition of the project.
#[derive(Default)]
pub struct Schema {
    definitions: BTreeMap<Key, Value>,
}

/// Identifies a definition. A part that its kind lacks is empty.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    kind: String,
    space: String,
    external_id: String,
    version: String,
}

impl Key {
    fn new(kind: &str, reference: &Value) -> Self {
        Self {
            kind: kind.into(),
            space: text(&reference["space"]).into(),
            external_id: text(&reference["externalId"]).into(),
            version: text(&reference["version"]).into(),
        }
    }

    /// A request with no version asks for every version.
    fn asks_for(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.space == other.space
            && self.external_id == other.external_id
            && (self.version.is_empty() || self.version == other.version)
    }
}

impl Schema {
    /// Adds or replaces a definition, and returns it with CDF's defaults filled in.
    /// `kind` is `spaces`, `containers`, `views` or `datamodels`.
    pub fn put(&mut self, kind: &str, mut definition: Value) -> Value {
        let time = self.definitions.len() + 1;
        let defaults = json!({
            "createdTime": time,
            "lastUpdatedTime": time,
            "isGlobal": false,
            "writable": true,
            "queryable": true,
            "usedFor": if definition["streamId"].is_array() { "record" } else { "node" },
        });
        fill_in(&mut definition, &defaults);

        if let Some(Value::Object(properties)) = definition.get_mut("properties") {
            for property in properties.values_mut() {
                if property["connectionType"].is_null() {
                    let defaults = self.property_defaults(property);
                    fill_in(property, &defaults);
                }
            }
        }
        self.definitions
            .insert(Key::new(kind, &definition), definition.clone());
        definition
    }

    /// A view's property has the type of the container's property that it maps.
    fn property_defaults(&self, property: &Value) -> Value {
        let container = self
            .get("containers", &property["container"])
            .unwrap_or(&Value::Null);
        let mapped = &container["properties"][text(&property["containerPropertyIdentifier"])];
        json!({
            "type": mapped["type"],
            "nullable": true,
            "immutable": false,
            "autoIncrement": false,
            "constraintState": {},
        })
    }

    /// Finds a definition by the `space`, `externalId` and `version` of a reference.
    pub fn get(&self, kind: &str, reference: &Value) -> Option<&Value> {
        self.definitions.get(&Key::new(kind, reference))
    }

    pub(crate) fn require_space(&self, space: &Value) -> Result<()> {
        let exists = self.get("spaces", &json!({ "space": space })).is_some();
        require(exists, format!("Space {space} does not exist"))
    }

    /// Finds the view or container that a request names as a source of properties.
    pub(crate) fn source(&self, reference: &Value) -> Result<&Value> {
        let kind = text(&reference["type"]);
        self.get(&format!("{kind}s"), reference)
            .ok_or_else(|| ApiError::bad_request(format!("The {kind} {reference} does not exist")))
    }

    /// Answers a request below `models/KIND`.
    pub(crate) fn route(&mut self, kind: &str, path: &[&str], body: &Value) -> Result<Reply> {
        let is_kind = ["spaces", "containers", "views", "datamodels"].contains(&kind);
        let definitions = match path {
            [] if is_kind => self.put_all(kind, items(body, MAX_ITEMS)?)?,
            ["byids"] if is_kind => self.by_ids(kind, items(body, MAX_ITEMS)?),
            _ => return Err(ApiError::no_route()),
        };
        Ok(Reply::ok(json!({ "items": definitions })))
    }

    fn put_all(&mut self, kind: &str, definitions: &[Value]) -> Result<Vec<Value>> {
        if kind != "spaces" {
            for definition in definitions {
                self.require_space(&definition["space"])?;
            }
        }
        Ok(definitions
            .iter()
            .map(|definition| self.put(kind, definition.clone()))
            .collect())
    }

    /// Returns the definitions that are asked for. A data model has its views inlined.
    fn by_ids(&self, kind: &str, references: &[Value]) -> Vec<Value> {
        let wanted: Vec<Key> = references.iter().map(|id| Key::new(kind, id)).collect();
        let mut found = Vec::new();
        for (key, definition) in &self.definitions {
            if !wanted.iter().any(|request| request.asks_for(key)) {
                continue;
            }
            let mut definition = definition.clone();
            if let Some(Value::Array(views)) = definition.get_mut("views") {
                for view in views {
                    *view = json!(self.get("views", view));
                }
            }
            found.push(definition);
        }
        found
    }
}

/// Adds each member of `defaults` that an object lacks.
fn fill_in(object: &mut Value, defaults: &Value) {
    let Some(object) = object.as_object_mut() else {
        return;
    };
    for (name, value) in members(defaults) {
        object.entry(name).or_insert_with(|| value.clone());
    }
}

/// Refuses values that a view or container does not allow. One with no properties allows any.
pub(crate) fn validate_properties(definition: &Value, values: &Value) -> Result<()> {
    let Some(declared) = definition["properties"].as_object() else {
        return Ok(());
    };
    for (name, value) in members(values).filter(|(_, value)| !value.is_null()) {
        let Some(property) = declared.get(name) else {
            return Err(ApiError::bad_request(format!(
                "Property {name} does not exist"
            )));
        };
        if !fits(value, &property["type"]) {
            return Err(ApiError::bad_request(format!(
                "Invalid value for property {name}"
            )));
        }
    }
    for (name, property) in declared {
        if property["nullable"] == false && values[name].is_null() {
            return Err(ApiError::bad_request(format!(
                "Missing value for property {name}"
            )));
        }
    }
    Ok(())
}

fn fits(value: &Value, property_type: &Value) -> bool {
    let type_name = text(&property_type["type"]);
    if property_type["list"] != true {
        return fits_scalar(value, type_name);
    }
    let Some(elements) = value.as_array() else {
        return false;
    };
    let max_length = if type_name == "direct" { 100 } else { 1000 };
    elements.len() <= max_length
        && elements
            .iter()
            .all(|element| fits_scalar(element, type_name))
}

fn fits_scalar(value: &Value, type_name: &str) -> bool {
    match type_name {
        "boolean" => value.is_boolean(),
        "int32" | "int64" => value.is_i64(),
        "float32" | "float64" => value.is_number(),
        "direct" => value["space"].is_string() && has_valid_external_id(value),
        "json" => count_keys(value) <= MAX_JSON_KEYS && is_small_json(value),
        _ => value
            .as_str()
            .is_some_and(|text| text.len() <= MAX_TEXT_BYTES),
    }
}

fn is_small_json(value: &Value) -> bool {
    let byte_count = |json: &Value| serde_json::to_vec(json).map_or(0, |bytes| bytes.len());
    let size = byte_count(value);
    if size <= MAX_JSON_VALUE_BYTES {
        return true;
    }
    value.is_object()
        && size <= MAX_JSON_OBJECT_BYTES
        && members(value).all(|(_, member)| byte_count(member) <= MAX_JSON_VALUE_BYTES)
}

/// Counts the keys of all objects in a JSON value, at any depth.
fn count_keys(value: &Value) -> usize {
    let in_members: usize = members(value)
        .map(|(_, member)| 1 + count_keys(member))
        .sum();
    let in_elements: usize = list(value).iter().map(count_keys).sum();
    in_members + in_elements
}
