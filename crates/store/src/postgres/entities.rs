//! Stores the rows of datasets in PostgreSQL.
//!
//! Each round trip costs much, so each method runs a statement or two, however many keys it has. In
//! every statement `$1` is the node and `$2` is the version.
//!
//! Each write of a key adds a row under the version that made it. A null `row` is a *tombstone*,
//! which marks a deletion, and `part` is the id of the row's partition.

use std::collections::{BTreeMap, HashSet};

use plimsoll_contract::{Change, Entity, Row, Version, Window};
use tokio_postgres::types::{ToSql, Type};

use super::session::Session;
use crate::db::{
    DatasetVersion, Db, DbError, EntityStorage, IndexId, PartitionId, Result, Value, WriteCounts,
    decode_row, timestamp_from_millis, values,
};
use crate::{DatabaseError, FeedPosition, KeyLocation};

/// The condition that a row was written by the version, written so that the index
/// `entities_by_version` serves it.
const IS_OF_VERSION: &str = "(node << 32) + version = ($1::bigint << 32) + $2::bigint";

/// A table `asked` of the keys `$3`, each with its ordinal `n`.
const ASKED_KEYS: &str = "unnest($3::bytea[]) WITH ORDINALITY AS asked (key, n)";

/// A query for the rows of an asked key up to the version, latest first.
const KEY_HISTORY: &str = "
    SELECT version, row, part FROM entities
    WHERE node = $1 AND key = asked.key AND version <= $2 ORDER BY version DESC";

/// The condition that the row `this` is its key's latest up to the version.
const IS_LATEST: &str = "
    this.version <= $2 AND (this.version = $2 OR NOT EXISTS (
        SELECT 1 FROM entities
        WHERE node = $1 AND key = this.key AND version > this.version AND version <= $2))";

/// A table of the latest row of each key from `$3` on.
const LATEST_ROWS: &str = "(
    SELECT DISTINCT ON (key) key, version, row FROM entities
    WHERE node = $1 AND key >= $3 AND version <= $2 ORDER BY key, version DESC) AS this";

const INSERT_ENTITIES: &str = "
    INSERT INTO entities (node, version, key, row, part)
    SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::bytea[], $5::bigint[])";

fn read_key(row: &tokio_postgres::Row, index: usize) -> Result<String> {
    String::from_utf8(row.try_get(index)?)
        .map_err(|error| DbError::Database(DatabaseError::new("a key is damaged", error)))
}

fn read_version(row: &tokio_postgres::Row, index: usize) -> Result<Version> {
    Ok(Version(row.try_get::<_, i64>(index)? as u32))
}

/// Reads the columns `key, version, row`.
fn read_entity(row: &tokio_postgres::Row) -> Result<Entity> {
    Ok(Entity::new(
        read_key(row, 0)?,
        decode_row(row.try_get(2)?)?.unwrap_or_default(),
        read_version(row, 1)?,
    ))
}

/// Reads the columns `version, starts, ends`.
fn read_location(row: &tokio_postgres::Row) -> Result<KeyLocation> {
    let start = row.try_get::<_, Option<i64>>(1)?.map(timestamp_from_millis);
    let end = row.try_get::<_, Option<i64>>(2)?.map(timestamp_from_millis);
    Ok(KeyLocation {
        version: read_version(row, 0)?,
        partition: start.zip(end).map(|(start, end)| Window::new(start, end)),
    })
}

/// Returns the least key that sorts after `after`.
fn first_key_after(after: Option<String>) -> Vec<u8> {
    after.map(|key| key + "\0").unwrap_or_default().into()
}

fn as_bytes<'a>(keys: impl IntoIterator<Item = &'a String>) -> Vec<&'a [u8]> {
    keys.into_iter().map(String::as_bytes).collect()
}

impl Session {
    /// Runs a statement whose parameters are the node, the version and then `more`.
    fn fetch_at(
        &self,
        at: DatasetVersion,
        sql: &str,
        more: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<tokio_postgres::Row>> {
        let version = i64::from(at.version.0);
        let mut values: Vec<&(dyn ToSql + Sync)> = vec![&at.node, &version];
        values.extend_from_slice(more);
        self.fetch(sql, &values, || vec![Type::INT8; 2])
    }

    /// Runs a query about `count` things, and groups its rows by their last column, which is the
    /// ordinal of the thing that each is about.
    fn fetch_grouped<T>(
        &self,
        at: DatasetVersion,
        sql: &str,
        more: &[&(dyn ToSql + Sync)],
        count: usize,
        read: impl Fn(&tokio_postgres::Row) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut groups: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
        for row in self.fetch_at(at, sql, more)? {
            let ordinal: i64 = row.try_get(row.len() - 1)?;
            groups[ordinal as usize - 1].push(read(&row)?);
        }
        Ok(groups)
    }
}

impl EntityStorage for Session {
    fn scan(&self, at: DatasetVersion, after: Option<String>, limit: u32) -> Result<Vec<Entity>> {
        let sql =
            format!("SELECT * FROM {LATEST_ROWS} WHERE row IS NOT NULL ORDER BY key LIMIT $4");
        let rows = self.fetch_at(at, &sql, &[&first_key_after(after), &i64::from(limit)])?;
        rows.iter().map(read_entity).collect()
    }

