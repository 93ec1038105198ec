//! Spaces, containers, views and data models.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Refusal, Reply, items, list, ok, require, text};

/// By kind, space, id and version.
#[derive(Default)]
pub struct Schema(BTreeMap<[String; 4], Value>);

fn key(kind: &str, item: &Value) -> [String; 4] {
    [
        kind,
        text(&item["space"]),
        text(&item["externalId"]),
        text(&item["version"]),
    ]
    .map(String::from)
}

fn keys(json: &Value) -> usize {
    json.as_object().map_or_else(
        || list(json).iter().map(keys).sum(),
        |own| own.len() + own.values().map(keys).sum::<usize>(),
    )
}

impl Schema {
    /// Adds or replaces one of `spaces`, `containers`, `views` or `datamodels`.
    pub fn put(&mut self, kind: &str, mut item: Value) -> Value {
        let (time, streams) = (self.0.len() + 1, item["streamId"].is_array());
        let usual = json!({ "createdTime": time, "lastUpdatedTime": time, "isGlobal": false, "writable": true, "queryable": true, "usedFor": if streams { "record" } else { "node" } });
        for (name, value) in usual
            .as_object()
            .into_iter()
            .flatten()
            .filter(|_| item.is_object())
            .collect::<Vec<_>>()
        {
            item[name] = item.get(name).unwrap_or(value).clone();
        }
        let containers = self.0.iter().filter(|(own, _)| own[0] == "containers");
        for property in item
            .get_mut("properties")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|own| own.values_mut())
            .filter(|own| own["connectionType"].is_null())
        {
            let mapped = containers
                .clone()
                .find(|(own, _)| **own == key("containers", &property["container"]));
            let kind = mapped.map(|(_, own)| {
                own["properties"][text(&property["containerPropertyIdentifier"])]["type"].clone()
            });
            for (name, value) in [
                ("type", json!(kind)),
                ("nullable", json!(true)),
                ("immutable", json!(false)),
                ("autoIncrement", json!(false)),
                ("constraintState", json!({})),
            ] {
                property[name] = property.get(name).cloned().unwrap_or(value);
            }
        }
        self.0.insert(key(kind, &item), item.clone());
        item
    }

    /// One of a kind, by the `space`, `externalId` and `version` of `id`.
    pub fn get(&self, kind: &str, id: &Value) -> Option<&Value> {
        self.0.get(&key(kind, id))
    }

    pub(crate) fn need_space(&self, space: &Value) -> Result<(), Refusal> {
        require(
            self.get("spaces", &json!({ "space": space })).is_some(),
            format!("Space {space} does not exist"),
        )
    }

    pub(crate) fn source(&self, source: &Value) -> Result<&Value, Refusal> {
        let missing = || {
            (
                400,
                format!("The {} {source} does not exist", text(&source["type"])),
            )
        };
        self.get(&format!("{}s", text(&source["type"])), source)
            .ok_or_else(missing)
    }

    /// Holds values to a view or a container. One without properties takes any.
    pub(crate) fn verify(definition: &Value, values: &Value) -> Result<(), Refusal> {
        let Some(declared) = definition["properties"].as_object() else {
            return Ok(());
        };
        for (name, value) in values
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, own)| !own.is_null())
        {
            let kind = &declared
                .get(name)
                .ok_or_else(|| (400, format!("Property {name} does not exist")))?["type"];
            let size = |json: &Value| serde_json::to_vec(json).map_or(0, |own| own.len());
            let fits = |value: &Value| match text(&kind["type"]) {
                "boolean" => value.is_boolean(),
                "int32" | "int64" => value.is_i64(),
                "float32" | "float64" => value.is_number(),
                "direct" => {
                    value["space"].is_string()
                        && (1..=256).contains(&text(&value["externalId"]).chars().count())
                }
                "json" => {
                    keys(value) <= 256
                        && (size(value) <= 10_240
                            || size(value) <= 40_960
                                && value
                                    .as_object()
                                    .is_some_and(|own| own.values().all(|own| size(own) <= 10_240)))
                }
                _ => value.as_str().is_some_and(|own| own.len() <= 128_000),
            };
            let most = if kind["type"] == "direct" { 100 } else { 1000 };
            let is_sound = if kind["list"] == true {
                value
                    .as_array()
                    .is_some_and(|all| all.len() <= most && all.iter().all(fits))
            } else {
                fits(value)
            };
            is_sound
                .then_some(())
                .ok_or_else(|| (400, format!("Invalid value for property {name}")))?;
        }
        let missing = declared
            .iter()
            .find(|(name, own)| own["nullable"] == false && values[name].is_null());
        missing.map_or(Ok(()), |(name, _)| {
            Err((400, format!("Missing value for property {name}")))
        })
    }

    pub(crate) fn call(&mut self, kind: &str, rest: &[&str], body: &Value) -> Reply {
        let given = match (kind, rest) {
            ("spaces" | "containers" | "views" | "datamodels", [] | ["byids"]) => items(body, 100)?,
            _ => return Err((404, "No such route".into())),
        };
        if rest.is_empty() {
            given
                .iter()
                .filter(|_| kind != "spaces")
                .try_for_each(|item| self.need_space(&item["space"]))?;
            return ok(
                &json!({ "items": Vec::from_iter(given.iter().map(|item| self.put(kind, item.clone()))) }),
            );
        }
        let is_named = |own: &[String; 4]| {
            given
                .iter()
                .map(|id| key(kind, id))
                .any(|id| id[..3] == own[..3] && (id[3].is_empty() || id[3] == own[3]))
        };
        let inlined = |(_, item): (_, &Value)| {
            let mut item = item.clone();
            item.get_mut("views")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .for_each(|view| *view = json!(self.get("views", view)));
            item
        };
        ok(
            &json!({ "items": Vec::from_iter(self.0.iter().filter(|(own, _)| is_named(own)).map(inlined)) }),
        )
    }
}
