//! Stores the rows of datasets in SQLite.
//!
//! A call to SQLite costs little, so these methods run one small statement for each key.
//!
//! Each write of a key adds a row under the version that made it. A null `row` is a *tombstone*,
//! which marks a deletion, and `part` is the id of the row's partition.

use std::collections::BTreeMap;

use plimsoll_contract::{Change, Entity, Row, Version, Window};
use rusqlite::{Connection, OptionalExtension, params};

use crate::db::{
    DatasetVersion, DbError, EntityStorage, IndexId, PartitionId, Result, WriteCounts, decode_row,
    timestamp_from_millis,
};
use crate::{FeedPosition, KeyLocation};

/// Selects a key's latest row up to a version.
const SELECT_LATEST: &str = "
    SELECT version, row FROM entities
    WHERE node = ? AND key = ? AND version <= ?
    ORDER BY version DESC LIMIT 1";

/// Reads the columns `key, version, row`.
fn read_entity(row: &rusqlite::Row<'_>) -> Result<Entity> {
    Ok(Entity::new(
        row.get(0)?,
        decode_row(row.get(2)?)?.unwrap_or_default(),
        Version(row.get(1)?),
    ))
}

/// Borrows the key in a row's first column.
fn read_key<'a>(row: &'a rusqlite::Row<'_>) -> Result<&'a str> {
    row.get_ref(0)?.as_str().map_err(DbError::caused_by)
}

/// Reads the columns `version, starts, ends`.
fn read_location(row: &rusqlite::Row<'_>) -> rusqlite::Result<KeyLocation> {
    let start = row.get::<_, Option<i64>>(1)?.map(timestamp_from_millis);
    let end = row.get::<_, Option<i64>>(2)?.map(timestamp_from_millis);
    Ok(KeyLocation {
        version: Version(row.get(0)?),
        partition: start.zip(end).map(|(start, end)| Window::new(start, end)),
    })
}

impl EntityStorage for Connection {
    fn scan(&self, at: DatasetVersion, after: Option<String>, limit: u32) -> Result<Vec<Entity>> {
        let mut query = self.prepare_cached(
            "SELECT key, version, row FROM entities INDEXED BY entities_by_key
             WHERE node = ? AND key >= ? AND version <= ? ORDER BY key, version DESC",
        )?;
        let first_key = after.as_deref().unwrap_or_default();
        let mut rows = query.query(params![at.node, first_key, at.version.0])?;

        let mut entities = Vec::new();
        let mut previous_key = after;
        while entities.len() < limit as usize
            && let Some(row) = rows.next()?
        {
            // The first row of each key is its latest.
            let key = read_key(row)?;
            if previous_key.as_deref() == Some(key) {
                continue;
            }
            key.clone_into(previous_key.get_or_insert_default());
            let version = Version(row.get(1)?);
            if let Some(cells) = decode_row(row.get(2)?)? {
                entities.push(Entity::new(key.into(), cells, version));
            }
        }
        Ok(entities)
    }

