//! What `init` knows about a table: the values in each column, and what it has concluded.

use foldhash::HashMap;
use plimsoll_contract::{ColumnType, Row, Schema};
use plimsoll_handler::{fits, is_code};

/// A text column is taken to be of another type if this percentage of its cells fits that type.
const INTENDED_TYPE_MIN_PERCENT: usize = 90;

/// The types that a text column may have been meant to have, narrowest first.
const INTENDED_TYPES: [ColumnType; 4] = [
    ColumnType::Integer,
    ColumnType::Decimal,
    ColumnType::Date,
    ColumnType::Timestamp,
];

/// The code of a cell that has no value.
const MISSING_CODE: u32 = 0;

/// A table from a file or a database.
#[derive(Default)]
pub(super) struct TableProfile {
    /// The name of the table's source node.
    pub(super) node: String,
    /// The table's name in its database, if it is from one. The profile is then of a sample.
    pub(super) database_table: Option<String>,
    /// The options of the source node, each as a line of YAML.
    pub(super) source_options: Vec<String>,
    pub(super) row_count: usize,
    pub(super) columns: Vec<ColumnProfile>,
    /// The indexes of the key's columns. It is empty if no columns identify a row.
    pub(super) key: Vec<usize>,
    pub(super) references: Vec<Reference>,
    /// The checks that were translated from dbt tests, each as a line of YAML.
    pub(super) imported_checks: Vec<String>,
    /// What to tell the user about the table once the project is written.
    pub(super) warnings: Vec<String>,
}

impl TableProfile {
    pub(super) fn is_from_database(&self) -> bool {
        self.database_table.is_some()
    }

    pub(super) fn key_names(&self) -> Vec<&str> {
        let columns = self.key.iter().map(|&index| &self.columns[index]);
        columns.map(|column| column.name.as_str()).collect()
    }

    /// Whether the column with this index refers to a table.
    pub(super) fn is_reference(&self, column: usize) -> bool {
        let mut references = self.references.iter();
        references.any(|reference| reference.column == column)
    }
}

/// A column whose values identify the rows of a table, like a foreign key.
pub(super) struct Reference {
    /// The index of the referring column in its table.
    pub(super) column: usize,
    pub(super) target: ColumnId,
    /// Why the column is taken to be a reference. It becomes a comment in the project file.
    pub(super) evidence: String,
}

impl Reference {
    /// Returns the target as a check names it: `TABLE` for its key, or else `TABLE.COLUMN`.
    pub(super) fn target_name(&self, tables: &[TableProfile]) -> String {
        let table = &tables[self.target.table];
        if table.key == [self.target.column] {
            return table.node.clone();
        }
        let column = &table.columns[self.target.column];
        format!("{}.{}", table.node, column.name)
    }
}

/// A column of any table: the index of the table, and the index of the column in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ColumnId {
    pub(super) table: usize,
    pub(super) column: usize,
}

/// The values of one column.
pub(super) struct ColumnProfile {
    pub(super) name: String,
    pub(super) kind: ColumnType,
    /// The distinct values.
    pub(super) values: HashMap<String, DistinctValue>,
    /// The code of each row's value. Comparing codes is cheaper than comparing text.
    pub(super) codes: Vec<u32>,
    /// The number of rows that have no value.
    pub(super) missing_count: usize,
}

/// One of the distinct values of a column.
pub(super) struct DistinctValue {
    /// The number that stands for the value in [`ColumnProfile::codes`], from 1.
    code: u32,
    /// The number of rows that have the value.
    count: usize,
}

/// The type that nearly all cells of a text column fit.
pub(super) struct IntendedType {
    pub(super) kind: ColumnType,
    /// The number of cells that do not fit it.
    pub(super) misfit_count: usize,
}

/// Profiles each column of `schema` over `rows`.
pub(super) fn profile_columns<'a>(
    schema: &Schema,
    rows: impl Iterator<Item = &'a Row>,
) -> Vec<ColumnProfile> {
    let mut profiles = Vec::new();
    for column in &schema.columns {
        profiles.push(ColumnProfile {
            name: column.name.clone(),
            kind: column.kind.clone().unwrap_or(ColumnType::Text),
            values: HashMap::default(),
            codes: Vec::new(),
            missing_count: 0,
        });
    }

    for row in rows {
        // A row may end before the last column.
        let mut cells = row.cells();
        for profile in &mut profiles {
            profile.add_cell(cells.next().flatten());
        }
    }
    profiles
}

impl ColumnProfile {
    fn add_cell(&mut self, cell: Option<&str>) {
        let Some(cell) = cell else {
            self.missing_count += 1;
            self.codes.push(MISSING_CODE);
            return;
        };
        if let Some(value) = self.values.get_mut(cell) {
            value.count += 1;
            self.codes.push(value.code);
            return;
        }
        let code = self.values.len() as u32 + 1;
        let value = DistinctValue { code, count: 1 };
        self.values.insert(cell.into(), value);
        self.codes.push(code);
    }

    /// Returns the number of rows that have a value.
    pub(super) fn present_count(&self) -> usize {
        self.codes.len() - self.missing_count
    }

    /// Returns the number of rows whose value passes `test`.
    pub(super) fn count_cells(&self, test: impl Fn(&str) -> bool) -> usize {
        let matching = self.values.iter().filter(|(text, _)| test(text));
        matching.map(|(_, value)| value.count).sum()
    }

    /// Returns the type that a text column would have but for a few cells, if there is one. Cells
    /// that are among `nulls` are not counted.
    pub(super) fn intended_type(&self, nulls: &[&str]) -> Option<IntendedType> {
        if self.kind != ColumnType::Text {
            return None;
        }
        let is_value = |cell: &str| !nulls.contains(&cell);
        let value_count = self.count_cells(is_value);
        // An identifier such as `007` looks like a number, but must keep its zeros.
        let mut cells = self.values.keys();
        let has_codes = cells.any(|cell| is_value(cell) && is_code(cell));
        if value_count == 0 || has_codes {
            return None;
        }

        let candidates = INTENDED_TYPES.into_iter().map(|kind| IntendedType {
            misfit_count: self.count_cells(|cell| is_value(cell) && !fits(&kind, cell)),
            kind,
        });
        let best = candidates.min_by_key(|candidate| candidate.misfit_count)?;
        let fitting_count = value_count - best.misfit_count;
        if fitting_count * 100 < value_count * INTENDED_TYPE_MIN_PERCENT {
            return None;
        }
        Some(best)
    }
}
