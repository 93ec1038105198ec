//! Turns one table into rows of a dataset.
//!
//! A reader from `plimsoll-formats` passes the table's *fields*, which are the columns as the table
//! names them, and then its rows. The [`RowBuilder`] matches fields to the dataset's columns,
//! normalizes the cells, and gives each row its key.
//!
//! A *table* is one file, query result, push or response. A name is *folded* by dropping its case,
//! spaces, `_` and `-`.

mod sink;

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Digest, JobError, MalformedKind, MalformedRow, Row, fold_name, join_key};
use plimsoll_formats::normalize::Normalizer;
use plimsoll_formats::{Cells, Shape, TableFile};

use super::gaps::Coverage;
use super::keys::{Occurrence, Position};
use super::{Put, Rows, malformed};

/// The field that marks a row of changes as a deletion.
const DELETED: &str = "_deleted";

/// Returns an error at a line of the table that is called `label`.
fn at_line(label: &str, line: u64, cause: impl std::fmt::Display) -> JobError {
    JobError::permanent(format!("{label}:{line}: {cause}"))
}

/// What a field is for.
#[derive(Clone, Copy)]
enum Role {
    Column(usize),
    Deleted,
    Unnamed,
}

/// A column of the key that has no value in some row.
struct MissingKey<'a> {
    column: &'a str,
}

impl std::fmt::Display for MissingKey<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the key column `{}` has no value", self.column)
    }
}

/// Returns a row's text, as a finding shows it.
fn text_of(cells: &Cells) -> String {
    cells.texts().collect::<Vec<_>>().join(",")
}

/// Receives one table from a reader, and passes its keyed rows on.
pub(crate) struct RowBuilder<'t, 'a> {
    rows: &'t mut Rows<'a>,
    label: &'t str,
    put: Put<'t>,
    normalizer: Normalizer<'t>,
    /// The column names that were known before this table.
    exact: HashSet<String>,
    /// The same names, keyed by their folded forms.
    folded: HashMap<String, String>,
    /// The names that came with this table, by their folded forms.
    arrivals: HashMap<String, String>,
    shape: Option<Shape>,
    /// The role of each field, in the table's order.
    roles: Vec<Role>,
    /// For each index in a stored row, the field of the current row that has its value.
    fields: Vec<Option<usize>>,
    /// For each key column, its index in a stored row, or `None` until the table has that field.
    key: Vec<Option<usize>>,
    has_rows: bool,
    /// Notes the table's keys and columns, to find the dataset's columns that it lacks.
    coverage: Coverage,
    /// The line of the latest row, if its key is a word such as `total`.
    totals: Option<u64>,
    /// How many malformed rows the job had before this table.
    earlier_malformed_rows: usize,
    malformed_count: usize,
    /// Whether the table is not a file. Its rows then have no lasting line numbers, so that the
    /// same malformed text is the same row.
    is_stream: bool,
    /// The texts of the malformed rows that count once however often they come.
    malformed_texts: HashSet<Digest>,
}

impl<'t, 'a> RowBuilder<'t, 'a> {
    pub(super) fn new(
        rows: &'t mut Rows<'a>,
        label: &'t str,
        name: &str,
        file: Option<TableFile<'t>>,
        put: Put<'t>,
    ) -> Self {
        rows.names.push(name.into());
        let options = &rows.spec.options;
        Self {
            label,
            put,
            is_stream: file.is_none(),
            normalizer: Normalizer::new(label, rows.spec.conventions(), &options.nulls.0, file),
            exact: rows.known().cloned().collect(),
            folded: rows
                .known()
                .map(|name| (fold_name(name), name.clone()))
                .collect(),
            arrivals: HashMap::default(),
            shape: None,
            roles: Vec::new(),
            fields: Vec::new(),
            key: vec![None; options.key.0.len()],
            has_rows: false,
            coverage: Coverage::new(rows, name),
            totals: None,
            earlier_malformed_rows: rows.malformed_rows.len(),
            malformed_count: 0,
            malformed_texts: HashSet::default(),
            rows,
        }
    }

    /// Deletes the row whose key is in these cells, and returns that key.
    pub(crate) fn delete(&mut self, line: u64, cells: &mut Cells) -> Result<String, JobError> {
        self.arrange(line, cells)?;
        let key = self.key_of(line, cells)?;
        self.rows.outcome.read += 1;
        self.coverage.note_row(&key, false, &self.rows.columns.gaps);
        (self.put)(key.clone(), None).map(|()| key)
    }

    /// How many different rows have come so far, malformed ones included.
    pub(crate) fn distinct(&self) -> u64 {
        self.rows.outcome.read + self.rows.malformed_rows.len() as u64
    }

