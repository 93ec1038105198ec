//! The stand-in's *instances*, which is what Cognite Data Fusion (CDF) calls nodes and edges, and
//! the routes that write them.
//!
//! Each view keeps its own copy of an instance's properties. A deleted instance stays as a
//! *tombstone*, which has a `deletedTime`, so that a sync can report it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::protocol::{
    ApiError, Reply, Result, has_valid_external_id, items, list, members, require, text, view_key,
};
use crate::schema::{Schema, validate_properties};

/// The time of the first write. Each later write is one millisecond after the last.
const START_MS: u64 = 1_700_000_000_000;
pub(crate) const MAX_ITEMS: usize = 1000;
const IDENTITY_FIELDS: [&str; 3] = ["instanceType", "space", "externalId"];
const EDGE_FIELDS: [&str; 3] = ["type", "startNode", "endNode"];
const VERSION_FIELDS: [&str; 3] = ["version", "createdTime", "lastUpdatedTime"];

/// An instance's type, space and external id. Lists are in this order.
pub(crate) type InstanceKey = [String; 3];

/// The latest state of every node and edge.
#[derive(Default)]
pub struct Instances {
    /// Raising this expires every cursor.
    pub epoch: u32,
    /// A request for a page larger than this times out.
    pub slow_above: Option<usize>,
    /// The instances, by the number of the write that last changed each.
    pub(crate) log: BTreeMap<u64, Value>,
    /// Where each instance is in the log.
    pub(crate) positions: BTreeMap<InstanceKey, u64>,
    pub(crate) write_count: u64,
}

pub(crate) fn key(item: &Value) -> InstanceKey {
    IDENTITY_FIELDS.map(|name| text(&item[name]).into())
}

/// Whether an instance is not a tombstone.
pub(crate) fn is_live(instance: &Value) -> bool {
    instance["deletedTime"].is_null()
}

impl Instances {
    /// Patches an instance, as one item of a write does. Returns whether that changed it.
    pub fn put(&mut self, item: &Value) -> bool {
        let current = self.get_live(item);
        let mut patched = current
            .cloned()
            .unwrap_or_else(|| json!({ "properties": {} }));
        for name in IDENTITY_FIELDS.into_iter().chain(EDGE_FIELDS) {
            if !item[name].is_null() {
                patched[name] = item[name].clone();
            }
        }
        for source in list(&item["sources"]) {
            let view = &source["source"];
            let properties = &mut patched["properties"][text(&view["space"])][view_key(view)];
            let mut values = properties.as_object().cloned().unwrap_or_default();
            for (name, value) in members(&source["properties"]) {
                values.insert(name.clone(), value.clone());
            }
            values.retain(|_, value| !value.is_null());
            *properties = values.into();
        }

        let is_changed = current != Some(&patched);
        if is_changed {
            self.store(patched);
        }
        is_changed
    }

    /// Deletes a `node` with its edges, or an `edge`. Returns whether it existed.
    pub fn delete(&mut self, instance_type: &str, space: &str, id: &str) -> bool {
        let reference = json!({ "instanceType": instance_type, "space": space, "externalId": id });
        let Some(instance) = self.get_live(&reference) else {
            return false;
        };
        let mut deleted = Vec::new();
        if instance_type == "node" {
            let node = json!({ "space": space, "externalId": id });
            let touches_node = |edge: &&Value| edge["startNode"] == node || edge["endNode"] == node;
            deleted.extend(
                self.matching("edge", &Value::Null, None)
                    .filter(touches_node)
                    .cloned(),
            );
        }
        deleted.push(instance.clone());

        for mut tombstone in deleted {
            tombstone["deletedTime"] = json!(START_MS + self.write_count + 1);
            self.store(tombstone);
        }
        true
    }

    /// Takes a node out of every view. CDF reports that to no sync cursor of those views.
    pub fn strip(&mut self, space: &str, id: &str) {
        let reference = json!({ "instanceType": "node", "space": space, "externalId": id });
        if let Some(mut node) = self.get_live(&reference).cloned() {
            node["properties"] = json!({});
            self.store(node);
        }
    }

    pub(crate) fn get_live(&self, reference: &Value) -> Option<&Value> {
        let position = self.positions.get(&key(reference))?;
        Some(&self.log[position]).filter(|instance| is_live(instance))
    }

    /// Gives an instance its next version, and moves it to the end of the log.
    fn store(&mut self, mut instance: Value) {
        self.write_count += 1;
        let now = START_MS + self.write_count;
        instance["lastUpdatedTime"] = json!(now);
        instance["version"] = json!(instance["version"].as_u64().unwrap_or(0) + 1);
        if instance["createdTime"].is_null() {
            instance["createdTime"] = json!(now);
        }
        if let Some(previous) = self.positions.insert(key(&instance), self.write_count) {
            self.log.remove(&previous);
        }
        self.log.insert(self.write_count, instance);
    }

    /// Answers a request below `models/instances`.
    pub(crate) fn route(&mut self, path: &[&str], body: &Value, schema: &Schema) -> Result<Reply> {
        match path {
            [] => self.write(body, schema),
            ["delete"] => self.delete_items(body, schema),
            ["list"] => self.list(body, schema),
            ["byids"] => self.by_ids(body, schema),
            ["sync"] => self.sync(body, schema),
            ["query"] => self.query(body, schema),
            ["aggregate"] => self.aggregate(body, schema),
            _ => Err(ApiError::no_route()),
        }
    }

    /// Writes all of a request's items, or none if one of them is refused.
    fn write(&mut self, body: &Value, schema: &Schema) -> Result<Reply> {
        let mut accepted = Vec::new();
        for item in items(body, MAX_ITEMS)? {
            schema.require_space(&item["space"])?;
            require(has_valid_external_id(item), "Invalid externalId")?;
            for source in list(&item["sources"]) {
                validate_properties(schema.source(&source["source"])?, &source["properties"])?;
            }
            if !self.has_version_conflict(item) {
                accepted.push(item);
            } else if body["skipOnVersionConflict"] != true {
                return Err(ApiError::new(
                    409,
                    "A version conflict caused the ingest to fail",
                ));
            }
        }

        let mut receipts = Vec::new();
        for item in accepted {
            let mut receipt = json!({ "wasModified": self.put(item) });
            let stored = self.get_live(item).unwrap_or(&Value::Null);
            for name in IDENTITY_FIELDS.into_iter().chain(VERSION_FIELDS) {
                receipt[name] = stored[name].clone();
            }
            receipts.push(receipt);
        }
        Ok(Reply::ok(json!({ "items": receipts, "deleted": [] })))
    }

    fn has_version_conflict(&self, item: &Value) -> bool {
        let Some(expected) = item["existingVersion"].as_u64() else {
            return false;
        };
        let stored = self
            .get_live(item)
            .and_then(|instance| instance["version"].as_u64());
        stored.is_some_and(|version| version > expected)
    }

    fn delete_items(&mut self, body: &Value, schema: &Schema) -> Result<Reply> {
        let references = items(body, MAX_ITEMS)?;
        for reference in references {
            schema.require_space(&reference["space"])?;
        }
        let mut deleted = Vec::new();
        for reference in references {
            let [instance_type, space, id] = key(reference);
            if self.delete(&instance_type, &space, &id) {
                deleted.push(reference);
            }
        }
        Ok(Reply::ok(json!({ "items": deleted })))
    }
}
