//! [`Columns`], the declaration of an output table, and how it is laid out in stored rows.

use plimsoll_contract::{Column, ColumnType, JobError, Schema};

/// The columns and the key of the table that a handler writes.
///
/// ```
/// use plimsoll_handler::{ColumnType, Columns};
///
/// let columns = Columns::new()
///     .key("day", ColumnType::Date)
///     .key("shop", ColumnType::Text)
///     .column("revenue", ColumnType::Decimal);
/// assert_eq!(columns.schema().key, ["day", "shop"]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// Every column, in the order of its declaration.
    columns: Vec<Column>,
    /// The names of the key's columns.
    key: Vec<String>,
}

impl Columns {
    /// Starts a declaration with no columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column that is part of the key. A row's key is the cells of these columns,
    /// [joined](crate::join_key) with `/`.
    pub fn key(mut self, name: &str, column_type: ColumnType) -> Self {
        self.key.push(name.into());
        self.column(name, column_type)
    }

    /// Adds a column that is not part of the key.
    pub fn column(mut self, name: &str, column_type: ColumnType) -> Self {
        self.columns.push(Column::new(name, Some(column_type)));
        self
    }

    /// Returns the schema of a new dataset with these columns, as
    /// [`Review::makes`](crate::Review::makes) takes it.
    pub fn schema(&self) -> Schema {
        self.schema_after(&Schema::default())
    }

    /// Returns the schema that these columns give to a dataset that had the schema `previous`.
    ///
    /// A stored row has its cells by index, and rows that the job does not write stay as they are.
    /// So each column keeps its index, a new one goes last, and one that has gone is only marked
    /// as dropped.
    pub(super) fn schema_after(&self, previous: &Schema) -> Schema {
        let mut stored = previous.columns.clone();
        for column in &mut stored {
            column.dropped = true;
        }

        let mut order = Vec::new();
        for column in &self.columns {
            if let Some(index) = stored.iter().position(|old| old.name == column.name) {
                stored[index] = column.clone();
                order.push(index);
            } else {
                order.push(stored.len());
                stored.push(column.clone());
            }
        }

        let mut schema = Schema::new(None, stored);
        schema.set_column_order(order);
        schema.key.clone_from(&self.key);
        schema
    }

    pub(super) fn validate(&self) -> Result<(), JobError> {
        if self.key.is_empty() {
            return Err(JobError::permanent(
                "its handler declares no key for its table; add a column with `Columns::key`",
            ));
        }
        for (index, column) in self.columns.iter().enumerate() {
            let earlier_columns = &self.columns[..index];
            if earlier_columns
                .iter()
                .any(|other| other.name == column.name)
            {
                return Err(JobError::permanent(format!(
                    "its handler declares the column `{}` twice; remove one",
                    column.name
                )));
            }
        }
        Ok(())
    }
}
