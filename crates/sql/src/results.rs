//! Turns a query's results into rows, and finds their types.

use std::collections::BTreeMap;

use plimsoll_contract::{Column, ColumnType, JobError, Row, Schema, join_key};
use plimsoll_runtime::{JobContext, suggestion};
use rusqlite::Statement;
use rusqlite::types::ValueRef;

use crate::numbers::{Number, Numbers};
use crate::tables::type_named;

pub(crate) struct Results<'a> {
    numbers: &'a Numbers,
    columns: Vec<Column>,
    fields: Vec<Field>,
    /// The places of the key's columns.
    key: Vec<usize>,
}

/// One column of the query.
struct Field {
    place: usize,
    /// Declared, or that of the input's column which it is.
    given: Option<ColumnType>,
    /// The narrowest type of its values so far.
    seen: Option<ColumnType>,
}

impl<'a> Results<'a> {
    /// A column keeps the place that it had `before`.
    pub(crate) fn new(
        statement: &Statement<'_>,
        numbers: &'a Numbers,
        before: &Schema,
        key: &[String],
        declared: &BTreeMap<String, ColumnType>,
    ) -> Result<Self, String> {
        let (mut columns, mut fields) = (before.columns.clone(), Vec::new());
        columns.iter_mut().for_each(|column| column.dropped = true);
        for own in statement.columns() {
            let place = columns
                .iter()
                .position(|column| column.name == own.name())
                .unwrap_or(columns.len());
            match columns.get_mut(place) {
                Some(column) if column.dropped => column.dropped = false,
                Some(_) => {
                    return Err(format!(
                        "two columns are called `{}`; name one with AS",
                        own.name()
                    ));
                }
                None => columns.push(Column::new(own.name(), None)),
            }
            columns[place].inferred = !declared.contains_key(own.name());
            fields.push(Field {
                place,
                given: declared
                    .get(own.name())
                    .cloned()
                    .or(own.decl_type().and_then(type_named)),
                seen: None,
            });
        }
        let place = |name: &String| {
            let found = fields
                .iter()
                .map(|field| field.place)
                .find(|&place| columns[place].name == *name);
            found.ok_or_else(|| {
                format!(
                    "the query has no column `{name}`; {}",
                    suggestion(name, statement.column_names())
                )
            })
        };
        declared.keys().try_for_each(|name| place(name).map(drop))?;
        Ok(Self {
            numbers,
            key: key.iter().map(place).collect::<Result<_, _>>()?,
            columns,
            fields,
        })
    }

    /// With its key.
    pub(crate) fn row(&mut self, result: &rusqlite::Row<'_>) -> Result<(String, Row), String> {
        let mut cells = vec![None; self.columns.len()];
        for (at, field) in self.fields.iter_mut().enumerate() {
            let name = &self.columns[field.place].name;
            let (cell, kind) = match result.get_ref(at).map_err(|error| error.to_string())? {
                ValueRef::Null => continue,
                ValueRef::Integer(flag @ (0 | 1)) if field.given == Some(ColumnType::Boolean) => {
                    ((flag == 1).to_string(), ColumnType::Boolean)
                }
                ValueRef::Integer(integer) => (integer.to_string(), ColumnType::Integer),
                ValueRef::Real(double) => match self.numbers.decode(double) {
                    Number::Decimal(decimal) => (decimal.to_plain_string(), ColumnType::Decimal),
                    _ => (
                        ColumnType::Float.standard_form(&double.to_string()).into(),
                        ColumnType::Float,
                    ),
                },
                ValueRef::Text(bytes) => {
                    let text = str::from_utf8(bytes)
                        .map_err(|_| format!("`{name}` has text that is not UTF-8"))?;
                    (
                        text.into(),
                        if field.given.is_some() || field.seen == Some(ColumnType::Text) {
                            ColumnType::Text
                        } else {
                            text_type(text)
                        },
                    )
                }
                ValueRef::Blob(_) => {
                    return Err(format!(
                        "`{name}` has bytes, which no dataset holds; use hex()"
                    ));
                }
            };
            (cells[field.place], field.seen) = (
                Some(cell),
                Some(
                    field
                        .seen
                        .take()
                        .map_or(kind.clone(), |seen| wider(seen, kind)),
                ),
            );
        }
        let missing = |place: usize| {
            format!(
                "a row has no value in the key column `{}`; filter it out, or use coalesce()",
                self.columns[place].name
            )
        };
        let parts = self.key.iter().map(|&place| {
            cells[place]
                .as_deref()
                .filter(|cell| !cell.is_empty())
                .ok_or_else(|| missing(place))
        });
        Ok((
            join_key(parts.collect::<Result<Vec<_>, _>>()?.into_iter()),
            cells.iter().map(Option::as_deref).collect(),
        ))
    }

