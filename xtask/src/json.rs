//! Reads the JSON that `plimsoll --format json` prints.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;

pub(crate) fn read_file(path: &Path) -> Result<Value> {
    let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// Returns the items of an array. Any other value has none.
pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the jobs of one node.
pub(crate) fn jobs_of<'a>(jobs: &'a [Value], node: &'a str) -> impl Iterator<Item = &'a Value> {
    jobs.iter().filter(move |job| job["node"] == node)
}

/// Adds up a count, such as `read` or `written`, over the jobs of one node.
pub(crate) fn total(jobs: &[Value], node: &str, count: &str) -> u64 {
    let counts = jobs_of(jobs, node).filter_map(|job| job[count].as_u64());
    counts.sum()
}

/// Counts the violations that the jobs of checks report.
pub(crate) fn violations(jobs: &[Value]) -> u64 {
    jobs.iter()
        .filter_map(|job| job["findings"]["Violation"].as_u64())
        .sum()
}

/// Reads one of a job's times, such as `ended_at`.
pub(crate) fn job_time(job: &Value, field: &str) -> Result<Timestamp> {
    let text = job[field].as_str();
    Ok(text
        .with_context(|| format!("a job has no {field}"))?
        .parse()?)
}

/// Returns the seconds from a job's queueing to its commit.
pub(crate) fn job_seconds(job: &Value) -> Result<f64> {
    let queued_at = job_time(job, "queued_at")?;
    let ended_at = job_time(job, "ended_at")?;
    Ok(ended_at.duration_since(queued_at).as_secs_f64())
}
