//! Partitions: which entities are in them, which a commit touches, and whose builds that makes stale.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{
    Build, Change, Entity, Filled, Job, NodeState, Outcome, Stale, Timestamp, Version, Window,
};
use rusqlite::{OptionalExtension, params};

use super::entities::decode;
use super::jobs::Stored;
use super::{Result, Transaction};
use crate::{Location, Position};

pub(super) fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(if milliseconds < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

fn window(row: &rusqlite::Row<'_>, first: usize) -> rusqlite::Result<Option<Window>> {
    let (from, to): (Option<i64>, Option<i64>) = (row.get(first)?, row.get(first + 1)?);
    Ok(from.zip(to).map(|(from, to)| Window::new(time(from), time(to))))
}

/// Remembers the ids of a node's partitions, and makes those that are missing.
pub(super) struct Ids(i64, BTreeMap<Window, i64>);

impl Ids {
    pub(super) fn new(node: i64) -> Self {
        Self(node, BTreeMap::new())
    }

    pub(super) fn of(
        &mut self,
        transaction: &Transaction<'_>,
        partition: Option<Window>,
    ) -> Result<Option<i64>> {
        let Some(window) = partition else { return Ok(None) };
        if !self.1.contains_key(&window) {
            let sql = "INSERT INTO partitions (node, starts, ends) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET len = len RETURNING id";
            let values = [self.0, window.from.as_millisecond(), window.to.as_millisecond()];
            self.1.insert(window, transaction.db.prepare_cached(sql)?.query_row(values, |row| row.get(0))?);
        }
        Ok(self.1.get(&window).copied())
    }
}

impl Transaction<'_> {
    pub(super) fn pending(
        &self,
        stored: &Stored,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>> {
        self.changes(stored.node, stored.pending(), after, limit)
    }

    pub(super) fn assign(&self, stored: &Stored, keys: &[(String, Option<Window>)]) -> Result<()> {
        let (node, pending, mut ids, mut copied) =
            (stored.node, stored.pending().0, Ids::new(stored.node), 0);
        let mut update = self
            .db
            .prepare_cached("UPDATE entities SET part = iif(row IS NULL, NULL, ?4) WHERE node = ?1 AND key = ?3 AND version = ?2")?;
        let mut copy = self.db.prepare_cached(
            "INSERT INTO entities (node, version, key, row, part) SELECT ?1, ?2, ?3, row, ?4
             FROM (SELECT row, part FROM entities WHERE node = ?1 AND key = ?3 ORDER BY version DESC LIMIT 1)
             WHERE row NOT NULL AND part IS NOT ?4",
        )?;
        for (key, partition) in keys {
            let values = params![node, pending, key, ids.of(self, *partition)?];
            if update.execute(values)? == 0 {
                copied += copy.execute(values)? as i64;
            }
        }
        self.execute("UPDATE jobs SET changed = changed + ? WHERE id = ?", [copied, stored.job.id.0])
    }

    pub(super) fn partitions(&self, node: i64, range: Window) -> Result<Vec<Window>> {
        let mut query = self.db.prepare_cached(
            "SELECT starts, ends FROM partitions WHERE node = ? AND starts < ? AND ends > ? ORDER BY starts",
        )?;
        let found = query
            .query_map([node, range.to.as_millisecond(), range.from.as_millisecond()], |row| {
                window(row, 0)
            })?;
        Ok(found.filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }

    pub(super) fn scan_partition(
        &self,
        node: i64,
        version: Version,
        partition: Window,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>> {
        let mut query = self.db.prepare_cached(
            "SELECT key, version, row FROM entities AS own INDEXED BY entities_by_partition
             WHERE part = (SELECT id FROM partitions WHERE node = ?1 AND starts = ?3 AND ends = ?4) AND part NOT NULL
             AND key >= coalesce(?5, '') AND key IS NOT ?5 AND version <= ?2 AND row NOT NULL AND (version = ?2 OR NOT EXISTS (
                 SELECT 1 FROM entities WHERE node = ?1 AND key = own.key AND version > own.version AND version <= ?2))
             ORDER BY key LIMIT ?6",
        )?;
        let values = params![
            node,
            version.0,
            partition.from.as_millisecond(),
            partition.to.as_millisecond(),
            after,
            limit
        ];
        let rows = query.query_and_then(values, |row| {
            Ok(Entity::new(row.get(0)?, decode(row.get(2)?)?.unwrap_or_default(), Version(row.get(1)?)))
        })?;
        rows.collect()
    }

    pub(super) fn locate(
        &self,
        node: i64,
        version: Version,
        keys: &[String],
    ) -> Result<Vec<Option<Location>>> {
        let mut query = self.db.prepare_cached(
            "SELECT version, starts, ends FROM entities LEFT JOIN partitions ON partitions.id = part
             WHERE entities.node = ? AND key = ? AND version <= ? ORDER BY version DESC LIMIT 1",
        )?;
        let location = |row: &rusqlite::Row<'_>| {
            Ok(Location { version: Version(row.get(0)?), partition: window(row, 1)? })
        };
        Ok(keys
            .iter()
            .map(|key| query.query_row(params![node, key, version.0], location).optional())
            .collect::<Result<_, _>>()?)
    }

    /// Whether the datasets that the job watches are still as it was planned on. If not, a change could go unnoted.
    pub(super) fn is_watchable(&self, spec: &plimsoll_contract::JobSpec) -> Result<bool> {
        spec.scope.watched.keys().try_fold(true, |all, name| {
            Ok(all && spec.inputs.get(name) == Some(&self.node_named(name)?.version))
        })
    }

    fn part_of(&self, node: i64, job: &Job) -> Result<i64> {
        Ok(Ids::new(node).of(self, job.spec.scope.partition.as_ref().map(|own| own.window))?.unwrap_or(0))
    }

    pub(super) fn watch(&self, node: i64, job: &Job) -> Result<()> {
        let part = self.part_of(node, job)?;
        for (dataset, input) in &job.spec.scope.watched {
            let range = job.spec.scope.ranges.get(input);
            let [from, to] = [range.map(|own| own.from), range.map(|own| own.to)]
                .map(|time| time.map(Timestamp::as_millisecond));
            self.execute(
                "INSERT INTO watches (node, part, job, dataset, input, starts, ends) VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![node, part, job.id.0, self.node_named(dataset)?.id, input, from, to],
            )?;
        }
        Ok(())
    }

    pub(super) fn unwatch(&self, stored: &Stored) -> Result<()> {
        self.execute(
            "DELETE FROM watches WHERE node = ? AND part = ? AND job = ?",
            [stored.node, self.part_of(stored.node, &stored.job)?, stored.job.id.0],
        )
    }

    /// Notes what a job that is being committed has built. With `is_afresh`, no earlier build counts.
    pub(super) fn note_build(&self, stored: &Stored, outcome: &Outcome, is_afresh: bool) -> Result<()> {
        let (node, job, part) = (stored.node, &stored.job, self.part_of(stored.node, &stored.job)?);
        if is_afresh {
            self.execute("UPDATE partitions SET build = NULL WHERE node = ?", [node])?;
            self.execute("DELETE FROM watches WHERE node = ? AND job < ?", [node, job.id.0])?;
        }
        self.execute("DELETE FROM watches WHERE node = ? AND part = ? AND job < ?", [node, part, job.id.0])?;
        let Some(partition) = &job.spec.scope.partition else { return Ok(()) };
        if partition.is_vacant {
            self.unwatch(stored)?;
            return self.execute("UPDATE partitions SET build = NULL WHERE id = ?", [part]);
        }
        let mut build = Build::new(partition.window, job.spec.logic.clone(), job.queued_at);
        build.read = job.spec.inputs.clone().into_iter().chain(job.spec.scope.horizons.clone()).collect();
        let held = job.spec.scope.horizons.iter().filter(|(input, _)| outcome.held.contains_key(*input));
        (build.provisional, build.held) =
            (partition.provisional, held.map(|(input, horizon)| (input.clone(), *horizon)).collect());
        self.execute(
            "UPDATE partitions SET build = ? WHERE id = ?",
            params![serde_json::to_string(&build)?, part],
        )
    }

    /// For a new version. A row touches the partition that it is in, and the one that it was in.
    pub(super) fn note_changes(&self, stored: &Stored, touches_all: bool) -> Result<()> {
        let (node, now, mut growth) =
            (stored.node, self.store.clock.now().as_millisecond(), BTreeMap::<i64, i64>::new());
        if self.db.prepare_cached("SELECT 1 FROM partitions WHERE node = ?")?.exists([node])? {
            let mut moves = self.db.prepare_cached(
                "SELECT part, iif(?2 > 1, (SELECT part FROM entities WHERE node = ?1 AND key = new.key AND version < ?2 ORDER BY version DESC LIMIT 1), NULL)
                 FROM entities AS new INDEXED BY entities_by_version WHERE node = ?1 AND version = ?2",
            )?;
            for parts in moves.query_map(params![node, stored.pending().0], |row| {
                <(Option<i64>, Option<i64>)>::try_from(row)
            })? {
                let (new, old) = parts?;
                new.map(|part| (part, 1))
                    .into_iter()
                    .chain(old.map(|part| (part, -1)))
                    .for_each(|(part, step)| *growth.entry(part).or_default() += step);
            }
        }
        let (mut readers, version) = (BTreeSet::<i64>::new(), i64::from(stored.pending().0));
        let mut grow = self.db.prepare_cached("UPDATE partitions SET len = len + ?, since = coalesce(since, ?) WHERE id = ? RETURNING starts, ends")?;
        let mut by_range = self.db.prepare_cached(
            "UPDATE watches INDEXED BY watches_waiting SET since = ?1, changed = ?3, version = ?5
             WHERE dataset = ?2 AND since IS NULL AND ends > ?3 AND starts < ?4 RETURNING node",
        )?;
        for (part, step) in growth {
            let (from, to): (i64, i64) = grow.query_row([step, now, part], |row| row.try_into())?;
            readers.extend(
                by_range
                    .query_map([now, node, from, to, version], |row| row.get(0))?
                    .collect::<Result<Vec<i64>, _>>()?,
            );
        }
        let mut whole = self.db.prepare_cached(&format!(
            "UPDATE watches INDEXED BY watches_waiting SET since = ?, version = ? WHERE dataset = ? AND since IS NULL {} RETURNING node",
            if touches_all { "" } else { "AND ends IS NULL" }
        ))?;
        readers.extend(
            whole.query_map([now, version, node], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?,
        );
        readers.into_iter().try_for_each(|reader| self.touch(reader))
    }

    pub(super) fn read_partitions(&self, node: i64, state: &mut NodeState) -> Result<()> {
        let mut versions =
            self.db.prepare_cached("SELECT version, as_of FROM versions WHERE node = ? ORDER BY version")?;
        state.versions = versions
            .query_map([node], |row| Ok((Version(row.get(0)?), time(row.get(1)?))))?
            .collect::<Result<_, _>>()?;
        // The watches of a job that has not been committed do not count yet.
        let mut changed = self.db.prepare_cached("SELECT part, input, since, changed, iif(input = (SELECT name FROM nodes WHERE id = dataset), version, NULL)
             FROM watches INDEXED BY watches_changed WHERE node = ? AND since NOT NULL AND job <= ?")?;
        let (mut rows, mut stale) = (
            changed.query([node, state.last_success.as_ref().map_or(0, |job| job.id.0)])?,
            BTreeMap::<i64, Vec<Stale>>::new(),
        );
        while let Some(row) = rows.next()? {
            let mut change = Stale::new(
                row.get::<_, String>(1)?,
                time(row.get(2)?),
                row.get::<_, Option<i64>>(3)?.map(time),
            );
            change.version = row.get::<_, Option<u32>>(4)?.map(Version);
            stale.entry(row.get(0)?).or_default().push(change);
        }
        state.stale = stale.remove(&0).unwrap_or_default();
        let mut partitions = self.db.prepare_cached(
            "SELECT starts, ends, len, since, build, id FROM partitions WHERE node = ? ORDER BY starts",
        )?;
        let mut rows = partitions.query([node])?;
        while let Some(row) = rows.next()? {
            if let (Some(window), len @ 1..) = (window(row, 0)?, row.get::<_, i64>(2)?) {
                state.filled.push(Filled::new(window, len.unsigned_abs(), time(row.get(3)?)));
            }
            if let Some(mut build) = super::nodes::parsed::<Build>(row.get(4)?)? {
                build.stale = stale.remove(&row.get(5)?).unwrap_or_default();
                state.builds.push(build);
            }
        }
        Ok(())
    }
}
