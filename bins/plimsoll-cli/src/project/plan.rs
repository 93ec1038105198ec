//! `run --plan`.

use std::io::Write;

use anyhow::Result;
use plimsoll::contract::{NodeState, Stale, Timestamp};
use plimsoll::graph::{Action, Decision, Need, Node};
use plimsoll::runtime::Plan;
use serde::Serialize;
use serde_json::json;

use super::{Opened, code, holdings, standing};
use crate::output::{self, Format, Listing, Out, counted};

/// A node, or one of its partitions.
#[derive(Clone, Serialize)]
struct Entry<'a> {
    node: &'a str,
    partition: Option<String>,
    state: &'static str,
    reason: String,
    code: Option<String>,
    waits_for: Option<&'a str>,
    due_at: Option<Timestamp>,
    last_processed_at: Option<Timestamp>,
    /// The upstream change behind it.
    change: Option<Change<'a>>,
    rule: Option<String>,
}

#[derive(Clone, Serialize)]
struct Change<'a> {
    dataset: &'a str,
    partition: Option<String>,
    at: Timestamp,
}

const IGNORED: &str = "ignored";

pub(super) fn show(opened: &Opened, format: Format, out: &mut Out) -> Result<()> {
    let plan = if opened.project.has_store() {
        opened.block_on(opened.runner()?.plan())?
    } else {
        opened.survey()?
    };
    let never_run = NodeState::default();
    let each = plan.dag.nodes().iter().zip(&plan.decisions);
    let all = each.flat_map(|(node, decision)| {
        entries(&plan, node, decision, plan.state.nodes.get(&node.name).unwrap_or(&never_run))
    });
    let (runs, rest): (Vec<_>, Vec<_>) = all.partition(|entry| entry.state == "due");
    let (ignored, waiting): (Vec<_>, Vec<_>) = rest.into_iter().partition(|entry| entry.state == IGNORED);
    if format == Format::Json {
        return output::json(out, &json!({ "runs": runs, "waiting": waiting, IGNORED: ignored }));
    }
    if runs.is_empty() && waiting.is_empty() {
        writeln!(out, "Nothing is due: every node is up to date.")?;
    } else {
        let mut table =
            Listing::new(out, format, "", &["node", "state", "last processed", "falls due", "reason"])?;
        for entry in runs.iter().chain(&waiting) {
            let label = entry
                .partition
                .as_ref()
                .map_or(entry.node.into(), |partition| format!("{} {partition}", entry.node));
            let [last, due] =
                [entry.last_processed_at, entry.due_at].map(|time| time.map(|time| format!("{time:.0}")));
            let reason =
                entry.code.as_ref().map_or(entry.reason.clone(), |code| format!("{code}: {}", entry.reason));
            table.row(
                &[&label, entry.state, last.as_deref().unwrap_or("never"), &due.unwrap_or_default(), &reason],
                &(),
            )?;
        }
        table.finish()?;
    }
    for group in ignored.chunk_by(|a, b| a.node == b.node) {
        let node = group[0].node;
        match group[0].partition.as_ref().zip(group[group.len() - 1].partition.as_ref()) {
            Some((first, last)) => writeln!(
                out,
                "The rule `never` ignores changes to {} of {node}; to take them in: plimsoll backfill {node} --from {first} --to {last}",
                counted(group.len() as u64, "partition")
            )?,
            None => writeln!(
                out,
                "The rule `never` ignores changes to the inputs of {node}; to take them in: plimsoll sync {node}"
            )?,
        }
    }
    Ok(())
}

fn entries<'a>(
    plan: &'a Plan,
    node: &'a Node,
    decision: &'a Decision,
    state: &'a NodeState,
) -> Vec<Entry<'a>> {
    let change = |dataset: &'a str, partition: Option<Timestamp>, at| {
        let calendar =
            plan.dag.node(dataset).and_then(|own| own.partitioning.as_ref()).map(|own| &own.calendar);
        Change {
            dataset,
            partition: calendar.zip(partition).map(|(calendar, start)| calendar.name(start)),
            at,
        }
    };
    let next = if let Action::Run(spec) = &decision.action { spec.scope.partition.as_ref() } else { None };
    let whole = Entry {
        node: &node.name,
        partition: next.map(|own| own.name.clone()),
        state: standing(&decision.action),
        reason: decision.reason.clone(),
        code: code(&decision.action),
        waits_for: decision.waits_for.as_deref(),
        due_at: decision.due_at,
        last_processed_at: state.last_success.as_ref().and_then(|job| job.ended_at),
        change: state.stale.first().map(|stale| change(&stale.input, None, stale.since)),
        rule: None,
    };
    let ignored = |partition, last_processed_at, stale: &'a Stale| Entry {
        partition,
        last_processed_at,
        state: IGNORED,
        reason: format!("{} changed at {:.0}; the rule is `never`", stale.input, stale.since),
        change: Some(change(&stale.input, stale.partition, stale.since)),
        rule: Some("never".into()),
        due_at: None,
        ..whole.clone()
    };
    let Some(calendar) = node.builds().map(|own| &own.calendar) else {
        return match decision.action {
            Action::UpToDate if let Some(reason) = holdings(plan, decision) => {
                vec![Entry { state: "waiting", reason, ..whole }]
            }
            Action::UpToDate => {
                Vec::from_iter(state.stale.first().map(|stale| ignored(None, whole.last_processed_at, stale)))
            }
            _ => vec![whole],
        };
    };
    let is_pending = |window| decision.partitions.binary_search_by_key(&window, |own| own.window).is_ok();
    let is_told = match decision.action {
        Action::Run(_) => next.is_some_and(|own| is_pending(own.window)),
        Action::NotDue | Action::Wait => !decision.partitions.is_empty(),
        _ => decision.action == Action::UpToDate,
    };
    let pending = decision.partitions.iter().map(|own| {
        let mut entry = Entry {
            partition: Some(calendar.name(own.window.from)),
            reason: own.reason(&plan.dag, node),
            code: None,
            ..whole.clone()
        };
        (entry.due_at, entry.last_processed_at) = (own.due_at, own.built_at);
        if let Need::Changed { input, partition, since, rule } = own.need {
            (entry.change, entry.rule) =
                (Some(change(&node.inputs[input].dataset, partition, since)), Some(rule.to_string()));
        }
        entry.state = match (own.is_due, &decision.action) {
            (true, Action::Run(_)) => "due",
            (false, _) if matches!(own.need, Need::Gate(_)) => "blocked",
            _ => "waiting",
        };
        let last = state
            .last
            .as_ref()
            .filter(|job| job.spec.scope.partition.as_ref().is_some_and(|built| built.window == own.window));
        if let Some(error) = last.and_then(|job| job.failure()) {
            entry.reason = format!("{}; its last job failed: {error}", entry.reason);
        }
        if decision.action == Action::Wait {
            entry.reason = format!("{}; it {}", entry.reason, decision.reason);
        }
        entry
    });
    let unheeded = state.builds.iter().filter(|build| {
        !is_pending(build.window)
            && node.paused.is_none()
            && node.builds().is_some_and(|own| own.start <= Some(build.window.from))
    });
    let unheeded = unheeded.filter_map(|build| {
        Some(ignored(Some(calendar.name(build.window.from)), Some(build.at), build.stale.first()?))
    });
    (!is_told).then(|| whole.clone()).into_iter().chain(pending).chain(unheeded).collect()
}
