//! The filters of the records protocol.

use std::borrow::Cow;
use std::cmp::Ordering;

use plimsoll_records::Item;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) space: String,
    pub(super) external_id: String,
}

/// `[space, container, name]`, or one of `space`, `externalId` and `lastUpdatedTime`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Property(pub(super) Vec<String>);

impl Property {
    pub(super) fn of<'a>(&self, item: &'a Item) -> Option<Cow<'a, Value>> {
        match &self.0[..] {
            [_, container, name] if *container == item.record.container => item
                .record
                .properties
                .get(name)
                .filter(|own| !own.is_null())
                .map(Cow::Borrowed),
            [name] => Some(Cow::Owned(match name.as_str() {
                "space" => item.record.space.as_str().into(),
                "externalId" => item.record.external_id.as_str().into(),
                "lastUpdatedTime" => item.updated_ms.into(),
                _ => return None,
            })),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Bounds {
    pub(super) gt: Option<Value>,
    pub(super) gte: Option<Value>,
    lt: Option<Value>,
    lte: Option<Value>,
}

impl Bounds {
    pub(super) fn hold(&self, value: &Value) -> bool {
        let holds = |bound: &Option<Value>, test: fn(Ordering) -> bool| {
            bound
                .as_ref()
                .is_none_or(|bound| compare(value, bound).is_some_and(test))
        };
        holds(&self.gt, Ordering::is_gt)
            && holds(&self.gte, Ordering::is_ge)
            && holds(&self.lt, Ordering::is_lt)
            && holds(&self.lte, Ordering::is_le)
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    a.as_str().zip(b.as_str()).map_or_else(
        || a.as_f64()?.partial_cmp(&b.as_f64()?),
        |(a, b)| Some(a.cmp(b)),
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    MatchAll {},
    HasData(Vec<Container>),
    Exists {
        property: Property,
    },
    Equals {
        property: Property,
        value: Value,
    },
    In {
        property: Property,
        values: Vec<Value>,
    },
    Prefix {
        property: Property,
        value: String,
    },
    Range {
        property: Property,
        #[serde(flatten)]
        bounds: Bounds,
    },
}

impl Filter {
    pub(super) fn passes(&self, item: &Item) -> bool {
        match self {
            Self::And(all) => all.iter().all(|own| own.passes(item)),
            Self::Or(all) => all.iter().any(|own| own.passes(item)),
            Self::Not(own) => !own.passes(item),
            Self::MatchAll {} => true,
            Self::HasData(all) => all
                .iter()
                .all(|own| own.external_id == item.record.container),
            Self::Exists { property } => property.of(item).is_some(),
            Self::Equals { property, value } => property.of(item).is_some_and(|own| *own == *value),
            Self::In { property, values } => {
                property.of(item).is_some_and(|own| values.contains(&own))
            }
            Self::Prefix { property, value } => property
                .of(item)
                .is_some_and(|own| own.as_str().is_some_and(|own| own.starts_with(value))),
            Self::Range { property, bounds } => {
                property.of(item).is_some_and(|own| bounds.hold(&own))
            }
        }
    }
}
