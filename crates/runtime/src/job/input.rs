use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use plimsoll_contract::{
    ColumnType, Entity, JobError, Outcome, Row, Schema, Standing, Version, Window,
};
use plimsoll_graph::{Gate, Input};
use plimsoll_store::{Dataset, Position, Store, StoreError};

use super::Heartbeat;
use super::holding::{Hold, Overlay};

pub(crate) const PAGE: u32 = 4096;

/// One version of a dataset, as a job sees it: through its gate, in the partitions that it reads, and without what is
/// held back for completeness.
pub struct InputReader {
    pub(super) store: Arc<dyn Store>,
    name: String,
    version: Version,
    dataset: Dataset,
    pub(super) gate: Option<(Gate, Version)>,
    /// The time whose partitions it reads.
    pub(super) range: Option<Window>,
    pub(super) hold: Option<Hold>,
    /// Entities that are not in that version: those that stand for held ones, or a view's.
    pub(super) overlay: Overlay,
    /// The most entities that any one pass has held back.
    pub(super) held: AtomicU64,
    /// The most that it has let through although they fail.
    pub(super) waved: AtomicU64,
    life: Option<Arc<Heartbeat>>,
}

#[allow(
    clippy::missing_errors_doc,
    reason = "each fails if the store does, or has no such version"
)]
impl InputReader {
    /// Reads a version with no gate.
    pub fn open(store: Arc<dyn Store>, name: &str, version: Version) -> Result<Self, JobError> {
        let (dataset, [held, waved]) = (store.dataset(name, version)?, [0, 0].map(AtomicU64::new));
        Ok(Self {
            store,
            name: name.into(),
            version,
            dataset,
            gate: None,
            range: None,
            hold: None,
            overlay: Overlay::new(),
            held,
            waved,
            life: None,
        })
    }

    pub(crate) fn pinned(
        store: Arc<dyn Store>,
        input: &Input,
        versions: &BTreeMap<String, Version>,
    ) -> Result<Self, JobError> {
        let pinned = |name: &String| {
            versions
                .get(name)
                .copied()
                .ok_or_else(|| JobError::permanent(format!("the job pins no version of {name}")))
        };
        let gate = input
            .gate
            .as_ref()
            .map(|gate| pinned(&gate.check).map(|version| (gate.clone(), version)))
            .transpose()?;
        Ok(Self {
            gate,
            ..Self::open(store, &input.dataset, pinned(&input.dataset)?)?
        })
    }

    pub(crate) fn of_view(
        store: Arc<dyn Store>,
        name: &str,
        schema: Schema,
        rows: Vec<(String, Row)>,
    ) -> Result<Self, JobError> {
        let mut reader = Self::open(store, name, Version(0))?;
        (reader.overlay, reader.dataset.schema) = (
            rows.into_iter()
                .map(|(key, row)| (key, (row, Version(0))))
                .collect(),
            schema,
        );
        reader.dataset.len = reader.overlay.len() as u64;
        Ok(reader)
    }

    /// Its reads are then the job's signs of life, and fail once that is to stop.
    pub(crate) fn for_job(self, life: &Arc<Heartbeat>) -> Self {
        Self {
            life: Some(Arc::clone(life)),
            ..self
        }
    }

    pub(super) fn store(&self) -> Result<&dyn Store, JobError> {
        self.life
            .as_deref()
            .map_or(Ok(()), Heartbeat::beat)
            .map(|()| &*self.store)
    }

    /// The dataset's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version that it reads.
    pub fn version(&self) -> Version {
        self.version
    }

    /// What its rows mean.
    pub fn schema(&self) -> &Schema {
        &self.dataset.schema
    }

    /// How many entities the whole dataset has.
    pub fn size(&self) -> u64 {
        self.dataset.len
    }

    /// The input as a job with these earlier [versions](crate::JobContext::versions) saw it. `None` if that job did
    /// not read it, or not through this gate's check, or if versions alone do not say what it saw.
    pub fn earlier(&self, versions: &BTreeMap<String, Version>) -> Result<Option<Self>, JobError> {
        let is_plain = self.range.is_none() && self.hold.is_none() && self.version > Version(0)
            || self.size() == 0;
        if is_plain {
            self.whole_at(versions)
        } else {
            Ok(None)
        }
    }

