//! The job of a historic scan.
//!
//! Its partitions read the inputs as of the cutoff, and stage their verdicts. The sync starts from that same cutoff, so
//! no change falls between them. At the end the job takes the lock, validates again whatever the changes since the
//! cutoff affect, and publishes the staged verdicts of the rest. So a later verdict always wins, even where a partition
//! noted its reads after the sync had passed the change.

mod monitor;
mod partitions;
mod slice;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};
use std::thread;

use plimsoll_contract::{
    JobError, JobRunId, Outcome, Outdated, ScanId, ScanStart, SyncPayload, Verdict,
};
use plimsoll_cursor::check::SyncCursor;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_runtime::JobContext;

use plimsoll_cursor::scan::{Baseline, Progress};

use self::monitor::run_parts;
use self::partitions::discover;
pub(crate) use self::slice::Slice;
use crate::jobs::lint::doubts;
use crate::jobs::revalidate::revalidate;
use crate::jobs::sync::new_cursor;
use crate::output::Recorder;
use crate::output::VerdictWriter;
use crate::row_graph::Tables;
use crate::spec::{Check, input_schemas};
use crate::validation::RowValidator;
use crate::validation::{Affected, batch_of, find_affected};

const PARTITIONS: u32 = 10;

pub(crate) fn run(check: &Arc<Check>, job: &JobContext) -> Result<Outcome, JobError> {
    let history = job.state()?.history;
    let scan = history
        .latest
        .as_ref()
        .and_then(|scan| Some((scan, scan.start.as_ref()?)));
    let (scan, start) = scan.ok_or_else(|| JobError::permanent("the job has lost its scan"))?;
    let mut progress = match Progress::from_scan(scan)? {
        Some(progress) => progress,
        None => begin(check, job, start)?,
    };
    if history.current_sync().is_none() {
        set_up_sync(job, scan.id, start, &mut progress)?;
    }
    let validated = run_parts(
        job,
        &Arc::new(RowValidator::new(check, job, start.at)),
        &mut progress,
    )?;

    let job = &job.take_lock()?;
    if progress.sync_trigger_error.is_some() {
        set_up_sync(job, scan.id, start, &mut progress)?;
    }
    let mut outcome = publish(check, job, start, &progress)?;
    outcome.read += validated;
    outcome.warnings.extend(progress.sync_trigger_error.map(|error| {
        format!(
            "the sync could not be set up: {error}; gates stay closed until `plimsoll historic run {}`",
            job.node()
        )
    }));
    Ok(outcome)
}

fn begin(check: &Check, job: &JobContext, start: &ScanStart) -> Result<Progress, JobError> {
    let pulse = AtomicU64::new(0);
    let tables = Tables::new(check, job, None, &pulse)?;
    // Shapes that have lost their data need not wait for the end to fail.
    doubts(check, job, &tables)?;
    let counts_edges = !check.shapes.reach(tables.class()).edge_types.is_empty();
    let edges = job
        .inputs()
        .filter(|input| input.schema().edges.is_some())
        .map(|input| input.size())
        .sum();
    let given = check
        .binding
        .as_ref()
        .and_then(|own| own.job_run_id.clone());
    let progress = Progress {
        job_run_id: given.unwrap_or_else(|| JobRunId::new(check.view(job.tables()), start.at)),
        instance_spaces: check.scope(),
        partitions: discover(
            tables.checked().input,
            check.options.partitions.unwrap_or(PARTITIONS),
        )?,
        baseline: counts_edges.then(|| Baseline {
            edges,
            ..Baseline::default()
        }),
        sync_trigger_error: None,
        is_tracked: true,
    };
    job.stage(Vec::new(), Vec::new(), &encode(&progress)?)
        .map(|()| progress)
}

/// A failure is kept in the checkpoint, and the scan goes on.
fn set_up_sync(
    job: &JobContext,
    scan: ScanId,
    start: &ScanStart,
    progress: &mut Progress,
) -> Result<(), JobError> {
    let mut payload = SyncPayload::new(scan, progress.job_run_id.clone(), start.inputs.clone());
    payload
        .instance_spaces
        .clone_from(&progress.instance_spaces);
    let error = job
        .set_up_sync(&payload)
        .err()
        .map(|error| error.to_string());
    if let Some(error) = &error {
        tracing::warn!(
            check = job.node(),
            error,
            "the sync could not be set up; the partitions go on"
        );
    }
    if progress.sync_trigger_error == error {
        return Ok(());
    }
    progress.sync_trigger_error = error;
    job.stage(Vec::new(), Vec::new(), &encode(progress)?)
}

