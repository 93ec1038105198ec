//! Turns changes in what each key derives into records: one for each result that is new, has changed, or has gone.

use std::collections::BTreeMap;

use foldhash::HashMap;
use plimsoll_contract::{DependencyKey, JobError, Record, Row, Timestamp};
use plimsoll_runtime::JobContext;

use crate::validation::{result_key, retraction};

pub(crate) struct ResultChangelog {
    run_id: String,
    produced_at: Timestamp,
    /// Whether several keys may derive one result. It stands while any does, as the first of them has it.
    may_share: bool,
    /// Those that can only be decided at the end.
    open: BTreeMap<DependencyKey, Holders>,
    /// Those that have been found to stand, each with what stands for its focus.
    decided: HashMap<DependencyKey, DependencyKey>,
    /// The keys that were noted to derive those that are about to be settled.
    foreseen: BTreeMap<DependencyKey, Vec<String>>,
}

/// Of the keys that the job has settled.
#[derive(Default)]
struct Holders {
    before: BTreeMap<String, Record>,
    after: BTreeMap<String, Record>,
    /// Set if its readers may have been told something other than what stands.
    doubted: Option<Record>,
}

impl ResultChangelog {
    pub(crate) fn new(run_id: String, produced_at: Timestamp, may_share: bool) -> Self {
        Self {
            run_id,
            produced_at,
            may_share,
            open: BTreeMap::new(),
            decided: HashMap::default(),
            foreseen: BTreeMap::new(),
        }
    }

    /// Has a result stated again, whatever becomes of it. Call it before any key is settled.
    pub(crate) fn mark_unconfirmed(&mut self, record: Record) {
        let holders = self.open.entry(result_key(&record)).or_default();
        holders.doubted = Some(record);
    }

    /// Asks the store at once what settling these would ask it one by one.
    pub(crate) fn prefetch<'r>(
        &mut self,
        job: &JobContext,
        after: impl Iterator<Item = &'r Record>,
    ) -> Result<(), JobError> {
        if !self.may_share && job.previous().size() > 0 {
            self.foreseen = job.readers_of_each(&Vec::from_iter(after.map(result_key)))?;
        }
        Ok(())
    }

    /// Returns the records that are certain now. `iri` is the key's own.
    pub(crate) fn settle(
        &mut self,
        job: &JobContext,
        key: &str,
        iri: &str,
        before: &[Record],
        after: &[Record],
    ) -> Result<Vec<Record>, JobError> {
        let mut pairs = BTreeMap::<DependencyKey, [Option<&Record>; 2]>::new();
        for (side, record) in before
            .iter()
            .map(|own| (0, own))
            .chain(after.iter().map(|own| (1, own)))
        {
            if pairs.entry(result_key(record)).or_default()[side]
                .replace(record)
                .is_some_and(|twin| side == 1 && twin.subject != record.subject)
            {
                return Err(two_foci(record));
            }
        }
        let mut records = Vec::new();
        for (id, [old, new]) in pairs {
            // Another key may have it, or be about to.
            if self.may_share
                || new.is_none_or(|own| own.subject != iri)
                || self.open.get(&id).is_some_and(|own| own.doubted.is_some())
                || old.is_none()
                    && job.previous().size() > 0
                    && self
                        .foreseen
                        .remove(&id)
                        .map_or_else(|| job.readers(&[id]), Ok)?
                        .iter()
                        .any(|other| other != key)
            {
                let holders = self.open.entry(id).or_default();
                holders
                    .before
                    .extend(old.map(|own| (key.into(), own.clone())));
                holders
                    .after
                    .extend(new.map(|own| (key.into(), own.clone())));
            } else if let Some(record) =
                new.filter(|_| self.decided.insert(id, DependencyKey::of(&[iri])).is_some())
            {
                return Err(two_foci(record));
            } else {
                records.extend(self.news(old, new).filter(|_| old != new));
            }
        }
        Ok(records)
    }

    /// The rest. `results` reads those of one of the node's rows.
    pub(crate) fn finish(
        &mut self,
        job: &JobContext,
        results: impl Fn(&Row) -> Result<Vec<Record>, JobError>,
    ) -> Result<Vec<Record>, JobError> {
        let (mut records, mut noted) = (
            Vec::new(),
            job.readers_of_each(&Vec::from_iter(self.open.keys().copied()))?,
        );
        for (
            id,
            Holders {
                mut before,
                mut after,
                doubted,
            },
        ) in std::mem::take(&mut self.open)
        {
            if let Some(&focus) = self.decided.get(&id) {
                after
                    .values()
                    .find(|own| DependencyKey::of(&[&own.subject]) != focus)
                    .map_or(Ok(()), |own| Err(two_foci(own)))?;
                continue;
            }
            let mut others = noted.remove(&id).unwrap_or_default();
            others.extend(doubted.as_ref().map(|own| own.subject.clone()));
            others.retain(|key| !before.contains_key(key) && !after.contains_key(key));
            others.sort_unstable();
            for key in others {
                let standing = job
                    .previous()
                    .get(std::slice::from_ref(&key))?
                    .pop()
                    .flatten()
                    .as_ref()
                    .map(&results)
                    .transpose()?;
                if let Some(record) = standing
                    .into_iter()
                    .flatten()
                    .find(|own| result_key(own) == id)
                {
                    before.insert(key.clone(), record.clone());
                    after.insert(key, record);
                    break;
                }
            }
            let [old, new] = [&before, &after].map(|holders| holders.values().next());
            if let Some(own) = after
                .values()
                .find(|own| new.is_some_and(|first| first.subject != own.subject))
            {
                return Err(two_foci(own));
            }
            records.extend(
                self.news(old.or(doubted.as_ref()), new)
                    .filter(|_| old != new || doubted.is_some()),
            );
        }
        Ok(records)
    }

    fn news(&self, old: Option<&Record>, new: Option<&Record>) -> Option<Record> {
        let mut record = new.cloned().or_else(|| old.cloned().map(retraction))?;
        record.properties.extend([
            ("runId".into(), self.run_id.as_str().into()),
            (
                "producedAt".into(),
                format!("{:.3}", self.produced_at).into(),
            ),
        ]);
        Some(record)
    }
}

fn two_foci(record: &Record) -> JobError {
    JobError::permanent(format!(
        "the result `{}` is about {} and about another node too; build its IRI from its focus, with ENCODE_FOR_URI",
        record.external_id, record.subject
    ))
}
