//! The rows of datasets, at any published version.

use std::collections::BTreeMap;

use plimsoll_contract::{Change, Entity, Row, Version, Window};
use rusqlite::{Connection, OptionalExtension, params};

use crate::db::{At, Entities, Fault, Result, decode};
use crate::engine::time;
use crate::{Location, Position};

const LATEST: &str = "SELECT version, row FROM entities WHERE node = ? AND key = ? AND version <= ? ORDER BY version DESC LIMIT 1";

fn entity(row: &rusqlite::Row<'_>) -> Result<Entity> {
    Ok(Entity::new(
        row.get(0)?,
        decode(row.get(2)?)?.unwrap_or_default(),
        Version(row.get(1)?),
    ))
}

impl Entities for Connection {
    fn scan(&self, (node, version): At, after: Option<String>, limit: u32) -> Result<Vec<Entity>> {
        let mut query = self.prepare_cached(
            "SELECT key, version, row FROM entities INDEXED BY entities_by_key
             WHERE node = ? AND key >= ? AND version <= ? ORDER BY key, version DESC",
        )?;
        let mut rows = query.query(params![
            node,
            after.as_deref().unwrap_or_default(),
            version.0
        ])?;
        let (mut entities, mut last) = (Vec::new(), after);
        while entities.len() < limit as usize
            && let Some(row) = rows.next()?
        {
            let key = row
                .get_ref(0)?
                .as_str()
                .map_err(|error| Fault::Other(error.to_string()))?;
            if last.as_deref() != Some(key) {
                key.clone_into(last.get_or_insert_default());
                let version = Version(row.get(1)?);
                entities
                    .extend(decode(row.get(2)?)?.map(|row| Entity::new(key.into(), row, version)));
            }
        }
        Ok(entities)
    }

    fn skip(
        &self,
        (node, version): At,
        after: Option<String>,
        count: u32,
    ) -> Result<Option<String>> {
        // A first version has no tombstones, so its keys can be counted in the index alone.
        let mut query = self.prepare_cached(
            "SELECT key, iif(version > 1, (SELECT row IS NULL FROM entities WHERE id = own.id), 0)
             FROM entities AS own INDEXED BY entities_by_key WHERE node = ? AND key >= ? AND version <= ? ORDER BY key, version DESC",
        )?;
        let mut rows = query.query(params![
            node,
            after.as_deref().unwrap_or_default(),
            version.0
        ])?;
        let (mut left, mut last) = (count, after);
        while left > 0
            && let Some(row) = rows.next()?
        {
            let key = row
                .get_ref(0)?
                .as_str()
                .map_err(|error| Fault::Other(error.to_string()))?;
            if last.as_deref() != Some(key) {
                key.clone_into(last.get_or_insert_default());
                left -= u32::from(!row.get::<_, bool>(1)?);
            }
        }
        Ok(last.filter(|_| left == 0))
    }

    fn get(&self, (node, version): At, keys: &[String]) -> Result<Vec<Option<Row>>> {
        let mut query = self.prepare_cached(LATEST)?;
        keys.iter()
            .map(|key| {
                decode(
                    query
                        .query_row(params![node, key, version.0], |row| row.get(1))
                        .optional()?
                        .flatten(),
                )
            })
            .collect()
    }

