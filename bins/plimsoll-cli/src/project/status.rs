//! `status`.

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::graph::{Action, NodeState};
use plimsoll::runtime::Product;
use serde_json::json;

use super::run::job_json;
use super::{Opened, highlights, standing};
use crate::Exit;
use crate::output::{Format, Listing, Out};

pub(crate) fn show(opened: &Opened, format: Format, out: &mut Out) -> Result<Exit> {
    let ((decisions, state), never_run) = (opened.plan()?, NodeState::default());
    let mut table = Listing::new(out, format, "nodes", &["node", "kind", "state", "rows", "last success"])?;
    for decision in &decisions {
        let (name, node) = (decision.node.as_str(), state.get(&decision.node).unwrap_or(&never_run));
        let (kind, success) = (opened.project.kind(name).unwrap_or_default(), node.last_success.as_ref());
        let rows = match (success, opened.project.product(name)) {
            (None, _) => None,
            (_, Some(Product::Table(_))) => Some(opened.store()?.dataset(name, node.version)?.len),
            (Some(job), Some(Product::Verdicts(judged))) => job
                .spec
                .inputs
                .get(judged)
                .map(|&version| anyhow::Ok(opened.store()?.dataset(judged, version)?.len))
                .transpose()?,
            (Some(job), _) => Some(job.outcome.written),
        };
        let error = node.last.as_ref().and_then(|job| job.error.as_ref());
        let (word, remark) = match (&decision.action, error) {
            (Action::Run(_), Some(error)) => ("failed", error.to_string()),
            (Action::UpToDate, _) => {
                let remarks = success
                    .into_iter()
                    .flat_map(|job| [highlights(job)].into_iter().chain(job.outcome.warnings.clone()));
                (
                    standing(&decision.action),
                    remarks.filter(|remark| !remark.is_empty()).collect::<Vec<_>>().join("; "),
                )
            }
            (action, _) => (standing(action), decision.reason.clone()),
        };
        let when = success.and_then(|job| job.ended_at).map_or("never".into(), |time| format!("{time:.0}"));
        let count = rows.map(|rows| HumanCount(rows).to_string()).unwrap_or_default();
        let as_json = json!({
            "node": name,
            "kind": kind,
            "state": word,
            "reason": decision.reason,
            "version": node.version,
            "rows": rows,
            "last_job": node.last.as_ref().map(job_json),
            "last_success": success.map(job_json),
        });
        table.row(&[name, kind, word, &count, &when, &remark], &as_json)?;
    }
    table.finish().map(|()| Exit::Fine)
}
