//! `status`.

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::contract::NodeState;
use plimsoll::graph::{Action, Decision, Node};
use plimsoll::quality;
use plimsoll::runtime::{Plan, Product};
use serde_json::{Map, json};

use super::jobs::job_json;
use super::{Opened, checklist, code, highlights, holdings, reason, standing};
use crate::Exit;
use crate::output::{Format, Listing, Out, counted};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this node, and in full
    node: Option<String>,
}

pub(crate) fn show(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    args.node.as_deref().map(|name| opened.node(name)).transpose()?;
    let (store, mut checks) = (opened.project.has_store().then(|| opened.store()).transpose()?, Vec::new());
    let (plan, never_run) = (opened.survey()?, NodeState::default());
    let Plan { dag, decisions, state, .. } = &plan;
    let mut table = Listing::new(
        out,
        format,
        "nodes",
        &["node", "kind", "state", "rows", "last success", "complete through"],
    )?;
    for decision in
        decisions.iter().filter(|decision| args.node.as_ref().is_none_or(|name| *name == decision.node))
    {
        let (name, node) = (decision.node.as_str(), state.nodes.get(&decision.node).unwrap_or(&never_run));
        let (kind, success) = (opened.project.kind(name).unwrap_or_default(), node.last_success.as_ref());
        let rows = match (success, opened.project.product(name)) {
            (None, _) => None,
            (_, Some(Product::Table(_))) => Some(node.len),
            (Some(job), Some(Product::Verdicts(_))) => job.outcome.tally.as_ref().map(|tally| tally.rows),
            (Some(job), _) => Some(job.outcome.written),
        };
        let error = node.latest().and_then(|job| job.failure());
        let (word, remark) = match (&decision.action, error) {
            (Action::Run(_) | Action::Enqueue, Some(error)) => ("failed", error.to_string()),
            (Action::UpToDate, _) => {
                let remarks = success
                    .into_iter()
                    .flat_map(|job| [highlights(job)].into_iter().chain(job.outcome.warnings.clone()))
                    .chain(node.agenda.gap().map(|gap| format!("a backfill stopped, with {gap} not loaded")))
                    .chain(decision.due_at.map(|time| format!("next at {time:.0}")));
                (
                    standing(&decision.action),
                    remarks.filter(|remark| !remark.is_empty()).collect::<Vec<_>>().join("; "),
                )
            }
            (action, _) => (standing(action), reason(decision)),
        };
        let when = success.and_then(|job| job.ended_at).map_or("never".into(), |time| format!("{time:.0}"));
        let count = rows.map(|rows| HumanCount(rows).to_string()).unwrap_or_default();
        let check = quality::status::of(&opened.project, store.as_deref(), name)?;
        let complete = decision.completeness.clone().unwrap_or_default();
        let laggard = plan.laggard(name).filter(|&origin| origin != name);
        let through = complete.time().map(|time| {
            format!("{time:.0}{}", laggard.map(|origin| format!(" ({origin})")).unwrap_or_default())
        });
        let partitions = dag.node(name).and_then(|own| Partitions::of(own, node, decision));
        let remarks = Vec::from_iter(
            [remark]
                .into_iter()
                .chain(holdings(&plan, decision))
                .chain(partitions.as_ref().map(Partitions::to_string))
                .filter(|own| !own.is_empty()),
        );
        let as_json = json!({
            "complete_through": complete.time(),
            "held_back_by": plan.laggard(name),
            "completeness": complete,
            "partitions": partitions,
            "node": name,
            "kind": kind,
            "state": word,
            "reason": decision.reason,
            "code": code(&decision.action),
            "trigger": dag.node(name).map(|node| node.trigger.to_string()),
            "due_at": decision.due_at,
            "failing_streams": Map::from_iter(node.agenda.streams.iter().map(|(stream, health)| {
                let error = health.error.to_string();
                (stream.clone(), json!({ "failures": health.failures, "error": error, "stopped_until": health.stopped_until() }))
            })),
            "backfill_gap": node.agenda.gap(),
            "version": node.version,
            "rows": rows,
            "last_job": node.latest().map(job_json),
            "last_success": success.map(job_json),
            "check": check,
        });
        table.row(
            &[name, kind, word, &count, &when, &through.unwrap_or_default(), &remarks.join("; ")],
            &as_json,
        )?;
        checks.extend(check.filter(|_| format == Format::Text).map(|check| (name, check)));
    }
    table.finish()?;
    checks
        .iter()
        .try_for_each(|(name, check)| checklist::show(name, check, args.node.is_some(), out))
        .map(|()| Exit::Fine)
}

#[derive(serde::Serialize)]
struct Partitions {
    count: u64,
    pending: usize,
    /// Those that older logic made.
    older_logic: Vec<String>,
    /// The rows with no usable partition value.
    unplaced_rows: u64,
}

impl Partitions {
    fn of(node: &Node, state: &NodeState, decision: &Decision) -> Option<Self> {
        let (calendar, older) = (
            &node.partitioning.as_ref()?.calendar,
            state.builds.iter().filter(|build| build.logic != node.logic),
        );
        Some(Self {
            count: state.builds.len().max(state.filled.len()) as u64,
            pending: decision.partitions.len(),
            older_logic: older.map(|build| calendar.name(build.window.from)).collect(),
            unplaced_rows: state.len.saturating_sub(state.filled.iter().map(|own| own.len).sum()),
        })
    }
}

impl std::fmt::Display for Partitions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&counted(self.count, "partition"))?;
        if self.pending > 0 {
            write!(f, ", {} due or waiting", self.pending)?;
        }
        if let Some((first, last)) = self.older_logic.first().zip(self.older_logic.last()) {
            write!(
                f,
                ", {} made by older logic (backfill --from {first} --to {last})",
                self.older_logic.len()
            )?;
        }
        if self.unplaced_rows > 0 {
            write!(f, ", {} in none", counted(self.unplaced_rows, "row"))?;
        }
        Ok(())
    }
}
