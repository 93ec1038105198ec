//! The query parameters and bodies that several routes share.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// The query or the body of a route that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Empty {}

/// The query of a route that has pages, and no filters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paging {
    /// The `next` of the previous page.
    pub(crate) cursor: Option<String>,
    #[serde(default)]
    pub(crate) limit: PageSize,
}

/// The largest number of items in a page: at least 1, and at most [`PageSize::MAX`].
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u32")]
pub(crate) struct PageSize(u32);

/// A `limit` is zero, or too large.
#[derive(Debug, thiserror::Error)]
#[error("`limit` is from 1 to {}", PageSize::MAX.0)]
pub(crate) struct InvalidPageSize;

impl PageSize {
    pub(crate) const MAX: Self = Self(1000);
    const DEFAULT: Self = Self(100);

    pub(crate) fn get(self) -> usize {
        self.0 as usize
    }

    /// Returns the number of items to ask the store for. The extra item shows whether another
    /// page follows.
    pub(crate) fn plus_one(self) -> u32 {
        self.0 + 1
    }
}

impl Default for PageSize {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl TryFrom<u32> for PageSize {
    type Error = InvalidPageSize;

    fn try_from(size: u32) -> Result<Self, InvalidPageSize> {
        if !(1..=Self::MAX.0).contains(&size) {
            return Err(InvalidPageSize);
        }
        Ok(Self(size))
    }
}

impl JsonSchema for PageSize {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "integer",
            "minimum": 1,
            "maximum": Self::MAX.0,
            "default": Self::DEFAULT.0,
            "description": "The largest number of items in the page.",
        })
    }
}
