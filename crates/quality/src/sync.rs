//! Works out what a check must validate again, from its cursor and its inputs' change feeds.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{Digest, Fact, JobError, Tally, Version};
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};

use crate::reads;
use crate::tables::Tables;

/// How far a check's verdicts have come. It is committed with them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Cursor {
    logic: Digest,
    inputs: BTreeMap<String, Version>,
    tally: Tally,
    /// Whether every verdict's reads are noted.
    tracked: bool,
}

impl Cursor {
    pub(crate) fn at(job: &JobContext, tally: Tally, tracked: bool) -> Self {
        let inputs = job.inputs().map(|input| (input.name().into(), input.version())).collect();
        Self { logic: job.logic().clone(), inputs, tally, tracked }
    }
}

/// What the changes since the cursor affect.
pub(crate) struct Affected {
    /// The keys whose verdicts may differ, deleted ones included.
    pub(crate) keys: BTreeSet<String>,
    pub(crate) facts: Vec<Fact>,
    /// Of the standing verdicts.
    pub(crate) tally: Tally,
}

/// `None` if every row must be validated, or if that is the lesser work.
pub(crate) fn affected(
    job: &JobContext,
    tables: &Tables<'_>,
    own: usize,
) -> Result<Option<Affected>, JobError> {
    // Another handler's cursor counts as none.
    let cursor = job.cursor()?.and_then(|cursor| serde_json::from_value::<Cursor>(cursor).ok());
    let Some(cursor) = cursor.filter(|cursor| cursor.tracked && cursor.logic == *job.logic()) else {
        return Ok(None);
    };
    let mut allowance = tables.all[own].input.size().max(10_000);
    let (mut keys, mut facts) = (BTreeSet::new(), BTreeSet::new());
    for (place, table) in tables.all.iter().enumerate() {
        let earlier =
            cursor.inputs.get(table.input.name()).map(|&version| table.input.earlier(version)).transpose()?;
        let Some(earlier) = earlier.flatten().filter(|earlier| earlier.schema() == table.input.schema())
        else {
            return Ok(None);
        };
        for changed in table.input.keys_changed_since(earlier.version()) {
            let changed = changed?;
            let Some(left) = allowance.checked_sub(changed.len() as u64) else { return Ok(None) };
            allowance = left;
            for ((key, old), new) in
                changed.iter().zip(earlier.get(&changed)?).zip(table.input.get(&changed)?)
            {
                reads::add_changed(tables, table, key, [old.as_ref(), new.as_ref()], &mut facts);
            }
            keys.extend(changed.into_iter().filter(|_| place == own));
        }
    }
    let facts = Vec::from_iter(facts);
    keys.extend(job.readers(&facts)?);
    Ok(Some(Affected { keys, facts, tally: cursor.tally }))
}
