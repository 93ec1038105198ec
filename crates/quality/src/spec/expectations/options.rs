//! One line, as the project file has it.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_contract::{ColumnType, Parsed, Period};
use plimsoll_graph::Tolerance;
use plimsoll_runtime::{OneOrMany, fits};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

/// The longer first.
const OPERATORS: [&str; 6] = ["<=", ">=", "!=", "<", ">", "="];

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Expectation {
    required: OneOrMany<String>,
    unique: OneOrMany<String>,
    column: OneOrMany<String>,
    r#type: Option<ColumnType>,
    min: Option<String>,
    max: Option<String>,
    min_length: Option<u32>,
    max_length: Option<u32>,
    pattern: Option<String>,
    values: Option<Vec<String>>,
    references: Option<String>,
    compare: Option<String>,
    pub(super) when: BTreeMap<String, Condition>,
    row_count: Option<Count>,
    volume_change: Option<Parsed<Tolerance>>,
    freshness: Option<String>,
    within: Option<Period>,
    pub(super) sql: Option<String>,
    pub(super) name: Option<String>,
    pub(super) severity: Severity,
    pub(super) dimension: Option<String>,
    pub(super) message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    #[default]
    #[serde(alias = "error")]
    Violation,
    #[serde(alias = "warn")]
    Warning,
    Info,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Count {
    pub(super) min: Option<u64>,
    pub(super) max: Option<u64>,
}

/// What a column must hold for a line to apply to the row.
#[derive(Clone, Default, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields, default)]
pub(super) struct Condition {
    pub(super) present: Option<bool>,
    values: Option<Vec<String>>,
    pub(super) not: OneOrMany<String>,
    min: Option<String>,
    max: Option<String>,
    pattern: Option<String>,
}

/// A value, or a list of them, stands for `values`.
impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Any;

        impl<'de> Visitor<'de> for Any {
            type Value = Condition;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value, a list of values, or a test such as `{ min: 100 }`")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Condition, E> {
                match text {
                    "" => Err(E::custom(
                        "for a column with no value, write `{ present: false }`",
                    )),
                    _ => Ok(Condition {
                        values: Some(vec![text.into()]),
                        ..Condition::default()
                    }),
                }
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Condition, A::Error> {
                Ok(Condition {
                    values: Some(Vec::deserialize(SeqAccessDeserializer::new(items))?),
                    ..Condition::default()
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Condition, A::Error> {
                Condition::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Any)
    }
}

impl Condition {
    pub(super) fn tests(&self) -> Result<Vec<ValueTest>, String> {
        let Self {
            min,
            max,
            pattern,
            values,
            ..
        } = self.clone();
        let tests = Expectation {
            min,
            max,
            pattern,
            values,
            ..Expectation::default()
        }
        .value_tests()?;
        match self.present {
            Some(false) if !tests.is_empty() || !self.not.0.is_empty() => {
                Err("a column that is not present has no value to test".into())
            }
            _ => Ok(tests),
        }
    }
}

/// Of one value, where the row has one.
#[derive(Clone)]
pub(super) enum ValueTest {
    Type(ColumnType),
    /// With the type of its bounds.
    Range([Option<String>; 2], ColumnType),
    Length([Option<u32>; 2]),
    Pattern(String),
    Values(Vec<String>),
    /// A dataset, and its column unless that is the key.
    Reference(String, Option<String>),
}

#[derive(Clone)]
pub(super) enum Test {
    Required(String),
    Unique(Vec<String>),
    Value(String, ValueTest),
    Compare([String; 2], &'static str),
    RowCount(Count),
    VolumeChange(Tolerance),
    Freshness(String, Period),
    Query,
}

impl Test {
    pub(super) fn referred(&self) -> Option<&str> {
        if let Self::Value(_, ValueTest::Reference(dataset, _)) = self {
            Some(dataset)
        } else {
            None
        }
    }

    /// Its name and its dimension, unless its line gives them.
    pub(super) fn labels(&self) -> (String, &'static str) {
        match self {
            Self::Required(column) => (format!("{column} required"), "Completeness"),
            Self::Unique(columns) => (format!("{} unique", columns.join(", ")), "Uniqueness"),
            Self::Value(column, ValueTest::Reference(..)) => {
                (format!("{column} reference"), "Consistency")
            }
            Self::Value(column, ValueTest::Type(_)) => (format!("{column} type"), "Validity"),
            Self::Value(column, ValueTest::Range(..)) => (format!("{column} range"), "Validity"),
            Self::Value(column, ValueTest::Length(_)) => (format!("{column} length"), "Validity"),
            Self::Value(column, ValueTest::Pattern(_)) => (format!("{column} pattern"), "Validity"),
            Self::Value(column, ValueTest::Values(_)) => (format!("{column} values"), "Validity"),
            Self::Compare([left, right], operator) => {
                (format!("{left} {operator} {right}"), "Consistency")
            }
            Self::RowCount(_) => ("row count".into(), "Completeness"),
            Self::VolumeChange(_) => ("volume change".into(), "Completeness"),
            Self::Freshness(column, _) => (format!("{column} freshness"), "Timeliness"),
            Self::Query => ("query".into(), "Validity"),
        }
    }
}

impl Expectation {
    pub(super) fn tests(&self) -> Result<Vec<Test>, String> {
        let values = self.value_tests()?;
        if [&self.required, &self.unique, &self.column]
            .iter()
            .any(|names| names.0.contains(&String::new()))
        {
            return Err("`required`, `unique` and `column` each need the name of a column".into());
        }
        if values.is_empty() != self.column.0.is_empty() {
            return Err("`column` goes with `type`, `min`, `max`, `min_length`, `max_length`, `pattern`, `values` or `references`".into());
        }
        let mut tests = Vec::from_iter(self.required.0.iter().cloned().map(Test::Required));
        tests.extend((!self.unique.0.is_empty()).then(|| Test::Unique(self.unique.0.clone())));
        tests.extend(self.column.0.iter().flat_map(|column| {
            values
                .iter()
                .map(|test| Test::Value(column.clone(), test.clone()))
        }));
        if let Some(text) = &self.compare {
            let parts = OPERATORS.into_iter().find_map(|operator| {
                text.split_once(operator)
                    .map(|(left, right)| ([left, right].map(str::trim), operator))
            });
            let parts = parts.filter(|(sides, _)| {
                sides
                    .iter()
                    .all(|side| !side.is_empty() && !side.contains(['<', '>', '=']))
            });
            let (sides, operator) = parts.ok_or("`compare` has two columns around `<`, `<=`, `=`, `!=`, `>=` or `>`, such as `placed <= shipped`")?;
            tests.push(Test::Compare(sides.map(String::from), operator));
        }
        let about_rows = tests.len();
        tests.extend(
            self.row_count
                .map(Test::RowCount)
                .into_iter()
                .chain(self.volume_change.map(|limit| Test::VolumeChange(limit.0))),
        );
        tests.extend(
            self.freshness
                .clone()
                .zip(self.within)
                .map(|(column, within)| Test::Freshness(column, within))
                .into_iter()
                .chain(self.sql.as_ref().map(|_| Test::Query)),
        );
        self.when
            .values()
            .try_for_each(|condition| condition.tests().map(drop))?;
        let cause = match self.row_count {
            _ if self.freshness.is_some() != self.within.is_some() => {
                "`freshness` and `within` go together, as in `{ freshness: placed, within: 1 day }`"
            }
            _ if tests.is_empty() => {
                "this checks nothing; give it one of `required`, `unique`, `column`, `compare`, `row_count`, `volume_change`, `freshness` and `sql`"
            }
            _ if tests.len() > about_rows && !self.when.is_empty() => {
                "`when` picks rows, so it does not go with a check on the whole dataset"
            }
            Some(Count {
                min: None,
                max: None,
            }) => "`row_count` needs a `min` or a `max`",
            _ => return Ok(tests),
        };
        Err(cause.into())
    }

    fn value_tests(&self) -> Result<Vec<ValueTest>, String> {
        if matches!(self.r#type, Some(ColumnType::Ref(_))) {
            return Err("to check a reference, write `references: DATASET`".into());
        }
        let mut tests = Vec::from_iter(self.r#type.clone().map(ValueTest::Type));
        let bounds = [self.min.clone(), self.max.clone()];
        if bounds != [None, None] {
            let kind = [
                ColumnType::Decimal,
                ColumnType::Float,
                ColumnType::Date,
                ColumnType::Timestamp,
            ]
            .into_iter()
            .find(|kind| bounds.iter().flatten().all(|own| fits(kind, own)));
            tests.push(ValueTest::Range(
                bounds,
                kind.ok_or(
                    "`min` and `max` are both numbers, dates such as 2026-01-31, or timestamps",
                )?,
            ));
        }
        tests.extend(
            self.min_length
                .or(self.max_length)
                .map(|_| ValueTest::Length([self.min_length, self.max_length])),
        );
        tests.extend(
            self.pattern
                .clone()
                .map(ValueTest::Pattern)
                .into_iter()
                .chain(self.values.clone().map(ValueTest::Values)),
        );
        tests.extend(
            self.references
                .as_ref()
                .map(|target| match target.split_once('.') {
                    Some((dataset, column)) => {
                        ValueTest::Reference(dataset.into(), Some(column.into()))
                    }
                    None => ValueTest::Reference(target.clone(), None),
                }),
        );
        Ok(tests)
    }
}
