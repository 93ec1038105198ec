//! What a table holds, column by column.

use foldhash::HashMap;
use plimsoll::contract::{ColumnType, Row, Schema};
use plimsoll::runtime::{fits, is_code};

/// A text column is taken for another type with slips if so many of a hundred values fit that.
const MOSTLY: usize = 90;

#[derive(Default)]
pub(super) struct Table {
    /// Of its node.
    pub(super) name: String,
    /// In its database, if it is from one. Its rows are then a sample.
    pub(super) table: Option<String>,
    /// Its source's options, a line each.
    pub(super) options: Vec<String>,
    pub(super) rows: usize,
    pub(super) columns: Vec<Profile>,
    /// Empty if nothing identifies its rows.
    pub(super) key: Vec<usize>,
    pub(super) references: Vec<Reference>,
    /// The lines that dbt's tests have become.
    pub(super) imported: Vec<String>,
    pub(super) notes: Vec<String>,
}

pub(super) struct Reference {
    pub(super) column: usize,
    /// The places of the table and of its column.
    pub(super) to: (usize, usize),
    /// Why it is taken to be one.
    pub(super) reason: String,
}

impl Reference {
    /// As a check names it.
    pub(super) fn target(&self, tables: &[Table]) -> String {
        let table = &tables[self.to.0];
        if table.key == [self.to.1] {
            table.name.clone()
        } else {
            format!("{}.{}", table.name, table.columns[self.to.1].name)
        }
    }
}

pub(super) struct Profile {
    pub(super) name: String,
    pub(super) kind: ColumnType,
    /// Each value, with its number and how often it comes.
    pub(super) values: HashMap<String, (u32, usize)>,
    /// For each row, its value's number, or 0.
    pub(super) codes: Vec<u32>,
    pub(super) missing: usize,
}

impl Profile {
    pub(super) fn all<'a>(schema: &Schema, rows: impl Iterator<Item = &'a Row>) -> Vec<Self> {
        let empty = |own: &plimsoll::contract::Column| Self {
            name: own.name.clone(),
            kind: own.kind.clone().unwrap_or(ColumnType::Text),
            values: HashMap::default(),
            codes: Vec::new(),
            missing: 0,
        };
        let mut all = Vec::from_iter(schema.columns.iter().map(empty));
        for row in rows {
            all.iter_mut()
                .zip(row.cells().chain(std::iter::repeat(None)))
                .for_each(|(own, cell)| own.add(cell));
        }
        all
    }

    fn add(&mut self, cell: Option<&str>) {
        let next = self.values.len() as u32 + 1;
        let code = match cell.map(|cell| (cell, self.values.get_mut(cell))) {
            None => 0,
            Some((_, Some((code, count)))) => {
                *count += 1;
                *code
            }
            Some((cell, None)) => self
                .values
                .insert(cell.into(), (next, 1))
                .map_or(next, |(code, _)| code),
        };
        self.missing += usize::from(code == 0);
        self.codes.push(code);
    }

    pub(super) fn present(&self) -> usize {
        self.codes.len() - self.missing
    }

    /// The type of nearly all the values of a text column, leaving these aside, and how many others there are.
    pub(super) fn hidden_kind(&self, nulls: &[&str]) -> Option<(ColumnType, usize)> {
        let values = || {
            self.values
                .iter()
                .filter(|(value, _)| !nulls.contains(&value.as_str()))
        };
        let all: usize = values().map(|(_, (_, count))| count).sum();
        // Codes keep their zeros.
        if self.kind != ColumnType::Text || all == 0 || values().any(|(value, _)| is_code(value)) {
            return None;
        }
        let kinds = [
            ColumnType::Integer,
            ColumnType::Decimal,
            ColumnType::Date,
            ColumnType::Timestamp,
        ];
        let slips = kinds.map(|kind| {
            (
                kind.clone(),
                values()
                    .filter(|(value, _)| !fits(&kind, value))
                    .map(|(_, (_, count))| count)
                    .sum::<usize>(),
            )
        });
        slips
            .into_iter()
            .min_by_key(|(_, slips)| *slips)
            .filter(|(_, slips)| (all - slips) * 100 >= all * MOSTLY)
    }
}
