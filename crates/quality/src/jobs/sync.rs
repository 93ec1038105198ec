//! The sync: forward from the scan's cutoff, it validates only what each change affects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use plimsoll_contract::{Digest, JobError, JobRunId, Outcome, Outdated, Scan, Timestamp, Version};
use plimsoll_cursor::check::SyncCursor;
use plimsoll_cursor::{decode_strict, encode};
use plimsoll_runtime::JobContext;

use crate::acceptance::{drop_expired, take_stock};
use crate::jobs::lint::doubts;
use crate::jobs::revalidate::revalidate;
use crate::output::Recorder;
use crate::output::VerdictWriter;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::validation::RowValidator;
use crate::validation::{Affected, find_affected};

/// Returns a cursor at these versions, for the project's tables as the job sees them.
pub(crate) fn new_cursor(
    job: &JobContext,
    job_run_id: Option<JobRunId>,
    inputs: &BTreeMap<String, Version>,
    validated_at: Timestamp,
) -> SyncCursor {
    let tables = Digest::of(job.tables().iter().map(|(name, table)| {
        format!(
            "{name} {:?} {:?} {:?} {:?}",
            table.class,
            table.references,
            table.edges,
            (table.is_graph, &table.origin)
        )
    }));
    SyncCursor::new(job_run_id, inputs.clone(), tables, validated_at)
}

/// Returns the cursor of a check that has a sync.
///
/// Setting up the sync cleared the cursor. One of another kind therefore means that another handler
/// has written to the dataset since, and that the verdicts cannot be trusted. So it is an error.
pub(crate) fn stored_cursor(job: &JobContext) -> Result<Option<SyncCursor>, JobError> {
    Ok(decode_strict(job.cursor()?)?)
}

pub(crate) fn run(check: &Arc<Check>, job: &JobContext) -> Result<Outcome, JobError> {
    let state = job.state()?;
    let payload = state
        .history
        .current_sync()
        .ok_or_else(|| JobError::temporary("the check has no sync"))?;
    // Beside a scan this only gives early news. The scan catches up for itself, on the reads that it has noted.
    let is_beside_scan = state.history.completed().is_none();
    let before = stored_cursor(job)?
        .unwrap_or_else(|| new_cursor(job, None, &payload.initial_sync_cutoff, job.started_at()));
    let job_run_id = JobRunId::for_sync(before.job_run_id.as_ref(), payload.job_run_id.as_ref())?;
    let mut cursor = new_cursor(
        job,
        Some(job_run_id.clone()),
        job.versions(),
        job.started_at(),
    );

    let pulse = AtomicU64::new(0);
    let tables = Tables::new(check, job, payload.instance_spaces.as_deref(), &pulse)?;
    let mut warnings = doubts(check, job, &tables)?;
    warnings.extend(
        state
            .history
            .completed()
            .filter(|scan| scan.target.logic != *job.logic())
            .map(|scan| older_verdicts(job.node(), scan)),
    );
    let can_follow = before.can_follow_changes_to(&cursor) || is_beside_scan;
    let changes = if can_follow {
        find_affected(job, &tables, &before.inputs)?
    } else {
        None
    };
    let mut changes = changes.or_else(|| is_beside_scan.then(Affected::default));
    let (judge, now) = (
        RowValidator::new(check, job, job.started_at()).with_extras(job)?,
        job.started_at(),
    );
    changes
        .iter_mut()
        .filter(|_| check.expectations.is_some())
        .try_for_each(|own| judge.extras.add_changed(job.previous(), &mut own.keys))?;
    let mut standing = state.last_success.and_then(|job| job.outcome.tally);
    if let Some(tally) = standing.as_mut().filter(|tally| tally.has_old_acceptances)
        && let Some(changes) = &mut changes
    {
        changes.keys.extend(take_stock(check, job, &tables, tally)?);
        changes.keys.sort_unstable();
        changes.keys.dedup();
    }
    let keys = changes.as_ref().map(|changes| &changes.keys[..]);
    let has_expired = standing
        .as_ref()
        .is_some_and(|tally| tally.expiring.range(..=now).next().is_some());
    let mut outcome = job.write(|output| {
        let mut recorder = Recorder::new(check, job, &tables, &job_run_id);
        // Otherwise the mere passing of time would add a record for every row.
        recorder.records_unchanged &= !check.shapes.reads_clock() || before.inputs != cursor.inputs;
        let mut ledger = VerdictWriter::new(
            check,
            job,
            &tables,
            output,
            Some(recorder),
            keys.and(standing),
        )?;
        revalidate(job, &judge, &tables, keys, &mut ledger)?;
        if let Some(keys) = keys.filter(|_| has_expired) {
            ledger.amend(keys, |_, finding| drop_expired(finding, now))?;
        }
        ledger.finish(warnings)
    })?;

    cursor.processed_count = before.processed_count + outcome.read;
    cursor.is_tracked = judge.is_tracked();
    outcome.outdated = match changes {
        _ if is_beside_scan => Outdated::Nothing,
        None => Outdated::ReadsBefore(job.id()),
        Some(changes) => {
            cursor.unswept = before.unswept;
            changes.into_obsolete(&mut cursor.unswept, tables.checked().input.size())
        }
    };
    outcome.cursor = Some(encode(&cursor)?);
    Ok(outcome)
}

pub(crate) fn older_verdicts(check: &str, scan: &Scan) -> String {
    let version = &scan.target.version;
    format!(
        "rows that have not changed keep their verdicts from the scan of version {version}; `plimsoll historic run {check}` renews them"
    )
}
