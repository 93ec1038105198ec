//! The rows of datasets. Each call is a statement or two, however many keys it has.

use std::collections::{BTreeMap, HashSet};

use plimsoll_contract::{Change, Entity, Row, Version, Window};
use tokio_postgres::types::ToSql;

use super::session::Session;
use crate::db::{At, Db, Entities, Fault, Result, Value, decode, values};
use crate::engine::time;
use crate::{Location, Position};

/// The rows that made a version.
const OF_VERSION: &str = "(node << 32) + version = ($1::bigint << 32) + $2::bigint";
/// Each of the keys `$3`, by its place `n`.
const EACH_KEY: &str = "unnest($3::bytea[]) WITH ORDINALITY AS asked (key, n)";
/// Its latest rows up to the version.
const LATEST: &str = "SELECT version, row, part FROM entities WHERE node = $1 AND key = asked.key AND version <= $2 ORDER BY version DESC LIMIT";
const IS_LATEST: &str = "own.version <= $2 AND (own.version = $2 OR NOT EXISTS (
    SELECT 1 FROM entities WHERE node = $1 AND key = own.key AND version > own.version AND version <= $2))";
/// The state of each key from `$3` on.
const STATES: &str = "(SELECT DISTINCT ON (key) key, version, row FROM entities WHERE node = $1 AND key >= $3 AND version <= $2 ORDER BY key, version DESC) AS own";

fn text(row: &tokio_postgres::Row, place: usize) -> Result<String> {
    String::from_utf8(row.try_get(place)?).map_err(|_| Fault::Other("a key is damaged".into()))
}

fn version(row: &tokio_postgres::Row, place: usize) -> Result<Version> {
    Ok(Version(row.try_get::<_, i64>(place)? as u32))
}

fn entity(row: &tokio_postgres::Row) -> Result<Entity> {
    Ok(Entity::new(
        text(row, 0)?,
        decode(row.try_get(2)?)?.unwrap_or_default(),
        version(row, 1)?,
    ))
}

/// The least key after another.
fn following(after: Option<String>) -> Vec<u8> {
    after.map(|key| key + "\0").unwrap_or_default().into()
}

fn bytes<'a>(keys: impl IntoIterator<Item = &'a String>) -> Vec<&'a [u8]> {
    keys.into_iter().map(String::as_bytes).collect()
}

impl Session {
    /// The node is `$1`, and the version `$2`.
    fn about(
        &self,
        (node, version): At,
        sql: &str,
        more: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<tokio_postgres::Row>> {
        let types = || vec![tokio_postgres::types::Type::INT8; 2];
        self.rows(
            sql,
            &[&[&node as &(dyn ToSql + Sync), &i64::from(version.0)], more].concat(),
            types,
        )
    }

    /// The rows of a query, by the place of what was asked, which is its last column.
    fn grouped<T>(
        &self,
        at: At,
        sql: &str,
        more: &[&(dyn ToSql + Sync)],
        count: usize,
        read: impl Fn(&tokio_postgres::Row) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut groups = Vec::from_iter((0..count).map(|_| Vec::new()));
        for row in self.about(at, sql, more)? {
            groups[row.try_get::<_, i64>(row.len() - 1)? as usize - 1].push(read(&row)?);
        }
        Ok(groups)
    }
}

impl Entities for Session {
    fn scan(&self, at: At, after: Option<String>, limit: u32) -> Result<Vec<Entity>> {
        let sql = format!("SELECT * FROM {STATES} WHERE row IS NOT NULL ORDER BY key LIMIT $4");
        self.about(at, &sql, &[&following(after), &i64::from(limit)])?
            .iter()
            .map(entity)
            .collect()
    }

