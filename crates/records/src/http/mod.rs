//! The records protocol of Cognite Data Fusion.

mod api;
mod connection;
mod refusal;

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pub use api::Api;
pub use connection::{Connection, OAuth};
use plimsoll_contract::Record;
pub use refusal::Refusal;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::{Item, MAX_PAGE, Page, Records, RecordsError, Selection, Source, Start};

/// The server takes so many values in one list, and a tree of 100 nodes.
const LIST: usize = 100;
const MAX_VALUES: usize = 10 * LIST;
/// It takes 10 MB.
const BATCH_BYTES: usize = 8_000_000;

/// A client of a server. Make it, use it and drop it off the async threads.
///
/// A request that may succeed later is tried again, with growing waits or those that the server asks for.
pub struct HttpRecords {
    api: Api,
    /// Whether each stream is mutable.
    kinds: Mutex<HashMap<String, bool>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<T> {
    items: Vec<T>,
    next_cursor: Option<String>,
    has_next: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireItem {
    space: String,
    external_id: String,
    last_updated_time: i64,
    status: Option<String>,
    #[serde(default)]
    properties: HashMap<String, HashMap<String, Map<String, Value>>>,
}

impl HttpRecords {
    /// `url` is what comes before `/streams`, such as `https://api.cognitedata.com/api/v1/projects/plant`.
    ///
    /// # Errors
    /// If it is no HTTP URL, or the token cannot be a header.
    pub fn new(url: &str, token: Option<&str>) -> Result<Self, RecordsError> {
        Api::new(&Connection::new(url, token, None)?).map(Self::through)
    }

    /// One that uses this client, with its credentials.
    pub fn through(api: Api) -> Self {
        Self {
            api,
            kinds: Mutex::default(),
        }
    }

    /// As [`Connection::with_first_wait`].
    pub fn with_first_wait(mut self, wait: Duration) -> Self {
        self.api.connection.first_wait = wait;
        self
    }

    /// A write is not whole, so only those that were not stored go again.
    fn send(
        &self,
        target: &Source,
        is_mutable: bool,
        mut batch: Vec<(&Record, String)>,
    ) -> Result<(), RecordsError> {
        let (path, mut tries) = (["streams", &target.stream, "records", "upsert"], 0);
        while !batch.is_empty() {
            let body = format!(
                r#"{{"items":[{}]}}"#,
                Vec::from_iter(batch.iter().map(|own| own.1.as_str())).join(",")
            );
            let Err(refusal) = self.api.call(
                &path[..3 + usize::from(is_mutable)],
                &[],
                Some(&body),
                |bytes| serde_json::from_slice::<IgnoredAny>(bytes),
            ) else {
                break;
            };
            let stored = refusal.partial().iter().filter(|own| own["code"] == 202);
            let stored = HashSet::<_>::from_iter(
                stored.map(|own| (own["space"].as_str(), own["externalId"].as_str())),
            );
            batch.retain(|(own, _)| !stored.contains(&(Some(&own.space), Some(&own.external_id))));
            tries = if stored.is_empty() { tries + 1 } else { 1 };
            if tries > api::RETRIES
                || refusal.partial().is_empty() && !(refusal.status == 409 && is_mutable)
            {
                return Err(refusal.about(target, None));
            }
            self.api.pause(&refusal, tries);
        }
        Ok(())
    }

    fn is_mutable(&self, target: &Source) -> Result<bool, RecordsError> {
        let mut kinds = self.kinds.lock().unwrap_or_else(PoisonError::into_inner);
        if !kinds.contains_key(&target.stream) {
            let stream = self
                .api
                .get(&["streams", &target.stream], &[])
                .map_err(|refusal| refusal.about(target, None))?;
            kinds.insert(target.stream.clone(), stream["type"] == "Mutable");
        }
        Ok(kinds[&target.stream])
    }

    /// A query that is too slow is asked again for a smaller page.
    fn read(
        &self,
        source: &Source,
        verb: &str,
        mut body: Value,
        since_ms: Option<i64>,
    ) -> Result<Reply<Item>, RecordsError> {
        let reply = loop {
            let limit = body["limit"].as_u64().unwrap_or(1);
            match self
                .api
                .post(&["streams", &source.stream, "records", verb], &body)
            {
                Err(refusal) if refusal.status == 408 && limit > 1 => {
                    body["limit"] = limit.div_ceil(2).into()
                }
                reply => break reply.map_err(|refusal| refusal.about(source, since_ms))?,
            }
        };
        let reply = Reply::deserialize(reply).map_err(|error| {
            RecordsError::Refused(format!(
                "the server's reply is not a page of records ({error}); check the `url`"
            ))
        })?;
        let item = |mut wire: WireItem| {
            let mut record = Record::default();
            record.properties = wire
                .properties
                .remove(&source.space)
                .and_then(|mut own| own.remove(&source.container))
                .unwrap_or_default();
            (
                record.stream,
                record.container,
                record.space,
                record.external_id,
            ) = (
                source.stream.clone(),
                source.container.clone(),
                wire.space,
                wire.external_id,
            );
            Item {
                record,
                updated_ms: wire.last_updated_time,
                is_deleted: wire.status.as_deref() == Some("deleted"),
            }
        };
        Ok(Reply {
            items: reply.items.into_iter().map(item).collect(),
            next_cursor: reply.next_cursor,
            has_next: reply.has_next,
        })
    }
}

fn container(source: &Source) -> Value {
    json!({ "type": "container", "space": source.space, "externalId": source.container })
}

fn request(
    Selection { source, filter }: &Selection,
    more: Option<Value>,
    limit: u32,
) -> Result<Value, RecordsError> {
    let mut all = vec![json!({ "hasData": [container(source)] })];
    for (property, values) in filter.conditions() {
        if values.len() > MAX_VALUES {
            return Err(RecordsError::Refused(format!(
                "a filter takes at most {MAX_VALUES} values of `{property}`; split the listener"
            )));
        }
        let mut lists = Vec::from_iter(values.chunks(LIST).map(|values| json!({ "in": { "property": [source.space, source.container, property], "values": values } })));
        all.push(if lists.len() == 1 {
            lists.remove(0)
        } else {
            json!({ "or": lists })
        });
    }
    all.extend(more);
    Ok(
        json!({ "filter": { "and": all }, "sources": [{ "source": container(source), "properties": ["*"] }], "limit": limit.clamp(1, MAX_PAGE) }),
    )
}

/// What filtered records are sorted by. The server has no pages for them, so a page starts after the last one's values.
const ORDER: [&str; 3] = ["lastUpdatedTime", "space", "externalId"];

fn following(last: &[Value; 3]) -> Value {
    let alternatives = (0..ORDER.len()).map(|at| {
        let equal = (0..at).map(|before| json!({ "equals": { "property": [ORDER[before]], "value": last[before] } }));
        json!({ "and": Vec::from_iter(equal.chain([json!({ "range": { "property": [ORDER[at]], "gt": last[at] } })])) })
    });
    json!({ "or": Vec::from_iter(alternatives) })
}

impl Records for HttpRecords {
    fn write(&self, target: &Source, records: &[Record]) -> Result<(), RecordsError> {
        let (is_mutable, mut ids) = (
            !records.is_empty() && self.is_mutable(target)?,
            HashSet::new(),
        );
        let latest = Vec::from_iter(
            records
                .iter()
                .rev()
                .filter(|record| ids.insert((&record.space, &record.external_id))),
        );
        let source = container(target).to_string();
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for record in latest.into_iter().rev() {
            let (space, id) = (
                Value::from(record.space.as_str()),
                Value::from(record.external_id.as_str()),
            );
            let properties = serde_json::to_string(&record.properties)
                .map_err(|error| RecordsError::Refused(error.to_string()))?;
            let item = format!(
                r#"{{"space":{space},"externalId":{id},"sources":[{{"source":{source},"properties":{properties}}}]}}"#
            );
            if batch.len() == MAX_PAGE as usize || bytes + item.len() > BATCH_BYTES {
                self.send(target, is_mutable, std::mem::take(&mut batch))?;
                bytes = 0;
            }
            bytes += item.len();
            batch.push((record, item));
        }
        self.send(target, is_mutable, batch)
    }

    fn sync(&self, selection: &Selection, start: &Start, limit: u32) -> Result<Page, RecordsError> {
        let mut body = request(selection, None, limit)?;
        match start {
            Start::Ago(ago) => body["initializeCursor"] = ago.to_string().into(),
            Start::Cursor(cursor) => body["cursor"] = cursor.as_str().into(),
        }
        match self.read(&selection.source, "sync", body, None)? {
            Reply {
                items,
                next_cursor: Some(cursor),
                has_next: Some(has_next),
            } => Ok(Page::new(items, cursor, has_next)),
            _ => Err(RecordsError::Refused(
                "the server's reply lacks `nextCursor` or `hasNext`; check the `url`".into(),
            )),
        }
    }

    fn filter(
        &self,
        selection: &Selection,
        since_ms: i64,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Page, RecordsError> {
        let last = after
            .filter(|cursor| !cursor.is_empty())
            .map(serde_json::from_str::<[Value; 3]>)
            .transpose();
        let last = last.map_err(|error| RecordsError::CursorExpired(error.to_string()))?;
        let mut body = request(selection, last.as_ref().map(following), limit)?;
        body["lastUpdatedTime"] =
            json!({ "gte": last.and_then(|last| last[0].as_i64()).unwrap_or(since_ms) });
        body["sort"] = ORDER
            .iter()
            .map(|property| json!({ "property": [property], "direction": "ascending" }))
            .collect();
        let Reply { items, .. } = self.read(&selection.source, "filter", body, Some(since_ms))?;
        let cursor = items.last().map(|item| {
            json!([item.updated_ms, item.record.space, item.record.external_id]).to_string()
        });
        // A short page may have been cut for its size, so only an empty one is the end.
        let has_next = cursor.is_some();
        Ok(Page::new(
            items,
            cursor.unwrap_or_else(|| after.unwrap_or_default().into()),
            has_next,
        ))
    }
}
