//! Turns values into text for people.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use plimsoll::contract::{Job, Timestamp, Version};
pub(crate) use plimsoll::operations::counted;

/// Escapes control characters, so that text from the user's data cannot drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Writes a number with commas between the thousands.
pub(crate) fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

/// Writes a time in whole seconds.
pub(crate) fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Writes the time of something that may not have happened yet.
pub(crate) fn time_or_never(happened_at: Option<Timestamp>) -> String {
    match happened_at {
        Some(happened_at) => time(happened_at),
        None => "never".into(),
    }
}

/// Writes the version of each dataset, as in `orders v3, customers v1`.
pub(crate) fn versions(versions: &BTreeMap<String, Version>) -> String {
    let entries: Vec<String> = versions
        .iter()
        .map(|(dataset, version)| format!("{dataset} v{version}"))
        .collect();
    entries.join(", ")
}

/// Writes the reason for a node's state. A paused node has a `code` that says why, and gets
/// `CODE: REASON`.
pub(crate) fn coded_reason(code: Option<&str>, reason: &str) -> String {
    match code {
        Some(code) => format!("{code}: {reason}"),
        None => reason.into(),
    }
}

/// Names a job's node, and its partition if it has one.
pub(crate) fn job_subject(job: &Job) -> String {
    match &job.spec.scope.partition {
        Some(partition) => format!("{} {}", job.spec.node, partition.name),
        None => job.spec.node.clone(),
    }
}

/// Writes how long a job's latest attempt took. It is empty until that attempt has ended.
pub(crate) fn job_duration(job: &Job) -> String {
    if let Some(start) = job.started_at
        && let Some(end) = job.ended_at
    {
        return format!("{:.1} s", end.duration_since(start).as_secs_f64());
    }
    String::new()
}
