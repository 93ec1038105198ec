//! Validates rows on every core, and writes their verdicts.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use plimsoll_contract::JobError;
use plimsoll_runtime::{InputReader, JobContext};

use crate::output::VerdictWriter;
use crate::row_graph::Tables;
use crate::validation::{Batch, Judged, RowValidator, batch_of};

const PAGE: usize = 4096;

type Batches<'a> = Box<dyn Iterator<Item = Result<Batch, JobError>> + Send + 'a>;

/// Judges and settles the keys, or with `None` every row and every standing verdict.
pub(crate) fn revalidate(
    job: &JobContext,
    judge: &RowValidator,
    tables: &Tables<'_>,
    keys: Option<&[String]>,
    ledger: &mut VerdictWriter<'_, '_>,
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