    fn scan_partition(
        &self,
        at: DatasetVersion,
        partition: PartitionId,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>> {
        let sql = format!(
            "SELECT key, version, row FROM entities AS this
             WHERE part = $3 AND key >= $4 AND row IS NOT NULL AND {IS_LATEST}
             ORDER BY key LIMIT $5"
        );
        let first_key = first_key_after(after);
        let rows = self.fetch_at(at, &sql, &[&partition, &first_key, &i64::from(limit)])?;
        rows.iter().map(read_entity).collect()
    }

    fn nth_key_after(
        &self,
        at: DatasetVersion,
        after: Option<String>,
        count: u32,
    ) -> Result<Option<String>> {
        let Some(offset) = count.checked_sub(1) else {
            return Ok(after);
        };
        let sql = format!(
            "SELECT key FROM {LATEST_ROWS} WHERE row IS NOT NULL ORDER BY key LIMIT 1 OFFSET $4"
        );
        let rows = self.fetch_at(at, &sql, &[&first_key_after(after), &i64::from(offset)])?;
        rows.first().map(|row| read_key(row, 0)).transpose()
    }

    fn get(&self, at: DatasetVersion, keys: &[String]) -> Result<Vec<Option<Row>>> {
        let sql =
            format!("SELECT row, n FROM {ASKED_KEYS}, LATERAL ({KEY_HISTORY} LIMIT 1) AS this");
        let groups = self.fetch_grouped(at, &sql, &[&as_bytes(keys)], keys.len(), |row| {
            decode_row(row.try_get(0)?)
        })?;
        let rows = groups.into_iter().map(|mut group| group.pop().flatten());
        Ok(rows.collect())
    }

    fn locate(&self, at: DatasetVersion, keys: &[String]) -> Result<Vec<Option<KeyLocation>>> {
        let sql = format!(
            "SELECT version, starts, ends, n
             FROM {ASKED_KEYS}, LATERAL ({KEY_HISTORY} LIMIT 1) AS this
             LEFT JOIN partitions ON id = part"
        );
        let groups = self.fetch_grouped(at, &sql, &[&as_bytes(keys)], keys.len(), read_location)?;
        Ok(groups.into_iter().map(|mut group| group.pop()).collect())
    }

    fn changes(
        &self,
        at: DatasetVersion,
        after: FeedPosition,
        limit: u32,
    ) -> Result<Vec<(FeedPosition, Change)>> {
        let sql = format!(
            "SELECT id, key, row FROM entities
             WHERE {IS_OF_VERSION} AND id + 0 > $3 ORDER BY id + 0 LIMIT $4"
        );
        let read_change = |row: &tokio_postgres::Row| {
            let change = Change::new(read_key(row, 1)?, decode_row(row.try_get(2)?)?);
            Ok((FeedPosition(row.try_get(0)?), change))
        };
        let rows = self.fetch_at(at, &sql, &[&after.0, &i64::from(limit)])?;
        rows.iter().map(read_change).collect()
    }

    fn find_by_hash(
        &self,
        at: DatasetVersion,
        index: IndexId,
        hashes: &[i64],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>> {
        let sql = format!(
            "SELECT found.*, n
             FROM unnest($4::bigint[]) WITH ORDINALITY AS asked (hash, n), LATERAL (
                 SELECT key, version, row
                 FROM postings, LATERAL (SELECT * FROM entities WHERE id = entity OFFSET 0) AS this
                 WHERE idx = $3 AND value = hash AND {IS_LATEST} LIMIT $5) AS found"
        );
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let count = hashes.len();
        self.fetch_grouped(at, &sql, &[&index, &hashes, &limit], count, read_entity)
    }

    fn write(
        &self,
        pending: DatasetVersion,
        changes: &[Change],
        partitions: &BTreeMap<Window, PartitionId>,
    ) -> Result<WriteCounts> {
        // Only a job's last write of a key counts, so changing it back is no change.
        let mut seen = HashSet::new();
        let mut last_changes: Vec<&Change> = changes
            .iter()
            .rev()
            .filter(|change| seen.insert(&change.key))
            .collect();
        last_changes.reverse();

        // A key's last two rows are its pending one, if it has one, and its published one.
        let sql = format!(
            "SELECT version, row, n FROM {ASKED_KEYS}, LATERAL ({KEY_HISTORY} LIMIT 2) AS this"
        );
        let keys = as_bytes(last_changes.iter().map(|change| &change.key));
        let histories = self.fetch_grouped(pending, &sql, &[&keys], keys.len(), |row| {
            Ok((read_version(row, 0)?, row.try_get::<_, Option<Vec<u8>>>(1)?))
        })?;

        let mut rewritten_keys = Vec::new();
        let mut new_rows = Vec::new();
        let mut growth = 0;
        for (change, mut history) in last_changes.into_iter().zip(histories) {
            history.sort_by_key(|(version, _)| *version);
            let new = change.row.as_ref().map(Row::as_bytes);
            let existed = matches!(history.last(), Some((_, Some(_))));
            growth += i64::from(new.is_some()) - i64::from(existed);

            let pending_row = history.pop_if(|(version, _)| *version == pending.version);
            if pending_row.is_some() {
                rewritten_keys.push(change.key.as_bytes());
            }
            if history.pop().and_then(|(_, row)| row).as_deref() != new {
                let partition = match change.partition {
                    Some(window) if new.is_some() => partitions.get(&window).copied(),
                    _ => None,
                };
                let key = Value::key(&change.key);
                let row = Value::Blob(new.map(Into::into));
                new_rows.push(values![pending.node, pending.version, key, row, partition]);
            }
        }

        if !rewritten_keys.is_empty() {
            let sql = "DELETE FROM entities WHERE node = $1 AND key = ANY($3) AND version = $2";
            self.fetch_at(pending, sql, &[&rewritten_keys])?;
        }
        let changed = new_rows.len() as i64 - rewritten_keys.len() as i64;
        self.insert_rows(INSERT_ENTITIES, &mut new_rows.into_iter())?;
        Ok(WriteCounts { changed, growth })
    }

    fn assign_partitions(
        &self,
        pending: DatasetVersion,
        keys: &[(&str, Option<PartitionId>)],
    ) -> Result<i64> {
        let last_assignments: BTreeMap<&[u8], Option<PartitionId>> = keys
            .iter()
            .map(|(key, partition)| (key.as_bytes(), *partition))
            .collect();
        let (keys, partitions): (Vec<_>, Vec<_>) = last_assignments.into_iter().unzip();
        let sql = "
            WITH moved AS (
                SELECT asked.key, asked.part, id, version, row
                FROM unnest($3::bytea[], $4::bigint[]) AS asked (key, part), LATERAL (
                    SELECT id, version, row, part FROM entities
                    WHERE node = $1 AND key = asked.key ORDER BY version DESC LIMIT 1) AS this
                WHERE row IS NOT NULL AND this.part IS DISTINCT FROM asked.part),
            written AS (
                UPDATE entities SET part = moved.part
                FROM moved WHERE entities.id = moved.id AND moved.version = $2)
            INSERT INTO entities (node, version, key, row, part)
            SELECT $1, $2, key, row, part FROM moved WHERE version < $2 RETURNING true";
        Ok(self.fetch_at(pending, sql, &[&keys, &partitions])?.len() as i64)
    }

    fn partition_growth(&self, pending: DatasetVersion) -> Result<BTreeMap<PartitionId, i64>> {
        let sql = format!(
            "SELECT this.part, sum(step)::bigint
             FROM entities AS new, LATERAL (VALUES (new.part, 1), (CASE WHEN $2 > 1 THEN (
                 SELECT part FROM entities
                 WHERE node = $1 AND key = new.key AND version < $2
                 ORDER BY version DESC LIMIT 1) END, -1)) AS this (part, step)
             WHERE {IS_OF_VERSION} GROUP BY this.part"
        );
        let mut growth = BTreeMap::new();
        for row in self.fetch_at(pending, &sql, &[])? {
            if let Some(partition) = row.try_get::<_, Option<PartitionId>>(0)? {
                growth.insert(partition, row.try_get(1)?);
            }
        }
        Ok(growth)
    }

    fn discard(&self, pending: DatasetVersion) -> Result<()> {
        let sql = format!("DELETE FROM entities WHERE {IS_OF_VERSION}");
        self.fetch_at(pending, &sql, &[])?;
        Ok(())
    }

    fn prune(&self, at: DatasetVersion, return_rows: bool) -> Result<Vec<(i64, Row)>> {
        let sql = format!(
            "WITH dropped AS (DELETE FROM entities WHERE $2 > 1 AND id = ANY(ARRAY(
                 SELECT old.id FROM entities AS new, LATERAL (
                     SELECT id FROM entities WHERE node = $1 AND key = new.key
                     AND (version < $2 OR version = $2 AND row IS NULL) OFFSET 0) AS old
                 WHERE $2 > 1 AND {IS_OF_VERSION})) RETURNING id, row)
             SELECT id, row FROM dropped WHERE $3 AND row IS NOT NULL"
        );
        let mut deleted = Vec::new();
        for row in self.fetch_at(at, &sql, &[&return_rows])? {
            let cells = decode_row(row.try_get(1)?)?.unwrap_or_default();
            deleted.push((row.try_get(0)?, cells));
        }
        Ok(deleted)
    }
}
