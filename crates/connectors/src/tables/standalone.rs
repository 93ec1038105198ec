//! Reads one file of rows outside any job.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use plimsoll_contract::{ColumnType, JobError, Outcome, Row, Schema};
use plimsoll_formats::Format;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::{Columns, Layout, Mode, Options, Rows};

/// How to read a table. The options mean what those of a `source` do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableRequest {
    /// The key's columns. Without any, a row's key is its line.
    pub key: Vec<String>,
    /// Types, for those of these columns that it has.
    pub columns: BTreeMap<String, ColumnType>,
    /// Further names that the header may spell otherwise.
    pub names: Vec<String>,
    /// Cells that mean no value.
    pub nulls: Vec<String>,
    /// `point` or `comma`.
    pub decimal_mark: Option<String>,
    /// `dmy`, `mdy` or `ymd`.
    pub date_order: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// The path to a JSON document's records.
    pub records: Option<String>,
    /// The text's encoding.
    pub encoding: Option<String>,
}

/// What is known of a table once it has been read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileTable {
    /// Its columns, and the rows that are malformed or have a bad key.
    pub schema: Schema,
    /// Its rows with their keys, in the file's order.
    pub rows: Vec<(String, Row)>,
    /// What someone should look at.
    pub warnings: Vec<String>,
}

/// Whether a file's extension is that of a table.
pub fn is_table(path: &Path) -> bool {
    Format::from_path(path).is_some_and(|format| format != Format::Rdf)
}

fn choice<T: for<'de> Deserialize<'de>>(text: Option<&str>) -> Result<Option<T>, JobError> {
    text.map(|text| T::deserialize(text.into_deserializer()))
        .transpose()
        .map_err(|error: serde::de::value::Error| JobError::permanent(error))
}

impl TableRequest {
    /// Reads a whole table into memory.
    ///
    /// # Errors
    /// If an option is wrong, or the file cannot be read or is ambiguous.
    pub fn read(&self, path: &Path) -> Result<FileTable, JobError> {
        let mut options = Options::default();
        (options.key.0, options.columns, options.nulls.0) =
            (self.key.clone(), self.columns.clone(), self.nulls.clone());
        (options.decimal_mark, options.date_order) = (
            choice(self.decimal_mark.as_deref())?,
            choice(self.date_order.as_deref())?,
        );
        (options.sheet, options.records, options.encoding) = (
            self.sheet.clone(),
            self.records.clone(),
            self.encoding.clone(),
        );
        let layout = Layout::keyless(options, Mode::Snapshot)
            .map_err(|(_, cause)| JobError::permanent(cause))?;
        let (mut rows, mut all) = (
            Rows::new(
                &layout,
                Columns::new(&Schema::default(), &self.columns, true),
            ),
            Vec::new(),
        );
        (rows.reports_malformed, rows.is_lenient, rows.vocabulary) = (true, true, &self.names);
        let (label, expected) = (path.display().to_string(), rows.expected());
        rows.file(
            layout.file(path, &label, &expected),
            &label,
            &mut |key, row| {
                all.extend(row.map(|row| (key, row)));
                Ok(())
            },
        )?;
        let contested = HashSet::<&String>::from_iter(rows.keys.contested());
        all.retain(|(key, _)| !contested.contains(key));
        let outcome = rows.conclude(false)?;
        Ok(FileTable {
            schema: outcome.schema.unwrap_or_default(),
            rows: all,
            warnings: outcome.warnings,
        })
    }
}

/// Enough to tell the types of most columns.
const SAMPLE: usize = 10_000;

impl Layout {
    /// What a job would make of the start of one file. If that `is_all`, the columns that it lacks have vanished.
    pub(crate) fn sample(
        &self,
        path: &Path,
        before: &Schema,
        is_all: bool,
    ) -> Result<Outcome, JobError> {
        let (mut rows, mut count) = (
            Rows::new(self, Columns::new(before, &self.options.columns, is_all)),
            0,
        );
        (rows.reports_malformed, rows.is_lenient) = (true, !is_all);
        let (label, expected) = (path.display().to_string(), rows.expected());
        let read = rows.file(self.file(path, &label, &expected), &label, &mut |_, _| {
            count += 1;
            if count < SAMPLE {
                Ok(())
            } else {
                Err(JobError::interrupted("the sample is complete"))
            }
        });
        // A column may first come in a later record.
        rows.is_lenient |= count == SAMPLE;
        if count < SAMPLE {
            read.and_then(|()| rows.conclude(false))
        } else {
            rows.conclude(false)
        }
    }
}
