//! One job of a listener: it reads new records, consumes them, and derives results from them.
//!
//! To *consume* a record is to store it under the focus node that it is about, for the listener's
//! rules to read. The derived results, what has been consumed and the new checkpoint are committed
//! together.

use std::thread;

use plimsoll_contract::{ClockReading, JobError, Outcome};
use plimsoll_cursor::check::SweepCounter;
use plimsoll_cursor::listener::ListenerCursor;
use plimsoll_handler::{JobContext, WithCursor};
use plimsoll_records::{Checkpoint, Reading, Records};

use super::Listener;
use super::consume::{consume, drop_unselected};
use super::derive::Derivation;
use super::read::{Batch, Mismatches};
use super::state::FocusStates;
use crate::jobs::refuse_vanished_columns;
use crate::spec::input_schemas;

pub(super) type Cursor = ListenerCursor<Checkpoint>;

pub(super) fn run(listener: &Listener, job: &JobContext) -> Result<Outcome, JobError> {
    let previous: Option<Cursor> = job.load_cursor()?;
    let previous = previous.as_ref();
    let client = listener.client(job.records().client())?;
    let mut outcome = Outcome::default();

    let (batch, checkpoint) = read_batch(listener, job, &*client, previous, &mut outcome.warnings)?;
    outcome.read = batch.reading.items.len() as u64;
    if batch.reading.has_more {
        outcome.validity.expires_at = Some(job.details().started_at());
    }
    let mut cursor = next_cursor(listener, job, &batch.reading, checkpoint, previous);

    let mut states = FocusStates::new(job.previous());
    if previous.is_none_or(|previous| previous.digests != cursor.digests) {
        drop_unselected(listener, previous, &mut states)?;
    }
    if listener.has_rules() {
        let mut items = batch.mismatches;
        items.extend(batch.reading.items);
        outcome.warnings.extend(consume(job, items, &mut states)?);
    }

    let derivation = Derivation {
        listener,
        job,
        client: &*client,
        states: &states,
    };
    on_engine_thread(|| derivation.run(previous, &mut cursor, &mut outcome))?;
    cursor.response["records_written"] = outcome.written.into();
    outcome.with_cursor(&cursor)
}

/// Returns the checkpoint to read on from, if the cursor was made under the listener's options.
pub(super) fn stored_checkpoint(
    listener: &Listener,
    cursor: Option<&Cursor>,
) -> Option<Checkpoint> {
    cursor?
        .checkpoint_under(&listener.options.digests())
        .cloned()
}

/// Reads the job's records, and returns them with the checkpoint after them.
fn read_batch(
    listener: &Listener,
    job: &JobContext,
    client: &dyn Records,
    previous: Option<&Cursor>,
    warnings: &mut Vec<String>,
) -> Result<(Batch, Checkpoint), JobError> {
    let now = job.details().started_at();
    let published = job.records().published();
    let mut checkpoint = match stored_checkpoint(listener, previous) {
        Some(checkpoint) => checkpoint,
        None => {
            warnings.extend(listener.late_start_warning(client, now));
            listener.options.starting_point(now).checkpoint
        }
    };
    warnings.extend(listener.unproduced_rule_warnings(published.as_ref()));

    // Rules that cannot run fail the job before it reads anything.
    refuse_vanished_columns(
        &listener.shapes,
        &listener.namespace,
        None,
        &input_schemas(job),
    )?;
    if listener.shapes.reads_clock() {
        job.dependencies().note_clock(ClockReading::new(now, None));
    }

    let mismatches = if job.previous().size() > 0 {
        Mismatches::Include
    } else {
        Mismatches::Skip
    };
    let mut batch = listener.read(client, &mut checkpoint, published.as_ref(), mismatches, now)?;

    // If the rule set is named after the node, then what the node derived before it was renamed has
    // another rule set. Those results must not be consumed either.
    if listener.result_builder.rule_set == job.node() {
        for name in job.details().former_names(job.node())? {
            batch
                .reading
                .items
                .retain(|item| !listener.has_derived(&item.record, &name));
        }
    }
    Ok((batch, checkpoint))
}

/// Returns the cursor for this job to commit. `Derivation::run` fills in the remaining fields.
fn next_cursor(
    listener: &Listener,
    job: &JobContext,
    reading: &Reading,
    checkpoint: Checkpoint,
    previous: Option<&Cursor>,
) -> Cursor {
    let details = job.details();
    let mut cursor = Cursor {
        response: listener.to_response(reading, &checkpoint),
        checkpoint,
        digests: listener.options.digests(),
        logic: details.logic().clone(),
        inputs: details.input_versions().clone(),
        is_tracked: true,
        unswept: SweepCounter::default(),
        runs: 1,
        newest_ms: reading.items.last().map(|item| item.updated_ms),
        job: details.id(),
    };
    if let Some(previous) = previous {
        cursor.continue_from(previous);
    }
    cursor
}

/// Runs `work` on a thread with the large stack that the SHACL engine needs.
fn on_engine_thread(work: impl FnOnce() -> Result<(), JobError> + Send) -> Result<(), JobError> {
    thread::scope(|scope| {
        let worker = thread::Builder::new()
            .stack_size(plimsoll_shacl::STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(JobError::temporary)?;
        worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
