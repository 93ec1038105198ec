//! Streams, and the routes under them.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use crate::filters::{compare, passes, property, verify};
use crate::{Refusal, Reply, Schema, items, limit, list, ok, require, text};

const MAX_ITEMS: usize = 1000;
const DAY_MS: i64 = 86_400_000;
/// Each with how many days back it can be filtered, which for a mutable stream has no end.
const TEMPLATES: [(&str, Option<i64>); 3] = [
    ("BasicArchive", Some(365)),
    ("BasicLiveData", None),
    ("ImmutableTestStream", Some(7)),
];

/// The streams, by id.
#[derive(Default)]
pub struct Streams {
    /// The time that a write gets.
    pub now_ms: i64,
    /// Raising it expires every cursor.
    pub epoch: u32,
    all: BTreeMap<String, Stream>,
}

#[derive(Default)]
struct Stream {
    template: &'static str,
    window_days: Option<i64>,
    /// As text, which takes far less memory.
    log: BTreeMap<u64, Stored>,
    /// By space and id.
    places: HashMap<String, Vec<u64>>,
    written: u64,
}

struct Stored {
    /// Without its properties.
    head: String,
    /// Empty in a tombstone.
    properties: String,
}

impl Stored {
    fn record(&self) -> Value {
        let mut record: Value = serde_json::from_str(&self.head).unwrap_or_default();
        if let Ok(properties) = serde_json::from_str(&self.properties) {
            record["properties"] = properties;
        }
        record
    }
}

impl Streams {
    /// Makes a stream from a template. Returns whether there is such a template.
    pub fn create(&mut self, name: &str, template: &str) -> bool {
        let found = TEMPLATES.into_iter().find(|own| own.0 == template);
        self.all.extend(found.map(|(template, window_days)| {
            (
                name.into(),
                Stream {
                    template,
                    window_days,
                    ..Stream::default()
                },
            )
        }));
        found.is_some()
    }

    /// A stream's records, in order.
    pub fn records(&self, name: &str) -> Vec<Value> {
        self.all
            .get(name)
            .into_iter()
            .flat_map(|own| own.log.values().map(Stored::record))
            .collect()
    }

    /// Leaves a tombstone in `live`.
    pub fn delete(&mut self, space: &str, name: &str) {
        let tombstone = json!({ "space": space, "externalId": name, "lastUpdatedTime": self.now_ms, "status": "deleted" });
        self.all.get_mut("live").into_iter().for_each(|own| {
            own.add(
                id(&tombstone),
                Stored {
                    head: tombstone.to_string(),
                    properties: String::new(),
                },
            )
        });
    }

    pub(crate) fn call(&mut self, path: &[&str], body: &Value, schema: &Schema) -> Reply {
        let [name, route @ ..] = path else {
            let item = &items(body, 1)?[0];
            let name = text(&item["externalId"]);
            require(
                name.starts_with(|c: char| c.is_ascii_lowercase())
                    && !name.contains(char::is_uppercase)
                    && !name.starts_with("cdf_"),
                "Invalid externalId",
            )?;
            if self.all.contains_key(name) {
                return Err((409, format!("Stream {name} already exists")));
            }
            require(
                self.create(name, text(&item["settings"]["template"]["name"])),
                "Unknown template",
            )?;
            return Ok((
                201,
                json!({ "items": [self.all[name].describe(name)] }).to_string(),
            ));
        };
        let stream = self
            .all
            .get_mut(*name)
            .ok_or((404, format!("Stream {name} not found")))?;
        match route {
            [] => ok(&stream.describe(name)),
            ["records", "upsert"] if !stream.is_mutable() => {
                Err((422, "The stream is immutable".into()))
            }
            ["records"] | ["records", "upsert"] => {
                stream.write(route.len() == 1, body, schema, self.now_ms)
            }
            ["records", "sync"] => {
                stream.sync(body, page_size(body, schema)?, self.epoch, self.now_ms)
            }
            ["records", "filter"] => stream.filter(body, page_size(body, schema)?, self.now_ms),
            _ => Err((404, "No such route".into())),
        }
    }
}

impl Stream {
    fn is_mutable(&self) -> bool {
        self.window_days.is_none()
    }

    fn describe(&self, name: &str) -> Value {
        let limits = json!({ "maxRecordsTotal": { "provisioned": 5_000_000 }, "maxGigaBytesTotal": { "provisioned": 15 }, "maxFilteringInterval": self.window_days.map(|days| format!("PT{}H", days * 24)) });
        json!({
            "externalId": name,
            "createdTime": 1,
            "createdFromTemplate": self.template,
            "type": if self.is_mutable() { "Mutable" } else { "Immutable" },
            "settings": { "lifecycle": { "retainedAfterSoftDelete": "PT1008H" }, "limits": limits },
        })
    }