    /// The place of each of the query's columns, in the query's order.
    pub(crate) fn places(&self) -> Vec<usize> {
        self.fields.iter().map(|field| field.place).collect()
    }

    /// The type of each computed column that has had a value, with its place.
    pub(crate) fn inferred_types(&self) -> Vec<(usize, ColumnType)> {
        let computed = self.fields.iter().filter(|field| field.given.is_none());
        computed
            .filter_map(|field| Some((field.place, field.seen.clone()?)))
            .collect()
    }

    /// A type is inferred from this job's values. If earlier results stay beside them, it holds those too.
    pub(crate) fn finish(mut self, adds_to_earlier: bool) -> Vec<Column> {
        for Field { place, given, seen } in self.fields {
            let column = &mut self.columns[place];
            let inferred = match (column.kind.take(), seen) {
                (Some(before), Some(seen)) if adds_to_earlier => Some(wider(before, seen)),
                (before, seen) => seen.or(before),
            };
            column.kind = given.or(inferred);
        }
        self.columns
    }
}

/// Narrows each computed column to what today's partitions need, since the one that widened it may have been mended.
pub(crate) fn narrow_to_partitions(
    columns: &mut [Column],
    inferred: &[(usize, ColumnType)],
    job: &JobContext,
) -> Result<(), JobError> {
    let Some((partition, _)) = job.partition() else {
        return Ok(());
    };
    // Whole and fractional sums mix in most models, and a decimal holds both. That is worth no look at every build.
    let may_narrow = |(place, kind): &&(usize, ColumnType)| {
        columns[*place]
            .kind
            .as_ref()
            .is_some_and(|stored| stored != kind && *stored != ColumnType::Decimal)
    };
    let mut narrowed = BTreeMap::from_iter(inferred.iter().filter(may_narrow).cloned());
    if narrowed.is_empty() {
        return Ok(());
    }
    for build in job
        .state()?
        .builds
        .into_iter()
        .filter(|build| build.window != partition.window)
    {
        let Some(types) = build.inferred_types else {
            return Ok(());
        };
        for (place, kind) in types {
            narrowed
                .entry(place)
                .and_modify(|so_far| *so_far = wider(so_far.clone(), kind));
        }
    }
    for (place, kind) in narrowed {
        columns[place].kind = Some(kind);
    }
    Ok(())
}

fn text_type(text: &str) -> ColumnType {
    let is_dated = text.as_bytes().get(4) == Some(&b'-')
        && (text.parse::<jiff::Timestamp>().is_ok()
            || text.parse::<jiff::civil::DateTime>().is_ok());
    match text.len() {
        10 if is_dated => ColumnType::Date,
        16.. if is_dated => ColumnType::Timestamp,
        _ => ColumnType::Text,
    }
}

fn wider(a: ColumnType, b: ColumnType) -> ColumnType {
    let rank = |kind| {
        [ColumnType::Integer, ColumnType::Decimal, ColumnType::Float]
            .iter()
            .position(|own| own == kind)
    };
    match rank(&a).zip(rank(&b)) {
        Some((first, second)) => {
            if first < second {
                b
            } else {
                a
            }
        }
        None => {
            if a == b {
                a
            } else {
                ColumnType::Text
            }
        }
    }
}
