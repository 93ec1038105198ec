//! The `job_run_id` that a check's records carry, in the format of `cognite-data-quality`.
//!
//! `cognite-data-quality` is Cognite's Python package, whose set-ups Plimsoll can run. A *view* is
//! the type of instance that a check validates. A sync's *payload* is what the scan before it
//! handed over: see `SyncPayload`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{JobError, Timestamp};

/// Identifies one historic scan. All parts of the scan, and the sync that follows it, share the id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobRunId(String);

impl JobRunId {
    /// Creates the id `job_{view in lower case}_{seconds since the epoch}`.
    pub fn new(view: &str, started_at: Timestamp) -> Self {
        let view = view.to_lowercase();
        Self(format!("job_{view}_{}", started_at.as_second()))
    }

    /// Takes an id that a caller has chosen, without checking its form.
    pub fn new_unchecked(text: &str) -> Self {
        Self(text.into())
    }

    /// Returns the id that a sync runs under: that of its cursor, or else that of its payload.
    ///
    /// # Errors
    /// Fails if neither has an id. A [legacy](Self::is_legacy) id counts as none.
    pub fn for_sync(cursor: Option<&Self>, payload: Option<&Self>) -> Result<Self, JobError> {
        for id in [cursor, payload].into_iter().flatten() {
            if !id.is_legacy() {
                return Ok(id.clone());
            }
        }
        Err(JobError::permanent(
            "the sync has no job_run_id in its cursor or its payload; \
             `plimsoll historic run` sets it up afresh",
        ))
    }

    /// Whether this is an `hq_*` id, which names an entry of the queue of historic scans and not a
    /// run.
    pub fn is_legacy(&self) -> bool {
        self.0.starts_with("hq_")
    }

    /// Whether this id names the run `other`. A legacy id matches nothing, not even itself.
    pub fn matches(&self, other: &str) -> bool {
        !self.is_legacy() && self.0 == other
    }

    /// Whether the id has the form that [`new`](Self::new) gives.
    fn is_well_formed(&self) -> bool {
        let Some(view_and_time) = self.0.strip_prefix("job_") else {
            return false;
        };
        let Some((view, seconds)) = view_and_time.rsplit_once('_') else {
            return false;
        };
        !view.is_empty() && seconds.parse::<i64>().is_ok()
    }
}

/// The error for text that is not a [`JobRunId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a job run id; one looks like `job_order_1774746000`")]
pub struct ParseJobRunIdError {
    text: String,
}

impl FromStr for JobRunId {
    type Err = ParseJobRunIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = Self(text.into());
        if id.is_legacy() || id.is_well_formed() {
            Ok(id)
        } else {
            Err(ParseJobRunIdError { text: id.0 })
        }
    }
}

impl fmt::Display for JobRunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEGACY: &str = "hq_WorkOrder_1_0_0";

    fn started_at(second: i64) -> JobRunId {
        JobRunId::new("WorkOrder", Timestamp::constant(second, 0))
    }

    #[test]
    fn only_an_id_of_a_known_form_is_parsed() {
        assert_eq!("job_workorder_1".parse(), Ok(started_at(1)));
        assert!("workorder".parse::<JobRunId>().is_err());
    }

    #[test]
    fn a_legacy_id_matches_no_run() {
        let legacy: JobRunId = LEGACY.parse().unwrap();
        assert!(!legacy.matches(LEGACY));
        assert!(started_at(1).matches("job_workorder_1"));
    }

    #[test]
    fn a_sync_takes_its_id_from_its_cursor_or_its_payload_and_never_invents_one() {
        let in_cursor = started_at(1);
        let in_payload = started_at(2);
        let legacy: JobRunId = LEGACY.parse().unwrap();

        assert_eq!(
            JobRunId::for_sync(Some(&in_cursor), Some(&in_payload)),
            Ok(in_cursor)
        );
        assert_eq!(
            JobRunId::for_sync(Some(&legacy), Some(&in_payload)),
            Ok(in_payload)
        );
        assert!(JobRunId::for_sync(None, None).is_err());
        assert!(JobRunId::for_sync(None, Some(&legacy)).is_err());
    }
}
