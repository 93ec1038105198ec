//! A list of results in the format that the user chose, written as the results arrive.

use std::io::Write;

use anyhow::Result;
use plimsoll::contract::escape_formula;
use serde::Serialize;

use super::{Format, Output, Table};

/// Writes rows as a table, as CSV, or as a JSON object that holds one array.
pub(crate) enum Listing<'a> {
    Table(Table<'a>),
    Csv(Box<csv::Writer<&'a mut Output>>),
    Json { out: &'a mut Output, is_empty: bool },
}

impl<'a> Listing<'a> {
    /// Starts a listing. A table and CSV start with `header`, and JSON has the array at
    /// `json_key`.
    pub(crate) fn new(
        out: &'a mut Output,
        format: Format,
        json_key: &str,
        header: &[&str],
    ) -> Result<Self> {
        match format {
            Format::Json => {
                write!(out, "{{\"{json_key}\":[")?;
                let is_empty = true;
                Ok(Self::Json { out, is_empty })
            }
            Format::Csv => {
                let mut writer = csv::Writer::from_writer(out);
                write_csv_row(&mut writer, header)?;
                Ok(Self::Csv(Box::new(writer)))
            }
            _ => Ok(Self::Table(Table::new(out, header))),
        }
    }

    /// Adds a row. A table and CSV show its `cells`, and JSON shows `json`.
    pub(crate) fn row(&mut self, cells: &[&str], json: &impl Serialize) -> Result<()> {
        match self {
            Self::Table(table) => table.row(cells)?,
            Self::Csv(writer) => write_csv_row(writer, cells)?,
            Self::Json { out, is_empty } => {
                let separator = if *is_empty { "\n" } else { ",\n" };
                *is_empty = false;
                out.write_all(separator.as_bytes())?;
                serde_json::to_writer(out, json)?;
            }
        }
        Ok(())
    }

    /// Like [`row`](Self::row), with the keys of the JSON in alphabetical order.
    pub(crate) fn row_with_sorted_json(
        &mut self,
        cells: &[&str],
        json: &impl Serialize,
    ) -> Result<()> {
        self.row(cells, &serde_json::to_value(json)?)
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self {
            Self::Table(table) => table.finish()?,
            Self::Csv(mut writer) => writer.flush()?,
            Self::Json { out, .. } => writeln!(out, "]}}")?,
        }
        Ok(())
    }
}

/// Writes cells so that a spreadsheet takes none of them for a formula.
fn write_csv_row(writer: &mut csv::Writer<&mut Output>, cells: &[&str]) -> csv::Result<()> {
    writer.write_record(cells.iter().map(|cell| escape_formula(cell).into_owned()))
}
