//! Partitions: which entities are in them, which a commit touches, and whose builds that makes stale.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{Build, Entity, Filled, Job, NodeState, Outcome, Stale, Timestamp, Window};

use super::jobs::Stored;
use super::{Result, Transaction, time, values};
use crate::db::At;

impl Transaction<'_> {
    fn find_part(&self, node: i64, window: Window) -> Result<Option<i64>> {
        self.first(
            "SELECT id FROM partitions WHERE node = ? AND starts = ? AND ends = ?",
            values![
                node,
                window.from.as_millisecond(),
                window.to.as_millisecond()
            ],
        )
    }

    /// Those that are missing are made, which only the holder of the node's lock does.
    pub(super) fn part_ids(
        &self,
        node: i64,
        windows: impl IntoIterator<Item = Window>,
    ) -> Result<BTreeMap<Window, i64>> {
        let id =
            |window: Window| {
                let make =
                    || {
                        self.one(
                    "INSERT INTO partitions (node, starts, ends) VALUES (?, ?, ?) RETURNING id",
                    values![node, window.from.as_millisecond(), window.to.as_millisecond()],
                )
                    };
                Ok((window, self.find_part(node, window)?.map_or_else(make, Ok)?))
            };
        BTreeSet::from_iter(windows).into_iter().map(id).collect()
    }

    pub(super) fn assign(&self, stored: &Stored, keys: &[(String, Option<Window>)]) -> Result<()> {
        let parts = self.part_ids(stored.node, keys.iter().filter_map(|(_, window)| *window))?;
        let keys = Vec::from_iter(keys.iter().map(|(key, window)| {
            (
                key.as_str(),
                window.and_then(|own| parts.get(&own).copied()),
            )
        }));
        self.execute(
            "UPDATE jobs SET changed = changed + ? WHERE id = ?",
            values![self.db.assign(stored.pending(), &keys)?, stored.job.id.0],
        )
    }

    pub(super) fn partitions(&self, node: i64, range: Window) -> Result<Vec<Window>> {
        let sql = "SELECT starts, ends FROM partitions WHERE node = ? AND starts < ? AND ends > ? ORDER BY starts";
        let found = self.all(
            sql,
            values![node, range.to.as_millisecond(), range.from.as_millisecond()],
        )?;
        Ok(found
            .into_iter()
            .map(|(from, to)| Window::new(time(from), time(to)))
            .collect())
    }

    pub(super) fn scan_partition(
        &self,
        at: At,
        partition: Window,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>> {
        self.find_part(at.0, partition)?
            .map_or(Ok(Vec::new()), |part| {
                self.db.scan_partition(at, part, after, limit)
            })
    }

    /// Whether the datasets that the job watches are still as it was planned on. If not, a change could go unnoted.
    pub(super) fn is_watchable(&self, spec: &plimsoll_contract::JobSpec) -> Result<bool> {
        spec.scope.watched.keys().try_fold(true, |all, name| {
            Ok(all && spec.inputs.get(name) == Some(&self.node_named(name)?.version))
        })
    }

    fn part_of(&self, node: i64, job: &Job) -> Result<i64> {
        Ok(self
            .part_ids(
                node,
                job.spec.scope.partition.as_ref().map(|own| own.window),
            )?
            .into_values()
            .next()
            .unwrap_or(0))
    }

    pub(super) fn watch(&self, node: i64, job: &Job) -> Result<()> {
        let part = self.part_of(node, job)?;
        for (dataset, input) in &job.spec.scope.watched {
            let range = job.spec.scope.ranges.get(input);
            let [from, to] = [range.map(|own| own.from), range.map(|own| own.to)]
                .map(|time| time.map(Timestamp::as_millisecond));
            self.execute(
                "INSERT INTO watches (node, part, job, dataset, input, starts, ends) VALUES (?, ?, ?, ?, ?, ?, ?)",
                values![node, part, job.id.0, self.node_named(dataset)?.id, input, from, to],
            )?;
        }
        Ok(())
    }

    pub(super) fn unwatch(&self, stored: &Stored) -> Result<()> {
        self.execute(
            "DELETE FROM watches WHERE node = ? AND part = ? AND job = ?",
            values![
                stored.node,
                self.part_of(stored.node, &stored.job)?,
                stored.job.id.0
            ],
        )
    }

    /// Notes what a job that is being committed has built. With `is_afresh`, no earlier build counts.
    pub(super) fn note_build(
        &self,
        stored: &Stored,
        outcome: &Outcome,
        is_afresh: bool,
    ) -> Result<()> {
        let (node, job, part) = (
            stored.node,
            &stored.job,
            self.part_of(stored.node, &stored.job)?,
        );
        if is_afresh {
            self.execute(
                "UPDATE partitions SET build = NULL WHERE node = ?",
                values![node],
            )?;
            self.execute(
                "DELETE FROM watches WHERE node = ? AND job < ?",
                values![node, job.id.0],
            )?;
        }
        self.execute(
            "DELETE FROM watches WHERE node = ? AND part = ? AND job < ?",
            values![node, part, job.id.0],
        )?;
        let Some(partition) = &job.spec.scope.partition else {
            return Ok(());
        };
        if partition.is_vacant {
            self.unwatch(stored)?;
            return self.execute(
                "UPDATE partitions SET build = NULL WHERE id = ?",
                values![part],
            );
        }
        let mut build = Build::new(partition.window, job.spec.logic.clone(), job.queued_at);
        build.read = job
            .spec
            .inputs
            .clone()
            .into_iter()
            .chain(job.spec.scope.horizons.clone())
            .collect();
        build.gates.clone_from(&job.spec.scope.gates);
        build.inferred_types = Some(outcome.inferred_types.clone());
        build.warnings.clone_from(&outcome.warnings);
        build.clock = outcome.clock;
        let held = job
            .spec
            .scope
            .horizons
            .iter()
            .filter(|(input, _)| outcome.held.contains_key(*input));
        (build.provisional, build.held) = (
            partition.provisional,
            held.map(|(input, horizon)| (input.clone(), *horizon))
                .collect(),
        );
        self.execute(
            "UPDATE partitions SET build = ? WHERE id = ?",
            values![serde_json::to_string(&build)?, part],
        )
    }

    /// For a new version. A row touches the partition that it is in, and the one that it was in.
    pub(super) fn note_changes(&self, stored: &Stored, touches_all: bool) -> Result<()> {
        let ((node, version), now, mut readers) =
            (stored.pending(), self.now(), BTreeSet::<i64>::new());
        let is_partitioned = self.one(
            "SELECT EXISTS (SELECT 1 FROM partitions WHERE node = ?)",
            values![node],
        )?;
        for (part, step) in if is_partitioned {
            self.db.growth(stored.pending())?
        } else {
            BTreeMap::new()
        } {
            let sql = "UPDATE partitions SET len = len + ?, since = coalesce(since, ?) WHERE id = ? RETURNING starts, ends";
            let (from, to): (i64, i64) = self.one(sql, values![step, now, part])?;
            let sql = "UPDATE watches INDEXED BY watches_waiting SET since = ?1, changed = ?3, version = ?5
                       WHERE dataset = ?2 AND since IS NULL AND ends > ?3 AND starts < ?4 RETURNING node";
            readers.extend(self.all::<i64>(sql, values![now, node, from, to, version])?);
        }
        let sql = format!(
            "UPDATE watches INDEXED BY watches_waiting SET since = ?, version = ? WHERE dataset = ? AND since IS NULL {} RETURNING node",
            if touches_all { "" } else { "AND ends IS NULL" }
        );
        readers.extend(self.all::<i64>(&sql, values![now, version, node])?);
        readers
            .into_iter()
            .try_for_each(|reader| self.touch(reader))
    }

    pub(super) fn read_partitions(&self, node: i64, state: &mut NodeState) -> Result<()> {
        let versions = self.all(
            "SELECT version, as_of FROM versions WHERE node = ? ORDER BY version",
            values![node],
        )?;
        state.versions = versions
            .into_iter()
            .map(|(version, as_of)| (version, time(as_of)))
            .collect();
        // The watches of a job that has not been committed do not count yet.
        let sql = "SELECT part, input, since, changed, CASE WHEN input = (SELECT name FROM nodes WHERE id = dataset) THEN version END
                   FROM watches INDEXED BY watches_changed WHERE node = ? AND since IS NOT NULL AND job <= ?";
        let (mut stale, success) = (
            BTreeMap::<i64, Vec<Stale>>::new(),
            state.last_success.as_ref().map_or(0, |job| job.id.0),
        );
        for (part, input, since, changed, version) in
            self.all::<(_, String, _, Option<i64>, _)>(sql, values![node, success])?
        {
            let mut change = Stale::new(input, time(since), changed.map(time));
            change.version = version;
            stale.entry(part).or_default().push(change);
        }
        state.stale = stale.remove(&0).unwrap_or_default();
        let sql = "SELECT starts, ends, len, coalesce(since, 0), build, id FROM partitions WHERE node = ? ORDER BY starts";
        for (from, to, len, since, build, id) in
            self.all::<(_, _, i64, _, _, i64)>(sql, values![node])?
        {
            state.filled.extend((len > 0).then(|| {
                Filled::new(
                    Window::new(time(from), time(to)),
                    len.unsigned_abs(),
                    time(since),
                )
            }));
            if let Some(mut build) = super::nodes::parsed::<Build>(build)? {
                build.stale = stale.remove(&id).unwrap_or_default();
                state.builds.push(build);
            }
        }
        Ok(())
    }
}
