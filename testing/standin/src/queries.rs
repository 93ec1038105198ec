//! The routes that read instances.
//!
//! Replies are put together as text, so that a large page is not copied into a JSON tree first.
//! `sync` and `query` take named *result sets*, each of which asks for nodes or for edges.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::{Map, Value, json};

use crate::filters::{self, has_data, is_same_instance, passes, properties_in};
use crate::instances::{InstanceKey, MAX_ITEMS, is_live, key};
use crate::protocol::{
    ApiError, Reply, Result, items, limit, list, members, require, text, view_key,
};
use crate::{Instances, Schema};

const MAX_SOURCES: usize = 10;

impl Instances {
    /// Returns the live instances of one type that pass a filter, in the order of their keys.
    pub(crate) fn matching<'a>(
        &'a self,
        instance_type: &'a str,
        filter: &'a Value,
        after: Option<InstanceKey>,
    ) -> impl Iterator<Item = &'a Value> {
        let start = after.unwrap_or([instance_type.into(), String::new(), String::new()]);
        self.positions
            .range((Bound::Excluded(start), Bound::Unbounded))
            .take_while(move |([found_type, ..], _)| found_type == instance_type)
            .map(|(_, position)| &self.log[position])
            .filter(|instance| is_live(instance) && passes(filter, instance))
    }

    fn page_size(&self, given: &Value, default: usize, max: usize) -> Result<usize> {
        let size = limit(given, default, max)?;
        if self.slow_above.is_some_and(|fast_size| size > fast_size) {
            return Err(ApiError::new(
                408,
                "Graph query timed out. Reduce load or contention",
            ));
        }
        Ok(size)
    }

    pub(crate) fn list(&self, body: &Value, schema: &Schema) -> Result<Reply> {
        let views = views(&body["sources"], schema)?;
        let size = self.page_size(&body["limit"], MAX_ITEMS, MAX_ITEMS)?;
        let after = body["cursor"]
            .as_str()
            .map(serde_json::from_str)
            .transpose();
        let after = after.map_err(|_| ApiError::invalid_cursor())?;

        let instance_type = body["instanceType"].as_str().unwrap_or("node");
        let found: Vec<&Value> = self
            .matching(instance_type, valid_filter(&body["filter"])?, after)
            .filter(|instance| is_in_all(instance, &views))
            .take(size)
            .collect();
        let next_cursor = match found.get(size - 1) {
            Some(last) => format!(r#","nextCursor":{}"#, json!(json!(key(last)).to_string())),
            None => String::new(),
        };
        Ok(Reply::ok(format!(
            r#"{{"items":{}{next_cursor}}}"#,
            to_json(found, &views)
        )))
    }

    pub(crate) fn by_ids(&self, body: &Value, schema: &Schema) -> Result<Reply> {
        let views = views(&body["sources"], schema)?;
        let found = items(body, MAX_ITEMS)?
            .iter()
            .filter_map(|reference| self.get_live(reference))
            .filter(|instance| is_in_all(instance, &views));
        Ok(Reply::ok(format!(
            r#"{{"items":{}}}"#,
            to_json(found, &views)
        )))
    }

    pub(crate) fn sync(&self, body: &Value, schema: &Schema) -> Result<Reply> {
        let mut results = Vec::new();
        let mut cursors = Map::new();
        for (name, set) in members(&body["with"]) {
            let (instance_type, selector) = selector(set);
            let size = self.page_size(&set["limit"], 100, 2000)?;
            let mut cursor = self.sync_cursor(set, &body["cursors"][name])?;
            let takes_expired = body["allowExpiredCursorsAndAcceptMissedDeletes"] == true;
            require(
                cursor.epoch == self.epoch || takes_expired,
                "Cursor has expired",
            )?;
            cursor.epoch = self.epoch;

            let filter = valid_filter(&selector["filter"])?;
            let found = self.next_changes(&mut cursor, instance_type, filter, size);
            cursors.insert(name.clone(), cursor.encode().into());
            results.push(result_set_json(name, found, body, schema)?);
        }
        Ok(result_sets_reply(&results, &cursors))
    }

    /// Validates a result set of a sync, and returns its given cursor or else its first.
    fn sync_cursor(&self, set: &Value, given: &Value) -> Result<SyncCursor> {
        let (_, selector) = selector(set);
        let mode = set["mode"].as_str().unwrap_or("onePhase");
        let is_valid = selector.is_object()
            && selector["limit"].is_null()
            && selector["mode"].is_null()
            && ["onePhase", "twoPhase", "noBackfill"].contains(&mode);
        require(is_valid, "Invalid result set")?;

        if let Some(text) = given.as_str() {
            return SyncCursor::decode(text);
        }
        Ok(SyncCursor {
            epoch: self.epoch,
            position: if mode == "noBackfill" {
                self.write_count
            } else {
                0
            },
            created_at: self.write_count,
            is_backfilling: mode == "twoPhase",
        })
    }

    /// Returns the next page of a sync, and moves its cursor past that page.
    fn next_changes(
        &self,
        cursor: &mut SyncCursor,
        instance_type: &str,
        filter: &Value,
        size: usize,
    ) -> Vec<&Value> {
        let end = if cursor.is_backfilling {
            cursor.created_at
        } else {
            self.write_count
        };
        let mut found = Vec::new();
        for (&position, instance) in self.log.range(cursor.position + 1..) {
            if position > end {
                break;
            }
            // A cursor is not told of deletions from before it was made.
            let is_news = position > cursor.created_at || is_live(instance);
            if instance["instanceType"] == instance_type && is_news && passes(filter, instance) {
                found.push(instance);
            }
            if found.len() == size {
                cursor.position = position;
                return found;
            }
        }
        cursor.position = end;
        cursor.is_backfilling = false;
        found
    }

    /// Answers queries for sets of nodes, and for the edges at such a set. It has no others.
    pub(crate) fn query(&self, body: &Value, schema: &Schema) -> Result<Reply> {
        let mut results = Vec::new();
        for (name, set) in members(&body["with"]) {
            let (instance_type, selector) = selector(set);
            let size = self.page_size(&set["limit"], 100, 10_000)?;
            let from_nodes: Option<Vec<&Value>> = selector["from"].as_str().map(|from| {
                self.matching("node", &body["with"][from]["nodes"]["filter"], None)
                    .collect()
            });
            require(
                from_nodes.is_none() || instance_type == "edge",
                "The stand-in cannot go on from a set of nodes to another",
            )?;

            let end = if selector["direction"] == "inwards" {
                "endNode"
            } else {
                "startNode"
            };
            let is_reached = |edge: &&Value| match &from_nodes {
                Some(nodes) => nodes.iter().any(|node| is_same_instance(node, &edge[end])),
                None => true,
            };
            let found = self.matching(instance_type, valid_filter(&selector["filter"])?, None);
            results.push(result_set_json(
                name,
                found.filter(is_reached).take(size),
                body,
                schema,
            )?);
        }
        Ok(result_sets_reply(&results, &Map::new()))
    }

    /// Counts instances by one property. Groups are in the order of their values, not their sizes.
    pub(crate) fn aggregate(&self, body: &Value, schema: &Schema) -> Result<Reply> {
        let [property] = list(&body["groupBy"]) else {
            return Err(ApiError::bad_request("The stand-in groups by one property"));
        };
        let property = text(property);
        let instance_type = body["instanceType"].as_str().unwrap_or("node");
        schema.source(&body["view"])?;
        let size = limit(&body["limit"], 100, MAX_ITEMS)?;

        let mut counts = BTreeMap::new();
        for instance in self.matching(instance_type, valid_filter(&body["filter"])?, None) {
            if let Some(value) = properties_in(instance, &body["view"]).get(property) {
                let (_, count) = counts.entry(value.to_string()).or_insert((value, 0));
                *count += 1;
            }
        }
        let mut groups = Vec::new();
        for (value, count) in counts.into_values().take(size) {
            groups.push(json!({
                "instanceType": instance_type,
                "group": { property: value },
                "aggregates": [{ "aggregate": "count", "property": "externalId", "value": count }],
            }));
        }
        Ok(Reply::ok(json!({ "items": groups })))
    }
}