    fn scan_partition(
        &self,
        at: At,
        part: i64,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>> {
        let sql = format!(
            "SELECT key, version, row FROM entities AS own WHERE part = $3 AND key >= $4 AND row IS NOT NULL AND {IS_LATEST} ORDER BY key LIMIT $5"
        );
        self.about(at, &sql, &[&part, &following(after), &i64::from(limit)])?
            .iter()
            .map(entity)
            .collect()
    }

    fn skip(&self, at: At, after: Option<String>, count: u32) -> Result<Option<String>> {
        let Some(between) = count.checked_sub(1) else {
            return Ok(after);
        };
        let sql = format!(
            "SELECT key FROM {STATES} WHERE row IS NOT NULL ORDER BY key LIMIT 1 OFFSET $4"
        );
        self.about(at, &sql, &[&following(after), &i64::from(between)])?
            .first()
            .map(|row| text(row, 0))
            .transpose()
    }

    fn get(&self, at: At, keys: &[String]) -> Result<Vec<Option<Row>>> {
        let found = self.grouped(
            at,
            &format!("SELECT row, n FROM {EACH_KEY}, LATERAL ({LATEST} 1) AS own"),
            &[&bytes(keys)],
            keys.len(),
            |row| decode(row.try_get(0)?),
        )?;
        Ok(found
            .into_iter()
            .map(|mut own| own.pop().flatten())
            .collect())
    }

    fn locate(&self, at: At, keys: &[String]) -> Result<Vec<Option<Location>>> {
        let sql = format!(
            "SELECT version, starts, ends, n FROM {EACH_KEY}, LATERAL ({LATEST} 1) AS own LEFT JOIN partitions ON id = part"
        );
        let location = |row: &tokio_postgres::Row| {
            let ends = row.try_get::<_, Option<i64>>(1)?.zip(row.try_get(2)?);
            Ok(Location {
                version: version(row, 0)?,
                partition: ends.map(|(from, to)| Window::new(time(from), time(to))),
            })
        };
        Ok(self
            .grouped(at, &sql, &[&bytes(keys)], keys.len(), location)?
            .into_iter()
            .map(|mut own| own.pop())
            .collect())
    }

    fn changes(&self, at: At, after: Position, limit: u32) -> Result<Vec<(Position, Change)>> {
        let sql = format!(
            "SELECT id, key, row FROM entities WHERE {OF_VERSION} AND id + 0 > $3 ORDER BY id + 0 LIMIT $4"
        );
        let change = |row: &tokio_postgres::Row| {
            Ok((
                Position(row.try_get(0)?),
                Change::new(text(row, 1)?, decode(row.try_get(2)?)?),
            ))
        };
        self.about(at, &sql, &[&after.0, &i64::from(limit)])?
            .iter()
            .map(change)
            .collect()
    }

    fn write(
        &self,
        at: At,
        changes: &[Change],
        parts: &BTreeMap<Window, i64>,
    ) -> Result<(i64, i64)> {
        // Only a job's last word on a key counts, so changing it back is no change.
        let mut seen = HashSet::new();
        let mut last = Vec::from_iter(changes.iter().rev().filter(|own| seen.insert(&own.key)));
        last.reverse();
        let (sql, keys) = (
            format!("SELECT version, row, n FROM {EACH_KEY}, LATERAL ({LATEST} 2) AS own"),
            bytes(last.iter().map(|own| &own.key)),
        );
        let stored = self.grouped(at, &sql, &[&keys], keys.len(), |row| {
            Ok((version(row, 0)?, row.try_get::<_, Option<Vec<u8>>>(1)?))
        })?;
        let (mut unsaid, mut rows, mut growth) = (Vec::new(), Vec::new(), 0);
        for (
            Change {
                key,
                row,
                partition,
                ..
            },
            mut states,
        ) in last.into_iter().zip(stored)
        {
            states.sort_by_key(|(version, _)| *version);
            let new = row.as_ref().map(Row::as_bytes);
            growth +=
                i64::from(new.is_some()) - i64::from(matches!(states.last(), Some((_, Some(_)))));
            unsaid.extend(
                states
                    .pop_if(|(version, _)| *version == at.1)
                    .map(|_| key.as_bytes()),
            );
            if states.pop().and_then(|(_, row)| row).as_deref() != new {
                let part = partition
                    .filter(|_| new.is_some())
                    .and_then(|own| parts.get(&own).copied());
                rows.push(values![
                    at.0,
                    at.1,
                    Value::key(key),
                    Value::Blob(new.map(Into::into)),
                    part
                ]);
            }
        }
        if !unsaid.is_empty() {
            self.about(
                at,
                "DELETE FROM entities WHERE node = $1 AND key = ANY($3) AND version = $2",
                &[&unsaid],
            )?;
        }
        let changed = rows.len() as i64 - unsaid.len() as i64;
        self.insert(
            "entities (node, version, key, row, part)",
            "",
            &mut rows.into_iter(),
        )
        .map(|()| (changed, growth))
    }

    fn assign(&self, at: At, keys: &[(&str, Option<i64>)]) -> Result<i64> {
        let (keys, parts): (Vec<_>, Vec<_>) =
            BTreeMap::from_iter(keys.iter().map(|(key, part)| (key.as_bytes(), *part)))
                .into_iter()
                .unzip();
        let sql = "WITH moved AS (
                 SELECT asked.key, asked.part, id, version, row FROM unnest($3::bytea[], $4::bigint[]) AS asked (key, part),
                 LATERAL (SELECT id, version, row, part FROM entities WHERE node = $1 AND key = asked.key ORDER BY version DESC LIMIT 1) AS own
                 WHERE row IS NOT NULL AND own.part IS DISTINCT FROM asked.part),
             written AS (UPDATE entities SET part = moved.part FROM moved WHERE entities.id = moved.id AND moved.version = $2)
             INSERT INTO entities (node, version, key, row, part) SELECT $1, $2, key, row, part FROM moved WHERE version < $2 RETURNING true";
        Ok(self.about(at, sql, &[&keys, &parts])?.len() as i64)
    }

