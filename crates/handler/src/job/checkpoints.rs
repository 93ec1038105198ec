//! Checkpoints: how far a job has come with its work outside the store, kept for the job that
//! follows a failure.
//!
//! They are stored among the node's [dependencies](super::Dependencies), under one reserved key,
//! because those are written at once and outlast a failed job. The next success drops them.

use plimsoll_contract::{DependencyKey, Digest, JobError, ObsoleteDependencies, Outcome};
use plimsoll_cursor::JobCheckpoint;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::JobContext;
use crate::host::lock;

pub(super) fn load<T: DeserializeOwned>(job: &JobContext) -> Result<Option<T>, JobError> {
    let Some(checkpoint) = load_latest(job)? else {
        return Ok(None);
    };
    let value = serde_json::from_value(checkpoint.value).map_err(|error| {
        JobError::permanent(format!(
            "the checkpoint of its last attempt cannot be read: {error}"
        ))
    })?;
    Ok(Some(value))
}

pub(super) fn save(job: &JobContext, value: &impl Serialize) -> Result<(), JobError> {
    // The numbers must go on from those of earlier attempts.
    let is_number_known = lock(&job.shared.checkpoint_number).is_some();
    if !is_number_known {
        load_latest(job)?;
    }

    let checkpoint = JobCheckpoint {
        number: take_next_number(job),
        work: work_digest(job)?,
        value: serde_json::to_value(value).map_err(JobError::permanent)?,
    };
    let text = checkpoint.to_text()?;
    job.write(|output| output.note_dependencies(vec![(checkpoint_key(), text)]))
}

impl JobContext {
    /// Makes the job's commit drop the node's checkpoints, if the handler has used any.
    pub(crate) fn discard_checkpoints_on_commit(&self, outcome: &mut Outcome) {
        if lock(&self.shared.checkpoint_number).is_none() {
            return;
        }
        match &mut outcome.commit.obsolete_dependencies {
            ObsoleteDependencies::Listed {
                dependency_keys: facts,
                ..
            } => facts.push(checkpoint_key()),
            ObsoleteDependencies::Nothing => {
                outcome.commit.obsolete_dependencies = ObsoleteDependencies::Listed {
                    dependency_keys: vec![checkpoint_key()],
                    entity_keys: Vec::new(),
                    sweep: false,
                };
            }
            // The commit drops all that earlier jobs have noted anyway.
            _ => {}
        }
    }
}

/// Returns the latest checkpoint of the job's work, and remembers its number.
fn load_latest(job: &JobContext) -> Result<Option<JobCheckpoint>, JobError> {
    let work = work_digest(job)?;
    let texts = job.dependencies().dependents(&[checkpoint_key()])?;
    let latest = JobCheckpoint::latest(&texts, &work)?;

    let number = latest.as_ref().map_or(0, |checkpoint| checkpoint.number);
    *lock(&job.shared.checkpoint_number) = Some(number);
    Ok(latest)
}

fn take_next_number(job: &JobContext) -> u64 {
    let mut latest = lock(&job.shared.checkpoint_number);
    let next = latest.unwrap_or(0) + 1;
    *latest = Some(next);
    next
}

/// Identifies what the job is asked to do. A checkpoint holds only for the same work, so not after
/// another success, under other options, or on other inputs.
fn work_digest(job: &JobContext) -> Result<String, JobError> {
    let spec = &job.shared.job.spec;
    let last_success = job.details().node_state()?.last_success;
    // The digest is stored, so this tuple and its `Debug` text must stay as they are.
    let work = (
        last_success.map(|success| success.id),
        &spec.logic,
        &spec.inputs,
        &spec.task,
        &spec.scope.partition,
    );
    Ok(Digest::from_parts([format!("{work:?}")]).as_str().into())
}

fn checkpoint_key() -> DependencyKey {
    DependencyKey::from_parts(&["checkpoint"])
}
