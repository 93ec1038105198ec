//! What the changes between two sets of versions affect, and its validation on every core.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{DependencyKey, Entity, JobError, MalformedRow, Outdated, Version};
use plimsoll_cursor::check::SweepCounter;
use plimsoll_runtime::{InputReader, JobContext};

use super::Batch;
use crate::row_graph::Tables;
use crate::row_graph::dependencies;

#[derive(Default)]
pub(crate) struct Affected {
    /// The keys whose verdicts may differ, deleted ones included, in order.
    pub(crate) keys: Vec<String>,
    pub(crate) dependencies: Vec<DependencyKey>,
}

impl Affected {
    /// `unswept` counts the keys settled since the last sweep, among `size`.
    pub(crate) fn into_obsolete(self, unswept: &mut SweepCounter, size: u64) -> Outdated {
        let sweep = unswept.add(self.keys.len() as u64, size);
        Outdated::Reads {
            facts: self.dependencies,
            readers: self.keys,
            sweep,
        }
    }
}

/// Given that every verdict's reads are noted. `None` if every row is affected, or if validating all is the lesser work.
pub(crate) fn find_affected(
    job: &JobContext,
    tables: &Tables<'_>,
    since: &BTreeMap<String, Version>,
) -> Result<Option<Affected>, JobError> {
    let mut allowance = tables
        .all
        .get(tables.checked_index)
        .map_or(job.previous(), |own| own.input)
        .size()
        .max(10_000);
    let (mut keys, mut facts) = (BTreeSet::new(), BTreeSet::new());
    // No standing verdict rests on an input that only newer rules have brought in.
    for (place, table) in tables
        .all
        .iter()
        .enumerate()
        .filter(|(_, table)| since.contains_key(table.input.name()))
    {
        let Some(earlier) = table
            .input
            .earlier(since)?
            .filter(|earlier| earlier.schema().reads_alike(table.input.schema()))
        else {
            return Ok(None);
        };
        let [old, new] = [&earlier, table.input].map(|input| &input.schema().flaws);
        if place == tables.checked_index && old != new {
            keys.extend(old.iter().chain(new).map(MalformedRow::place));
        }
        for changed in table.input.keys_changed_since(&earlier) {
            let changed = changed?;
            let (old, new) = (earlier.get(&changed)?, table.input.get(&changed)?);
            for (key, (old, new)) in changed
                .into_iter()
                .zip(old.iter().zip(&new))
                .filter(|(_, (old, new))| old != new)
            {
                let Some(left) = allowance.checked_sub(1) else {
                    return Ok(None);
                };
                allowance = left;
                dependencies::add_changed(
                    tables,
                    table,
                    &key,
                    [old.as_ref(), new.as_ref()],
                    &mut facts,
                );
                keys.extend((place == tables.checked_index).then_some(key));
            }
        }
    }
    let facts = Vec::from_iter(facts);
    keys.extend(job.readers(&facts)?);
    Ok(Some(Affected {
        keys: keys.into_iter().collect(),
        dependencies: facts,
    }))
}

pub(crate) fn batch_of(input: &InputReader, keys: &[String]) -> Result<Batch, JobError> {
    let mut batch = Batch::default();
    for (key, row) in keys.iter().cloned().zip(input.get(keys)?) {
        match row {
            Some(row) => batch.rows.push(Entity::new(key, row, input.version())),
            None => batch.absent.push(key),
        }
    }
    Ok(batch)
}
