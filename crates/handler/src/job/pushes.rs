//! Reads the pushes that wait in a source's inbox. A *push* is a body of rows that was sent to the
//! HTTP API.

use plimsoll_contract::JobError;
use plimsoll_store::Push;

use crate::JobContext;

/// The position before an inbox's first push.
const START: u64 = 0;

/// Returns the pushes that had arrived when the job started, oldest first, with their positions.
pub(super) fn waiting(job: &JobContext) -> impl Iterator<Item = Result<(u64, Push), JobError>> {
    let mut after = START;
    std::iter::from_fn(move || {
        let stored = match job.store().next_push(job.node(), after) {
            Ok(next) => next?,
            Err(error) => return Some(Err(error.into())),
        };
        // The first push always counts, so that a clock that was set back cannot block the inbox.
        if after != START && stored.received_at > job.details().started_at() {
            return None;
        }
        after = stored.position;
        Some(Ok((stored.position, stored.push)))
    })
}