    fn scan_partition(
        &self,
        at: DatasetVersion,
        partition: PartitionId,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>> {
        let mut query = self.prepare_cached(
            "SELECT key, version, row FROM entities AS this INDEXED BY entities_by_partition
             WHERE part = ?3 AND part IS NOT NULL
               AND key >= coalesce(?4, '') AND key IS NOT ?4 AND version <= ?2 AND row NOT NULL
               AND (version = ?2 OR NOT EXISTS (
                   SELECT 1 FROM entities
                   WHERE node = ?1 AND key = this.key AND version > this.version AND version <= ?2))
             ORDER BY key LIMIT ?5",
        )?;
        let values = params![at.node, at.version.0, partition, after, limit];
        query.query_and_then(values, read_entity)?.collect()
    }

    fn nth_key_after(
        &self,
        at: DatasetVersion,
        after: Option<String>,
        count: u32,
    ) -> Result<Option<String>> {
        // A first version has no tombstones, so its keys can be counted in the index alone.
        let mut query = self.prepare_cached(
            "SELECT key, iif(version > 1, (SELECT row IS NULL FROM entities WHERE id = this.id), 0)
             FROM entities AS this INDEXED BY entities_by_key
             WHERE node = ? AND key >= ? AND version <= ? ORDER BY key, version DESC",
        )?;
        let first_key = after.as_deref().unwrap_or_default();
        let mut rows = query.query(params![at.node, first_key, at.version.0])?;

        let mut remaining = count;
        let mut previous_key = after;
        while remaining > 0 {
            let Some(row) = rows.next()? else {
                return Ok(None);
            };
            let key = read_key(row)?;
            if previous_key.as_deref() == Some(key) {
                continue;
            }
            key.clone_into(previous_key.get_or_insert_default());
            let is_tombstone: bool = row.get(1)?;
            if !is_tombstone {
                remaining -= 1;
            }
        }
        Ok(previous_key)
    }

    fn get(&self, at: DatasetVersion, keys: &[String]) -> Result<Vec<Option<Row>>> {
        let mut query = self.prepare_cached(SELECT_LATEST)?;
        let mut rows = Vec::with_capacity(keys.len());
        for key in keys {
            let latest = query
                .query_row(params![at.node, key, at.version.0], |row| row.get(1))
                .optional()?;
            rows.push(decode_row(latest.flatten())?);
        }
        Ok(rows)
    }

    fn locate(&self, at: DatasetVersion, keys: &[String]) -> Result<Vec<Option<KeyLocation>>> {
        let mut query = self.prepare_cached(
            "SELECT version, starts, ends FROM entities LEFT JOIN partitions ON partitions.id = part
             WHERE entities.node = ? AND key = ? AND version <= ? ORDER BY version DESC LIMIT 1",
        )?;
        let mut locations = Vec::with_capacity(keys.len());
        for key in keys {
            let location = query.query_row(params![at.node, key, at.version.0], read_location);
            locations.push(location.optional()?);
        }
        Ok(locations)
    }

    fn changes(
        &self,
        at: DatasetVersion,
        after: FeedPosition,
        limit: u32,
    ) -> Result<Vec<(FeedPosition, Change)>> {
        let mut query = self.prepare_cached(
            "SELECT id, key, row FROM entities
             WHERE node = ? AND version = ? AND id > ? ORDER BY id LIMIT ?",
        )?;
        let read_change = |row: &rusqlite::Row<'_>| {
            let key: String = row.get(1)?;
            let change = Change::new(key, decode_row(row.get(2)?)?);
            Ok((FeedPosition(row.get(0)?), change))
        };
        let values = params![at.node, at.version.0, after.0, limit];
        query.query_and_then(values, read_change)?.collect()
    }

