//! CSV in and out, for whichever handler has the bytes.

mod columns;
mod options;
mod quoting;
mod rows;
mod table;
mod write;

pub(crate) use columns::Columns;
pub(crate) use options::{Layout, Mode, Options};
pub(crate) use rows::Rows;
pub use write::spreadsheet_text;
pub(crate) use write::write_csv;
