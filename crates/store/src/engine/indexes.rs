//! Finds entities by the value in a column. An index is built when first asked for, and follows the change feed.

use plimsoll_contract::{ColumnType, DependencyKey, Entity, Row, Version};

use super::{Fault, Result, Transaction, values};
use crate::Position;
use crate::db::At;

/// Postings land all over their index, so a larger batch rewrites fewer pages.
const BATCH: u32 = 250_000;
const PAGE: u32 = 10_000;

fn hash(cell: &str) -> i64 {
    DependencyKey::of(&[&ColumnType::common_form(cell)]).0
}

impl Transaction<'_> {
    /// The index's id, if it covers that version.
    pub(super) fn ready_index(&self, (node, version): At, place: usize) -> Result<Option<i64>> {
        self.first(
            "SELECT id FROM indexes WHERE node = ? AND place = ? AND version > ?",
            values![node, place as i64, version],
        )
    }

    pub(super) fn extend_index(&self, (node, goal): At, place: usize) -> Result<bool> {
        let sql = "INSERT INTO indexes (node, place) VALUES (?, ?) ON CONFLICT (node, place) DO UPDATE SET place = excluded.place RETURNING id, version, entity";
        let (index, mut version, mut after): (i64, Version, i64) =
            self.one(sql, values![node, place as i64])?;
        let (mut postings, mut read) = (Vec::new(), 0);
        while version <= goal && read < BATCH {
            let page = self.db.changes((node, version), Position(after), PAGE)?;
            for (Position(id), change) in &page {
                postings.extend(
                    change
                        .row
                        .iter()
                        .flat_map(|row| row.indexed(place))
                        .map(|cell| (hash(cell), *id)),
                );
                (after, read) = (*id, read + 1);
            }
            if page.len() < PAGE as usize {
                (version, after) = (Version(version.0 + 1), 0);
            }
        }
        postings.sort_unstable();
        postings.dedup();
        self.db.insert(
            "postings (idx, value, entity)",
            "",
            &mut postings
                .into_iter()
                .map(|(value, entity)| values![index, value, entity]),
        )?;
        self.execute(
            "UPDATE indexes SET version = ?, entity = ? WHERE id = ?",
            values![version, after, index],
        )?;
        Ok(version > goal)
    }

    pub(super) fn find(
        &self,
        at: At,
        place: usize,
        values: &[String],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>> {
        let index = self
            .ready_index(at, place)?
            .ok_or_else(|| Fault::Other("a column was searched before it was indexed".into()))?;
        let mut found = self.db.posted(
            at,
            index,
            &Vec::from_iter(values.iter().map(|value| hash(value))),
            limit,
        )?;
        for (value, entities) in values.iter().zip(&mut found) {
            let form = ColumnType::common_form(value);
            let has_it = |own: &Entity| {
                own.row
                    .indexed(place)
                    .any(|cell| ColumnType::common_form(cell) == form)
            };
            // Another value has the same hash.
            if !entities.iter().all(has_it) {
                *entities = self
                    .db
                    .posted(at, index, &[hash(value)], usize::MAX)?
                    .concat()
                    .into_iter()
                    .filter(has_it)
                    .take(limit)
                    .collect();
            }
        }
        Ok(found)
    }

    /// The node's indexes, each with its column.
    pub(super) fn indexes(&self, node: i64) -> Result<Vec<(i64, i64)>> {
        self.all(
            "SELECT id, place FROM indexes WHERE node = ?",
            values![node],
        )
    }

    /// For an entity that is pruned, since its id may be used again.
    pub(super) fn drop_postings(
        &self,
        indexes: &[(i64, i64)],
        entity: i64,
        row: &Row,
    ) -> Result<()> {
        let mut cells = indexes
            .iter()
            .flat_map(|&(index, place)| row.indexed(place as usize).map(move |cell| (index, cell)));
        cells.try_for_each(|(index, cell)| {
            self.execute(
                "DELETE FROM postings WHERE idx = ? AND value = ? AND entity = ?",
                values![index, hash(cell), entity],
            )
        })
    }
}
