//! Leases: a job that has lost its lease or its process can commit nothing, and is shown as ended.

use std::sync::{Arc, Mutex};

use plimsoll_contract::{
    ErrorKind, Job, JobError, JobId, JobStatus, Lease, Outcome, Revision, Timestamp, Version,
};
use plimsoll_store::{JobQuery, LEASE_DURATION, SqlStore, StoreError};

use crate::database::TestDatabase;
use crate::support::{change, keys, start};

#[test]
fn a_holder_whose_lease_has_lapsed_can_commit_nothing() {
    let database = TestDatabase::new();
    let frozen = database.open("shop");
    let other = database.open("shop");
    database.set_time(0);
    let stale = start(&frozen).unwrap().lease();
    frozen.write(stale, &[change("stale", Some("1"))]).unwrap();
    assert_eq!(start(&other), None);

    database.set_time(LEASE_DURATION.as_secs().cast_signed() + 1);
    let committed = frozen.commit(stale, Outcome::default());
    assert!(matches!(committed, Err(StoreError::LeaseLost(_))));

    let fresh = start(&other).unwrap().lease();
    other.write(fresh, &[change("fresh", Some("1"))]).unwrap();
    let written = frozen.write(stale, &[change("late", Some("1"))]);
    assert!(matches!(written, Err(StoreError::LeaseLost(_))));
    let failed = frozen.fail(stale, JobError::temporary("late")).unwrap();
    assert_eq!(failed.status, JobStatus::Failed);

    other.commit(fresh, Outcome::default()).unwrap();
    assert_eq!(keys(&other, Version(1)), ["fresh"]);
}

#[test]
fn a_job_that_lost_its_lease_or_its_process_shows_as_failed_and_is_reaped() {
    let database = TestDatabase::new();
    let store = database.try_open("shop").unwrap();
    database.set_time(0);
    let job = start(&store).unwrap();
    database.set_time(50);
    store.renew(job.lease()).unwrap();
    database.set_time(110);
    assert!(store.reap().unwrap().is_empty());

    database.set_time(111);
    let mut query = JobQuery::default();
    query.statuses = vec![JobStatus::Failed];
    let failed = store.jobs(&query).unwrap().remove(0);
    assert_eq!(
        failed.error.unwrap().to_string(),
        "interrupted: it gave no heartbeat for 60 seconds"
    );
    assert_eq!(store.reap().unwrap().len(), 1);
    assert_eq!(store.reap().unwrap().len(), 0);

    let dying = database.open("shop");
    start(&dying).unwrap();
    database.kill(dying);
    let reaped = store.reap().unwrap().remove(0);
    assert_eq!(reaped.error.unwrap().kind(), ErrorKind::Interrupted);
}

#[test]
fn a_job_that_is_seen_as_lost_can_commit_nothing_though_nobody_has_ended_it() {
    let database = TestDatabase::new();
    let worker = database.open("shop");
    let child = database.open("shop");
    let lease = start(&worker).unwrap().lease();
    child.write(lease, &[change("a", Some("1"))]).unwrap();

    database.kill(worker);
    let job = child.job(lease.job).unwrap().unwrap();
    assert_eq!(job.status, JobStatus::Failed);
    let written = child.write(lease, &[change("b", Some("1"))]);
    assert!(matches!(written, Err(StoreError::LeaseLost(_))));
    let committed = child.commit(lease, Outcome::default());
    assert!(matches!(committed, Err(StoreError::LeaseLost(_))));
}

#[test]
fn a_job_that_commits_while_it_is_being_read_is_never_seen_as_lost() {
    let database = TestDatabase::new();

    // A reader asks the time between fetching a job's row and looking for its process. So a clock
    // that commits the job does that at the worst moment.
    let worker = Arc::new(Mutex::new(None::<(SqlStore, Lease)>));
    let worker_to_commit = Arc::clone(&worker);
    let clock = Arc::new(move || {
        if let Some((store, lease)) = worker_to_commit.lock().unwrap().take() {
            store.commit(lease, Outcome::default()).unwrap();
        }
        Timestamp::UNIX_EPOCH
    });
    let reader = database.open_with_clock("shop", clock).unwrap();

    let ways_to_read: [&dyn Fn(JobId) -> Job; 4] = [
        &|id| reader.job(id).unwrap().unwrap(),
        &|_| reader.jobs(&JobQuery::default()).unwrap().remove(0),
        &|_| reader.node("orders").unwrap().last.unwrap(),
        &|_| {
            let mut nodes = reader.nodes(Revision::default()).unwrap();
            nodes.remove("orders").unwrap().last.unwrap()
        },
    ];
    for read in ways_to_read {
        let store = database.open("shop");
        let job = start(&store).unwrap();
        *worker.lock().unwrap() = Some((store, job.lease()));
        assert_eq!(read(job.id).error, None);
        assert_eq!(read(job.id).status, JobStatus::Completed);
    }
}

#[cfg(feature = "postgres-tests")]
#[test]
fn a_lease_goes_by_the_database_whatever_the_clock_of_a_process_says() {
    const DAY_MS: i64 = 86_400_000;

    let database = TestDatabase::new();
    let store = database.open("shop");
    let job = start(&store).unwrap();

    database.set_process_time(DAY_MS);
    assert!(store.reap().unwrap().is_empty());
    assert!(store.commit(job.lease(), Outcome::default()).is_ok());
}
