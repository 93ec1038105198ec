//! Finds entities by the value in a column.
//!
//! An index is a set of *postings*, each of which pairs the hash of a cell with the id of a stored
//! row that has it. An index is built when it is first asked for, by reading the *change feed*
//! (each version's list of changes) from the start, and later catches up from where it stopped.

use plimsoll_contract::{ColumnType, DependencyKey, Entity, Row, Version};

use super::transaction::Transaction;
use crate::FeedPosition;
use crate::db::{DatasetVersion, DbError, IndexId, NodeId, Result, ResultRow, values};
use crate::sql::datasets as sql;

/// How many changes one transaction indexes. Postings land all over their table, so a larger batch
/// rewrites fewer pages in all.
const CHANGES_PER_BATCH: usize = 250_000;

/// How many changes are read from the feed at a time.
const CHANGES_PER_PAGE: u32 = 10_000;

/// One of a dataset's indexes.
pub(super) struct ColumnIndex {
    id: IndexId,
    column: usize,
}

impl Transaction<'_> {
    /// Returns the index of a column, if it covers the version.
    pub(super) fn ready_index(
        &self,
        dataset: DatasetVersion,
        column: usize,
    ) -> Result<Option<IndexId>> {
        let values = values![dataset.node, column as i64, dataset.version];
        self.query_optional(sql::SELECT_READY_INDEX, values)
    }

    /// Indexes one more batch of changes, and returns whether the index then covers `goal`.
    pub(super) fn extend_index(&self, goal: DatasetVersion, column: usize) -> Result<bool> {
        let node = goal.node;
        let mut row: ResultRow = self.query_one(sql::OPEN_INDEX, values![node, column as i64])?;
        let index: IndexId = row.read()?;
        // The index covers all versions before this one, and this one up to the position.
        let mut version: Version = row.read()?;
        let mut position = FeedPosition(row.read()?);

        let mut postings = Vec::new();
        let mut change_count = 0;
        while version <= goal.version && change_count < CHANGES_PER_BATCH {
            let dataset = DatasetVersion { node, version };
            let page = self.db.changes(dataset, position, CHANGES_PER_PAGE)?;
            change_count += page.len();
            for (change_position, change) in &page {
                position = *change_position;
                // A change's position in the feed is the id of its stored row.
                if let Some(row) = &change.row {
                    postings.extend(
                        row.index_values(column)
                            .map(|cell| (hash(cell), position.0)),
                    );
                }
            }
            if page.len() < CHANGES_PER_PAGE as usize {
                version = Version(version.0 + 1);
                position = FeedPosition::default();
            }
        }

        postings.sort_unstable();
        postings.dedup();
        let rows = postings
            .into_iter()
            .map(|(hash, row_id)| values![index, hash, row_id]);
        self.insert_rows(self.dialect().insert_postings, rows)?;
        self.execute(sql::SET_INDEX_PROGRESS, values![version, position.0, index])?;
        Ok(version > goal.version)
    }

    /// Returns, for each value, up to `limit` entities that have it in the column.
    pub(super) fn find_by_values(
        &self,
        dataset: DatasetVersion,
        column: usize,
        values: &[String],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>> {
        let Some(index) = self.ready_index(dataset, column)? else {
            return Err(DbError::message(
                "a column was searched before it was indexed",
            ));
        };
        let hashes: Vec<i64> = values.iter().map(|value| hash(value)).collect();
        let mut found = self.db.find_by_hash(dataset, index, &hashes, limit)?;

        for (value, entities) in values.iter().zip(&mut found) {
            let wanted = ColumnType::comparison_form(value);
            let has_value = |entity: &Entity| {
                let mut cells = entity.row.index_values(column);
                cells.any(|cell| ColumnType::comparison_form(cell) == wanted)
            };
            if entities.iter().all(has_value) {
                continue;
            }
            // Another value has the same hash, and its entities may have used up the limit.
            let candidates = self
                .db
                .find_by_hash(dataset, index, &[hash(value)], usize::MAX)?;
            let matches = candidates.into_iter().flatten().filter(has_value);
            *entities = matches.take(limit).collect();
        }
        Ok(found)
    }

    pub(super) fn column_indexes(&self, node: NodeId) -> Result<Vec<ColumnIndex>> {
        let rows: Vec<(IndexId, i64)> = self.query_all(sql::SELECT_INDEXES, values![node])?;
        let indexes = rows.into_iter().map(|(id, column)| ColumnIndex {
            id,
            column: column as usize,
        });
        Ok(indexes.collect())
    }

    /// Deletes the postings of a stored row that has been pruned, since its id may be used again.
    pub(super) fn delete_postings(
        &self,
        indexes: &[ColumnIndex],
        row_id: i64,
        row: &Row,
    ) -> Result<()> {
        for index in indexes {
            for cell in row.index_values(index.column) {
                self.execute(sql::DELETE_POSTING, values![index.id, hash(cell), row_id])?;
            }
        }
        Ok(())
    }
}

/// Hashes a cell so that different spellings of one value, such as `1` and `1.0`, agree.
fn hash(cell: &str) -> i64 {
    DependencyKey::from_parts(&[&ColumnType::comparison_form(cell)]).0
}
