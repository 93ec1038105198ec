//! An expectation (a one-line check) as it is written in the project file. [`super::parse`]
//! validates it.
//!
//! The doc comments on the types and fields become the descriptions that an editor shows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use plimsoll_contract::json_schema::{Text, Texts};
use plimsoll_contract::{ColumnType, Parsed, Period};
use plimsoll_graph::Tolerance;
use plimsoll_handler::OneOrMany;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

/// A check of one line, such as `{ column: rating, max: 10 }`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "line")]
pub(crate) struct Expectation {
    /// The columns in which every row must have a value.
    #[schemars(with = "Texts")]
    pub(super) required: OneOrMany<String>,
    /// The columns whose values, taken together, no two rows may share.
    #[schemars(with = "Texts")]
    pub(super) unique: OneOrMany<String>,
    /// The columns that `type`, `min`, `max`, `min_length`, `max_length`, `pattern`, `values` and
    /// `references` apply to.
    #[schemars(with = "Texts")]
    pub(super) column: OneOrMany<String>,
    /// The type that each value must have.
    #[serde(rename = "type")]
    pub(super) column_type: Option<ColumnType>,
    /// The least value allowed: a number, a date or a timestamp.
    #[schemars(with = "Option<Text>")]
    pub(super) min: Option<String>,
    /// The greatest value allowed: a number, a date or a timestamp.
    #[schemars(with = "Option<Text>")]
    pub(super) max: Option<String>,
    /// The fewest characters that a value may have.
    pub(super) min_length: Option<u32>,
    /// The most characters that a value may have.
    pub(super) max_length: Option<u32>,
    /// A regular expression that each value must match.
    #[schemars(with = "Option<Text>")]
    pub(super) pattern: Option<String>,
    /// The allowed values.
    #[schemars(with = "Option<Vec<Text>>")]
    pub(super) values: Option<Vec<String>>,
    /// Where each value must be found: `DATASET` for its keys, or `DATASET.COLUMN`.
    #[schemars(with = "Option<Text>")]
    pub(super) references: Option<String>,
    /// A comparison of two columns that each row must meet, such as `placed <= shipped`.
    #[schemars(with = "Option<Text>")]
    pub(super) compare: Option<String>,
    /// Limits the check to the rows that meet a condition on each of these columns.
    pub(super) when: BTreeMap<String, ConditionOrValues>,
    /// How many rows the dataset must have.
    pub(super) row_count: Option<RowCount>,
    /// How much the number of rows may change: a count, or a share such as `20%`.
    pub(super) volume_change: Option<Parsed<Tolerance>>,
    /// A column in which some row must have a recent time. `within` says how recent.
    #[schemars(with = "Option<Text>")]
    pub(super) freshness: Option<String>,
    /// How old the newest time in the `freshness` column may be.
    pub(super) within: Option<Period>,
    /// A query that returns the bad rows.
    #[schemars(with = "Option<Text>")]
    pub(super) sql: Option<String>,
    /// The name of the rule in findings. The default is made from the column and the test.
    #[schemars(with = "Option<Text>")]
    pub(super) name: Option<String>,
    /// How serious a finding is. The default is `violation`, which fails the row.
    pub(super) severity: Severity,
    /// The quality dimension that findings count under, such as `Completeness`.
    #[schemars(with = "Option<Text>")]
    pub(super) dimension: Option<String>,
    /// The message of each finding, in place of the default one.
    #[schemars(with = "Option<Text>")]
    pub(super) message: Option<String>,
}

/// How serious the findings of an expectation are.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    #[default]
    #[serde(alias = "error")]
    Violation,
    #[serde(alias = "warn")]
    Warning,
    Info,
}

impl Severity {
    /// Returns the name that SHACL gives the severity, which findings also store.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Violation => "Violation",
            Self::Warning => "Warning",
            Self::Info => "Info",
        }
    }
}

// This is not derived, since schemars leaves serde's aliases out.
impl JsonSchema for Severity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "severity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "enum": ["violation", "error", "warning", "warn", "info"] })
    }
}

/// How many rows a dataset must have. At least one of the bounds is needed.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct RowCount {
    /// The fewest rows allowed.
    pub(super) min: Option<u64>,
    /// The most rows allowed.
    pub(super) max: Option<u64>,
}

/// What a row must have in a column for the check to apply to it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "condition")]
pub(super) struct Condition {
    /// With `false`, selects the rows that have no value. Otherwise a row must have one.
    pub(super) present: Option<bool>,
    /// The value is one of these.
    #[schemars(with = "Option<Vec<Text>>")]
    pub(super) values: Option<Vec<String>>,
    /// The value is none of these.
    #[schemars(with = "Texts")]
    pub(super) not: OneOrMany<String>,
    /// The value is at least this number, date or timestamp.
    #[schemars(with = "Option<Text>")]
    pub(super) min: Option<String>,
    /// The value is at most this number, date or timestamp.
    #[schemars(with = "Option<Text>")]
    pub(super) max: Option<String>,
    /// The value matches this regular expression.
    #[schemars(with = "Option<Text>")]
    pub(super) pattern: Option<String>,
}

/// A [`Condition`] that may be written as a value or a list, which are short for `{ values: .. }`.
#[derive(Clone)]
pub(super) struct ConditionOrValues(pub(super) Condition);

impl ConditionOrValues {
    fn from_values(values: Vec<String>) -> Self {
        Self(Condition {
            values: Some(values),
            ..Condition::default()
        })
    }
}

impl<'de> Deserialize<'de> for ConditionOrValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ConditionVisitor)
    }
}

impl JsonSchema for ConditionOrValues {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "condition_or_values".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let values = generator.subschema_for::<Texts>();
        let condition = generator.subschema_for::<Condition>();
        json_schema!({ "anyOf": [values, condition] })
    }
}

struct ConditionVisitor;

impl<'de> Visitor<'de> for ConditionVisitor {
    type Value = ConditionOrValues;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list of values, or a test such as `{ min: 100 }`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        if text.is_empty() {
            let message = "for a column with no value, write `{ present: false }`";
            return Err(E::custom(message));
        }
        Ok(ConditionOrValues::from_values(vec![text.into()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        let values = Vec::deserialize(SeqAccessDeserializer::new(items))?;
        Ok(ConditionOrValues::from_values(values))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let condition = Condition::deserialize(MapAccessDeserializer::new(map))?;
        Ok(ConditionOrValues(condition))
    }
}
