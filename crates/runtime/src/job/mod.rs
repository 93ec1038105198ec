//! The runtime's side of a job, from its claim to its end.
//!
//! A [`Supervisor`] makes sure that the job ends, whatever happens to it. It hands the job to a
//! [`Launcher`], which gets it done somewhere. In the end that is always [`in_process`], perhaps in
//! a child process: it runs the handler, keeps the job's [`lease`], and commits.
//!
//! Before the commit, [`partitions`] puts the job's rows in partitions, and [`flips`] finds the
//! verdicts whose status the job has changed.

mod env;
mod flips;
mod in_process;
mod launcher;
mod lease;
mod partitions;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use env::{JobEnv, RemoteWorkers};
pub use in_process::InProcessLauncher;
pub use launcher::{Launcher, RunObserver, SilentObserver};
use plimsoll_contract::JobId;
use plimsoll_store::Store;
pub(crate) use supervisor::Supervisor;

use crate::error::on_store;

/// How often a running job's lease, log, memory and deadline are looked after.
pub(crate) const MONITOR_INTERVAL: Duration = Duration::from_millis(100);

/// Adds lines to a job's log. A failure only causes a warning, so that a lost log line cannot fail
/// the job.
pub(crate) async fn append_log(store: &Arc<dyn Store>, job: JobId, lines: Vec<String>) {
    if lines.is_empty() {
        return;
    }
    if let Err(error) = on_store(store, move |store| store.append_log(job, &lines)).await {
        tracing::warn!(%job, %error, "part of the log is lost");
    }
}
