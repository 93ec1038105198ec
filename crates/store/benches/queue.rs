//! Prints how many empty jobs a second go through the queue at the URL in `PLIMSOLL_ADMIN_URL`.
#![allow(
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "it is a benchmark"
)]

use std::sync::Arc;
use std::time::Instant;

use plimsoll_contract::{Digest, JobSpec, Outcome, Queue, Timestamp};
use plimsoll_store::{Claim, PostgresUrl, SqlStore};

const WORKERS: usize = 4;
const JOBS: usize = 1000;

fn main() {
    let url = PostgresUrl::new(
        &std::env::var("PLIMSOLL_ADMIN_URL").unwrap(),
        None,
        |path| path.into(),
    )
    .unwrap();
    let work = |worker: usize| {
        let store = SqlStore::postgres(&url, "bench", Arc::new(|| Timestamp::UNIX_EPOCH)).unwrap();
        for n in 0..JOBS {
            store
                .enqueue(
                    &JobSpec::new(format!("{worker}-{n}"), Digest::default(), [].into(), ""),
                    Default::default(),
                )
                .unwrap()
                .unwrap();
            let lease = store
                .claim(Claim::Next(Queue::Routine))
                .unwrap()
                .unwrap()
                .lease();
            store
                .begin(lease)
                .and_then(|_| store.commit(lease, Outcome::default()))
                .unwrap();
        }
    };
    let start = Instant::now();
    std::thread::scope(|scope| {
        (0..WORKERS).for_each(|worker| drop(scope.spawn(move || work(worker))))
    });
    println!(
        "{}",
        (WORKERS * JOBS) as f64 / start.elapsed().as_secs_f64()
    );
}
