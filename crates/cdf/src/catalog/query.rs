//! The requests that read definitions from Cognite Data Fusion (CDF). The catalog caches their
//! answers in a file.

use plimsoll_contract::JobError;
use plimsoll_records::Api;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::view::ViewId;

/// CDF has at most 100 data products of 10 versions each, so a list with more pages than this is
/// taken to be endless.
const MAX_PAGES: usize = 1000;
const PRODUCTS_PER_PAGE: &str = "100";
const VERSIONS_PER_PAGE: &str = "10";

/// Something to ask CDF. Its JSON is the key of the answer in the cache file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Query {
    /// The definition of a view.
    View(ViewId),
    /// Every version of the view with this space and external id.
    Versions(String, String),
    /// The rules of the rule set with this id and version.
    Rules(String, String),
    /// Every version of the data product with this id.
    Product(String),
    /// The ids of all data products.
    Products,
}

impl Query {
    /// Asks CDF. The answer is null for something that does not exist.
    pub(crate) fn fetch(&self, api: &Api) -> Result<Value, JobError> {
        match self {
            Self::View(id) => Ok(fetch_views(api, &json!(id))?[0].clone()),
            Self::Versions(space, id) => {
                fetch_views(api, &json!({ "space": space, "externalId": id }))
            }
            Self::Rules(id, version) => {
                let rule_set = get_or_null(api, &["rulesets", id, "versions", version], &[])?;
                Ok(rule_set["rules"].clone())
            }
            Self::Product(id) => {
                let versions = list(api, &["dataproducts", id, "versions"], VERSIONS_PER_PAGE)?;
                Ok(json!(versions))
            }
            Self::Products => {
                let Some(products) = list(api, &["dataproducts"], PRODUCTS_PER_PAGE)? else {
                    return Err(JobError::permanent(
                        "CDF has no API for data products in this project",
                    ));
                };
                let ids = products.iter().map(|product| product["externalId"].clone());
                Ok(ids.collect())
            }
        }
    }
}

/// Returns the list of the views that match `id`. Without a version, all versions match.
fn fetch_views(api: &Api, id: &Value) -> Result<Value, JobError> {
    let body = json!({ "items": [id] }).to_string();
    let reply = api.call(
        &["models", "views", "byids"],
        &[("includeInheritedProperties", "true")],
        Some(&body),
        |bytes| serde_json::from_slice::<Value>(bytes),
    );
    match reply {
        Ok(reply) => Ok(reply["items"].clone()),
        // The id comes from an IRI in the shapes, which may only look like that of a view.
        Err(error) if error.status() == 400 && id["version"].is_null() => Ok(json!([])),
        Err(error) => Err(error.into()),
    }
}

/// Returns the items of all pages of a list, or `None` if there is no such list.
fn list(api: &Api, path: &[&str], page_size: &str) -> Result<Option<Vec<Value>>, JobError> {
    let mut items = Vec::new();
    let mut cursor: Option<String> = None;
    for _ in 0..MAX_PAGES {
        let mut parameters = vec![("limit", page_size)];
        if let Some(cursor) = &cursor {
            parameters.push(("cursor", cursor));
        }
        let mut page = get_or_null(api, path, &parameters)?;
        let Some(page_items) = page.get_mut("items").and_then(Value::as_array_mut) else {
            return Ok(None);
        };
        items.append(page_items);

        cursor = page["nextCursor"].as_str().map(String::from);
        if cursor.is_none() {
            return Ok(Some(items));
        }
    }
    let path = path.join("/");
    Err(JobError::temporary(format!(
        "CDF's list of {path} does not end"
    )))
}

fn get_or_null(api: &Api, path: &[&str], parameters: &[(&str, &str)]) -> Result<Value, JobError> {
    match api.get(path, parameters) {
        Err(error) if error.status() == 404 => Ok(Value::Null),
        reply => Ok(reply?),
    }
}
