//! Reads and writes CSV, JSON, Parquet and Excel.
