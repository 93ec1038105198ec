//! Writes rows of text cells as CSV, JSON or Parquet.

mod csv;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parquet_type;

pub use self::csv::CsvWriter;
pub use self::json::json_object;
#[cfg(feature = "parquet")]
pub use self::parquet::{ParquetSchema, ParquetWriter};
