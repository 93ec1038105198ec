//! Typed cursors and checkpoints. One that cannot be decoded is an error, never a fresh start.

use plimsoll_contract::DependencyKey;
use plimsoll_handler::{Cursor, JobContext, JobError, Outcome, WithCursor};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{READS_NOTHING, project, run, run_to_failure};

#[derive(Default, Serialize, Deserialize)]
struct Count(u64);

impl Cursor for Count {
    const KIND: &str = "count";
}

/// Counts its jobs in a cursor, and reports the count as rows read.
fn count_jobs(job: &JobContext) -> Result<Outcome, JobError> {
    let Count(earlier) = job.load_cursor()?.unwrap_or_default();
    let mut outcome = Outcome::default();
    outcome.read = earlier + 1;
    outcome.with_cursor(&Count(earlier + 1))
}

/// Counts its jobs in the cursor of a stream, and reports the count as rows read.
fn count_jobs_in_a_stream(job: &JobContext) -> Result<Outcome, JobError> {
    let mut count = 0;
    let mut outcome = job.streams().load(&["north".into()], |stream| {
        let Count(earlier) = stream.load_cursor()?.unwrap_or_default();
        count = earlier + 1;
        stream.set_cursor(&Count(count))
    })?;
    outcome.read = count;
    Ok(outcome)
}

/// Stores `raw` as the cursor in a first job, and returns what `then` does in a second.
fn run_after_storing(
    raw: Value,
    then: fn(&JobContext) -> Result<Outcome, JobError>,
) -> Result<Outcome, JobError> {
    let project = project(READS_NOTHING, move |job| {
        if job.cursor()?.is_some() {
            return then(job);
        }
        let mut outcome = Outcome::default();
        outcome.cursor = Some(raw.clone());
        Ok(outcome)
    });
    run(&project).unwrap();
    run(&project)
}

#[test]
fn a_cursor_reaches_the_next_job() {
    for handler in [count_jobs, count_jobs_in_a_stream] {
        let project = project(READS_NOTHING, handler);
        assert_eq!(run(&project).unwrap().read, 1);
        assert_eq!(run(&project).unwrap().read, 2);
    }
}

#[test]
fn a_cursor_without_tags_is_read() {
    let outcome = run_after_storing(json!(7), count_jobs);
    assert_eq!(outcome.unwrap().read, 8);

    let outcome = run_after_storing(json!({ "north": 7 }), count_jobs_in_a_stream);
    assert_eq!(outcome.unwrap().read, 8);
}

#[test]
fn a_damaged_cursor_fails_the_job() {
    let results = [
        run_after_storing(json!("seven"), count_jobs),
        run_after_storing(json!("seven"), count_jobs_in_a_stream),
        run_after_storing(json!({ "north": "seven" }), count_jobs_in_a_stream),
    ];
    for result in results {
        let error = result.unwrap_err().to_string();
        assert!(error.contains("the stored cursor is damaged"), "{error}");
    }
}

#[test]
fn a_damaged_checkpoint_fails_the_job() {
    let project = project(READS_NOTHING, |job| {
        let damaged = (
            DependencyKey::from_parts(&["checkpoint"]),
            "[\"cut off".to_owned(),
        );
        job.write(|output| output.note_dependencies(vec![damaged]))?;
        job.checkpoint::<u64>()?;
        Ok(Outcome::default())
    });

    let error = run_to_failure(&project);
    assert!(error.contains("is damaged"), "{error}");
}
