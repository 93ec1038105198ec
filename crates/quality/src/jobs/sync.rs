//! The sync: the job that keeps a check's verdicts current as its inputs change.
//!
//! It starts from the *cutoff*, the input versions that the historic scan read. Each job validates
//! only what the changes since its cursor affect, and commits the new cursor with the verdicts.
//!
//! The *tally* is the count of a check's verdicts that is stored with each job's outcome.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use plimsoll_contract::{
    Digest, JobError, JobRunId, ObsoleteDependencies, Outcome, Scan, Tally, Timestamp, Version,
};
use plimsoll_cursor::check::SyncCursor;
use plimsoll_cursor::decode_strict;
use plimsoll_handler::{JobContext, WithCursor};

use super::lint::lint_job;
use super::revalidate::revalidate;
use crate::acceptance::{drop_expired, save_legacy_rules};
use crate::output::{Recorder, VerdictWriter};
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::validation::{RowValidator, find_affected};

/// Runs one job of the sync.
pub(crate) fn run(check: &Arc<Check>, job: &JobContext) -> Result<Outcome, JobError> {
    let details = job.details();
    let now = details.started_at();
    let state = details.node_state()?;
    let Some(sync) = state.scans.current_sync() else {
        return Err(JobError::temporary("the check has no sync"));
    };
    let completed_scan = state.scans.completed();
    // While the scan runs, the sync's verdicts are provisional. The scan validates the changed rows
    // again when it completes.
    let is_beside_scan = completed_scan.is_none();

    let previous = match stored_cursor(job)? {
        Some(cursor) => cursor,
        None => new_cursor(job, None, &sync.initial_sync_cutoff, now),
    };
    let job_run_id = JobRunId::for_sync(previous.job_run_id.as_ref(), sync.job_run_id.as_ref())?;
    let mut cursor = new_cursor(job, Some(job_run_id.clone()), details.input_versions(), now);

    let heartbeat = AtomicU64::new(0);
    let tables = Tables::new(check, job, sync.instance_spaces.as_deref(), &heartbeat)?;
    let mut warnings = lint_job(check, job, &tables)?;
    if let Some(scan) = completed_scan
        && scan.target.logic != *details.logic()
    {
        warnings.push(older_verdicts_warning(job.node(), scan));
    }

    // `None` means that every row is validated.
    let mut affected = if is_beside_scan {
        Some(find_affected(job, &tables, &previous.inputs)?.unwrap_or_default())
    } else if previous.can_follow_changes_to(&cursor) {
        find_affected(job, &tables, &previous.inputs)?
    } else {
        None
    };
    let validator = RowValidator::new(check, job, now).with_extras(job)?;
    let mut tally = state.last_success.and_then(|last| last.outcome.tally);
    if let Some(affected) = &mut affected {
        add_keys_without_changes(job, &validator, &tables, tally.as_mut(), &mut affected.keys)?;
    }

    let mut recorder = Recorder::new(check, job, &tables, &job_run_id);
    if check.shapes.reads_clock() && previous.inputs == cursor.inputs {
        // Otherwise the mere passing of time would add a record for every row.
        recorder.skip_unchanged();
    }
    let keys = affected.as_ref().map(|affected| affected.keys.as_slice());
    let mut outcome = write_verdicts(job, &validator, &tables, recorder, keys, tally, warnings)?;

    cursor.processed_count = previous.processed_count + outcome.read;
    cursor.is_tracked = validator.is_tracked();
    outcome.commit.obsolete_dependencies = match affected {
        _ if is_beside_scan => ObsoleteDependencies::Nothing,
        None => ObsoleteDependencies::RecordedBefore(details.id()),
        Some(affected) => {
            cursor.unswept = previous.unswept;
            affected.into_obsolete(&mut cursor.unswept, tables.checked().input.size())
        }
    };
    outcome.with_cursor(&cursor)
}

/// Adds to the sorted `keys` those that must be validated although no tracked dependency changed.
///
/// Those are the keys for which queries and whole-dataset rules find something different from
/// before, and those with an acceptance from a store of format 1 (the first release) that cannot be
/// upgraded in place.
fn add_keys_without_changes(
    job: &JobContext,
    validator: &RowValidator,
    tables: &Tables<'_>,
    tally: Option<&mut Tally>,
    keys: &mut Vec<String>,
) -> Result<(), JobError> {
    let check = &validator.check;
    if check.expectations.is_some() {
        validator.extras.add_changed_keys(job.previous(), keys)?;
    }
    if let Some(tally) = tally
        && tally.has_old_acceptances
    {
        keys.extend(save_legacy_rules(check, job, tables, tally)?);
        keys.sort_unstable();
        keys.dedup();
    }
    Ok(())
}

/// Validates the keys, or with `None` every row, and ends the acceptances that have expired.
fn write_verdicts(
    job: &JobContext,
    validator: &RowValidator,
    tables: &Tables<'_>,
    recorder: Recorder<'_>,
    keys: Option<&[String]>,
    standing_tally: Option<Tally>,
    warnings: Vec<String>,
) -> Result<Outcome, JobError> {
    let now = validator.now;
    let has_expired_acceptances = standing_tally
        .as_ref()
        .is_some_and(|tally| tally.accepted_by_expiry.range(..=now).next().is_some());
    // Validating every row counts all verdicts afresh.
    let tally = if keys.is_some() { standing_tally } else { None };

    job.write(|output| {
        let check = &validator.check;
        let mut writer = VerdictWriter::new(check, job, tables, output, Some(recorder), tally)?;
        revalidate(job, validator, tables, keys, &mut writer)?;
        if has_expired_acceptances && let Some(validated_keys) = keys {
            writer.edit_standing(validated_keys, |_, finding| drop_expired(finding, now))?;
        }
        writer.finish(warnings)
    })
}

/// Returns a cursor at these input versions.
///
/// It holds a digest of the project's tables, since a change to one of their classes or references
/// may change any verdict without changing a row.
pub(super) fn new_cursor(
    job: &JobContext,
    job_run_id: Option<JobRunId>,
    inputs: &BTreeMap<String, Version>,
    validated_at: Timestamp,
) -> SyncCursor {
    let descriptions = job.env().tables().iter().map(|(name, table)| {
        format!(
            "{name} {:?} {:?} {:?} {:?}",
            table.class,
            table.references,
            table.edges,
            (table.is_graph, &table.origin)
        )
    });
    let tables_digest = Digest::from_parts(descriptions);
    SyncCursor::new(job_run_id, inputs.clone(), tables_digest, validated_at)
}

/// Returns the cursor of a check that has a sync.
///
/// Setting up the sync cleared the cursor. One of another kind therefore means that another handler
/// has written to the dataset since, and that the verdicts cannot be trusted. So it is an error.
pub(super) fn stored_cursor(job: &JobContext) -> Result<Option<SyncCursor>, JobError> {
    Ok(decode_strict(job.cursor()?)?)
}

/// Returns the warning for a check whose rules have changed since its last completed scan.
pub(crate) fn older_verdicts_warning(check: &str, scan: &Scan) -> String {
    let version = &scan.target.version;
    format!(
        "rows that have not changed keep their verdicts from the scan of version {version}; \
         `plimsoll historic run {check}` renews them"
    )
}
