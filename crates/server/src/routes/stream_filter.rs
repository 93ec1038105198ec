//! The filter expressions of Cognite Data Fusion's records protocol, and how a record is tested
//! against one.

use std::borrow::Cow;
use std::cmp::Ordering;

use plimsoll_records::Item;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A condition on a record.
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
    pub(super) fn matches(&self, item: &Item) -> bool {
        match self {
            Self::And(filters) => filters.iter().all(|filter| filter.matches(item)),
            Self::Or(filters) => filters.iter().any(|filter| filter.matches(item)),
            Self::Not(filter) => !filter.matches(item),
            Self::MatchAll {} => true,
            Self::HasData(containers) => containers
                .iter()
                .all(|container| container.external_id == item.record.container),
            Self::Exists { property } => property.value_in(item).is_some(),
            Self::Equals { property, value } => property.test(item, |actual| actual == value),
            Self::In { property, values } => property.test(item, |actual| values.contains(actual)),
            Self::Prefix { property, value } => property.test(item, |actual| {
                actual.as_str().is_some_and(|text| text.starts_with(value))
            }),
            Self::Range { property, bounds } => {
                property.test(item, |actual| bounds.contains(actual))
            }
        }
    }
}

/// A container, which defines the properties of a kind of record.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) space: String,
    pub(super) external_id: String,
}

/// The path to a property: `[space, container, name]`, or a list with just one of `space`,
/// `externalId` and `lastUpdatedTime`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Property(pub(super) Vec<String>);

impl Property {
    /// Whether the record has a value for this property, and that passes `test`.
    fn test(&self, item: &Item, test: impl FnOnce(&Value) -> bool) -> bool {
        self.value_in(item).is_some_and(|value| test(&value))
    }

    /// Returns the property's value in a record. A null counts as no value.
    fn value_in<'a>(&self, item: &'a Item) -> Option<Cow<'a, Value>> {
        let record = &item.record;
        match self.0.as_slice() {
            [_space, container, name] if *container == record.container => {
                match record.properties.get(name)? {
                    Value::Null => None,
                    value => Some(Cow::Borrowed(value)),
                }
            }
            [name] => {
                let value = match name.as_str() {
                    "space" => record.space.as_str().into(),
                    "externalId" => record.external_id.as_str().into(),
                    "lastUpdatedTime" => item.updated_ms.into(),
                    _ => return None,
                };
                Some(Cow::Owned(value))
            }
            _ => None,
        }
    }
}

/// A range of numbers or of strings. A bound that is left out does not limit it.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Bounds {
    gt: Option<Value>,
    gte: Option<Value>,
    lt: Option<Value>,
    lte: Option<Value>,
}

impl Bounds {
    /// Returns the lower bound, whether or not it is inclusive.
    pub(super) fn lower(&self) -> Option<&Value> {
        self.gte.as_ref().or(self.gt.as_ref())
    }

    /// Whether a value is in the range. One that cannot be compared with a bound is not.
    pub(super) fn contains(&self, value: &Value) -> bool {
        let satisfies = |bound: &Option<Value>, is_allowed: fn(Ordering) -> bool| match bound {
            Some(bound) => compare(value, bound).is_some_and(is_allowed),
            None => true,
        };
        satisfies(&self.gt, Ordering::is_gt)
            && satisfies(&self.gte, Ordering::is_ge)
            && satisfies(&self.lt, Ordering::is_lt)
            && satisfies(&self.lte, Ordering::is_le)
    }
}

/// Compares two strings, or two numbers.
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}