    /// Returns the key of the row with these cells.
    pub(crate) fn key(&mut self, line: u64, cells: &mut Cells) -> Result<String, JobError> {
        self.arrange(line, cells)
            .and_then(|_| self.key_of(line, cells))
    }

    /// Ends the table. Drops the malformed rows that it has fixed, and warns of columns that it
    /// lacks.
    pub(super) fn finish(self) -> Result<(), JobError> {
        let rows = self.rows;
        let label = self.label;
        let present: HashSet<usize> = self
            .roles
            .iter()
            .filter_map(|role| {
                if let Role::Column(index) = role {
                    Some(*index)
                } else {
                    None
                }
            })
            .collect();
        rows.drop_mended_malformed_rows(self.earlier_malformed_rows);
        let names = present
            .iter()
            .map(|&index| rows.columns.all()[index].name.clone())
            .collect();
        self.coverage
            .finish(names, self.shape == Some(Shape::Sparse), rows);
        if self.shape == Some(Shape::Sparse) {
            // A record leaves out what it has no value for.
            for name in rows.spec.named_columns() {
                let is_new = !rows.columns.all().iter().any(|column| column.name == *name);
                if !rows.is_lenient
                    && !present.contains(&rows.columns.index_or_add(name, None))
                    && (is_new || rows.is_snapshot())
                {
                    rows.outcome.warnings.push(format!(
                        "no record of {label} has the declared column `{name}`"
                    ));
                }
            }
        } else if self.has_rows {
            let lacking = rows
                .columns
                .all()
                .iter()
                .enumerate()
                .filter(|(index, column)| !column.dropped && !present.contains(index));
            let lacking: Vec<_> = lacking.map(|(_, column)| column.name.as_str()).collect();
            let lacking = lacking.join("`, `");
            rows.outcome
                .warnings
                .extend((!lacking.is_empty()).then(|| {
                    format!("{label} lacks `{lacking}`, so its rows have no value there")
                }));
        }
        rows.outcome.warnings.extend(self.totals.map(|line| {
            format!(
                "{label}:{line}: the last row looks like one of totals, and is loaded like any \
                 other"
            )
        }));
        Ok(())
    }

    /// Maps the row's cells to their columns in `self.fields`, and normalizes them. Returns the
    /// reason if the row is malformed.
    fn arrange(&mut self, line: u64, cells: &mut Cells) -> Result<Option<String>, JobError> {
        self.fields.fill(None);
        for field_index in 0..cells.width() {
            let Some((cell, form)) = cells.get(field_index) else {
                continue;
            };
            match self
                .roles
                .get(field_index)
                .copied()
                .unwrap_or(Role::Unnamed)
            {
                _ if self
                    .rows
                    .spec
                    .options
                    .nulls
                    .0
                    .iter()
                    .any(|null| null == cell) =>
                {
                    cells.unset(field_index)
                }
                Role::Unnamed if !cell.trim().is_empty() => {
                    return Ok(Some(format!(
                        "column {} has a value here, and no name in the header",
                        field_index + 1
                    )));
                }
                Role::Unnamed | Role::Deleted => {}
                Role::Column(index) => {
                    let name = &self.rows.columns.all()[index].name;
                    if self.fields[index].replace(field_index).is_some() {
                        return Ok(Some(format!("it has two values for `{name}`")));
                    }
                    if let Some(standard) =
                        self.normalizer
                            .normalize(line, field_index, name, cell, form)?
                    {
                        cells.set(field_index, &standard, form);
                    }
                }
            }
        }
        Ok(None)
    }

    fn key_of(&self, line: u64, cells: &Cells) -> Result<String, JobError> {
        self.find_key(line, cells)
            .map_err(|missing| at_line(self.label, line, missing))
    }