    fn growth(&self, at: At) -> Result<BTreeMap<i64, i64>> {
        let sql = format!(
            "SELECT own.part, sum(step)::bigint FROM entities AS new, LATERAL (VALUES (new.part, 1), (CASE WHEN $2 > 1 THEN (
                 SELECT part FROM entities WHERE node = $1 AND key = new.key AND version < $2 ORDER BY version DESC LIMIT 1) END, -1)) AS own (part, step)
             WHERE {OF_VERSION} GROUP BY own.part"
        );
        let each = self
            .about(at, &sql, &[])?
            .into_iter()
            .map(|row| Ok(row.try_get::<_, Option<i64>>(0)?.zip(row.try_get(1)?)));
        each.filter_map(Result::transpose).collect()
    }

    fn discard(&self, at: At) -> Result<()> {
        self.about(at, &format!("DELETE FROM entities WHERE {OF_VERSION}"), &[])
            .map(drop)
    }

    fn prune(&self, at: At, returns: bool) -> Result<Vec<(i64, Row)>> {
        let sql = format!(
            "WITH dropped AS (DELETE FROM entities WHERE $2 > 1 AND id = ANY(ARRAY(
                 SELECT old.id FROM entities AS new, LATERAL (SELECT id FROM entities WHERE node = $1 AND key = new.key
                     AND (version < $2 OR version = $2 AND row IS NULL) OFFSET 0) AS old
                 WHERE $2 > 1 AND {OF_VERSION})) RETURNING id, row)
             SELECT id, row FROM dropped WHERE $3 AND row IS NOT NULL"
        );
        self.about(at, &sql, &[&returns])?
            .iter()
            .map(|row| {
                Ok((
                    row.try_get(0)?,
                    decode(row.try_get(1)?)?.unwrap_or_default(),
                ))
            })
            .collect()
    }

    fn posted(&self, at: At, index: i64, hashes: &[i64], limit: usize) -> Result<Vec<Vec<Entity>>> {
        let sql = format!(
            "SELECT found.*, n FROM unnest($4::bigint[]) WITH ORDINALITY AS asked (hash, n), LATERAL (
                 SELECT key, version, row FROM postings, LATERAL (SELECT * FROM entities WHERE id = entity OFFSET 0) AS own
                 WHERE idx = $3 AND value = hash AND {IS_LATEST} LIMIT $5) AS found"
        );
        self.grouped(
            at,
            &sql,
            &[&index, &hashes, &i64::try_from(limit).unwrap_or(i64::MAX)],
            hashes.len(),
            entity,
        )
    }
}
