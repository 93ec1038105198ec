//! Finds entities by the value in a column. An index is built when first asked for, and follows the change feed.

use plimsoll_contract::{ColumnType, Entity, Fact, Row, Version};
use rusqlite::{OptionalExtension, params};

use super::entities::decode;
use super::{Fault, Result, Transaction};

/// Postings land all over their index, so a larger batch rewrites fewer pages.
const BATCH: usize = 250_000;

fn hash(cell: &str) -> i64 {
    Fact::of(&[&ColumnType::common_form(cell)]).0
}

impl Transaction<'_> {
    /// The index's id, if it covers that version.
    pub(super) fn ready_index(&self, node: i64, version: Version, place: usize) -> Result<Option<i64>> {
        let mut query =
            self.db.prepare_cached("SELECT id FROM indexes WHERE node = ? AND place = ? AND version > ?")?;
        Ok(query.query_row(params![node, place as i64, version.0], |row| row.get(0)).optional()?)
    }

    pub(super) fn extend_index(&self, node: i64, goal: Version, place: usize) -> Result<bool> {
        let (index, mut version, mut after): (i64, u32, i64) = self.db.query_row(
            "INSERT INTO indexes (node, place) VALUES (?, ?) ON CONFLICT DO UPDATE SET place = place RETURNING id, version, entity",
            [node, place as i64],
            |row| row.try_into(),
        )?;
        let mut query = self.db.prepare_cached(
            "SELECT id, row FROM entities WHERE node = ? AND version = ? AND id > ? ORDER BY id",
        )?;
        let (mut postings, mut left) = (Vec::new(), BATCH);
        while version <= goal.0 && left > 0 {
            let mut rows = query.query(params![node, version, after])?;
            while left > 0
                && let Some(row) = rows.next()?
            {
                (after, left) = (row.get(0)?, left - 1);
                postings.extend(
                    decode(row.get(1)?)?
                        .iter()
                        .flat_map(|row| row.indexed(place))
                        .map(|cell| (hash(cell), after)),
                );
            }
            if left > 0 {
                (version, after) = (version + 1, 0);
            }
        }
        postings.sort_unstable();
        postings.dedup();
        let mut insert =
            self.db.prepare_cached("INSERT INTO postings (idx, value, entity) VALUES (?, ?, ?)")?;
        postings
            .into_iter()
            .try_for_each(|(value, entity)| insert.execute([index, value, entity]).map(drop))?;
        self.execute(
            "UPDATE indexes SET version = ?, entity = ? WHERE id = ?",
            params![version, after, index],
        )?;
        Ok(version > goal.0)
    }

    pub(super) fn find(
        &self,
        node: i64,
        version: Version,
        place: usize,
        values: &[String],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>> {
        let index = self.ready_index(node, version, place)?;
        let index =
            index.ok_or_else(|| Fault::Other("a column was searched before it was indexed".into()))?;
        let mut query = self.db.prepare_cached(
            "SELECT key, version, row FROM postings CROSS JOIN entities AS own ON own.id = entity
             WHERE idx = ?1 AND value = ?2 AND version <= ?3 AND (version = ?3 OR NOT EXISTS (
                 SELECT 1 FROM entities WHERE node = own.node AND key = own.key AND version > own.version AND version <= ?3))",
        )?;
        let holders = |value: &String| {
            let (form, mut found) = (ColumnType::common_form(value), Vec::new());
            let mut rows = query.query(params![index, hash(value), version.0])?;
            while found.len() < limit
                && let Some(stored) = rows.next()?
            {
                let has_it = |row: &Row| row.indexed(place).any(|cell| ColumnType::common_form(cell) == form);
                if let Some(row) = decode(stored.get(2)?)?.filter(has_it) {
                    found.push(Entity::new(stored.get(0)?, row, Version(stored.get(1)?)));
                }
            }
            Ok(found)
        };
        values.iter().map(holders).collect()
    }

    /// The node's indexes, each with its column.
    pub(super) fn indexes(&self, node: i64) -> Result<Vec<(i64, u32)>> {
        let mut query = self.db.prepare_cached("SELECT id, place FROM indexes WHERE node = ?")?;
        Ok(query.query_map([node], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// For an entity that is pruned, since its id may be used again.
    pub(super) fn drop_postings(&self, indexes: &[(i64, u32)], entity: i64, row: &Row) -> Result<()> {
        for (index, cell) in indexes
            .iter()
            .flat_map(|&(index, place)| row.indexed(place as usize).map(move |cell| (index, cell)))
        {
            self.execute(
                "DELETE FROM postings WHERE idx = ? AND value = ? AND entity = ?",
                [index, hash(cell), entity],
            )?;
        }
        Ok(())
    }
}
