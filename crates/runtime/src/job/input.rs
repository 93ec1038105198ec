use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use plimsoll_contract::{Entity, JobError, Outcome, Row, Schema, Standing, Version};
use plimsoll_graph::{Gate, Input};
use plimsoll_store::{Dataset, Position, Store};

use super::Life;

pub(crate) const PAGE: u32 = 4096;

/// One version of a dataset, as seen through its gate.
pub struct InputReader {
    store: Arc<dyn Store>,
    name: String,
    version: Version,
    dataset: Dataset,
    gate: Option<(Gate, Version)>,
    /// The most entities that any one pass has held back.
    held: AtomicU64,
    /// The most that it has let through although they fail.
    waved: AtomicU64,
    life: Option<Arc<Life>>,
}

#[allow(clippy::missing_errors_doc, reason = "each fails if the store does, or has no such version")]
impl InputReader {
    /// Reads a version with no gate.
    pub fn open(store: Arc<dyn Store>, name: &str, version: Version) -> Result<Self, JobError> {
        let (dataset, [held, waved]) = (store.dataset(name, version)?, [0, 0].map(AtomicU64::new));
        Ok(Self { store, name: name.into(), version, dataset, gate: None, held, waved, life: None })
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
        Ok(Self { gate, ..Self::open(store, &input.dataset, pinned(&input.dataset)?)? })
    }

    /// Its reads are then the job's signs of life, and fail once that is to stop.
    pub(crate) fn for_job(self, life: &Arc<Life>) -> Self {
        Self { life: Some(Arc::clone(life)), ..self }
    }

    fn store(&self) -> Result<&dyn Store, JobError> {
        self.life.as_deref().map_or(Ok(()), Life::stir).map(|()| &*self.store)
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

    /// How many entities it has, before the gate.
    pub fn size(&self) -> u64 {
        self.dataset.len
    }

    /// The input as a job with these earlier [versions](crate::JobContext::versions) saw it. `None` if that job did
    /// not read it, or not through this gate's check.
    pub fn earlier(&self, versions: &BTreeMap<String, Version>) -> Result<Option<Self>, JobError> {
        let is_earlier = |name: &str, own: Version| versions.get(name).is_some_and(|&version| version <= own);
        let was_read = is_earlier(&self.name, self.version)
            && self.gate.as_ref().is_none_or(|(gate, own)| is_earlier(&gate.check, *own));
        let input = Input::new(&self.name, self.gate.as_ref().map(|(gate, _)| gate.clone()));
        was_read.then(|| Self::pinned(Arc::clone(&self.store), &input, versions)).transpose()
    }

    /// The keys whose rows or verdicts have changed since an [earlier](Self::earlier) state, a page at a time. A key
    /// may come more than once, and its row may have changed back.
    pub fn keys_changed_since(&self, earlier: &Self) -> impl Iterator<Item = Result<Vec<String>, JobError>> {
        let verdicts = self.gate.as_ref().zip(earlier.gate.as_ref());
        let verdicts = verdicts.map(|((gate, own), (_, before))| self.feed(&gate.check, *before, *own));
        self.feed(&self.name, earlier.version, self.version).chain(verdicts.into_iter().flatten())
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
                let page = self.store.changes(name, Version(version), after.take()?, PAGE);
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

    /// The entities that the gate lets through, a page at a time, in byte order of their keys.
    pub fn pages(&self) -> impl Iterator<Item = Result<Vec<Entity>, JobError>> + Send {
        self.pages_between(None, None)
    }

    /// As [`pages`](Self::pages), from after the key `after` up to and including the key `through`.
    pub fn pages_between(
        &self,
        mut after: Option<String>,
        through: Option<String>,
    ) -> impl Iterator<Item = Result<Vec<Entity>, JobError>> + Send {
        let (mut held, mut waved, mut ended) = (0, 0, false);
        let mut next = move || {
            if std::mem::replace(&mut ended, true) {
                return Ok(None);
            }
            let mut page = self.store()?.scan(&self.name, self.version, after.take(), PAGE)?;
            page.truncate(
                page.partition_point(|entity| through.as_ref().is_none_or(|last| entity.key <= *last)),
            );
            after = page.last().map(|entity| entity.key.clone());
            let size = page.len();
            waved += self.sift(&mut page)?;
            held += (size - page.len()) as u64;
            self.held.fetch_max(held, Ordering::Relaxed);
            self.waved.fetch_max(waved, Ordering::Relaxed);
            ended = size < PAGE as usize;
            Ok(Some(page))
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// The key that lies `count` entities after the key `after`, whatever the gate says of them.
    pub fn skip(&self, after: Option<String>, count: u32) -> Result<Option<String>, JobError> {
        Ok(self.store()?.skip(&self.name, self.version, after, count)?)
    }

    /// The row of each key, if it exists and the gate lets it through.
    pub fn get(&self, keys: &[String]) -> Result<Vec<Option<Row>>, JobError> {
        if keys.is_empty() || self.size() == 0 {
            return Ok(vec![None; keys.len()]);
        }
        let rows = self.store()?.get(&self.name, self.version, keys)?;
        let Some((gate, standings)) = self.standings(keys.iter())? else { return Ok(rows) };
        Ok(rows
            .into_iter()
            .zip(standings)
            .map(|(row, standing)| row.filter(|_| admits(gate, standing)))
            .collect())
    }

    /// Takes the index of a column one batch further. Returns whether it is ready for [`find`](Self::find).
    pub fn index(&self, column: usize) -> Result<bool, JobError> {
        Ok(self.size() == 0 || self.store()?.index(&self.name, self.version, column)?)
    }

    /// For each value, the entities that the gate lets through and whose cell has the same
    /// [common form](plimsoll_contract::ColumnType::common_form): at least `enough` of them, or else all.
    pub fn find(
        &self,
        column: usize,
        values: &[String],
        enough: usize,
    ) -> Result<Vec<Vec<Entity>>, JobError> {
        if self.size() == 0 {
            return Ok(vec![Vec::new(); values.len()]);
        }
        let limit = if self.gate.is_some() { usize::MAX } else { enough };
        let mut found = self.store()?.find(&self.name, self.version, column, values, limit)?;
        found.iter_mut().try_for_each(|entities| self.sift(entities).map(drop))?;
        Ok(found)
    }

    /// Drops what the gate holds back. Returns how many of the rest fail.
    fn sift(&self, entities: &mut Vec<Entity>) -> Result<u64, JobError> {
        let Some((gate, standings)) = self.standings(entities.iter().map(|entity| &entity.key))? else {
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
        let Some((gate, version)) = &self.gate else { return Ok(None) };
        let verdicts = self.store()?.get(&gate.check, *version, &Vec::from_iter(keys.cloned()))?;
        Ok(Some((
            gate,
            verdicts.iter().map(|row| row.as_ref().map_or(Standing::Passes, Standing::of)).collect(),
        )))
    }

    pub(crate) fn account_for_gate(&self, outcome: &mut Outcome) {
        outcome.quarantined += self.held.load(Ordering::Relaxed);
        if let (Some((gate, _)), waved @ 1..) = (&self.gate, self.waved.load(Ordering::Relaxed)) {
            outcome.warnings.push(format!(
                "passed on {waved} of the rows of {} although {} fails them",
                self.name, gate.check
            ));
        }
    }
}

fn admits(gate: &Gate, standing: Standing) -> bool {
    standing == Standing::Passes || standing == Standing::Fails && gate.passes_failures()
}
