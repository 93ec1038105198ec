//! Writes a record for each rule result that is new, has changed, or has gone.
//!
//! A *key* identifies a row of the checked dataset, and *derives* the results that the rules
//! produce for that row. To *settle* a key is to compare its results before and after the job.
//!
//! Several keys may derive the same result, and it stands for as long as any of them does. So what
//! to write cannot always be told from one key. Such a result is *deferred* to the end of the job,
//! when all of the job's keys are known. Any other is *decided* at once.

use std::collections::BTreeMap;
use std::{mem, slice};

use foldhash::HashMap;
use plimsoll_contract::{DependencyKey, JobError, Record, Row, Timestamp};
use plimsoll_handler::JobContext;

use crate::validation::{result_key, retraction};

/// The changes to the rule results of one job. Its maps are keyed by [`result_key`].
pub(crate) struct ResultChangelog {
    run_id: String,
    produced_at: Timestamp,
    /// Whether the rules let several keys derive one result. If so, every result is deferred.
    may_share: bool,
    deferred: BTreeMap<DependencyKey, DeferredResult>,
    /// The results that were decided to stand, each with a hash of its focus node's IRI.
    decided: HashMap<DependencyKey, DependencyKey>,
    /// For the results that are about to be settled, the keys that derived them before the job.
    prefetched: BTreeMap<DependencyKey, Vec<String>>,
}

/// What the job has seen of one deferred result. Where keys disagree, the first key's record holds.
#[derive(Default)]
struct DeferredResult {
    /// The record as each key derived it before the job.
    before: BTreeMap<String, Record>,
    /// The record as each key derives it after the job.
    after: BTreeMap<String, Record>,
    /// What a failed job may have sent, so readers may have an outdated record.
    unconfirmed: Option<Record>,
}

/// One result of one key, before and after the job.
#[derive(Clone, Copy, Default)]
struct ResultChange<'r> {
    old: Option<&'r Record>,
    new: Option<&'r Record>,
}

impl ResultChangelog {
    /// Creates a changelog whose records carry this run id and time.
    pub(crate) fn new(run_id: String, produced_at: Timestamp, may_share: bool) -> Self {
        Self {
            run_id,
            produced_at,
            may_share,
            deferred: BTreeMap::new(),
            decided: HashMap::default(),
            prefetched: BTreeMap::new(),
        }
    }

    /// Marks a result that a failed job may have sent, so that it is written or retracted even if
    /// it has not changed. Call this before any key is settled.
    pub(crate) fn mark_unconfirmed(&mut self, record: Record) {
        let deferred = self.deferred.entry(result_key(&record)).or_default();
        deferred.unconfirmed = Some(record);
    }

    /// Loads the keys that derived `results` before the job, to save one query for each result.
    pub(crate) fn prefetch<'r>(
        &mut self,
        job: &JobContext,
        results: impl Iterator<Item = &'r Record>,
    ) -> Result<(), JobError> {
        if !self.may_share && job.previous().size() > 0 {
            let ids: Vec<DependencyKey> = results.map(result_key).collect();
            self.prefetched = job.dependencies().dependents_of_each(&ids)?;
        }
        Ok(())
    }

    /// Compares the results that a key derived `before` the job with those that it derives `after`.
    /// Returns the records that are certain already. `iri` is that of the key's node.
    pub(crate) fn settle(
        &mut self,
        job: &JobContext,
        key: &str,
        iri: &str,
        before: &[Record],
        after: &[Record],
    ) -> Result<Vec<Record>, JobError> {
        let mut records = Vec::new();
        for (id, change) in pair_results(before, after)? {
            // A result that has gone, or is about another node, may be another key's as well.
            if let Some(new) = change.new
                && new.subject == iri
                && !self.must_defer(job, key, id, change)?
            {
                let earlier_focus = self.decided.insert(id, DependencyKey::from_parts(&[iri]));
                if earlier_focus.is_some() {
                    return Err(two_focus_nodes_error(new));
                }
                if change.old != change.new {
                    records.push(self.stamp(new.clone()));
                }
            } else {
                self.defer(key, id, change);
            }
        }
        Ok(records)
    }

    /// Returns whether a result that a key derives about its node has to wait for the end.
    fn must_defer(
        &mut self,
        job: &JobContext,
        key: &str,
        id: DependencyKey,
        change: ResultChange<'_>,
    ) -> Result<bool, JobError> {
        let deferred = self.deferred.get(&id);
        if self.may_share || deferred.is_some_and(|result| result.unconfirmed.is_some()) {
            return Ok(true);
        }
        if change.old.is_some() || job.previous().size() == 0 {
            return Ok(false);
        }
        // The result is new to this key, but another key may have derived it before.
        let earlier_keys = match self.prefetched.remove(&id) {
            Some(keys) => keys,
            None => job.dependencies().dependents(&[id])?,
        };
        Ok(earlier_keys.iter().any(|other| other != key))
    }

    fn defer(&mut self, key: &str, id: DependencyKey, change: ResultChange<'_>) {
        let deferred = self.deferred.entry(id).or_default();
        if let Some(old) = change.old {
            deferred.before.insert(key.into(), old.clone());
        }
        if let Some(new) = change.new {
            deferred.after.insert(key.into(), new.clone());
        }
    }

    /// Decides the deferred results, and returns their records.
    ///
    /// `stored_results` reads the results out of one of the node's stored rows.
    pub(crate) fn finish(
        &mut self,
        job: &JobContext,
        stored_results: impl Fn(&Row) -> Result<Vec<Record>, JobError>,
    ) -> Result<Vec<Record>, JobError> {
        let ids: Vec<DependencyKey> = self.deferred.keys().copied().collect();
        let mut earlier_keys = job.dependencies().dependents_of_each(&ids)?;

        let mut records = Vec::new();
        for (id, mut result) in mem::take(&mut self.deferred) {
            if let Some(&focus) = self.decided.get(&id) {
                result.require_one_focus(|iri| DependencyKey::from_parts(&[iri]) == focus)?;
                continue;
            }
            let keys = earlier_keys.remove(&id).unwrap_or_default();
            result.add_untouched_key(job, id, keys, &stored_results)?;
            if let Some(first) = result.after.values().next() {
                result.require_one_focus(|iri| iri == first.subject)?;
            }
            if let Some(record) = result.record_to_write() {
                records.push(self.stamp(record));
            }
        }
        Ok(records)
    }

    /// Adds the job's run id and time to a record.
    fn stamp(&self, mut record: Record) -> Record {
        let produced_at = format!("{:.3}", self.produced_at);
        let properties = &mut record.properties;
        properties.insert("runId".into(), self.run_id.as_str().into());
        properties.insert("producedAt".into(), produced_at.into());
        record
    }
}

