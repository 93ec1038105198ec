//! The rows of datasets, at any published version.

use plimsoll_contract::{Change, Entity, Row, Version};
use rusqlite::{OptionalExtension, params};

use super::jobs::Stored;
use super::partitions::Ids;
use super::{Fault, Result, Transaction};
use crate::{Dataset, Position, StoreError};

const LATEST: &str = "SELECT version, row FROM entities WHERE node = ? AND key = ? AND version <= ? ORDER BY version DESC LIMIT 1";

impl Transaction<'_> {
    /// The node's id, if it has published that version and not pruned it. No read may see further.
    pub(super) fn published(&self, name: &str, version: Version) -> Result<i64> {
        let mut query =
            self.db.prepare_cached("SELECT id FROM nodes WHERE account = ? AND name = ? AND (?3 = 0 OR ?3 BETWEEN oldest AND version)")?;
        let id =
            query.query_row(params![self.store.account, name, version.0], |row| row.get(0)).optional()?;
        // No node has the id 0, and every dataset is empty at version 0.
        Ok(id
            .or((version == Version(0)).then_some(0))
            .ok_or_else(|| StoreError::NoSuchVersion(name.into(), version))?)
    }

    /// As [`published`](Self::published), if the version's changes are whole too.
    pub(super) fn with_feed(&self, name: &str, version: Version) -> Result<i64> {
        let node = self.published(name, version)?;
        let is_pruned = self
            .db
            .prepare_cached("SELECT 1 FROM nodes WHERE id = ? AND ? BETWEEN 1 AND oldest")?
            .exists(params![node, version.0])?;
        if is_pruned { Err(StoreError::NoSuchVersion(name.into(), version).into()) } else { Ok(node) }
    }

    pub(super) fn dataset(&self, node: i64, version: Version) -> Result<Dataset> {
        if version == Version(0) {
            return Ok(Dataset::default());
        }
        let sql = "SELECT schema, len FROM versions WHERE node = ? AND version = ?";
        let (schema, len) =
            self.db.query_row(sql, params![node, version.0], |row| <(String, i64)>::try_from(row))?;
        Ok(Dataset { schema: serde_json::from_str(&schema)?, len: len.unsigned_abs() })
    }

    pub(super) fn scan(
        &self,
        node: i64,
        version: Version,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>> {
        let mut query = self.db.prepare_cached(
            "SELECT key, version, row FROM entities INDEXED BY entities_by_key
             WHERE node = ? AND key >= ? AND version <= ? ORDER BY key, version DESC",
        )?;
        let mut rows = query.query(params![node, after.as_deref().unwrap_or_default(), version.0])?;
        let (mut entities, mut last) = (Vec::new(), after);
        while entities.len() < limit as usize
            && let Some(row) = rows.next()?
        {
            let key = row.get_ref(0)?.as_str().map_err(|error| Fault::Other(error.to_string()))?;
            if last.as_deref() != Some(key) {
                key.clone_into(last.get_or_insert_default());
                let version = Version(row.get(1)?);
                entities.extend(decode(row.get(2)?)?.map(|row| Entity::new(key.into(), row, version)));
            }
        }
        Ok(entities)
    }

    pub(super) fn skip(
        &self,
        node: i64,
        version: Version,
        after: Option<String>,
        count: u32,
    ) -> Result<Option<String>> {
        // A first version has no tombstones, so its keys can be counted in the index alone.
        let mut query = self.db.prepare_cached(
            "SELECT key, iif(version > 1, (SELECT row IS NULL FROM entities WHERE id = own.id), 0)
             FROM entities AS own INDEXED BY entities_by_key WHERE node = ? AND key >= ? AND version <= ? ORDER BY key, version DESC",
        )?;
        let mut rows = query.query(params![node, after.as_deref().unwrap_or_default(), version.0])?;
        let (mut left, mut last) = (count, after);
        while left > 0
            && let Some(row) = rows.next()?
        {
            let key = row.get_ref(0)?.as_str().map_err(|error| Fault::Other(error.to_string()))?;
            if last.as_deref() != Some(key) {
                key.clone_into(last.get_or_insert_default());
                left -= u32::from(!row.get::<_, bool>(1)?);
            }
        }
        Ok(last.filter(|_| left == 0))
    }

    pub(super) fn get(&self, node: i64, version: Version, keys: &[String]) -> Result<Vec<Option<Row>>> {
        let mut query = self.db.prepare_cached(LATEST)?;
        keys.iter()
            .map(|key| {
                decode(query.query_row(params![node, key, version.0], |row| row.get(1)).optional()?.flatten())
            })
            .collect()
    }

    pub(super) fn changes(
        &self,
        node: i64,
        version: Version,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>> {
        let sql =
            "SELECT id, key, row FROM entities WHERE node = ? AND version = ? AND id > ? ORDER BY id LIMIT ?";
        let mut query = self.db.prepare_cached(sql)?;
        let rows = query
            .query_map(params![node, version.0, after.0, limit], |row| <(i64, String, _)>::try_from(row))?;
        rows.map(|row| {
            row.map_err(Fault::from)
                .and_then(|(id, key, row)| Ok((Position(id), Change::new(key, decode(row)?))))
        })
        .collect()
    }

    pub(super) fn write(&self, stored: &Stored, changes: &[Change]) -> Result<()> {
        let (node, pending) = (stored.node, stored.pending().0);
        let mut latest = self.db.prepare_cached(LATEST)?;
        let mut latest = |key: &str| {
            latest
                .query_row(params![node, key, pending], |row| <(u32, Option<Vec<u8>>)>::try_from(row))
                .optional()
        };
        let mut insert = self.db.prepare_cached(
            "INSERT OR IGNORE INTO entities (node, version, key, row, part) VALUES (?, ?, ?, ?, ?)",
        )?;
        let mut delete =
            self.db.prepare_cached("DELETE FROM entities WHERE node = ? AND version = ? AND key = ?")?;
        let (mut changed, mut growth) = (0_i64, 0_i64);
        let mut ids = Ids::new(node);
        for Change { key, row, partition, .. } in changes {
            let part = ids.of(self, partition.filter(|_| row.is_some()))?;
            let new = row.as_ref().map(Row::as_bytes);
            // A first load has nothing to compare with.
            if pending == 1 && new.is_some() && insert.execute(params![node, pending, key, new, part])? == 1 {
                (changed, growth) = (changed + 1, growth + 1);
                continue;
            }
            let mut old = latest(key)?;
            growth += i64::from(new.is_some()) - i64::from(matches!(old, Some((_, Some(_)))));
            // Only a job's last word on a key counts, so changing it back is no change.
            if old.as_ref().is_some_and(|(version, _)| *version == pending) {
                delete.execute(params![node, pending, key])?;
                (changed, old) = (changed - 1, latest(key)?);
            }
            if old.and_then(|(_, row)| row).as_deref() != new {
                insert.execute(params![node, pending, key, new, part])?;
                changed += 1;
            }
        }
        self.db.execute(
            "UPDATE jobs SET changed = changed + ?, growth = growth + ? WHERE id = ?",
            [changed, growth, stored.job.id.0],
        )?;
        Ok(())
    }
}

pub(super) fn decode(bytes: Option<Vec<u8>>) -> Result<Option<Row>> {
    bytes
        .map(|bytes| Row::from_bytes(bytes).ok_or_else(|| Fault::Other("a row is damaged".into())))
        .transpose()
}
