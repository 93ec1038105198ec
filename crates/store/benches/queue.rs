//! Prints how many empty jobs a second go through the queue of a store in PostgreSQL, at the URL in
//! the variable `PLIMSOLL_ADMIN_URL`.
#![allow(
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "it is a benchmark"
)]

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use plimsoll_contract::{Digest, JobSpec, Outcome, Queue, Revision, Timestamp};
use plimsoll_store::{Claim, PostgresUrl, SqlStore};

const WORKERS: usize = 4;
const JOBS_PER_WORKER: usize = 1000;

fn main() {
    let url = std::env::var("PLIMSOLL_ADMIN_URL").unwrap();
    let url = &PostgresUrl::new(&url, None, |path| path.into()).unwrap();

    let start = Instant::now();
    thread::scope(|scope| {
        for worker in 0..WORKERS {
            scope.spawn(move || run_jobs(url, worker));
        }
    });

    let job_count = WORKERS * JOBS_PER_WORKER;
    println!("{}", job_count as f64 / start.elapsed().as_secs_f64());
}

/// Queues a job for a new node and then runs the next job, which may be another worker's, in turn.
fn run_jobs(url: &PostgresUrl, worker: usize) {
    let store = SqlStore::postgres(url, "bench", Arc::new(|| Timestamp::UNIX_EPOCH)).unwrap();
    for index in 0..JOBS_PER_WORKER {
        let node = format!("{worker}-{index}");
        let spec = JobSpec::new(node, Digest::default(), [].into(), "");
        store.enqueue(&spec, Revision::default()).unwrap().unwrap();

        let job = store.claim(Claim::Next(Queue::Routine)).unwrap().unwrap();
        store.begin(job.lease()).unwrap();
        store.commit(job.lease(), Outcome::default()).unwrap();
    }
}
