//! Turns changes in what each key derives into records: one for each result that is new, has changed, or has gone.

use std::collections::BTreeMap;

use foldhash::HashSet;
use plimsoll_contract::{Fact, JobError, Record, Row, Timestamp};
use plimsoll_runtime::JobContext;

use crate::results::retraction;

/// Stands for one result, and is noted for each key that derives it if there may be several.
pub(crate) fn identity(record: &Record) -> Fact {
    Fact::of(&["result", &record.stream, &record.space, &record.external_id, &record.subject])
}

pub(crate) struct Journal {
    run_id: String,
    produced_at: Timestamp,
    /// Whether several keys may derive one result. It stands while any does, as the first of them has it.
    may_share: bool,
    /// Those that can only be decided at the end.
    open: BTreeMap<Fact, Holders>,
    /// Those that have been found to stand.
    decided: HashSet<Fact>,
}

/// Of the keys that the job has settled.
#[derive(Default)]
struct Holders {
    before: BTreeMap<String, Record>,
    after: BTreeMap<String, Record>,
    /// Set if its readers may have been told something other than what stands.
    doubted: Option<Record>,
}

impl Journal {
    pub(crate) fn new(run_id: String, produced_at: Timestamp, may_share: bool) -> Self {
        Self { run_id, produced_at, may_share, open: BTreeMap::new(), decided: HashSet::default() }
    }

    /// Has a result stated again, whatever becomes of it. Call it before any key is settled.
    pub(crate) fn doubt(&mut self, record: Record) {
        let holders = self.open.entry(identity(&record)).or_default();
        holders.doubted = Some(record);
    }

    /// Returns the records that are certain now. `iri` is the key's own.
    pub(crate) fn settle(
        &mut self,
        key: &str,
        iri: &str,
        before: &[Record],
        after: &[Record],
    ) -> Vec<Record> {
        let mut pairs = BTreeMap::<Fact, [Option<&Record>; 2]>::new();
        for (side, record) in before.iter().map(|own| (0, own)).chain(after.iter().map(|own| (1, own))) {
            pairs.entry(identity(record)).or_default()[side] = Some(record);
        }
        let mut records = Vec::new();
        for (id, [old, new]) in pairs {
            if self.may_share
                || old.or(new).is_some_and(|own| own.subject != iri)
                || self.open.get(&id).is_some_and(|own| own.doubted.is_some())
            {
                let holders = self.open.entry(id).or_default();
                holders.before.extend(old.map(|own| (key.into(), own.clone())));
                holders.after.extend(new.map(|own| (key.into(), own.clone())));
            } else {
                self.decided.extend(new.map(|_| id));
                records.extend(self.news(old, new).filter(|_| old != new));
            }
        }
        records
    }

    /// The rest. `results` reads those of one of the node's rows.
    pub(crate) fn close(
        &mut self,
        job: &JobContext,
        results: impl Fn(&Row) -> Result<Vec<Record>, JobError>,
    ) -> Result<Vec<Record>, JobError> {
        let mut records = Vec::new();
        for (id, Holders { mut before, mut after, doubted }) in
            std::mem::take(&mut self.open).into_iter().filter(|(id, _)| !self.decided.contains(id))
        {
            let mut others = job.readers(&[id])?;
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
                if let Some(record) = standing.into_iter().flatten().find(|own| identity(own) == id) {
                    before.insert(key.clone(), record.clone());
                    after.insert(key, record);
                    break;
                }
            }
            let [old, new] = [&before, &after].map(|holders| holders.values().next());
            records
                .extend(self.news(old.or(doubted.as_ref()), new).filter(|_| old != new || doubted.is_some()));
        }
        Ok(records)
    }

    fn news(&self, old: Option<&Record>, new: Option<&Record>) -> Option<Record> {
        let mut record = new.cloned().or_else(|| old.cloned().map(retraction))?;
        record.properties.extend([
            ("runId".into(), self.run_id.as_str().into()),
            ("producedAt".into(), format!("{:.3}", self.produced_at).into()),
        ]);
        Some(record)
    }
}
