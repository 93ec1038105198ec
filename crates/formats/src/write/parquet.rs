//! Writes rows as Parquet, in two passes over them.
//!
//! The first pass, with a [`ParquetSchema`], finds for each column a Parquet type that holds all
//! of its values exactly. The second pass, with a [`ParquetWriter`], writes the rows.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::parquet_type::ParquetType;
use crate::Field;

/// A row group is written once its rows take this much memory.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Finds the Parquet type of each column from its cells. A column becomes text if no other type
/// holds all of its values exactly.
pub struct ParquetSchema<'a> {
    fields: &'a [Field],
    /// For each column, the narrowest type that holds its values so far, if it has had any.
    types: Vec<Option<ParquetType>>,
    warnings: Vec<String>,
}

impl<'a> ParquetSchema<'a> {
    /// Returns the schema of a table that has these columns and no rows yet.
    pub fn new(fields: &'a [Field]) -> Self {
        Self {
            fields,
            types: vec![None; fields.len()],
            warnings: Vec::new(),
        }
    }

    /// Widens the columns' types so that they hold this row too.
    pub fn add_row(&mut self, cells: &[Option<&str>]) {
        for ((field, column_type), cell) in self.fields.iter().zip(&mut self.types).zip(cells) {
            let Some(cell) = cell else { continue };
            if *column_type == Some(ParquetType::Text) {
                continue;
            }

            let kind = field.kind_or_text();
            let cell_type = ParquetType::narrowest(kind, cell);
            // The first cell is widened with itself, which finds a decimal with too many digits.
            let widened = column_type.unwrap_or(cell_type).widen(cell_type);
            *column_type = Some(widened);

            if widened == ParquetType::Text && ParquetType::usual(kind) != ParquetType::Text {
                self.warnings.push(format!(
                    "`{}` is written as text, since no {kind} of Parquet's holds `{cell:.60}` \
                     with its other values",
                    field.name
                ));
            }
        }
    }

    /// Returns a warning for each column that has another type than text, and is written as text.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// Writes a Parquet file, compressed with Snappy.
///
/// ```
/// use plimsoll_contract::ColumnType;
/// use plimsoll_formats::{Field, ParquetSchema, ParquetWriter};
///
/// let fields = [Field { name: "price".into(), kind: Some(ColumnType::Decimal) }];
/// let rows = [[Some("12.50")], [None]];
///
/// let mut schema = ParquetSchema::new(&fields);
/// for row in &rows {
///     schema.add_row(row);
/// }
///
/// let mut bytes = Vec::new();
/// let mut writer = ParquetWriter::new(&mut bytes, &schema)?;
/// for row in &rows {
///     writer.write_row(row)?;
/// }
/// writer.finish()?;
/// assert!(bytes.starts_with(b"PAR1"));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct ParquetWriter<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    types: Vec<ParquetType>,
    /// The cells of the next row group, by column.
    pending: Vec<Vec<Option<String>>>,
    /// About how much memory `pending` takes.
    pending_bytes: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Starts a file for the rows that `schema` has seen.
    ///
    /// # Errors
    /// Fails if the output cannot be written.
    pub fn new(out: W, schema: &ParquetSchema<'_>) -> io::Result<Self> {
        let mut types = Vec::new();
        let mut columns = Vec::new();
        for (field, found) in schema.fields.iter().zip(&schema.types) {
            let column_type = found.unwrap_or(ParquetType::usual(field.kind_or_text()));
            columns.push(Arc::new(column_type.column(&field.name)?));
            types.push(column_type);
        }

        let root = Type::group_type_builder("schema")
            .with_fields(columns)
            .build()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .build();
        Ok(Self {
            writer: SerializedFileWriter::new(out, Arc::new(root), Arc::new(properties))?,
            pending: vec![Vec::new(); types.len()],
            pending_bytes: 0,
            types,
        })
    }

    /// Writes a row.
    ///
    /// # Errors
    /// Fails if the output cannot be written, or a cell that the schema has not seen does not fit.
    pub fn write_row(&mut self, cells: &[Option<&str>]) -> io::Result<()> {
        for (column, cell) in self.pending.iter_mut().zip(cells) {
            column.push(cell.map(String::from));
            self.pending_bytes += size_of::<String>() + cell.map_or(0, str::len);
        }
        if self.pending_bytes >= ROW_GROUP_BYTES {
            self.write_row_group()?;
        }
        Ok(())
    }

    /// Writes the remaining rows and the file's footer.
    ///
    /// # Errors
    /// Fails as [`write_row`](Self::write_row) does.
    pub fn finish(mut self) -> io::Result<()> {
        if self.pending_bytes > 0 {
            self.write_row_group()?;
        }
        self.writer.close()?;
        Ok(())
    }

    fn write_row_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        for (column_type, cells) in self.types.iter().zip(&mut self.pending) {
            if let Some(mut column) = group.next_column()? {
                column_type.write(column.untyped(), &std::mem::take(cells))?;
                column.close()?;
            }
        }
        group.close()?;
        self.pending_bytes = 0;
        Ok(())
    }
}
