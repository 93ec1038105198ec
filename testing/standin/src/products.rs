//! Data products and rule sets. The routes can only read them.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::protocol::{ApiError, Reply, Result, limit};

/// CDF may give fewer items than a request's limit, so the stand-in always does.
const MAX_PAGE_SIZE: usize = 2;

/// The published versions of every data product and rule set.
#[derive(Default)]
pub struct Products {
    /// Keyed by `dataproducts` or `rulesets`, and then the id.
    versions: BTreeMap<(String, String), Vec<Value>>,
}

impl Products {
    /// Adds a version. `kind` is `dataproducts` or `rulesets`.
    pub fn publish(&mut self, kind: &str, id: &str, version: Value) {
        self.versions
            .entry((kind.into(), id.into()))
            .or_default()
            .push(version);
    }

    pub(crate) fn route(&self, path: &[&str], query: &str) -> Result<Reply> {
        let query = serde_urlencoded::from_str(query).map_err(|_| ApiError::invalid_cursor())?;
        match *path {
            [kind] => {
                let of_kind = self.versions.keys().filter(|(found, _)| found == kind);
                let summaries: Vec<Value> = of_kind.map(|(_, id)| summary(id)).collect();
                page(&summaries, &query, 100)
            }
            [kind, id] => {
                self.versions_of(kind, id)?;
                Ok(Reply::ok(summary(id)))
            }
            [kind, id, "versions"] => page(self.versions_of(kind, id)?, &query, 10),
            [kind, id, "versions", name] => {
                let mut versions = self.versions_of(kind, id)?.iter();
                let version = versions.find(|version| version["version"] == name);
                version
                    .map(Reply::ok)
                    .ok_or_else(|| ApiError::not_found(name))
            }
            _ => Err(ApiError::no_route()),
        }
    }

    fn versions_of(&self, kind: &str, id: &str) -> Result<&Vec<Value>> {
        let versions = self.versions.get(&(kind.into(), id.into()));
        versions.ok_or_else(|| ApiError::not_found(id))
    }
}

fn summary(id: &str) -> Value {
    json!({ "externalId": id, "name": id })
}

fn page(all: &[Value], query: &HashMap<String, usize>, max_limit: usize) -> Result<Reply> {
    let start = query.get("cursor").copied().unwrap_or(0);
    let size = limit(&json!(query.get("limit")), 10, max_limit)?.min(MAX_PAGE_SIZE);
    let items: Vec<&Value> = all.iter().skip(start).take(size).collect();
    let end = start + size;
    let next_cursor = (end < all.len()).then(|| end.to_string());
    Ok(Reply::ok(
        json!({ "items": items, "nextCursor": next_cursor }),
    ))
}
