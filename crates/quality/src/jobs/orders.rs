//! *Orders*: the jobs that a check runs at an operator's request, such as to accept violations.
//!
//! The *standing* verdicts and findings are those that the check's last successful job left.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use plimsoll_contract::{Acceptance, Finding, JobError, NodeState, Outcome, Timestamp};
use plimsoll_handler::JobContext;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lint::lint_job;
use super::revalidate::revalidate;
use super::sync::stored_cursor;
use crate::acceptance::drop_expired;
use crate::output::VerdictWriter;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::validation::RowValidator;

/// An order for a check, to be given as JSON in a job's [task](plimsoll_contract::Task::Order).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Order {
    /// Accepts existing violations, so that gates stop only new ones. The `read` of the job's
    /// outcome says how many were accepted.
    Accept(Selection, Acceptance),
    /// Takes acceptances back.
    Revoke(Selection),
    /// For a dry run: validates afresh the rows that the standing verdicts cover.
    Verify,
    /// For a dry run: validates the rows that a new scan would cover.
    Preview,
}

/// Selects violations by their rule and their row. An empty list selects all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Selection {
    /// The names of the rules.
    pub rules: Vec<String>,
    /// The keys of the rows.
    pub keys: Vec<String>,
}

impl Selection {
    fn contains(&self, key: &str, finding: &Finding) -> bool {
        let has_rule = self.rules.is_empty() || self.rules.contains(&finding.rule);
        let has_key = || self.keys.is_empty() || self.keys.iter().any(|listed| listed == key);
        finding.is_violation && has_rule && has_key()
    }
}

/// Carries out an [`Order`] that is given as JSON.
pub(crate) fn run(
    check: &Arc<Check>,
    job: &JobContext,
    order: &Value,
) -> Result<Outcome, JobError> {
    let order = Order::deserialize(order).map_err(JobError::permanent)?;
    let state = job.details().node_state()?;
    let scope = match order {
        Order::Preview => check.scope(),
        _ => standing_scope(job, &state)?,
    };
    let heartbeat = AtomicU64::new(0);
    let tables = Tables::new(check, job, scope.as_deref(), &heartbeat)?;
    let now = job.details().started_at();

    match order {
        Order::Accept(selection, acceptance) => {
            edit_findings(check, job, &tables, state, |key, finding| {
                // An earlier acceptance keeps its reason and its expiry.
                if selection.contains(key, finding) && finding.accepted.is_none() {
                    finding.accepted = Some(acceptance.clone());
                    finding.accepted_for = None;
                }
            })
        }
        Order::Revoke(selection) => edit_findings(check, job, &tables, state, |key, finding| {
            if selection.contains(key, finding) {
                finding.accepted = None;
                finding.accepted_for = None;
            }
        }),
        Order::Verify => {
            let warnings = lint_job(check, job, &tables)?;
            // Rules that read the clock must see the time that the standing verdicts saw.
            let validated_at = stored_cursor(job)?.map_or(now, |cursor| cursor.validated_at);
            validate_all(check, job, &tables, validated_at, warnings)
        }
        Order::Preview => {
            let warnings = lint_job(check, job, &tables)?;
            validate_all(check, job, &tables, now, warnings)
        }
    }
}

/// Returns the instance spaces that the standing verdicts cover, or `None` for all.
fn standing_scope(job: &JobContext, state: &NodeState) -> Result<Option<Vec<String>>, JobError> {
    if state.scans.completed().is_some()
        && let Some(sync) = state.scans.current_sync()
    {
        return Ok(sync.instance_spaces.clone());
    }
    Err(JobError::permanent(format!(
        "{} has no completed scan with a sync; try `plimsoll run`",
        job.node()
    )))
}

/// Validates every row as at the time `now`, and leaves no records.
fn validate_all(
    check: &Arc<Check>,
    job: &JobContext,
    tables: &Tables<'_>,
    now: Timestamp,
    warnings: Vec<String>,
) -> Result<Outcome, JobError> {
    job.write(|output| {
        let mut writer = VerdictWriter::new(check, job, tables, output, None, None)?;
        let validator = RowValidator::new(check, job, now).with_extras(job)?;
        revalidate(job, &validator, tables, None, &mut writer)?;
        writer.finish(warnings)
    })
}

/// Ends the acceptances that have expired, and then applies `edit` to every standing finding.
fn edit_findings(
    check: &Check,
    job: &JobContext,
    tables: &Tables<'_>,
    state: NodeState,
    edit: impl Fn(&str, &mut Finding),
) -> Result<Outcome, JobError> {
    let last_success = state.last_success;
    let last_outcome = last_success.map(|last| last.outcome).unwrap_or_default();
    // No row is validated, so the verdicts still depend on the time of their last validation.
    if let Some(reading) = last_outcome.validity.clock {
        job.dependencies().note_clock(reading);
    }
    let tally = last_outcome.tally;
    let warnings = lint_job(check, job, tables)?;
    let now = job.details().started_at();

    job.write(|output| {
        let mut writer = VerdictWriter::new(check, job, tables, output, None, tally)?;
        writer.read_count = writer.edit_standing(&[], |key, finding| {
            drop_expired(finding, now);
            edit(key, finding);
        })?;
        writer.finish(warnings)
    })
}
