//! Data products and rule sets, which can only be read.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::{Reply, limit, ok};

/// The versions of each, by `dataproducts` or `rulesets` and its id.
#[derive(Default)]
pub struct Products(BTreeMap<[String; 2], Vec<Value>>);

impl Products {
    /// Adds a version to one of `dataproducts` or `rulesets`.
    pub fn publish(&mut self, kind: &str, id: &str, version: Value) {
        self.0
            .entry([kind, id].map(String::from))
            .or_default()
            .push(version);
    }

    pub(crate) fn call(&self, path: &[&str], query: &str) -> Reply {
        let query: HashMap<String, usize> =
            serde_urlencoded::from_str(query).map_err(|_| (400, "Invalid cursor".to_owned()))?;
        let versions = |kind: &str, id: &str| {
            self.0
                .get(&[kind, id].map(String::from))
                .ok_or((404, format!("{id} not found")))
        };
        // A page may be shorter than its limit.
        let page = |all: &[Value], most| {
            let (start, size) = (
                query.get("cursor").copied().unwrap_or(0),
                limit(&json!(query.get("limit")), 10, most)?.min(2),
            );
            ok(
                &json!({ "items": Vec::from_iter(all.iter().skip(start).take(size)), "nextCursor": (start + size < all.len()).then(|| (start + size).to_string()) }),
            )
        };
        match *path {
            [kind] => page(
                &Vec::from_iter(
                    self.0
                        .keys()
                        .filter(|own| own[0] == kind)
                        .map(|own| json!({ "externalId": own[1], "name": own[1] })),
                ),
                100,
            ),
            [kind, id] => {
                versions(kind, id).and_then(|_| ok(&json!({ "externalId": id, "name": id })))
            }
            [kind, id, "versions"] => page(versions(kind, id)?, 10),
            [kind, id, "versions", version] => ok(versions(kind, id)?
                .iter()
                .find(|own| own["version"] == version)
                .ok_or((404, format!("{version} not found")))?),
            _ => Err((404, "No such route".into())),
        }
    }
}
