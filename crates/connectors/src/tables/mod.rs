//! Turns what any source reads into the keyed, typed rows of a dataset.

mod columns;
mod flaws;
mod gaps;
mod inference;
mod intake;
mod keys;
mod options;
mod rows;
mod standalone;
mod texts;
mod turns;

pub(crate) use columns::Columns;
pub use inference::INFERABLE_TYPES;
pub(crate) use inference::{Census, widened_for};
pub(crate) use intake::RowBuilder;
pub(crate) use options::{Layout, Mode, Options};
pub(crate) use rows::{Put, Rows};
pub use standalone::{FileTable, TableRequest, is_table};
pub(crate) use turns::{IncrementalOptions, Turn, Turns, check_reading};
