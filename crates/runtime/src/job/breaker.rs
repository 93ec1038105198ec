//! The circuit breaker: a snapshot that would delete too much is held until someone confirms it.

use plimsoll_contract::{ErrorCode, JobError, Row};
use plimsoll_graph::Tolerance;

use crate::JobContext;

/// Unless a limit is set, so many rows may go from a small dataset, even if they are over half.
const FEW: u64 = 10;

impl JobContext {
    /// Deletes, through `put`, the rows whose keys start with `prefix` and are not kept. `found` is how many rows the snapshot has.
    ///
    /// # Errors
    /// If those are more than `limit`, or by default than half, and nobody has confirmed it.
    pub fn sweep(
        &self,
        limit: Option<Tolerance>,
        prefix: &str,
        found: u64,
        keep: impl Fn(&str) -> bool,
        mut put: impl FnMut(String, Option<Row>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        if !self.tracks_deletions() {
            return Ok(());
        }
        // `0` follows `/`.
        let bounds = prefix.strip_suffix('/').map(|name| (prefix.to_owned(), format!("{name}0"))).unzip();
        let (mut before, mut gone) = (0, 0);
        for page in self.previous().pages_between(bounds.0, bounds.1) {
            for key in page?.into_iter().map(|entity| entity.key) {
                let Some(own) = key.strip_prefix(prefix) else { continue };
                before += 1;
                if !keep(own) {
                    gone += 1;
                    put(key, None)?;
                }
            }
        }
        let is_within = match limit {
            // What a node derives from its inputs is as they say.
            None if self.inputs().next().is_some() => true,
            None => found > 0 && (gone <= FEW || gone * 2 <= before),
            Some(limit) => limit.covers(gone, before) && (found > 0 || matches!(limit, Tolerance::Share(_))),
        };
        // A live table goes on changing until the confirmed job reads it.
        if gone == 0
            || is_within
            || self.state()?.agenda.confirmed.is_some_and(|count| gone <= count + count / 100)
        {
            return Ok(());
        }
        let what = match found {
            0 => format!("is empty, and would delete all {before} rows"),
            _ if limit.is_none() => format!("would delete {gone} of {before} rows, which is more than half"),
            _ => format!("would delete {gone} of {before} rows, which is more than `max_deletions`"),
        };
        let cause = format!(
            "the snapshot {what}, so it is held; if it is right, run `plimsoll confirm {}`",
            self.node()
        );
        Err(JobError::permanent(cause).with_code(ErrorCode::Held(gone)))
    }
}