/// How far one result set of a sync has come. Positions are numbers of writes.
struct SyncCursor {
    epoch: u32,
    /// The last write that has been read.
    position: u64,
    /// The last write before the sync's first request.
    created_at: u64,
    /// Whether a two-phase sync is still reading what existed at its start.
    is_backfilling: bool,
}

impl SyncCursor {
    fn encode(&self) -> String {
        json!([
            self.epoch,
            self.position,
            self.created_at,
            self.is_backfilling
        ])
        .to_string()
    }

    fn decode(text: &str) -> Result<Self> {
        let (epoch, position, created_at, is_backfilling) =
            serde_json::from_str(text).map_err(|_| ApiError::invalid_cursor())?;
        Ok(Self {
            epoch,
            position,
            created_at,
            is_backfilling,
        })
    }
}

/// Returns the type of instance that a result set asks for, and its options for that type.
fn selector(set: &Value) -> (&'static str, &Value) {
    if set["edges"].is_null() {
        ("node", &set["nodes"])
    } else {
        ("edge", &set["edges"])
    }
}

/// Returns the views that a request's `sources` name. Each must exist.
fn views<'a>(sources: &'a Value, schema: &Schema) -> Result<Vec<&'a Value>> {
    require(list(sources).len() <= MAX_SOURCES, "sources: at most 10")?;
    let mut views = Vec::new();
    for source in list(sources) {
        schema.source(&source["source"])?;
        views.push(&source["source"]);
    }
    Ok(views)
}

