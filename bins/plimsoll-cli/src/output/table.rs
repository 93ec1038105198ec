//! A table of text with aligned columns.

use std::io::{self, Write};

use super::Output;
use super::text::printable;

/// The number of rows that are held back to find the widths of the columns.
const ROWS_PER_BATCH: usize = 1000;
/// No column is padded to more characters than this. A longer cell shifts the rest of its row.
const MAX_COLUMN_WIDTH: usize = 48;

/// Writes rows with aligned columns, in batches, so that a long table needs little memory.
///
/// A row may have more cells than the header, for remarks that need no heading.
pub(crate) struct Table<'a> {
    out: &'a mut Output,
    pending_rows: Vec<Vec<String>>,
    /// The width of each column so far, in characters.
    widths: Vec<usize>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(out: &'a mut Output, header: &[&str]) -> Self {
        Self {
            out,
            pending_rows: vec![printable_cells(header)],
            widths: Vec::new(),
        }
    }

    pub(crate) fn row(&mut self, cells: &[&str]) -> io::Result<()> {
        self.pending_rows.push(printable_cells(cells));
        if self.pending_rows.len() == ROWS_PER_BATCH {
            self.write_pending_rows()?;
        }
        Ok(())
    }

    /// Writes the rows that are still held back.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.write_pending_rows()
    }

    fn write_pending_rows(&mut self) -> io::Result<()> {
        for row in &self.pending_rows {
            if self.widths.len() < row.len() {
                self.widths.resize(row.len(), 0);
            }
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, MAX_COLUMN_WIDTH);
            }
        }

        for row in self.pending_rows.drain(..) {
            let mut line = String::new();
            for (cell, &width) in row.iter().zip(&self.widths) {
                line += &format!("{cell:width$}  ");
            }
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

fn printable_cells(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|cell| printable(cell)).collect()
}