    /// The whole dataset, through its gate.
    pub(super) fn whole_at(
        &self,
        versions: &BTreeMap<String, Version>,
    ) -> Result<Option<Self>, JobError> {
        let is_earlier =
            |name: &str, own: Version| versions.get(name).is_some_and(|&version| version <= own);
        let was_read = is_earlier(&self.name, self.version)
            && self
                .gate
                .as_ref()
                .is_none_or(|(gate, own)| is_earlier(&gate.check, *own));
        let input = Input::new(&self.name, self.gate.as_ref().map(|(gate, _)| gate.clone()));
        if !was_read {
            return Ok(None);
        }
        // The history of a node that was dropped is gone, even if a new node has taken its name.
        let checks = self.gate.iter().map(|(gate, _)| &gate.check);
        for (name, &version) in checks
            .chain([&self.name])
            .filter_map(|name| versions.get_key_value(name))
        {
            if let Err(StoreError::NoSuchVersion(..)) = self.store.dataset(name, version) {
                return Ok(None);
            }
        }
        Self::pinned(Arc::clone(&self.store), &input, versions).map(Some)
    }

    /// The keys whose rows or verdicts have changed since an [earlier](Self::earlier) state, a page at a time. A key
    /// may come more than once, and its row may have changed back.
    pub fn keys_changed_since(
        &self,
        earlier: &Self,
    ) -> impl Iterator<Item = Result<Vec<String>, JobError>> {
        let verdicts = self.gate.as_ref().zip(earlier.gate.as_ref());
        let verdicts =
            verdicts.map(|((gate, own), (_, before))| self.feed(&gate.check, *before, *own));
        self.feed(&self.name, earlier.version, self.version)
            .chain(verdicts.into_iter().flatten())
    }