    /// Returns a row's key. Without key columns, that is its line.
    fn find_key(&self, line: u64, cells: &Cells) -> Result<String, MissingKey<'a>> {
        let parts = self.key.iter().map(|index| {
            index
                .and_then(|index| cells.text(self.fields[index]?))
                .unwrap_or_default()
        });
        match parts
            .clone()
            .zip(&self.rows.spec.options.key.0)
            .find(|(part, _)| part.trim().is_empty())
        {
            Some((_, column)) => Err(MissingKey { column }),
            // Several records may share a line.
            None if self.key.is_empty() && self.shape == Some(Shape::Sparse) => {
                Ok((self.rows.outcome.read + 1).to_string())
            }
            None if self.key.is_empty() => Ok(line.to_string()),
            None => Ok(join_key(parts)),
        }
    }

    fn is_deleted(&self, line: u64, cells: &Cells) -> Result<bool, JobError> {
        let Some(cell) = self
            .roles
            .iter()
            .position(|role| matches!(role, Role::Deleted))
            .and_then(|field_index| cells.text(field_index))
        else {
            return Ok(false);
        };
        match cell.trim().to_ascii_lowercase().as_str() {
            "false" | "f" | "no" | "0" | "" => Ok(false),
            "true" | "t" | "yes" | "1" if self.rows.is_snapshot() => Err(at_line(
                self.label,
                line,
                format!("this row is marked `{DELETED}`, which needs `mode: changes`"),
            )),
            "true" | "t" | "yes" | "1" => Ok(true),
            _ => Err(at_line(
                self.label,
                line,
                format!("`{DELETED}` must be true, false or empty, not `{cell}`"),
            )),
        }
    }

    /// Writes a row, or with `None` a deletion, unless it repeats or contradicts an earlier one.
    fn write_row(
        &mut self,
        line: u64,
        key: String,
        row: Option<Row>,
        cells: &Cells,
    ) -> Result<(), JobError> {
        let mut here = Position {
            table: self.rows.names.len() as u32 - 1,
            line: line as u32,
            text: 0,
        };
        if self.rows.allows_repeats {
            self.rows.outcome.read += u64::from(self.rows.keys.replace(&key, here));
            return (self.put)(key, row);
        }
        self.coverage
            .note_row(&key, row.is_some(), &self.rows.columns.gaps);
        if self.rows.reports_malformed {
            here.text = self.rows.texts.add(cells);
        }
        let since_table = if self.rows.is_snapshot() {
            0
        } else {
            here.table
        };
        match self.rows.keys.note(&key, row.as_ref(), here, since_table) {
            Occurrence::First => {
                self.rows.outcome.read += 1;
                (self.put)(key, row)
            }
            Occurrence::Identical => Ok(()),
            Occurrence::Differing { first, is_second } => {
                let later = self.repeated_key(&key, here, first, &text_of(cells));
                if !self.rows.reports_malformed {
                    return Err(at_line(self.label, line, later.cause));
                }
                if is_second {
                    // Nothing says which row is right, so the first is taken back.
                    self.rows.outcome.read -= 1;
                    let text = self
                        .rows
                        .texts
                        .get(first.text)
                        .unwrap_or_else(|| key.clone());
                    self.report(self.repeated_key(&key, first, here, &text))?;
                    (self.put)(key, None)?;
                }
                self.report(later)
            }
        }
    }

    /// Describes the row at `position`, which differs from the `other` row with the same key.
    fn repeated_key(
        &self,
        key: &str,
        position: Position,
        other: Position,
        text: &str,
    ) -> MalformedRow {
        let name = |position: Position| &self.rows.names[position.table as usize];
        let elsewhere = if other.table == position.table {
            String::new()
        } else {
            format!(" of {}", name(other))
        };
        let cause = format!(
            "the key `{key}` is repeated; it is on line {}{elsewhere} too",
            other.line
        );
        let mut entry = self.malformed_row(
            MalformedKind::RepeatedKey,
            position.line.into(),
            cause,
            text,
        );
        entry.file.clone_from(name(position));
        entry.key = Some(key.into());
        entry
    }

    fn missing_key(
        &mut self,
        line: u64,
        missing: &MissingKey<'_>,
        cells: &Cells,
    ) -> Result<(), JobError> {
        if !self.rows.reports_malformed {
            return Err(at_line(self.label, line, missing));
        }
        let text = text_of(cells);
        // A record's missing cells at the end depend on how many columns had come before it.
        if !self
            .malformed_texts
            .insert(Digest::from_parts([text.trim_end_matches(',')]))
        {
            return Ok(());
        }
        self.report(self.malformed_row(MalformedKind::MissingKey, line, missing.to_string(), &text))
    }

    fn malformed_row(
        &self,
        kind: MalformedKind,
        line: u64,
        cause: String,
        text: &str,
    ) -> MalformedRow {
        let mut entry = MalformedRow::default();
        entry.kind = kind;
        entry.file = self.rows.names.last().cloned().unwrap_or_default();
        entry.line = line;
        entry.cause = cause;
        entry.text = format!("{text:.300}");
        entry.window = self.rows.window;
        entry
    }

    fn report(&mut self, entry: MalformedRow) -> Result<(), JobError> {
        self.rows.malformed_rows.push(entry);
        malformed::check_count(&self.rows.malformed_rows)
    }
}