    fn changes(
        &self,
        (node, version): At,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>> {
        let sql = "SELECT id, key, row FROM entities WHERE node = ? AND version = ? AND id > ? ORDER BY id LIMIT ?";
        let mut query = self.prepare_cached(sql)?;
        let rows = query.query_map(params![node, version.0, after.0, limit], |row| {
            <(i64, String, _)>::try_from(row)
        })?;
        rows.map(|row| {
            row.map_err(Fault::from)
                .and_then(|(id, key, row)| Ok((Position(id), Change::new(key, decode(row)?))))
        })
        .collect()
    }

    fn write(
        &self,
        (node, Version(pending)): At,
        changes: &[Change],
        parts: &BTreeMap<Window, i64>,
    ) -> Result<(i64, i64)> {
        let mut latest = self.prepare_cached(LATEST)?;
        let mut latest = |key: &str| {
            latest
                .query_row(params![node, key, pending], |row| {
                    <(u32, Option<Vec<u8>>)>::try_from(row)
                })
                .optional()
        };
        let mut insert = self.prepare_cached(
            "INSERT OR IGNORE INTO entities (node, version, key, row, part) VALUES (?, ?, ?, ?, ?)",
        )?;
        let mut delete =
            self.prepare_cached("DELETE FROM entities WHERE node = ? AND version = ? AND key = ?")?;
        let (mut changed, mut growth) = (0_i64, 0_i64);
        for Change {
            key,
            row,
            partition,
            ..
        } in changes
        {
            let part = partition
                .filter(|_| row.is_some())
                .and_then(|own| parts.get(&own));
            let new = row.as_ref().map(Row::as_bytes);
            // A first load has nothing to compare with.
            if pending == 1
                && new.is_some()
                && insert.execute(params![node, pending, key, new, part])? == 1
            {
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
        Ok((changed, growth))
    }

    fn assign(&self, (node, pending): At, keys: &[(&str, Option<i64>)]) -> Result<i64> {
        let mut update = self.prepare_cached("UPDATE entities SET part = iif(row IS NULL, NULL, ?4) WHERE node = ?1 AND key = ?3 AND version = ?2")?;
        let mut copy = self.prepare_cached(
            "INSERT INTO entities (node, version, key, row, part) SELECT ?1, ?2, ?3, row, ?4
             FROM (SELECT row, part FROM entities WHERE node = ?1 AND key = ?3 ORDER BY version DESC LIMIT 1)
             WHERE row NOT NULL AND part IS NOT ?4",
        )?;
        keys.iter().try_fold(0, |copied, (key, part)| {
            let values = params![node, pending.0, key, part];
            Ok(copied
                + if update.execute(values)? == 0 {
                    copy.execute(values)? as i64
                } else {
                    0
                })
        })
    }

    fn scan_partition(
        &self,
        (node, version): At,
        part: i64,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>> {
        let mut query = self.prepare_cached(
            "SELECT key, version, row FROM entities AS own INDEXED BY entities_by_partition WHERE part = ?3 AND part IS NOT NULL
             AND key >= coalesce(?4, '') AND key IS NOT ?4 AND version <= ?2 AND row NOT NULL AND (version = ?2 OR NOT EXISTS (
                 SELECT 1 FROM entities WHERE node = ?1 AND key = own.key AND version > own.version AND version <= ?2))
             ORDER BY key LIMIT ?5",
        )?;
        query
            .query_and_then(params![node, version.0, part, after, limit], entity)?
            .collect()
    }

    fn locate(&self, (node, version): At, keys: &[String]) -> Result<Vec<Option<Location>>> {
        let mut query = self.prepare_cached(
            "SELECT version, starts, ends FROM entities LEFT JOIN partitions ON partitions.id = part
             WHERE entities.node = ? AND key = ? AND version <= ? ORDER BY version DESC LIMIT 1",
        )?;
        let location = |row: &rusqlite::Row<'_>| {
            let (version, from, to): (_, Option<i64>, Option<i64>) = row.try_into()?;
            Ok(Location {
                version: Version(version),
                partition: from
                    .zip(to)
                    .map(|(from, to)| Window::new(time(from), time(to))),
            })
        };
        Ok(keys
            .iter()
            .map(|key| {
                query
                    .query_row(params![node, key, version.0], location)
                    .optional()
            })
            .collect::<Result<_, _>>()?)
    }

    fn growth(&self, (node, pending): At) -> Result<BTreeMap<i64, i64>> {
        let mut moves = self.prepare_cached(
            "SELECT part, iif(?2 > 1, (SELECT part FROM entities WHERE node = ?1 AND key = new.key AND version < ?2 ORDER BY version DESC LIMIT 1), NULL)
             FROM entities AS new INDEXED BY entities_by_version WHERE node = ?1 AND version = ?2",
        )?;
        let mut growth = BTreeMap::new();
        for parts in moves.query_map(params![node, pending.0], |row| {
            <(Option<i64>, Option<i64>)>::try_from(row)
        })? {
            let (new, old) = parts?;
            new.map(|part| (part, 1))
                .into_iter()
                .chain(old.map(|part| (part, -1)))
                .for_each(|(part, step)| *growth.entry(part).or_default() += step);
        }
        Ok(growth)
    }

    fn discard(&self, (node, pending): At) -> Result<()> {
        Ok(self
            .prepare_cached("DELETE FROM entities WHERE node = ? AND version = ?")?
            .execute(params![node, pending.0])
            .map(drop)?)
    }

    fn prune(&self, (node, version): At, returns: bool) -> Result<Vec<(i64, Row)>> {
        let mut delete = self.prepare_cached(
            "DELETE FROM entities WHERE id IN (
                 SELECT old.id FROM entities AS new INDEXED BY entities_by_version
                 CROSS JOIN entities AS old INDEXED BY entities_by_key
                 WHERE new.node = ?1 AND new.version = ?2 AND ?2 > 1
                 AND old.node = ?1 AND old.key = new.key AND (old.version < ?2 OR old.id = new.id AND new.row IS NULL))
             RETURNING id, iif(?3, row, NULL)",
        )?;
        let dropped = delete.query_and_then(params![node, version.0, returns], |row| {
            Ok(Some(row.get(0)?).zip(decode(row.get(1)?)?))
        })?;
        dropped.filter_map(Result::transpose).collect()
    }

    fn posted(
        &self,
        (_, version): At,
        index: i64,
        hashes: &[i64],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>> {
        let mut query = self.prepare_cached(
            "SELECT key, version, row FROM postings CROSS JOIN entities AS own ON own.id = entity
             WHERE idx = ?1 AND value = ?2 AND version <= ?3 AND (version = ?3 OR NOT EXISTS (
                 SELECT 1 FROM entities WHERE node = own.node AND key = own.key AND version > own.version AND version <= ?3))",
        )?;
        hashes
            .iter()
            .map(|hash| {
                query
                    .query_and_then(params![index, hash, version.0], entity)?
                    .take(limit)
                    .collect()
            })
            .collect()
    }
}
