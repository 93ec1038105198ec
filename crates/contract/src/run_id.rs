use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{JobError, Timestamp};

/// Names one historic scan. Its partitions, its baseline and the sync that follows it all share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobRunId(String);

impl JobRunId {
    /// `job_{view, lower case}_{epoch seconds}`.
    pub fn new(view: &str, started_at: Timestamp) -> Self {
        Self(format!(
            "job_{}_{}",
            view.to_lowercase(),
            started_at.as_second()
        ))
    }

    /// One that a caller has chosen, in any form.
    pub fn given(text: &str) -> Self {
        Self(text.into())
    }

    /// The id that a sync runs under: that of its cursor, or else that of its payload.
    ///
    /// # Errors
    /// If neither has one. A legacy id counts as none.
    pub fn for_sync(cursor: Option<&Self>, payload: Option<&Self>) -> Result<Self, JobError> {
        [cursor, payload].into_iter().flatten().find(|id| !id.is_legacy()).cloned().ok_or_else(|| {
            JobError::permanent(
                "the sync has no job_run_id in its cursor or its payload; `plimsoll historic run` sets it up afresh",
            )
        })
    }

    /// Whether it is an `hq_*` id, which names an entry of the queue and no run.
    pub fn is_legacy(&self) -> bool {
        self.0.starts_with("hq_")
    }

    /// Whether it names the run with this id. A legacy id names none, not even itself.
    pub fn matches(&self, other: &str) -> bool {
        !self.is_legacy() && self.0 == other
    }
}

impl FromStr for JobRunId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .strip_prefix("job_")
            .and_then(|rest| rest.rsplit_once('_'));
        let id = Self(text.into());
        if id.is_legacy()
            || parts.is_some_and(|(view, time)| !view.is_empty() && time.parse::<i64>().is_ok())
        {
            Ok(id)
        } else {
            Err(format!(
                "`{text}` is no job run id; one looks like `job_order_1774746000`"
            ))
        }
    }
}

impl fmt::Display for JobRunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[test]
fn a_sync_takes_its_id_from_its_cursor_or_its_payload_and_never_invents_one() {
    let [stored, given] =
        [1, 2].map(|second| JobRunId::new("WorkOrder", Timestamp::constant(second, 0)));
    let legacy: JobRunId = "hq_WorkOrder_1_0_0".parse().unwrap();
    assert_eq!("job_workorder_1".parse(), Ok(stored.clone()));
    assert_eq!(
        JobRunId::for_sync(Some(&stored), Some(&given)),
        Ok(stored.clone())
    );
    assert_eq!(JobRunId::for_sync(Some(&legacy), Some(&given)), Ok(given));
    assert!(
        JobRunId::for_sync(None, None).is_err() && JobRunId::for_sync(None, Some(&legacy)).is_err()
    );
    assert!(stored.matches("job_workorder_1") && !legacy.matches("hq_WorkOrder_1_0_0"));
    assert!("workorder".parse::<JobRunId>().is_err());
}
