//! How far a job has come with its work outside the store, kept so that the next job can carry on
//! from there after a failure.

use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cursor, CursorError, decode_strict, encode, kinds};

/// One value that a handler has saved during a job.
///
/// Checkpoints are only ever added, each as a line of text, and the store returns them in no
/// particular order. So each says which work it belongs to, and has a sequence number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Fields", into = "Fields")]
pub struct JobCheckpoint {
    /// A digest of what the job was asked to do. It changes with the options and the inputs.
    pub work: String,
    /// The position among the checkpoints of that work, counted from 1.
    pub number: u64,
    /// What the handler saved.
    pub value: Value,
}

impl Cursor for JobCheckpoint {
    const KIND: &str = kinds::JOB_CHECKPOINT;
}

impl JobCheckpoint {
    /// Returns the text to store.
    ///
    /// # Errors
    /// Fails as [`encode`] does.
    pub fn to_text(&self) -> Result<String, CursorError> {
        Ok(encode(self)?.to_string())
    }

    /// Returns the checkpoint of `work` with the highest number, among the stored `texts`.
    ///
    /// # Errors
    /// Fails if any text is not a checkpoint, because that one may be the latest.
    pub fn latest(texts: &[String], work: &str) -> Result<Option<Self>, CursorError> {
        let mut checkpoints = Vec::new();
        for text in texts {
            let checkpoint = Self::from_text(text)?;
            if checkpoint.work == work {
                checkpoints.push(checkpoint);
            }
        }
        Ok(checkpoints
            .into_iter()
            .max_by_key(|checkpoint| checkpoint.number))
    }

    fn from_text(text: &str) -> Result<Self, CursorError> {
        let damaged = |source| CursorError::Damaged {
            kind: Self::KIND,
            remedy: Self::REMEDY,
            source,
        };
        let json = serde_json::from_str(text).map_err(damaged)?;
        let checkpoint = decode_strict(Some(json))?;
        checkpoint.ok_or_else(|| damaged(serde_json::Error::custom("it is empty")))
    }
}

/// The JSON of a checkpoint is an array of its work, its number and its value.
type Fields = (String, u64, Value);

impl From<Fields> for JobCheckpoint {
    fn from((work, number, value): Fields) -> Self {
        Self {
            work,
            number,
            value,
        }
    }
}

impl From<JobCheckpoint> for Fields {
    fn from(checkpoint: JobCheckpoint) -> Self {
        (checkpoint.work, checkpoint.number, checkpoint.value)
    }
}
