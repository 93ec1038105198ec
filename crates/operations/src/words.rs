//! States and outcomes, in words.

use plimsoll_contract::{Job, Stale, Tally};
use plimsoll_graph::{Action, Decision};
use plimsoll_runtime::Plan;

/// Such as `1 row` or `1,200 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(count),
        if count == 1 { "" } else { "s" }
    )
}

fn grouped(count: u64) -> String {
    if count < 1000 {
        count.to_string()
    } else {
        format!("{},{:03}", grouped(count / 1000), count % 1000)
    }
}

/// One word for where a node stands.
pub fn standing(action: &Action) -> &'static str {
    match action {
        Action::UpToDate => "current",
        Action::Run(_) | Action::Deploy(_) | Action::Enqueue | Action::Withdraw(_) => "due",
        Action::NotDue => "idle",
        Action::Paused(_) => "paused",
        Action::Running => "running",
        Action::Blocked => "blocked",
        Action::Failed => "failed",
        _ => "waiting",
    }
}

/// The reason, after its code if it has one.
pub fn reason(decision: &Decision) -> String {
    code(&decision.action).map_or_else(
        || decision.reason.clone(),
        |code| format!("{code}: {}", decision.reason),
    )
}

pub(crate) fn code(action: &Action) -> Option<String> {
    if let Action::Paused(pause) = action {
        Some(pause.to_string())
    } else {
        None
    }
}

/// A check's standing findings, in words.
pub(crate) fn findings(tally: &Tally) -> String {
    let mut counts = Vec::from_iter(&tally.by_severity);
    counts.sort_by_key(|(severity, _)| (*severity != "Violation", *severity != "Warning"));
    let mut words =
        Vec::from_iter(
            counts
                .into_iter()
                .map(|(severity, &count)| match severity.as_str() {
                    "Violation" => violations(tally, count),
                    "Warning" => counted(count, "warning"),
                    other => counted(count, &format!("{other} finding")),
                }),
        );
    words.extend(
        (tally.unchecked > 0).then(|| format!("{} not checked", counted(tally.unchecked, "row"))),
    );
    if words.is_empty() {
        "no findings".into()
    } else {
        words.join(", ")
    }
}

/// `count` includes the accepted violations, and those of the dataset as a whole.
fn violations(tally: &Tally, count: u64) -> String {
    if count == tally.accepted {
        return format!("{}, all accepted", counted(count, "violation"));
    }
    let of_rows = count.saturating_sub(tally.accepted + tally.whole);
    let mut parts = Vec::new();
    if tally.whole > 0 {
        parts.push(format!(
            "the dataset as a whole fails {}",
            counted(tally.whole, "rule")
        ));
    }
    if of_rows > 0 {
        parts.push(format!(
            "{} in {}",
            counted(of_rows, "violation"),
            counted(tally.failing, "row")
        ));
    }
    match tally.accepted {
        0 => parts.join(", "),
        accepted => format!("{} ({} more accepted)", parts.join(", "), grouped(accepted)),
    }
}

/// Such as `2 rows quarantined`, unless there are none.
pub(crate) fn quarantined(count: u64) -> Option<String> {
    (count > 0).then(|| format!("{} quarantined", counted(count, "row")))
}

pub(crate) fn ignored_change(change: &Stale) -> String {
    format!(
        "{} changed at {:.0}; the rule is `never`",
        change.input, change.since
    )
}

/// What one successful job found or held back, in words.
pub fn highlights(job: &Job) -> String {
    let held = quarantined(job.outcome.quarantined);
    let newer = job.outcome.held.iter().map(|(input, &count)| {
        format!("{} of {input} held for completeness", counted(count, "row"))
    });
    let partition = job.spec.scope.partition.as_ref().and_then(|own| {
        if own.is_vacant {
            Some("removed".into())
        } else {
            own.provisional.map(|_| "provisional".into())
        }
    });
    job.outcome
        .tally
        .as_ref()
        .map(findings)
        .into_iter()
        .chain(held)
        .chain(newer)
        .chain(partition)
        .collect::<Vec<_>>()
        .join(", ")
}

/// What the node's inputs hold back for completeness, in words.
pub(crate) fn holdings(plan: &Plan, decision: &Decision) -> Option<String> {
    let holding = decision.horizons.iter().filter(|(input, horizon)| {
        plan.state
            .nodes
            .get(*input)
            .is_some_and(|own| **horizon < own.version)
    });
    let each = Vec::from_iter(holding.map(|(input, _)| {
        format!(
            "the newest rows of {input} are held, and {} is its least complete origin",
            plan.laggard(input).unwrap_or(input)
        )
    }));
    (!each.is_empty()).then(|| each.join("; "))
}
