//! Short phrases for counts, states and outcomes, so that every report words them alike.
//!
//! A `Decision` is what the planner has decided to do about one node, and a `Tally` holds the
//! totals of a check's verdicts.

use plimsoll_contract::{Job, PendingChange, Tally, Window};
use plimsoll_graph::{Action, Decision};
use plimsoll_runtime::Plan;

/// Returns a count with its noun, such as `1 row` or `1,200 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", group_thousands(count))
}

fn group_thousands(count: u64) -> String {
    if count < 1000 {
        return count.to_string();
    }
    format!("{},{:03}", group_thousands(count / 1000), count % 1000)
}

/// Returns one word for the state of a node with this planned action, such as `due`.
pub fn action_state_name(action: &Action) -> &'static str {
    match action {
        Action::UpToDate => "current",
        Action::Run(_) | Action::Deploy(_) | Action::EnqueueScan | Action::Withdraw(_) => "due",
        Action::NotDue => "idle",
        Action::Paused(_) => "paused",
        Action::Running => "running",
        Action::Blocked => "blocked",
        Action::Failed => "failed",
        _ => "waiting",
    }
}

/// Returns the reason for a decision. For a paused node it starts with the code of the pause.
pub fn reason_with_pause_code(decision: &Decision) -> String {
    match pause_code(&decision.action) {
        Some(code) => format!("{code}: {}", decision.reason),
        None => decision.reason.clone(),
    }
}

/// Returns the code that says why a node is paused, if it is.
pub(crate) fn pause_code(action: &Action) -> Option<String> {
    match action {
        Action::Paused(pause) => Some(pause.to_string()),
        _ => None,
    }
}

/// Summarizes what a successful job found or held back, such as `2 rows quarantined`.
pub fn summarize_job_outcome(job: &Job) -> String {
    let mut parts = Vec::new();
    if let Some(tally) = &job.outcome.tally {
        parts.push(findings(tally));
    }
    parts.extend(quarantined_rows(job.outcome.withheld.quarantined));
    for (input, &count) in &job.outcome.withheld.until_complete {
        parts.push(held_rows(input, count));
    }
    if let Some(partition) = &job.spec.scope.partition {
        if partition.is_vacant {
            parts.push("removed".into());
        } else if partition.provisional.is_some() {
            parts.push("provisional".into());
        }
    }
    parts.join(", ")
}

/// Summarizes a check's findings, such as `3 violations in 2 rows, 1 warning`.
pub(crate) fn findings(tally: &Tally) -> String {
    // Violations come first, then warnings, and then any other severity by name.
    let mut counts: Vec<_> = tally.by_severity.iter().collect();
    counts.sort_by_key(|(severity, _)| (*severity != "Violation", *severity != "Warning"));

    let mut parts = Vec::new();
    for (severity, &count) in counts {
        parts.push(match severity.as_str() {
            "Violation" => violations(tally, count),
            "Warning" => counted(count, "warning"),
            other => counted(count, &format!("{other} finding")),
        });
    }
    if tally.unchecked > 0 {
        parts.push(format!("{} not checked", counted(tally.unchecked, "row")));
    }

    if parts.is_empty() {
        return "no findings".into();
    }
    parts.join(", ")
}

/// Summarizes a check's violations. `total` includes the accepted ones, and those of the dataset
/// as a whole.
fn violations(tally: &Tally, total: u64) -> String {
    if total == tally.accepted {
        return format!("{}, all accepted", counted(total, "violation"));
    }

    let mut parts = Vec::new();
    if tally.dataset_violations > 0 {
        let rules = counted(tally.dataset_violations, "rule");
        parts.push(format!("the dataset as a whole fails {rules}"));
    }
    let row_violation_count = total.saturating_sub(tally.accepted + tally.dataset_violations);
    if row_violation_count > 0 {
        let violations = counted(row_violation_count, "violation");
        let rows = counted(tally.failing, "row");
        parts.push(format!("{violations} in {rows}"));
    }

    let text = parts.join(", ");
    if tally.accepted == 0 {
        return text;
    }
    format!("{text} ({} more accepted)", group_thousands(tally.accepted))
}

/// Returns a phrase such as `2 rows quarantined`, unless `count` is zero.
pub(crate) fn quarantined_rows(count: u64) -> Option<String> {
    if count == 0 {
        return None;
    }
    Some(format!("{} quarantined", counted(count, "row")))
}

/// Says that a job left `count` rows of `input` unread, because they are not complete yet.
pub(crate) fn held_rows(input: &str, count: u64) -> String {
    format!("{} of {input} held for completeness", counted(count, "row"))
}

/// Says which of a node's inputs hold their newest rows back until they are complete, if any do.
pub(crate) fn held_inputs(plan: &Plan, decision: &Decision) -> Option<String> {
    let mut parts = Vec::new();
    for (input, released_version) in &decision.released_versions {
        if let Some(state) = plan.state.nodes.get(input)
            && *released_version < state.version
        {
            let origin = plan.slowest_origin(input).unwrap_or(input);
            parts.push(format!(
                "the newest rows of {input} are held, and {origin} is its least complete origin"
            ));
        }
    }

    if parts.is_empty() {
        return None;
    }
    Some(parts.join("; "))
}

/// Says that the invalidation rule `never` ignores a change to an input.
pub(crate) fn ignored_change(change: &PendingChange) -> String {
    format!(
        "{} changed at {:.0}; the rule is `never`",
        change.input, change.changed_at
    )
}

/// Says that a backfill has stopped, and left the range `gap`.
pub(crate) fn stopped_backfill(gap: Window) -> String {
    format!("a backfill stopped, with {gap} not loaded")
}
