//! Stand-ins that describe other crates' types in the OpenAPI document.
//!
//! A field names one with `#[schemars(with = "...")]`. No value of these types is ever made.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// Stands for a `Timestamp`, which is written as an RFC 3339 string.
pub(crate) struct Time;

impl JsonSchema for Time {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}

/// A range of time.
#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub(crate) struct Span {
    /// The start of the range, which is included.
    from: Time,
    /// The end of the range, which is not included.
    to: Time,
}
