//! The sync: forward from the scan's cutoff, it validates only what each change affects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use plimsoll_contract::{Digest, JobError, JobRunId, Outcome, Outdated, Scan, Timestamp, Version};
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};

use crate::acceptance::{drop_expired, take_stock};
use crate::check::Check;
use crate::doubts::doubts;
use crate::judge::RowValidator;
use crate::ledger::Ledger;
use crate::records::Recorder;
use crate::revalidate::{Affected, affected, revalidate};
use crate::tables::Tables;

/// How far a check's verdicts have come. It is committed with them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(crate) job_run_id: Option<JobRunId>,
    pub(crate) inputs: BTreeMap<String, Version>,
    /// The rows that the sync has validated since its scan.
    pub(crate) processed_count: u64,
    /// Whether every verdict's reads are noted.
    pub(crate) tracked: bool,
    /// Of the project's tables. While they are the same, only a change of rules can change the set of inputs.
    tables: Digest,
    /// The time that the last job's queries were given.
    pub(crate) judged_at: Timestamp,
    /// The keys settled since their outdated reads were last swept.
    unswept: u64,
}

impl Cursor {
    pub(crate) fn new(
        job: &JobContext,
        job_run_id: Option<JobRunId>,
        inputs: &BTreeMap<String, Version>,
        judged_at: Timestamp,
    ) -> Self {
        let tables = Digest::of(job.tables().iter().map(|(name, table)| {
            format!(
                "{name} {:?} {:?} {:?} {:?}",
                table.class,
                table.references,
                table.edges,
                (table.is_graph, &table.origin)
            )
        }));
        Self {
            job_run_id,
            inputs: inputs.clone(),
            processed_count: 0,
            tracked: true,
            tables,
            judged_at,
            unswept: 0,
        }
    }

    pub(crate) fn read(stored: Option<serde_json::Value>) -> Result<Option<Self>, JobError> {
        stored
            .map(serde_json::from_value)
            .transpose()
            .map_err(|error| {
                JobError::permanent(format!(
                    "the sync's cursor cannot be read ({error}); `plimsoll historic run` resets it"
                ))
            })
    }

    pub(crate) fn stored(&self) -> Result<Option<serde_json::Value>, JobError> {
        serde_json::to_value(self)
            .map(Some)
            .map_err(JobError::permanent)
    }
}

pub(crate) fn run(check: &Arc<Check>, job: &JobContext) -> Result<Outcome, JobError> {
    let state = job.state()?;
    let payload = state
        .history
        .current_sync()
        .ok_or_else(|| JobError::temporary("the check has no sync"))?;
    // Beside a scan this only gives early news. The scan catches up for itself, on the reads that it has noted.
    let is_beside_scan = state.history.completed().is_none();
    let before = Cursor::read(job.cursor()?)?
        .unwrap_or_else(|| Cursor::new(job, None, &payload.initial_sync_cutoff, job.started_at()));
    let job_run_id = JobRunId::for_sync(before.job_run_id.as_ref(), payload.job_run_id.as_ref())?;
    let mut cursor = Cursor::new(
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
    let is_same_data =
        before.tables == cursor.tables || before.inputs.keys().eq(cursor.inputs.keys());
    let can_follow = before.tracked && is_same_data || is_beside_scan;
    let changes = if can_follow {
        affected(job, &tables, &before.inputs)?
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
        .filter(|_| check.lines.is_some())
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
        let mut ledger = Ledger::new(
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
        ledger.close(warnings)
    })?;

    cursor.processed_count = before.processed_count + outcome.read;
    cursor.tracked = judge.is_tracked();
    outcome.outdated = match changes {
        _ if is_beside_scan => Outdated::Nothing,
        None => Outdated::ReadsBefore(job.id()),
        Some(changes) => {
            cursor.unswept = before.unswept;
            changes.outdated(&mut cursor.unswept, tables.checked().input.size())
        }
    };
    outcome.cursor = cursor.stored()?;
    Ok(outcome)
}

pub(crate) fn older_verdicts(check: &str, scan: &Scan) -> String {
    let version = &scan.target.version;
    format!(
        "rows that have not changed keep their verdicts from the scan of version {version}; `plimsoll historic run {check}` renews them"
    )
}
