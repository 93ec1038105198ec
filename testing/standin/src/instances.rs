//! Nodes and edges. Each view has its own copy of an instance's properties.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::{Reply, Schema, items, list, ok, require, text};

/// The time of the first write. Each is a millisecond after the last.
const START_MS: u64 = 1_700_000_000_000;

/// The latest state of each instance, in the order of those writes.
#[derive(Default)]
pub struct Instances {
    /// Raising it expires every cursor.
    pub epoch: u32,
    /// A page larger than this times out.
    pub slow_above: Option<usize>,
    pub(crate) log: BTreeMap<u64, Value>,
    /// By kind, space and id. A list goes by this order.
    pub(crate) places: BTreeMap<[String; 3], u64>,
    pub(crate) written: u64,
}

pub(crate) fn key(item: &Value) -> [String; 3] {
    ["instanceType", "space", "externalId"].map(|name| text(&item[name]).into())
}

impl Instances {
    pub(crate) fn live(&self, id: &Value) -> Option<&Value> {
        self.places
            .get(&key(id))
            .map(|place| &self.log[place])
            .filter(|own| own["deletedTime"].is_null())
    }

    fn store(&mut self, mut item: Value) {
        self.written += 1;
        (item["lastUpdatedTime"], item["version"]) = (
            (START_MS + self.written).into(),
            (item["version"].as_u64().unwrap_or(0) + 1).into(),
        );
        item["createdTime"] = item
            .get("createdTime")
            .unwrap_or(&item["lastUpdatedTime"])
            .clone();
        self.places
            .insert(key(&item), self.written)
            .and_then(|before| self.log.remove(&before));
        self.log.insert(self.written, item);
    }

    /// Patches an instance, as an item of an apply does. Returns whether that changed it.
    pub fn put(&mut self, item: &Value) -> bool {
        let mut after = self
            .live(item)
            .cloned()
            .unwrap_or_else(|| json!({ "properties": {} }));
        for name in [
            "instanceType",
            "space",
            "externalId",
            "type",
            "startNode",
            "endNode",
        ]
        .into_iter()
        .filter(|name| !item[name].is_null())
        {
            after[name] = item[name].clone();
        }
        for own in list(&item["sources"]) {
            let view = format!(
                "{}/{}",
                text(&own["source"]["externalId"]),
                text(&own["source"]["version"])
            );
            let slot = &mut after["properties"][text(&own["source"]["space"])][view];
            let mut values = slot.as_object().cloned().unwrap_or_default();
            values.extend(own["properties"].as_object().cloned().unwrap_or_default());
            values.retain(|_, value| !value.is_null());
            *slot = values.into();
        }
        let is_new = self.live(item) != Some(&after);
        is_new.then(|| self.store(after)).is_some()
    }

    /// Deletes an instance, and with a node its edges. Returns whether it was there.
    pub fn delete(&mut self, kind: &str, space: &str, id: &str) -> bool {
        let (own, node) = (
            self.live(&json!({ "instanceType": kind, "space": space, "externalId": id })),
            json!({ "space": space, "externalId": id }),
        );
        let edges = self
            .places
            .iter()
            .take_while(|(key, _)| kind == "node" && key[0] == "edge")
            .map(|(_, place)| &self.log[place]);
        let edges = edges.filter(|edge| {
            edge["deletedTime"].is_null() && (edge["startNode"] == node || edge["endNode"] == node)
        });
        let gone = own.map(|own| Vec::from_iter(edges.chain([own]).cloned()));
        for mut item in gone.clone().into_iter().flatten() {
            item["deletedTime"] = (START_MS + self.written + 1).into();
            self.store(item);
        }
        gone.is_some()
    }

    /// Takes a node out of every view, which no cursor is told of.
    pub fn strip(&mut self, space: &str, id: &str) {
        if let Some(mut item) = self
            .live(&json!({ "instanceType": "node", "space": space, "externalId": id }))
            .cloned()
        {
            item["properties"] = json!({});
            self.store(item);
        }
    }

    fn apply(&mut self, body: &Value, schema: &Schema) -> Reply {
        let mut wanted = Vec::new();
        for item in items(body, 1000)? {
            schema.need_space(&item["space"])?;
            require(
                (1..=256).contains(&text(&item["externalId"]).chars().count()),
                "Invalid externalId",
            )?;
            list(&item["sources"]).iter().try_for_each(|own| {
                Schema::verify(schema.source(&own["source"])?, &own["properties"])
            })?;
            match item["existingVersion"].as_u64().is_some_and(|seen| {
                self.live(item).and_then(|own| own["version"].as_u64()) > Some(seen)
            }) {
                true if body["skipOnVersionConflict"] == true => {}
                true => return Err((409, "A version conflict caused the ingest to fail".into())),
                false => wanted.push(item),
            }
        }
        let receipt = |item| {
            let mut receipt = HashMap::from([("wasModified", json!(self.put(item)))]);
            let names = [
                "instanceType",
                "space",
                "externalId",
                "version",
                "createdTime",
                "lastUpdatedTime",
            ];
            receipt.extend(names.map(|name| (name, json!(self.live(item).map(|own| &own[name])))));
            receipt
        };
        ok(&json!({ "items": Vec::from_iter(wanted.into_iter().map(receipt)), "deleted": [] }))
    }

    pub(crate) fn call(&mut self, rest: &[&str], body: &Value, schema: &Schema) -> Reply {
        match rest {
            [] => self.apply(body, schema),
            ["delete"] => {
                items(body, 1000)?
                    .iter()
                    .try_for_each(|item| schema.need_space(&item["space"]))?;
                let gone = list(&body["items"]).iter().filter(|item| {
                    self.delete(
                        text(&item["instanceType"]),
                        text(&item["space"]),
                        text(&item["externalId"]),
                    )
                });
                ok(&json!({ "items": Vec::from_iter(gone) }))
            }
            ["list"] => self.list(body, schema),
            ["byids"] => self.by_ids(body, schema),
            ["sync"] => self.sync(body, schema),
            ["query"] => self.query(body, schema),
            ["aggregate"] => self.aggregate(body, schema),
            _ => Err((404, "No such route".into())),
        }
    }
}