impl DeferredResult {
    /// Adds the first of `candidates` that the job has not settled and that still has the result.
    fn add_untouched_key(
        &mut self,
        job: &JobContext,
        id: DependencyKey,
        mut candidates: Vec<String>,
        stored_results: impl Fn(&Row) -> Result<Vec<Record>, JobError>,
    ) -> Result<(), JobError> {
        if let Some(unconfirmed) = &self.unconfirmed {
            candidates.push(unconfirmed.subject.clone());
        }
        candidates.retain(|key| !self.before.contains_key(key) && !self.after.contains_key(key));
        candidates.sort_unstable();

        for key in candidates {
            let Some(row) = job.previous().get(slice::from_ref(&key))?.pop().flatten() else {
                continue;
            };
            let mut results = stored_results(&row)?.into_iter();
            if let Some(record) = results.find(|record| result_key(record) == id) {
                self.before.insert(key.clone(), record.clone());
                self.after.insert(key, record);
                break;
            }
        }
        Ok(())
    }

    /// Fails if any key derives the result about a node for which `is_focus` is false.
    fn require_one_focus(&self, is_focus: impl Fn(&str) -> bool) -> Result<(), JobError> {
        let mut records = self.after.values();
        match records.find(|record| !is_focus(&record.subject)) {
            Some(record) => Err(two_focus_nodes_error(record)),
            None => Ok(()),
        }
    }

    /// Returns the result or its retraction, unless its readers are known to be up to date.
    fn record_to_write(&self) -> Option<Record> {
        let old = self.before.values().next();
        let new = self.after.values().next();
        if old == new && self.unconfirmed.is_none() {
            return None;
        }
        match new {
            Some(new) => Some(new.clone()),
            None => old.or(self.unconfirmed.as_ref()).cloned().map(retraction),
        }
    }
}

/// Pairs a key's old results with its new ones, by [`result_key`].
fn pair_results<'r>(
    before: &'r [Record],
    after: &'r [Record],
) -> Result<BTreeMap<DependencyKey, ResultChange<'r>>, JobError> {
    let mut changes: BTreeMap<DependencyKey, ResultChange<'r>> = BTreeMap::new();
    for record in before {
        changes.entry(result_key(record)).or_default().old = Some(record);
    }
    for record in after {
        let change = changes.entry(result_key(record)).or_default();
        let replaced = change.new.replace(record);
        if replaced.is_some_and(|other| other.subject != record.subject) {
            return Err(two_focus_nodes_error(record));
        }
    }
    Ok(changes)
}

fn two_focus_nodes_error(record: &Record) -> JobError {
    JobError::permanent(format!(
        "the result `{}` is about {} and about another node too; \
         build its IRI from its focus, with ENCODE_FOR_URI",
        record.external_id, record.subject
    ))
}
