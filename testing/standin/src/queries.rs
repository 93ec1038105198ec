//! The ways to read instances.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::{Map, Value, json};

use crate::filters::{data, passes, verify};
use crate::instances::key;
use crate::{Instances, Refusal, Reply, Schema, items, limit, list, ok, require, text};

fn is_live(item: &Value) -> bool {
    item["deletedTime"].is_null()
}

fn sources<'a>(given: &'a Value, schema: &Schema) -> Result<Vec<&'a Value>, Refusal> {
    require(list(given).len() <= 10, "sources: at most 10")?;
    list(given)
        .iter()
        .map(|own| schema.source(&own["source"]).map(|_| &own["source"]))
        .collect()
}

fn filter(given: &Value) -> Result<&Value, Refusal> {
    verify(given, 1000, 10).map(|_| given)
}

/// As JSON, with only the properties of these views. A tombstone has none.
fn shown<'a>(found: impl IntoIterator<Item = &'a Value>, views: &[&Value]) -> String {
    let show = |item: &'a Value| {
        let count: usize = item["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::values)
            .filter_map(Value::as_object)
            .map(Map::len)
            .sum();
        if is_live(item)
            && count == views.len()
            && views.iter().all(|view| data(item, view).is_object())
        {
            return Cow::Borrowed(item);
        }
        let mut own = item.clone();
        own.as_object_mut().and_then(|own| own.remove("properties"));
        for view in views
            .iter()
            .filter(|view| is_live(item) && data(item, view).is_object())
        {
            own["properties"][text(&view["space"])]
                [format!("{}/{}", text(&view["externalId"]), text(&view["version"]))] =
                data(item, view).clone();
        }
        Cow::Owned(own)
    };
    serde_json::to_string(&Vec::from_iter(found.into_iter().map(show))).unwrap_or_default()
}

fn sets(items: &[String], cursors: &Map<String, Value>) -> Reply {
    Ok((
        200,
        format!(
            r#"{{"items":{{{}}},"nextCursor":{}}}"#,
            items.join(","),
            json!(cursors)
        ),
    ))
}

impl Instances {
    fn page_size(&self, given: &Value, usual: usize, most: usize) -> Result<usize, Refusal> {
        let size = limit(given, usual, most)?;
        if self.slow_above.is_some_and(|most| size > most) {
            Err((
                408,
                "Graph query timed out. Reduce load or contention".into(),
            ))
        } else {
            Ok(size)
        }
    }

