//! What the changes between two sets of versions affect, and its validation on every core.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use plimsoll_contract::{DependencyKey, Entity, JobError, MalformedRow, Outdated, Version};
use plimsoll_cursor::check::SweepCounter;
use plimsoll_runtime::{InputReader, JobContext};

use crate::judge::{Batch, Judged, RowValidator};
use crate::ledger::Ledger;
use crate::reads;
use crate::tables::Tables;

const PAGE: usize = 4096;

#[derive(Default)]
pub(crate) struct Affected {
    /// The keys whose verdicts may differ, deleted ones included, in order.
    pub(crate) keys: Vec<String>,
    pub(crate) facts: Vec<DependencyKey>,
}

impl Affected {
    /// `unswept` counts the keys settled since the last sweep, among `size`.
    pub(crate) fn outdated(self, unswept: &mut SweepCounter, size: u64) -> Outdated {
        let sweep = unswept.add(self.keys.len() as u64, size);
        Outdated::Reads {
            facts: self.facts,
            readers: self.keys,
            sweep,
        }
    }
}

/// Given that every verdict's reads are noted. `None` if every row is affected, or if validating all is the lesser work.
pub(crate) fn affected(
    job: &JobContext,
    tables: &Tables<'_>,
    since: &BTreeMap<String, Version>,
) -> Result<Option<Affected>, JobError> {
    let mut allowance = tables
        .all
        .get(tables.own)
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
        if place == tables.own && old != new {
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
                reads::add_changed(
                    tables,
                    table,
                    &key,
                    [old.as_ref(), new.as_ref()],
                    &mut facts,
                );
                keys.extend((place == tables.own).then_some(key));
            }
        }
    }
    let facts = Vec::from_iter(facts);
    keys.extend(job.readers(&facts)?);
    Ok(Some(Affected {
        keys: keys.into_iter().collect(),
        facts,
    }))
}

type Batches<'a> = Box<dyn Iterator<Item = Result<Batch, JobError>> + Send + 'a>;

/// Judges and settles the keys, or with `None` every row and every standing verdict.
pub(crate) fn revalidate(
    job: &JobContext,
    judge: &RowValidator,
    tables: &Tables<'_>,
    keys: Option<&[String]>,
    ledger: &mut Ledger<'_, '_>,
) -> Result<(), JobError> {
    let input = tables.checked().input;
    judge.extras.remember(&mut ledger.tally);
    let size = keys.map_or(input.size(), |keys| keys.len() as u64);
    let batches: Mutex<Batches<'_>> = Mutex::new(match keys {
        Some([]) => return Ok(()),
        Some(keys) => Box::new(keys.chunks(PAGE).map(|keys| batch_of(input, keys))),
        None => Box::new(everything(input, job.previous(), &judge.named)),
    });
    let ledger = Mutex::new(ledger);
    let settle = |judged: Judged| {
        let ledger = &mut *lock(&ledger);
        ledger.validated += judged.validated;
        job.progress(ledger.validated, size);
        ledger.output.note_reads(judged.reads)?;
        ledger.settle(judged.verdicts)
    };
    let work = || {
        let outcome = judge.work(tables, std::iter::from_fn(|| lock(&batches).next()), settle);
        // The job has failed, so the other threads can stop.
        outcome.inspect_err(|_| *lock(&batches) = Box::new(std::iter::empty()))
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(size as usize / PAGE + 1);
        let spawn = |_| {
            thread::Builder::new()
                .stack_size(plimsoll_shacl::STACK_BYTES)
                .spawn_scoped(scope, work)
        };
        let workers = (0..cores)
            .map(spawn)
            .collect::<Result<Vec<_>, _>>()
            .map_err(JobError::temporary)?;
        workers.into_iter().try_for_each(|worker| {
            worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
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

/// Every row, and then each key without one that has a verdict or is to get one.
fn everything<'a>(
    input: &'a InputReader,
    verdicts: &'a InputReader,
    named: &'a BTreeSet<String>,
) -> impl Iterator<Item = Result<Batch, JobError>> + Send {
    let judged = verdicts.pages().map(|page| {
        Ok(page?
            .into_iter()
            .map(|entity| entity.key)
            .filter(|key| !named.contains(key))
            .collect())
    });
    let absent = judged.chain([Ok(named.iter().cloned().collect())]).map(
        |keys: Result<Vec<_>, JobError>| {
            Ok(Batch {
                rows: Vec::new(),
                ..batch_of(input, &keys?)?
            })
        },
    );
    input
        .pages()
        .map(|page| {
            Ok(Batch {
                rows: page?,
                absent: Vec::new(),
            })
        })
        .chain(absent)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
