//! Some rows of a partition, judged by another worker. It stages their verdicts itself, and the scan keeps the cursor.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use plimsoll_contract::{JobError, Timestamp};
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};

use super::monitor::Page;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::validation::{Batch, RowValidator};

/// Enough to be worth sending, and little to lose with a worker.
const ROWS: usize = 25_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Slice {
    pub(super) after: Option<String>,
    pub(super) through: Option<String>,
    pub(super) scope: Option<Vec<String>>,
    pub(super) now: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sliced {
    /// Without any verdicts or reads.
    pub(super) page: Page,
    pub(super) has_more: bool,
}

impl Slice {
    pub(crate) fn judge(self, check: &Arc<Check>, job: &JobContext) -> Result<Sliced, JobError> {
        let (judge, pulse, mut all, mut taken) = (
            RowValidator::new(check, job, self.now),
            AtomicU64::new(0),
            Page::default(),
            0,
        );
        let tables = Tables::new(check, job, self.scope.as_deref(), &pulse)?;
        let mut pages = tables
            .checked()
            .input
            .pages_between(self.after, self.through);
        let batches = std::iter::from_fn(|| {
            (taken < ROWS)
                .then(|| pages.next())
                .flatten()
                .inspect(|page| taken += page.as_ref().map_or(0, Vec::len))
        });
        judge.work(
            &tables,
            batches.map(|page| {
                Ok(Batch {
                    rows: page?,
                    absent: Vec::new(),
                })
            }),
            |judged| Page::of(judged).map(|page| all.add(page)),
        )?;
        job.stage(
            std::mem::take(&mut all.verdicts),
            std::mem::take(&mut all.reads),
            &serde_json::Value::Null,
        )?;
        all.is_untracked = !judge.is_tracked();
        Ok(Sliced {
            page: all,
            has_more: taken >= ROWS,
        })
    }
}
