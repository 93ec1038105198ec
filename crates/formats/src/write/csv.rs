//! Writes rows as CSV or TSV.

use std::io::{self, Write};

use plimsoll_contract::escape_formula;

use crate::BUFFER_BYTES;

/// Writes delimited text, with quotes only where a cell needs them.
#[derive(Debug)]
pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    escapes_formulas: bool,
}

impl<W: Write> CsvWriter<W> {
    /// Returns a writer that puts `delimiter` between cells. It has a buffer of its own.
    pub fn new(out: W, delimiter: u8) -> Self {
        let writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .buffer_capacity(BUFFER_BYTES)
            .from_writer(out);
        Self {
            writer,
            escapes_formulas: false,
        }
    }

    /// Sets whether to put a `'` before each cell that a spreadsheet would run as a formula.
    pub fn escape_formulas(mut self, escapes_formulas: bool) -> Self {
        self.escapes_formulas = escapes_formulas;
        self
    }

    /// Writes the header or a row.
    ///
    /// # Errors
    /// Fails if the output cannot be written, or the row has another width than the first one.
    pub fn write_row<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
        for cell in cells {
            if self.escapes_formulas {
                self.writer.write_field(escape_formula(cell).as_bytes())?;
            } else {
                self.writer.write_field(cell)?;
            }
        }
        // An empty record ends the row whose fields were written one by one.
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    /// Writes what is still buffered, and returns the output.
    ///
    /// # Errors
    /// Fails if the output cannot be written.
    pub fn finish(self) -> io::Result<W> {
        self.writer.into_inner().map_err(|error| error.into_error())
    }
}
