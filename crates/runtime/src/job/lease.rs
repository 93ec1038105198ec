//! Keeps a running job's *lease*: its right to write to the store, which lapses unless it is
//! renewed.
//!
//! The same loop stores the job's log and progress, passes on a request to cancel, and notices a
//! job that has *stalled*, which means that it shows no sign of life.

use plimsoll_contract::{Job, JobError, Lease, Period, Timestamp};
use plimsoll_handler::host::Heartbeat;
use plimsoll_store::{CANCEL_GRACE, LEASE_DURATION, Store, StoreError};

use super::{JobEnv, MONITOR_INTERVAL, append_log};
use crate::error::on_store;

/// Progress is stored only once in this many rounds, since each time is a write.
const ROUNDS_PER_PROGRESS: u64 = 10;

/// Renews a running job's lease, and stores its log and progress, until the future is dropped. It
/// returns only if the job stalls.
pub(super) async fn keep_until_stalled(env: &JobEnv, job: &Job, heartbeat: &Heartbeat) -> JobError {
    let lease = job.lease();
    let stall_timeout = env.project.limits(&job.spec.node).stall_timeout();
    // A handler that watches for stalls itself gets time to stop what has stalled.
    let grace = Period::seconds(CANCEL_GRACE.as_secs() as u32);

    let mut last_beat_at = env.clock.now();
    let mut round: u64 = 0;
    loop {
        tokio::time::sleep(MONITOR_INTERVAL).await;
        round += 1;

        let now = env.clock.now();
        if heartbeat.take_beat() {
            last_beat_at = now;
        } else if grace.after(stall_timeout.after(last_beat_at)) <= now {
            return JobError::permanent(format!(
                "it reported no progress for {stall_timeout}; if that is normal, raise its \
                 `stall_timeout`"
            ));
        }

        append_log(&env.store, job.id, heartbeat.take_log_lines()).await;
        let progress = if round.is_multiple_of(ROUNDS_PER_PROGRESS) {
            heartbeat.take_progress()
        } else {
            None
        };
        match on_store(&env.store, move |store| renew(store, lease, progress, now)).await {
            Ok(Renewal::Kept) => {}
            Ok(Renewal::MustStop) => heartbeat.stop(),
            Err(error) => tracing::warn!(job = %lease.job, %error, "the lease was not renewed"),
        }
    }
}

enum Renewal {
    Kept,
    /// The job has been canceled, or has lost its lease.
    MustStop,
}

/// Renews a lease unless it is still fresh, and stores any `progress`, which is `(done, total)`.
fn renew(
    store: &dyn Store,
    lease: Lease,
    progress: Option<(u64, u64)>,
    now: Timestamp,
) -> Result<Renewal, StoreError> {
    let Some(job) = store.job(lease.job)? else {
        return Ok(Renewal::MustStop);
    };
    let Some(lease_until) = job.lease_until else {
        return Ok(Renewal::MustStop);
    };
    if job.lease() != lease || job.cancel_requested_at.is_some() {
        return Ok(Renewal::MustStop);
    }

    // A clock that was set back leaves a lease too long, which a renewal mends too.
    let time_left = lease_until.duration_since(now).unsigned_abs();
    let is_fresh = (LEASE_DURATION * 3 / 4..=LEASE_DURATION * 5 / 4).contains(&time_left);
    if let Some((done, total)) = progress {
        // This renews the lease as well.
        store.set_progress(lease, done, total)?;
    } else if !is_fresh {
        store.renew(lease)?;
    }
    Ok(Renewal::Kept)
}