    fn find_by_hash(
        &self,
        at: DatasetVersion,
        index: IndexId,
        hashes: &[i64],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>> {
        let mut query = self.prepare_cached(
            "SELECT key, version, row FROM postings CROSS JOIN entities AS this ON this.id = entity
             WHERE idx = ?1 AND value = ?2 AND version <= ?3 AND (version = ?3 OR NOT EXISTS (
                 SELECT 1 FROM entities
                 WHERE node = this.node AND key = this.key
                   AND version > this.version AND version <= ?3))",
        )?;
        let mut found = Vec::with_capacity(hashes.len());
        for hash in hashes {
            let entities = query.query_and_then(params![index, hash, at.version.0], read_entity)?;
            found.push(entities.take(limit).collect::<Result<_>>()?);
        }
        Ok(found)
    }

    fn write(
        &self,
        pending: DatasetVersion,
        changes: &[Change],
        partitions: &BTreeMap<Window, PartitionId>,
    ) -> Result<WriteCounts> {
        let node = pending.node;
        let version = pending.version.0;
        let mut select_latest = self.prepare_cached(SELECT_LATEST)?;
        let mut latest = |key: &str| {
            select_latest
                .query_row(params![node, key, version], |row| {
                    <(u32, Option<Vec<u8>>)>::try_from(row)
                })
                .optional()
        };
        let mut insert = self.prepare_cached(
            "INSERT OR IGNORE INTO entities (node, version, key, row, part) VALUES (?, ?, ?, ?, ?)",
        )?;
        let mut delete =
            self.prepare_cached("DELETE FROM entities WHERE node = ? AND version = ? AND key = ?")?;

        let mut counts = WriteCounts::default();
        for change in changes {
            let key = &change.key;
            let new = change.row.as_ref().map(Row::as_bytes);
            let partition = match change.partition {
                Some(window) if new.is_some() => partitions.get(&window),
                _ => None,
            };

            // A first load has nothing to compare with, unless it repeats a key.
            if version == 1
                && new.is_some()
                && insert.execute(params![node, version, key, new, partition])? == 1
            {
                counts.changed += 1;
                counts.growth += 1;
                continue;
            }

            let mut old = latest(key)?;
            let existed = matches!(old, Some((_, Some(_))));
            counts.growth += i64::from(new.is_some()) - i64::from(existed);
            // Only a job's last write of a key counts, so changing it back is no change.
            if matches!(old, Some((old_version, _)) if old_version == version) {
                delete.execute(params![node, version, key])?;
                counts.changed -= 1;
                old = latest(key)?;
            }
            if old.and_then(|(_, row)| row).as_deref() != new {
                insert.execute(params![node, version, key, new, partition])?;
                counts.changed += 1;
            }
        }
        Ok(counts)
    }

    fn assign_partitions(
        &self,
        pending: DatasetVersion,
        keys: &[(&str, Option<PartitionId>)],
    ) -> Result<i64> {
        let mut update_pending_row = self.prepare_cached(
            "UPDATE entities SET part = iif(row IS NULL, NULL, ?4)
             WHERE node = ?1 AND key = ?3 AND version = ?2",
        )?;
        let mut copy_published_row = self.prepare_cached(
            "INSERT INTO entities (node, version, key, row, part) SELECT ?1, ?2, ?3, row, ?4
             FROM (
                 SELECT row, part FROM entities
                 WHERE node = ?1 AND key = ?3 ORDER BY version DESC LIMIT 1)
             WHERE row NOT NULL AND part IS NOT ?4",
        )?;
        let mut copied = 0;
        for (key, partition) in keys {
            let values = params![pending.node, pending.version.0, key, partition];
            if update_pending_row.execute(values)? == 0 {
                copied += copy_published_row.execute(values)? as i64;
            }
        }
        Ok(copied)
    }

    fn partition_growth(&self, pending: DatasetVersion) -> Result<BTreeMap<PartitionId, i64>> {
        let mut query = self.prepare_cached(
            "SELECT part, iif(?2 > 1, (
                 SELECT part FROM entities
                 WHERE node = ?1 AND key = new.key AND version < ?2
                 ORDER BY version DESC LIMIT 1), NULL)
             FROM entities AS new INDEXED BY entities_by_version WHERE node = ?1 AND version = ?2",
        )?;
        let mut rows = query.query(params![pending.node, pending.version.0])?;

        let mut growth = BTreeMap::new();
        while let Some(row) = rows.next()? {
            if let Some(entered) = row.get::<_, Option<PartitionId>>(0)? {
                *growth.entry(entered).or_default() += 1;
            }
            if let Some(left) = row.get::<_, Option<PartitionId>>(1)? {
                *growth.entry(left).or_default() -= 1;
            }
        }
        Ok(growth)
    }

    fn discard(&self, pending: DatasetVersion) -> Result<()> {
        self.prepare_cached("DELETE FROM entities WHERE node = ? AND version = ?")?
            .execute(params![pending.node, pending.version.0])?;
        Ok(())
    }

    fn prune(&self, at: DatasetVersion, return_rows: bool) -> Result<Vec<(i64, Row)>> {
        let mut delete = self.prepare_cached(
            "DELETE FROM entities WHERE id IN (
                 SELECT old.id FROM entities AS new INDEXED BY entities_by_version
                 CROSS JOIN entities AS old INDEXED BY entities_by_key
                 WHERE new.node = ?1 AND new.version = ?2 AND ?2 > 1
                   AND old.node = ?1 AND old.key = new.key
                   AND (old.version < ?2 OR old.id = new.id AND new.row IS NULL))
             RETURNING id, iif(?3, row, NULL)",
        )?;
        let mut rows = delete.query(params![at.node, at.version.0, return_rows])?;

        let mut deleted = Vec::new();
        while let Some(row) = rows.next()? {
            if let Some(cells) = decode_row(row.get(1)?)? {
                deleted.push((row.get(0)?, cells));
            }
        }
        Ok(deleted)
    }
}
