//! Streams, and the routes under them.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use crate::Refusal;
use crate::filters::{compare, list, passes, property, verify};

const MAX_ITEMS: usize = 1000;
const DAY_MS: i64 = 86_400_000;
/// How far back an immutable stream can be filtered.
const WINDOW_MS: i64 = 7 * DAY_MS;
const CONTAINERS: [&str; 2] = ["RuleEngineResult", "DataQualityValidationRecord"];

/// The stream `live` is mutable, and `archive` is not. The containers of data quality exist, in `dataQuality`.
#[derive(Default)]
pub struct Streams {
    /// The time that a write gets.
    pub now_ms: i64,
    /// Raising it expires every cursor.
    pub epoch: u32,
    all: [Stream; 2],
}

#[derive(Default)]
struct Stream {
    log: BTreeMap<u64, Value>,
    /// By space and id.
    places: HashMap<String, Vec<u64>>,
    written: u64,
}

impl Streams {
    /// The records of `live`, or else of `archive`, in order.
    pub fn records(&self, name: &str) -> Vec<Value> {
        self.all[usize::from(name == "live")].log.values().cloned().collect()
    }

    /// Leaves a tombstone in `live`.
    pub fn delete(&mut self, space: &str, id: &str) {
        self.all[1].add(
            json!({ "space": space, "externalId": id, "lastUpdatedTime": self.now_ms, "status": "deleted" }),
            true,
        );
    }

    pub(crate) fn call(&mut self, path: &str, body: &Value) -> Result<Value, Refusal> {
        let (name, route) = path.split_once('/').unwrap_or((path, ""));
        let is_mutable = name == "live";
        match route {
            _ if !is_mutable && name != "archive" => Err((404, format!("Stream {name} not found"))),
            "" => Ok(json!({ "externalId": name, "type": if is_mutable { "Mutable" } else { "Immutable" } })),
            "records/upsert" if !is_mutable => Err((422, "The stream is immutable".into())),
            "records" | "records/upsert" => self.write(is_mutable, route == "records", list(&body["items"])),
            "records/sync" => self.sync(is_mutable, body, limit(body)?),
            "records/filter" => self.filter(is_mutable, body, limit(body)?),
            _ => Err((404, "No such route".into())),
        }
    }

    fn write(&mut self, is_mutable: bool, is_ingest: bool, items: &[Value]) -> Result<Value, Refusal> {
        let (stream, ids) =
            (&mut self.all[usize::from(is_mutable)], HashSet::<String>::from_iter(items.iter().map(id)));
        if !(1..=MAX_ITEMS).contains(&items.len())
            || items.iter().any(|item| {
                item["externalId"].as_str().is_none_or(|id| !(1..=256).contains(&id.chars().count()))
            })
        {
            return Err((400, "Invalid items".into()));
        }
        if is_mutable
            && (ids.len() < items.len() || is_ingest && ids.iter().any(|id| stream.places.contains_key(id)))
        {
            return Err((if ids.len() < items.len() { 422 } else { 409 }, "Duplicated ids".into()));
        }
        for item in items {
            let name = container(&item["sources"][0]["source"])?;
            let properties = json!({ "dataQuality": { name: item["sources"][0]["properties"] } });
            stream.add(json!({ "space": item["space"], "externalId": item["externalId"], "lastUpdatedTime": self.now_ms, "status": "created", "properties": properties }), is_mutable);
        }
        Ok(json!({}))
    }

    fn sync(&self, is_mutable: bool, body: &Value, limit: usize) -> Result<Value, Refusal> {
        let stream = &self.all[usize::from(is_mutable)];
        let first = match (
            body["cursor"].as_str(),
            body["initializeCursor"].as_str().and_then(|ago| ago.strip_suffix("-ago")),
        ) {
            (Some(cursor), _) => cursor
                .strip_prefix(&format!("{}:", self.epoch))
                .and_then(|next| next.parse().ok())
                .ok_or((400, "Cursor has expired".to_owned()))?,
            (None, ago) => {
                let length = |(unit, ms)| Some(ago?.strip_suffix(unit)?.parse::<i64>().ok()? * ms);
                let length = [("d", DAY_MS), ("h", 3_600_000), ("m", 60_000), ("s", 1000)]
                    .into_iter()
                    .find_map(length)
                    .ok_or((400, "Invalid initializeCursor".to_owned()))?;
                stream
                    .log
                    .iter()
                    .find(|(_, own)| own["lastUpdatedTime"].as_i64() >= Some(self.now_ms - length))
                    .map_or(stream.written, |(place, _)| *place)
            }
        };
        let mut found = stream
            .log
            .range(first..)
            .filter(|(_, own)| own["status"] == "deleted" || passes(&body["filter"], own));
        let (items, next) = (
            Vec::from_iter(found.by_ref().take(limit).map(|(_, own)| own)),
            found.next().map(|(place, _)| *place),
        );
        Ok(
            json!({ "items": items, "nextCursor": format!("{}:{}", self.epoch, next.unwrap_or(stream.written)), "hasNext": next.is_some() }),
        )
    }

    fn filter(&self, is_mutable: bool, body: &Value, limit: usize) -> Result<Value, Refusal> {
        let since = body["lastUpdatedTime"]["gte"].as_i64();
        if since.is_none() || !is_mutable && since < Some(self.now_ms - WINDOW_MS) {
            return Err((400, "lastUpdatedTime is needed, and must be within maxFilteringInterval".into()));
        }
        let all = self.all[usize::from(is_mutable)].log.values().rev();
        let mut items = Vec::from_iter(
            all.filter(|own| own["lastUpdatedTime"].as_i64() >= since && passes(&body["filter"], own)),
        );
        for key in list(&body["sort"]).iter().rev() {
            items.sort_by(|a, b| compare(property(a, &key["property"]), property(b, &key["property"])));
        }
        items.truncate(limit);
        Ok(json!({ "items": items }))
    }
}

impl Stream {
    fn add(&mut self, record: Value, is_mutable: bool) {
        let places = self.places.entry(id(&record)).or_default();
        if places.iter().any(|place| self.log[place]["properties"] == record["properties"]) {
            return;
        }
        places.extract_if(.., |_| is_mutable).for_each(|place| drop(self.log.remove(&place)));
        places.push(self.written);
        self.log.insert(self.written, record);
        self.written += 1;
    }
}

fn id(item: &Value) -> String {
    format!("{}.{}", item["space"], item["externalId"])
}

fn container(source: &Value) -> Result<&str, Refusal> {
    let name = source["externalId"].as_str().filter(|name| {
        CONTAINERS.contains(name) && source["space"] == "dataQuality" && source["type"] == "container"
    });
    name.ok_or_else(|| (400, format!("Container {source} does not exist")))
}

/// A read must name its container in `sources` and in a `hasData` filter.
fn limit(body: &Value) -> Result<usize, Refusal> {
    let named = &body["sources"][0]["source"];
    container(named).and_then(|_| verify(&body["filter"]))?;
    let limit = body["limit"].as_u64().map_or(10, |limit| limit as usize);
    let is_sound = (1..=MAX_ITEMS).contains(&limit)
        && list(&body["filter"]["and"]).iter().any(|part| part["hasData"][0] == *named);
    is_sound.then_some(limit).ok_or((400, "Invalid limit, or no hasData".into()))
}
