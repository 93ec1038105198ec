//! What a check does on request.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use plimsoll_contract::{Acceptance, Finding, JobError, Outcome};
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};

use crate::acceptance::drop_expired;
use crate::jobs::lint::doubts;
use crate::jobs::revalidate::revalidate;
use crate::jobs::sync::stored_cursor;
use crate::output::VerdictWriter;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::validation::RowValidator;

/// An order for a check, to be given as JSON in a job's [task](plimsoll_contract::Task::Order).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Order {
    /// Accept standing violations, so that gates stop only new ones. The job's `read` counts them.
    Accept(Selection, Acceptance),
    /// Take acceptances back.
    Revoke(Selection),
    /// In a rehearsal: validate afresh the rows that the standing verdicts cover.
    Verify,
    /// In a rehearsal: validate the rows that a new scan would cover.
    Preview,
}

/// Some findings. An empty list stands for all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Selection {
    /// The names of their rules.
    pub rules: Vec<String>,
    /// The keys of their rows.
    pub keys: Vec<String>,
}

impl Selection {
    fn has(&self, key: &str, finding: &Finding) -> bool {
        let has =
            |list: &[String], name: &str| list.is_empty() || list.iter().any(|own| own == name);
        finding.is_violation && has(&self.rules, &finding.rule) && has(&self.keys, key)
    }
}

pub(crate) fn carry_out(
    check: &Arc<Check>,
    job: &JobContext,
    order: &serde_json::Value,
) -> Result<Outcome, JobError> {
    let (order, state) = (
        Order::deserialize(order).map_err(JobError::permanent)?,
        job.state()?,
    );
    let scope = match (
        &order,
        state.history.completed().and(state.history.current_sync()),
    ) {
        (Order::Preview, _) => check.scope(),
        (_, Some(sync)) => sync.instance_spaces.clone(),
        (_, None) => {
            return Err(JobError::permanent(format!(
                "{} has no completed scan with a sync; try `plimsoll run`",
                job.node()
            )));
        }
    };
    let (pulse, now) = (AtomicU64::new(0), job.started_at());
    let tables = Tables::new(check, job, scope.as_deref(), &pulse)?;
    let (selection, acceptance) = match order {
        Order::Accept(selection, acceptance) => (selection, Some(acceptance)),
        Order::Revoke(selection) => (selection, None),
        Order::Verify | Order::Preview => {
            let warnings = doubts(check, job, &tables)?;
            let cursor = match order {
                Order::Verify => stored_cursor(job)?,
                _ => None,
            };
            let now = cursor.map_or(now, |cursor| cursor.validated_at);
            return job.write(|output| {
                let mut ledger = VerdictWriter::new(check, job, &tables, output, None, None)?;
                revalidate(
                    job,
                    &RowValidator::new(check, job, now).with_extras(job)?,
                    &tables,
                    None,
                    &mut ledger,
                )
                .and_then(|()| ledger.finish(warnings))
            });
        }
    };
    let judged = state
        .last_success
        .map(|job| job.outcome)
        .unwrap_or_default();
    // An order judges no row, so the verdicts stay as old as they were.
    if let Some(reading) = judged.clock {
        job.depends_on_clock(reading);
    }
    let standing = judged.tally;
    let warnings = doubts(check, job, &tables)?;
    job.write(|output| {
        let mut ledger = VerdictWriter::new(check, job, &tables, output, None, standing)?;
        ledger.validated = ledger.amend(&[], |key, finding| {
            drop_expired(finding, now);
            // An earlier acceptance keeps its reason and its expiry.
            if selection.has(key, finding) && (acceptance.is_none() || finding.accepted.is_none()) {
                finding.accepted.clone_from(&acceptance);
                finding.accepted_for = None;
            }
        })?;
        ledger.finish(warnings)
    })
}