    /// The live ones of a kind, in order, after one.
    fn each<'a>(
        &'a self,
        kind: &'a str,
        filter: &'a Value,
        after: Option<[String; 3]>,
    ) -> impl Iterator<Item = &'a Value> {
        let start = after.unwrap_or([kind.into(), String::new(), String::new()]);
        let places = self
            .places
            .range((Bound::Excluded(start), Bound::Unbounded))
            .take_while(move |(key, _)| key[0] == kind);
        places
            .map(|(_, place)| &self.log[place])
            .filter(|item| is_live(item) && passes(filter, item))
    }

    pub(crate) fn list(&self, body: &Value, schema: &Schema) -> Reply {
        let (views, size) = (
            sources(&body["sources"], schema)?,
            self.page_size(&body["limit"], 1000, 1000)?,
        );
        let after = body["cursor"]
            .as_str()
            .map(serde_json::from_str)
            .transpose()
            .map_err(|_| (400, "Invalid cursor".to_owned()))?;
        let found = self.each(
            body["instanceType"].as_str().unwrap_or("node"),
            filter(&body["filter"])?,
            after,
        );
        let found = Vec::from_iter(
            found
                .filter(|item| views.iter().all(|view| data(item, view).is_object()))
                .take(size),
        );
        let next = found
            .get(size - 1)
            .map(|last| format!(r#","nextCursor":{}"#, json!(json!(key(last)).to_string())));
        Ok((
            200,
            format!(
                r#"{{"items":{}{}}}"#,
                shown(found, &views),
                next.unwrap_or_default()
            ),
        ))
    }

    pub(crate) fn by_ids(&self, body: &Value, schema: &Schema) -> Reply {
        let views = sources(&body["sources"], schema)?;
        let found = items(body, 1000)?
            .iter()
            .filter_map(|id| self.live(id))
            .filter(|item| views.iter().all(|view| data(item, view).is_object()));
        Ok((200, format!(r#"{{"items":{}}}"#, shown(found, &views))))
    }

    /// A cursor is its epoch, how far it has come, the last write before its first call, and whether it is in its backfill.
    pub(crate) fn sync(&self, body: &Value, schema: &Schema) -> Reply {
        let (mut all, mut cursors) = (Vec::new(), Map::new());
        for (name, set) in body["with"].as_object().into_iter().flatten() {
            let (kind, size) = (
                if set["edges"].is_null() {
                    "node"
                } else {
                    "edge"
                },
                self.page_size(&set["limit"], 100, 2000)?,
            );
            let (own, mode) = (
                &set[format!("{kind}s")],
                set["mode"].as_str().unwrap_or("onePhase"),
            );
            require(
                own.is_object()
                    && own["limit"].is_null()
                    && own["mode"].is_null()
                    && ["onePhase", "twoPhase", "noBackfill"].contains(&mode),
                "Invalid result set",
            )?;
            let first = (
                self.epoch,
                if mode == "noBackfill" {
                    self.written
                } else {
                    0
                },
                self.written,
                mode == "twoPhase",
            );
            let cursor = body["cursors"][name]
                .as_str()
                .map_or(Ok(first), serde_json::from_str);
            let (epoch, after, start, is_backfill): (u32, u64, u64, bool) =
                cursor.map_err(|_| (400, "Invalid cursor".to_owned()))?;
            require(
                epoch == self.epoch || body["allowExpiredCursorsAndAcceptMissedDeletes"] == true,
                "Cursor has expired",
            )?;
            let (filter, end) = (
                filter(&own["filter"])?,
                if is_backfill { start } else { self.written },
            );
            let log = self
                .log
                .range(after + 1..)
                .take_while(|(place, _)| **place <= end);
            let found = Vec::from_iter(
                log.filter(|(place, item)| {
                    item["instanceType"] == kind
                        && (**place > start || is_live(item))
                        && passes(filter, item)
                })
                .take(size),
            );
            let next = found
                .get(size - 1)
                .map_or((end, false), |(place, _)| (**place, is_backfill));
            cursors.insert(
                name.clone(),
                json!([self.epoch, next.0, start, next.1])
                    .to_string()
                    .into(),
            );
            all.push(format!(
                "{}:{}",
                json!(name),
                shown(
                    found.into_iter().map(|own| own.1),
                    &sources(&body["select"][name]["sources"], schema)?
                )
            ));
        }
        sets(&all, &cursors)
    }

    /// Only sets of nodes, and the edges at them.
    pub(crate) fn query(&self, body: &Value, schema: &Schema) -> Reply {
        let mut all = Vec::new();
        for (name, set) in body["with"].as_object().into_iter().flatten() {
            let (kind, size) = (
                if set["edges"].is_null() {
                    "node"
                } else {
                    "edge"
                },
                self.page_size(&set["limit"], 100, 10_000)?,
            );
            let own = &set[format!("{kind}s")];
            let from = own["from"].as_str().map(|from| {
                Vec::from_iter(self.each("node", &body["with"][from]["nodes"]["filter"], None))
            });
            require(
                from.is_none() || kind == "edge",
                "The stand-in cannot go on from a set of nodes to another",
            )?;
            let end = if own["direction"] == "inwards" {
                "endNode"
            } else {
                "startNode"
            };
            let is_at = |edge: &&Value| {
                from.as_ref().is_none_or(|nodes| {
                    nodes.iter().any(|node| {
                        ["space", "externalId"]
                            .iter()
                            .all(|name| node[name] == edge[end][name])
                    })
                })
            };
            let found = self
                .each(kind, filter(&own["filter"])?, None)
                .filter(is_at)
                .take(size);
            all.push(format!(
                "{}:{}",
                json!(name),
                shown(found, &sources(&body["select"][name]["sources"], schema)?)
            ));
        }
        sets(&all, &Map::new())
    }

    /// Only counts by one property. The groups are in the order of their values, and not of their sizes.
    pub(crate) fn aggregate(&self, body: &Value, schema: &Schema) -> Reply {
        let ([name], kind) = (
            list(&body["groupBy"]),
            body["instanceType"].as_str().unwrap_or("node"),
        ) else {
            return Err((400, "The stand-in groups by one property".into()));
        };
        let (size, mut groups) = (
            schema
                .source(&body["view"])
                .and(limit(&body["limit"], 100, 1000))?,
            BTreeMap::new(),
        );
        for value in self
            .each(kind, filter(&body["filter"])?, None)
            .filter_map(|item| data(item, &body["view"]).get(text(name)))
        {
            groups.entry(value.to_string()).or_insert((value, 0)).1 += 1;
        }
        let group = |(value, count)| json!({ "instanceType": kind, "group": { text(name): value }, "aggregates": [{ "aggregate": "count", "property": "externalId", "value": count }] });
        ok(&json!({ "items": Vec::from_iter(groups.into_values().take(size).map(group)) }))
    }
}
