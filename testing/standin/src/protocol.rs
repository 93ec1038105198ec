//! Replies, errors, and the checks of a request's JSON that every route shares.

use serde_json::Value;

/// The most characters that an external id may have.
const MAX_ID_LENGTH: usize = 256;

pub(crate) type Result<T> = std::result::Result<T, ApiError>;

/// An answer to a request.
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) json: String,
}

impl Reply {
    pub(crate) fn new(status: u16, json: impl ToString) -> Self {
        Self {
            status,
            json: json.to_string(),
        }
    }

    pub(crate) fn ok(json: impl ToString) -> Self {
        Self::new(200, json)
    }
}

/// A refusal of a request.
pub(crate) struct ApiError {
    pub(crate) status: u16,
    pub(crate) message: String,
}

impl ApiError {
    pub(crate) fn new(status: u16, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(400, message)
    }

    pub(crate) fn not_found(name: &str) -> Self {
        Self::new(404, format!("{name} not found"))
    }

    pub(crate) fn no_route() -> Self {
        Self::new(404, "No such route")
    }

    pub(crate) fn invalid_cursor() -> Self {
        Self::bad_request("Invalid cursor")
    }
}

/// Refuses the request as bad, unless the condition holds.
pub(crate) fn require(condition: bool, message: impl ToString) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(ApiError::bad_request(message))
    }
}

/// Returns a JSON string. Any other value counts as empty.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the items of a JSON array. Any other value has none.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the members of a JSON object. Any other value has none.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Returns a body's `items`, of which there must be from one to `max`.
pub(crate) fn items(body: &Value, max: usize) -> Result<&[Value]> {
    let items = list(&body["items"]);
    let is_allowed = (1..=max).contains(&items.len());
    require(
        is_allowed,
        format!("items: size must be between 1 and {max}"),
    )?;
    Ok(items)
}

/// Reads the size of a page, which must be from one to `max`.
pub(crate) fn limit(given: &Value, default: usize, max: usize) -> Result<usize> {
    let limit = if given.is_null() {
        default
    } else {
        given.as_u64().unwrap_or(0) as usize
    };
    require(
        (1..=max).contains(&limit),
        format!("limit: must be between 1 and {max}"),
    )?;
    Ok(limit)
}

pub(crate) fn has_valid_external_id(item: &Value) -> bool {
    (1..=MAX_ID_LENGTH).contains(&text(&item["externalId"]).chars().count())
}

/// Returns the key under which an instance keeps a view's properties, within the view's space.
pub(crate) fn view_key(view: &Value) -> String {
    format!("{}/{}", text(&view["externalId"]), text(&view["version"]))
}