fn valid_filter(filter: &Value) -> Result<&Value> {
    filters::validate(filter, MAX_ITEMS)?;
    Ok(filter)
}

fn is_in_all(instance: &Value, views: &[&Value]) -> bool {
    views.iter().all(|view| has_data(instance, view))
}

/// Writes one member of a reply's `items`, with the views that the request selects for that set.
fn result_set_json<'a>(
    name: &str,
    found: impl IntoIterator<Item = &'a Value>,
    body: &Value,
    schema: &Schema,
) -> Result<String> {
    let views = views(&body["select"][name]["sources"], schema)?;
    Ok(format!("{}:{}", json!(name), to_json(found, &views)))
}

fn result_sets_reply(results: &[String], cursors: &Map<String, Value>) -> Reply {
    let items = results.join(",");
    Reply::ok(format!(
        r#"{{"items":{{{items}}},"nextCursor":{}}}"#,
        json!(cursors)
    ))
}

fn to_json<'a>(instances: impl IntoIterator<Item = &'a Value>, views: &[&Value]) -> String {
    let shown: Vec<Cow<'a, Value>> = instances
        .into_iter()
        .map(|instance| with_only_views(instance, views))
        .collect();
    // A JSON value can always be written.
    serde_json::to_string(&shown).unwrap_or_default()
}

/// Leaves out the properties of all other views. A tombstone is shown with no properties.
fn with_only_views<'a>(instance: &'a Value, views: &[&Value]) -> Cow<'a, Value> {
    let view_count: usize = members(&instance["properties"])
        .map(|(_, views_of_space)| members(views_of_space).count())
        .sum();
    if is_live(instance) && view_count == views.len() && is_in_all(instance, views) {
        return Cow::Borrowed(instance);
    }

    let mut shown = instance.clone();
    if let Some(fields) = shown.as_object_mut() {
        fields.remove("properties");
    }
    for view in views {
        if is_live(instance) && has_data(instance, view) {
            let properties = properties_in(instance, view).clone();
            shown["properties"][text(&view["space"])][view_key(view)] = properties;
        }
    }
    Cow::Owned(shown)
}