    fn feed<'a>(
        &'a self,
        name: &'a str,
        after: Version,
        last: Version,
    ) -> impl Iterator<Item = Result<Vec<String>, JobError>> {
        (after.0 + 1..=last.0).flat_map(move |version| {
            let mut after = Some(Position::default());
            std::iter::from_fn(move || {
                let page = self
                    .store
                    .changes(name, Version(version), after.take()?, PAGE);
                after = page
                    .as_ref()
                    .ok()
                    .and_then(|page| page.get(PAGE as usize - 1))
                    .map(|(position, _)| *position);
                Some(
                    page.map(|page| page.into_iter().map(|(_, change)| change.key).collect())
                        .map_err(JobError::from),
                )
            })
        })
    }

    /// The entities, a page at a time, in byte order of their keys. Partitions that are read as such come one by one.
    pub fn pages(&self) -> impl Iterator<Item = Result<Vec<Entity>, JobError>> + Send {
        self.pages_between(None, None)
    }

    /// As [`pages`](Self::pages), from after the key `after` up to and including the key `through`.
    pub fn pages_between(
        &self,
        after: Option<String>,
        through: Option<String>,
    ) -> impl Iterator<Item = Result<Vec<Entity>, JobError>> + Send {
        let (mut parts, mut at, mut held, mut waved) = (None, after.clone(), 0, 0);
        let mut next = move || {
            // An error leaves no parts, and so ends the pages.
            let mut left = parts.replace(Vec::new()).map_or_else(|| self.parts(), Ok)?;
            let Some(&part) = left.last() else {
                return Ok(None);
            };
            let mut page = self.scan(part, at.clone())?;
            let mut end = page.get(PAGE as usize - 1).map(|entity| entity.key.clone());
            let start = at.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
            let extra = self.overlay.range::<String, _>((start, Bound::Unbounded));
            let extra = extra
                .take(PAGE as usize)
                .map(|(key, (row, version))| Entity::new(key.clone(), row.clone(), *version));
            let mut extra = if part.is_none() {
                extra.collect()
            } else {
                Vec::new()
            };
            end = end
                .into_iter()
                .chain(
                    extra
                        .get(PAGE as usize - 1)
                        .map(|entity| entity.key.clone()),
                )
                .min();
            let is_within =
                |entity: &Entity| end.iter().chain(&through).all(|last| entity.key <= *last);
            page.retain(|entity| is_within(entity) && self.is_released(entity.version));
            extra.retain(is_within);
            let size = page.len();
            waved += self.sift(&mut page)?;
            held += (size - page.len()) as u64;
            self.held.fetch_max(held, Ordering::Relaxed);
            self.waved.fetch_max(waved, Ordering::Relaxed);
            if !extra.is_empty() {
                page.append(&mut extra);
                page.sort_by(|a, b| a.key.cmp(&b.key));
            }
            at = end
                .filter(|end| through.as_ref().is_none_or(|last| end < last))
                .or_else(|| left.pop().and(after.clone()));
            parts = Some(left);
            Ok(Some(page))
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// What there is to scan, last first. `None` is whatever is not read by partition.
    pub(super) fn parts(&self) -> Result<Vec<Option<Window>>, JobError> {
        let partitions = self.range.map_or(Ok(Vec::new()), |range| {
            self.store.partitions(&self.name, range)
        })?;
        Ok([None]
            .into_iter()
            .chain(partitions.into_iter().rev().map(Some))
            .collect())
    }

    /// A page as it is stored.
    pub(super) fn scan(
        &self,
        part: Option<Window>,
        after: Option<String>,
    ) -> Result<Vec<Entity>, JobError> {
        Ok(match (part, self.range) {
            (Some(partition), _) => {
                self.store()?
                    .scan_partition(&self.name, self.version, partition, after, PAGE)?
            }
            (None, None) => self.store()?.scan(&self.name, self.version, after, PAGE)?,
            (None, Some(_)) => Vec::new(),
        })
    }

    fn is_released(&self, version: Version) -> bool {
        self.hold
            .as_ref()
            .is_none_or(|hold| version <= hold.horizon)
    }

    pub(super) fn reaches(&self, partition: Option<Window>) -> bool {
        self.range
            .is_none_or(|range| partition.is_some_and(|own| own.overlaps(&range)))
    }

    /// The partition that a key is in.
    pub fn partition_of(&self, key: &str) -> Result<Option<Window>, JobError> {
        if self.schema().partitioning.is_none() {
            return Ok(None);
        }
        Ok(self
            .store()?
            .locate(&self.name, self.version, &[key.into()])?
            .pop()
            .flatten()
            .and_then(|own| own.partition))
    }

    /// The key that lies `count` entities after the key `after`, whatever the gate says of them.
    pub fn skip(&self, after: Option<String>, count: u32) -> Result<Option<String>, JobError> {
        Ok(self.store()?.skip(&self.name, self.version, after, count)?)
    }

    /// The row of each key, if the job sees one.
    pub fn get(&self, keys: &[String]) -> Result<Vec<Option<Row>>, JobError> {
        let overlaid = |key| self.overlay.get(key).map(|(row, _)| row.clone());
        if keys.is_empty() || self.stores_nothing() {
            return Ok(keys.iter().map(overlaid).collect());
        }
        let mut rows = self.store()?.get(&self.name, self.version, keys)?;
        self.withhold(keys, &mut rows)?;
        for ((row, key), is_seen) in rows.iter_mut().zip(keys).zip(self.sees(keys.iter())?) {
            *row = if is_seen { row.take() } else { overlaid(key) };
        }
        Ok(rows)
    }

    /// The version in which each key's stored row last changed, whatever the gate says of it.
    pub fn last_changes(&self, keys: &[String]) -> Result<Vec<Option<Version>>, JobError> {
        if keys.is_empty() || self.stores_nothing() {
            return Ok(vec![None; keys.len()]);
        }
        let locations = self.store()?.locate(&self.name, self.version, keys)?;
        Ok(locations
            .into_iter()
            .map(|location| Some(location?.version))
            .collect())
    }

    /// Takes away the rows of the keys that the gate holds back.
    pub(super) fn withhold(
        &self,
        keys: &[String],
        rows: &mut [Option<Row>],
    ) -> Result<(), JobError> {
        if let Some((gate, standings)) = self.standings(keys.iter())? {
            rows.iter_mut()
                .zip(standings)
                .filter(|(_, standing)| !admits(gate, *standing))
                .for_each(|(row, _)| *row = None);
        }
        Ok(())
    }

    fn stores_nothing(&self) -> bool {
        self.size() == 0 || self.version == Version(0)
    }

    /// Whether each key's stored state is in range and not held. It is empty if all are.
    fn sees<'k>(&self, keys: impl Iterator<Item = &'k String>) -> Result<Vec<bool>, JobError> {
        if self.range.is_none() && self.hold.is_none() {
            return Ok(Vec::new());
        }
        let found =
            self.store()?
                .locate(&self.name, self.version, &Vec::from_iter(keys.cloned()))?;
        Ok(found
            .iter()
            .map(|own| {
                own.is_some_and(|own| self.is_released(own.version) && self.reaches(own.partition))
            })
            .collect())
    }

    /// Takes the index of a column one batch further. Returns whether it is ready for [`find`](Self::find).
    pub fn index(&self, column: usize) -> Result<bool, JobError> {
        Ok(self.stores_nothing() || self.store()?.index(&self.name, self.version, column)?)
    }

    /// For each value, the entities that the job sees and whose cell has the same
    /// [common form](plimsoll_contract::ColumnType::common_form): at least `enough` of them, or else all.
    pub fn find(
        &self,
        column: usize,
        values: &[String],
        enough: usize,
    ) -> Result<Vec<Vec<Entity>>, JobError> {
        let limit = if self.gate.is_some() || self.range.is_some() || self.hold.is_some() {
            usize::MAX
        } else {
            enough
        };
        let mut found = if self.stores_nothing() {
            vec![Vec::new(); values.len()]
        } else {
            self.store()?
                .find(&self.name, self.version, column, values, limit)?
        };
        for (entities, value) in found.iter_mut().zip(values) {
            let mut seen = self
                .sees(entities.iter().map(|entity| &entity.key))?
                .into_iter();
            entities.retain(|_| seen.next().unwrap_or(true));
            self.sift(entities)?;
            let is_alike = |row: &Row| {
                row.indexed(column)
                    .any(|cell| ColumnType::common_form(cell) == ColumnType::common_form(value))
            };
            let overlaid = self.overlay.iter().filter(|(_, (row, _))| is_alike(row));
            entities.extend(
                overlaid
                    .map(|(key, (row, version))| Entity::new(key.clone(), row.clone(), *version)),
            );
        }
        Ok(found)
    }

    /// Drops what the gate holds back. Returns how many of the rest fail.
    fn sift(&self, entities: &mut Vec<Entity>) -> Result<u64, JobError> {
        let Some((gate, standings)) = self.standings(entities.iter().map(|entity| &entity.key))?
        else {
            return Ok(0);
        };
        let mut each = standings.iter();
        entities.retain(|_| each.next().is_some_and(|&standing| admits(gate, standing)));
        Ok(standings
            .iter()
            .filter(|&&standing| standing != Standing::Passes && admits(gate, standing))
            .count() as u64)
    }

    /// The plan pins only verdicts that cover every entity, so one with no verdict has no findings.
    fn standings<'k>(
        &self,
        keys: impl Iterator<Item = &'k String>,
    ) -> Result<Option<(&Gate, Vec<Standing>)>, JobError> {
        let Some((gate, version)) = &self.gate else {
            return Ok(None);
        };
        let verdicts = self
            .store()?
            .get(&gate.check, *version, &Vec::from_iter(keys.cloned()))?;
        Ok(Some((
            gate,
            verdicts
                .iter()
                .map(|row| row.as_ref().map_or(Standing::Passes, Standing::of))
                .collect(),
        )))
    }

    pub(crate) fn account_for(&self, outcome: &mut Outcome) {
        outcome.held.extend(
            self.hold
                .iter()
                .filter(|hold| hold.count > 0)
                .map(|hold| (self.name.clone(), hold.count)),
        );
        outcome.quarantined += self.held.load(Ordering::Relaxed);
        if let (Some((gate, _)), waved @ 1..) = (&self.gate, self.waved.load(Ordering::Relaxed)) {
            outcome.warnings.push(format!(
                "passed on {waved} of the rows of {} although {} fails them",
                self.name, gate.check
            ));
        }
    }
}

pub(super) fn admits(gate: &Gate, standing: Standing) -> bool {
    standing == Standing::Passes || standing == Standing::Fails && gate.passes_failures()
}