    fn write(&mut self, is_ingest: bool, body: &Value, schema: &Schema, now_ms: i64) -> Reply {
        let (given, mut checked) = (items(body, MAX_ITEMS)?, None);
        for item in given {
            require(
                (1..=256).contains(&text(&item["externalId"]).chars().count())
                    && list(&item["sources"]).len() == 1,
                "Invalid items",
            )?;
            let place = (&item["space"], &item["sources"][0]["source"]);
            let container = match checked {
                Some((before, container)) if before == place => container,
                _ => {
                    let container = schema.source(place.1)?;
                    container
                        .get("properties")
                        .map_or(Ok(()), |_| schema.need_space(place.0))?;
                    require(
                        container["usedFor"] == "record",
                        "The container is not for records",
                    )
                    .map(|()| container)?
                }
            };
            checked = Some((place, container));
            Schema::verify(container, &item["sources"][0]["properties"])?;
        }
        let ids = HashSet::<String>::from_iter(given.iter().filter(|_| self.is_mutable()).map(id));
        if self.is_mutable()
            && (ids.len() < given.len()
                || is_ingest && ids.iter().any(|id| self.places.contains_key(id)))
        {
            return Err((
                if ids.len() < given.len() { 422 } else { 409 },
                "Duplicated ids".into(),
            ));
        }
        for item in given {
            let (own, json) = (&item["sources"][0], |value: &Value| {
                serde_json::to_string(value).unwrap_or_default()
            });
            let [space, name, home, container, values] = [
                &item["space"],
                &item["externalId"],
                &own["source"]["space"],
                &own["source"]["externalId"],
                &own["properties"],
            ]
            .map(json);
            let head = format!(
                r#"{{"space":{space},"externalId":{name},"createdTime":{now_ms},"lastUpdatedTime":{now_ms},"status":"created"}}"#
            );
            self.add(
                id(item),
                Stored {
                    head,
                    properties: format!("{{{home}:{{{container}:{values}}}}}"),
                },
            );
        }
        Ok((202, "{}".into()))
    }

    fn add(&mut self, id: String, record: Stored) {
        let (is_mutable, places) = (self.is_mutable(), self.places.entry(id).or_default());
        if places
            .iter()
            .any(|place| self.log[place].properties == record.properties)
        {
            return;
        }
        places
            .extract_if(.., |_| is_mutable)
            .for_each(|place| drop(self.log.remove(&place)));
        places.push(self.written);
        self.log.insert(self.written, record);
        self.written += 1;
    }

    fn sync(&self, body: &Value, size: usize, epoch: u32, now_ms: i64) -> Reply {
        let first = match (
            body["cursor"].as_str(),
            body["initializeCursor"]
                .as_str()
                .and_then(|ago| ago.strip_suffix("-ago")),
        ) {
            (Some(cursor), _) => cursor
                .strip_prefix(&format!("{epoch}:"))
                .and_then(|next| next.parse().ok())
                .ok_or((400, "Cursor has expired".to_owned()))?,
            (None, ago) => {
                let length = |(unit, ms)| Some(ago?.strip_suffix(unit)?.parse::<i64>().ok()? * ms);
                let length = [("d", DAY_MS), ("h", 3_600_000), ("m", 60_000), ("s", 1000)]
                    .into_iter()
                    .find_map(length)
                    .ok_or((400, "Invalid initializeCursor".to_owned()))?;
                self.log
                    .iter()
                    .find(|(_, own)| {
                        own.record()["lastUpdatedTime"].as_i64() >= Some(now_ms - length)
                    })
                    .map_or(self.written, |(place, _)| *place)
            }
        };
        let mut found = self
            .log
            .range(first..)
            .map(|(place, own)| (place, own.record()))
            .filter(|(_, own)| own["status"] == "deleted" || passes(&body["filter"], own));
        let (items, next) = (
            Vec::from_iter(found.by_ref().take(size).map(|(_, own)| own)),
            found.next().map(|(place, _)| *place),
        );
        ok(
            &json!({ "items": items, "nextCursor": format!("{epoch}:{}", next.unwrap_or(self.written)), "hasNext": next.is_some() }),
        )
    }

    fn filter(&self, body: &Value, size: usize, now_ms: i64) -> Reply {
        let since = body["lastUpdatedTime"]["gte"].as_i64();
        require(
            self.window_days
                .is_none_or(|days| since >= Some(now_ms - days * DAY_MS)),
            "lastUpdatedTime is needed, and must be within maxFilteringInterval",
        )?;
        let mut items = Vec::from_iter(self.log.values().rev().map(Stored::record).filter(|own| {
            own["lastUpdatedTime"].as_i64() >= since && passes(&body["filter"], own)
        }));
        for key in list(&body["sort"]).iter().rev() {
            items.sort_by(|a, b| {
                compare(property(a, &key["property"]), property(b, &key["property"]))
            });
        }
        items.truncate(size);
        ok(&json!({ "items": items }))
    }
}

fn id(item: &Value) -> String {
    format!("{}.{}", text(&item["space"]), text(&item["externalId"]))
}

/// A read that names a container in `sources` must do so in a `hasData` filter too.
fn page_size(body: &Value, schema: &Schema) -> Result<usize, Refusal> {
    require(
        verify(&body["filter"], 100, 10)? <= 100,
        "The filter is too large",
    )?;
    for named in list(&body["sources"]).iter().map(|own| &own["source"]) {
        schema.source(named)?;
        require(
            list(&body["filter"]["and"])
                .iter()
                .any(|part| part["hasData"][0] == *named),
            "The filter has no hasData",
        )?;
    }
    limit(&body["limit"], 10, MAX_ITEMS)
}
