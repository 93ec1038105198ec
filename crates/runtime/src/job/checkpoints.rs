//! How far a job has come with its work outside the store, kept for the job that follows a failure.

use std::sync::PoisonError;

use plimsoll_contract::{DependencyKey, Digest, JobError, Outcome, Outdated};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::JobContext;

fn fact() -> DependencyKey {
    DependencyKey::of(&["checkpoint"])
}

impl JobContext {
    /// Stands for the work: that of another success, other options or other inputs is other work.
    fn work(&self) -> Result<String, JobError> {
        let (spec, after) = (
            &self.0.job.spec,
            self.state()?.last_success.map(|job| job.id),
        );
        Ok(Digest::of([format!(
            "{:?}",
            (
                after,
                &spec.logic,
                &spec.inputs,
                &spec.task,
                &spec.scope.partition
            )
        )])
        .as_str()
        .into())
    }

    /// What was last [saved](Self::save_checkpoint) since the node's last success, under these options and on these inputs.
    ///
    /// # Errors
    /// If the store fails, or that is no `T`.
    pub fn checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>, JobError> {
        let work = self.work()?;
        let notes = self.readers(&[fact()])?.into_iter().filter_map(|note| {
            serde_json::from_str::<(String, u64, serde_json::Value)>(&note).ok()
        });
        let latest = notes
            .filter(|(own, ..)| *own == work)
            .max_by_key(|(_, number, _)| *number);
        *self
            .0
            .checkpoints
            .lock()
            .unwrap_or_else(PoisonError::into_inner) =
            Some(latest.as_ref().map_or(0, |(_, number, _)| *number));
        latest
            .map(|(.., value)| serde_json::from_value(value))
            .transpose()
            .map_err(JobError::permanent)
    }

    /// Keeps a small value at once, however the job ends. The rows of a job that fails are dropped, so it is for effects
    /// outside the store. Where the next successful job starts is the [cursor](Outcome::cursor).
    ///
    /// # Errors
    /// If the store fails, or the job's lease has lapsed.
    pub fn save_checkpoint(&self, value: &impl Serialize) -> Result<(), JobError> {
        let latest = || {
            self.0
                .checkpoints
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if latest().is_none() {
            self.checkpoint::<serde::de::IgnoredAny>()?;
        }
        let number = {
            let mut latest = latest();
            *latest = latest.map(|number| number + 1);
            *latest
        };
        let note =
            serde_json::to_string(&(self.work()?, number, value)).map_err(JobError::permanent)?;
        self.write(|output| output.note_reads(vec![(fact(), note)]))
    }

    pub(crate) fn spend_checkpoints(&self, outcome: &mut Outcome) {
        match &mut outcome.outdated {
            _ if self
                .0
                .checkpoints
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .is_none() => {}
            Outdated::Reads { facts, .. } => facts.push(fact()),
            own @ Outdated::Nothing => {
                *own = Outdated::Reads {
                    facts: vec![fact()],
                    readers: Vec::new(),
                    sweep: false,
                }
            }
            _ => {}
        }
    }
}