/// `job` holds the lock, and reads the versions that the sync has reached.
fn publish(
    check: &Arc<Check>,
    job: &JobContext,
    start: &ScanStart,
    progress: &Progress,
) -> Result<Outcome, JobError> {
    // The columns may have changed since the cutoff.
    let (pulse, check) = (
        AtomicU64::new(0),
        &Arc::new(check.fitted(job.tables(), &input_schemas(job))?),
    );
    let tables = Tables::new(check, job, progress.instance_spaces.as_deref(), &pulse)?;
    let (warnings, judge) = (
        doubts(check, job, &tables)?,
        RowValidator::new(check, job, start.at).with_extras(job)?,
    );
    let changes = match (*job.versions() == start.inputs, progress.is_tracked) {
        (true, _) => Some(Affected::default()),
        (false, true) => find_affected(job, &tables, &start.inputs)?,
        (false, false) => None,
    };
    let missing = batch_of(
        tables.checked().input,
        &Vec::from_iter(judge.named.iter().cloned()),
    )?
    .absent;
    let keys = changes.map(|Affected { mut keys, .. }| {
        keys.extend(
            missing
                .into_iter()
                .chain(judge.extras.findings.keys().cloned()),
        );
        keys.sort_unstable();
        keys.dedup();
        keys
    });
    let mut outcome = job.write(|output| {
        let recorder = Recorder::new(check, job, &tables, &progress.job_run_id);
        let mut ledger = VerdictWriter::new(check, job, &tables, output, Some(recorder), None)?;
        revalidate(job, &judge, &tables, keys.as_deref(), &mut ledger)?;
        keys.as_ref()
            .map_or(Ok(()), |keys| settle_staged(job, keys, &mut ledger))?;
        ledger.finish(warnings)
    })?;
    let mut cursor = new_cursor(
        job,
        Some(progress.job_run_id.clone()),
        job.versions(),
        start.at,
    );
    cursor.is_tracked = judge.is_tracked() && (progress.is_tracked || keys.is_none());
    if *job.versions() != start.inputs {
        let beside: Option<SyncCursor> =
            decode_for_node(job.cursor()?, job.logic(), || job.state())?;
        cursor.processed_count = beside.map_or(0, |sync| sync.processed_count);
    }
    outcome.cursor = Some(encode(&cursor)?);
    outcome.outdated = Outdated::ReadsBefore(start.job);
    Ok(outcome)
}

/// The staged verdicts replace all the standing ones, other than those of the sorted keys `except`.
fn settle_staged(
    job: &JobContext,
    except: &[String],
    ledger: &mut VerdictWriter<'_, '_>,
) -> Result<(), JobError> {
    let (sender, pages) = mpsc::sync_channel(2);
    thread::scope(|scope| {
        let reader =
            scope.spawn(move || read_staged(job, except, |page| sender.send(page).is_ok()));
        let settled = pages.into_iter().try_for_each(|page| ledger.settle(page));
        settled.and(
            reader
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    })
}

/// Gives them by the page while `take` wants more, with `None` for each standing one that has none staged.
fn read_staged(
    job: &JobContext,
    except: &[String],
    take: impl Fn(Vec<(String, Option<Verdict>)>) -> bool,
) -> Result<(), JobError> {
    let is_due = |key: &String| except.binary_search(key).is_err();
    let mut after = None;
    loop {
        let staged = job.staged(after.clone())?;
        let through = staged.last().map(|(key, _)| key.clone());
        let is_cleared =
            |key: &String| staged.binary_search_by(|(own, _)| own.cmp(key)).is_err() && is_due(key);
        for standing in job.previous().pages_between(after, through.clone()) {
            let cleared = standing?
                .into_iter()
                .map(|entity| entity.key)
                .filter(is_cleared);
            if !take(cleared.map(|key| (key, None)).collect()) {
                return Ok(());
            }
        }
        let verdicts = staged
            .into_iter()
            .filter(|(key, _)| is_due(key))
            .map(|(key, row)| Ok((key, Some(Verdict::from_row(&row)?))));
        if !take(verdicts.collect::<Result<_, JobError>>()?) || through.is_none() {
            return Ok(());
        }
        after = through;
    }
}
