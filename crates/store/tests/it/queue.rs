//! A job's way through the queue: claims, retries, cancellation, and its log.

use plimsoll_contract::{
    Control, JobError, JobStatus, Outcome, Queue, Revision, Task, Timestamp, Version,
};
use plimsoll_store::{Claim, JobQuery, MAX_LOG_LINES, SqlStore, StoreError};

use crate::database::TestDatabase;
use crate::support::{change, keys, run_empty_job, second, spec, start};

const ROUTINE: Claim = Claim::Next(Queue::Routine);

/// Opens a store with the default retention, and stops every clock at 0.
fn open_at_time_zero(database: &TestDatabase) -> SqlStore {
    let store = database.try_open("shop").unwrap();
    database.set_time(0);
    store
}

#[test]
fn a_job_is_queued_pending_running_and_ended_and_only_one_worker_gets_it() {
    let database = TestDatabase::new();
    let store = database.open("shop");
    let rival = database.open("shop");
    let other_account = database.open("other");

    let queued = store.enqueue(&spec(), Revision::default()).unwrap();
    let id = queued.unwrap().id;
    let status = || rival.job(id).unwrap().unwrap().status;
    assert_eq!(status(), JobStatus::Queued);
    let revision = rival.revision().unwrap();
    assert_eq!(rival.enqueue(&spec(), revision).unwrap(), None);

    assert_eq!(store.claim(Claim::Next(Queue::Backfill)).unwrap(), None);
    assert_eq!(other_account.claim(ROUTINE).unwrap(), None);
    assert_eq!(other_account.cancel(id).unwrap(), None);
    assert_eq!(other_account.job(id).unwrap(), None);

    let lease = store.claim(ROUTINE).unwrap().unwrap().lease();
    assert_eq!(status(), JobStatus::Pending);
    assert_eq!(rival.claim(ROUTINE).unwrap(), None);

    store.begin(lease).unwrap();
    assert_eq!(status(), JobStatus::Running);
    store.commit(lease, Outcome::default()).unwrap();
    assert_eq!(status(), JobStatus::Completed);
}

#[test]
fn a_plan_made_before_another_job_ended_starts_nothing() {
    let database = TestDatabase::new();
    let store = database.open("shop");
    let job = start(&store).unwrap();
    let while_running = store.node("orders").unwrap().revision;
    store.commit(job.lease(), Outcome::default()).unwrap();

    for seen in [Revision::default(), while_running] {
        assert_eq!(store.enqueue(&spec(), seen).unwrap(), None);
    }
}

#[test]
fn only_the_nodes_that_changed_are_read_again() {
    let database = TestDatabase::new();
    let store = database.open("shop");
    let job = start(&store).unwrap();
    let seen = store.revision().unwrap();

    store.write(job.lease(), &[change("a", Some("1"))]).unwrap();
    assert_eq!(store.revision().unwrap(), seen);

    store.control("other", &Control::Pause).unwrap();
    let changed: Vec<String> = store.nodes(seen).unwrap().into_keys().collect();
    assert_eq!(changed, ["other"]);
}

#[test]
fn an_attempt_that_is_retried_leaves_nothing_and_its_lease_is_void() {
    let database = TestDatabase::new();
    let store = open_at_time_zero(&database);
    let first = start(&store).unwrap().lease();
    store.write(first, &[change("half", Some("1"))]).unwrap();
    let not_before = Timestamp::constant(500, 0);
    let error = JobError::temporary("busy");
    store.retry(first, error, not_before).unwrap();

    database.set_time(499);
    assert_eq!(store.claim(ROUTINE).unwrap(), None);
    assert!(store.reap().unwrap().is_empty());

    database.set_time(500);
    let retried = store.claim(ROUTINE).unwrap().unwrap().lease();
    let committed = store.commit(first, Outcome::default());
    assert!(matches!(committed, Err(StoreError::LeaseLost(_))));
    let unaffected = store.fail(first, JobError::permanent("late")).unwrap();
    assert_eq!(unaffected.status, JobStatus::Pending);

    store.write(retried, &[change("whole", Some("1"))]).unwrap();
    let job = store.commit(retried, Outcome::default()).unwrap();
    assert_eq!(job.attempt, 2);
    assert_eq!(job.outcome.written, 1);
    assert_eq!(job.error, None);
    assert_eq!(store.node("orders").unwrap().row_count, 1);
    assert_eq!(keys(&store, Version(1)), ["whole"]);
}

#[test]
fn cancel_is_immediate_before_the_start_and_forced_after_its_grace() {
    let database = TestDatabase::new();
    let store = open_at_time_zero(&database);
    let enqueue = || {
        let revision = store.revision().unwrap();
        store.enqueue(&spec(), revision).unwrap().unwrap().id
    };
    let cancel = |id| store.cancel(id).unwrap().unwrap().status;

    let queued = enqueue();
    assert_eq!(cancel(queued), JobStatus::Canceled);
    assert_eq!(store.claim(ROUTINE).unwrap(), None);

    let pending = enqueue();
    let lease = store.claim(ROUTINE).unwrap().unwrap().lease();
    assert_eq!(cancel(pending), JobStatus::Canceled);
    assert_eq!(store.claim(ROUTINE).unwrap(), None);
    assert!(store.begin(lease).is_err());

    let running = start(&store).unwrap();
    assert_eq!(cancel(running.id), JobStatus::Running);
    let committed = store.commit(running.lease(), Outcome::default());
    assert!(matches!(committed, Err(StoreError::Canceled(_))));
    database.set_time(9);
    assert!(store.reap().unwrap().is_empty());
    database.set_time(10);
    assert_eq!(store.reap().unwrap()[0].status, JobStatus::Canceled);
}

#[test]
fn a_log_keeps_its_last_lines_and_is_pruned_with_its_job_after_the_retention() {
    let database = TestDatabase::new();
    let store = open_at_time_zero(&database);
    let first = start(&store).unwrap();
    let lines: Vec<String> = (0..MAX_LOG_LINES)
        .map(|number| number.to_string())
        .collect();
    store.append_log(first.id, &lines).unwrap();
    store.append_log(first.id, &["é".repeat(5000)]).unwrap();

    let log = store.logs(first.id).unwrap();
    assert_eq!(log.len(), MAX_LOG_LINES);
    assert_eq!(log[0].number, 2);
    // The long line is cut to 2,000 bytes and an ellipsis.
    assert_eq!(log[MAX_LOG_LINES - 1].text.chars().count(), 1001);

    store.commit(first.lease(), Outcome::default()).unwrap();
    for _ in 0..12 {
        run_empty_job(&store, &spec());
    }
    assert!(store.job(first.id).unwrap().is_some());

    database.set_time(30 * 24 * 3600);
    run_empty_job(&store, &spec());
    assert_eq!(store.job(first.id).unwrap(), None);
    assert_eq!(store.jobs(&JobQuery::default()).unwrap().len(), 10);
    assert_eq!(database.count("logs"), 0);
}

#[test]
fn a_part_is_loaded_with_its_commit_and_may_be_unloaded() {
    let database = TestDatabase::new();
    let store = database.open("shop");
    let parts = [second(0), second(1), second(2), second(3)];
    for &part in &parts[..3] {
        let mut spec = spec();
        spec.task = Task::Backfill(part);
        run_empty_job(&store, &spec);
    }

    let state = store
        .control("orders", &Control::ForgetBackfill(parts[1]))
        .unwrap();
    assert_eq!(state.agenda.backfilled, [parts[0], parts[2]]);

    let backfill_all = Control::Backfill(parts.into());
    let state = store.control("orders", &backfill_all).unwrap();
    assert_eq!(state.agenda.pending_backfill, [parts[1], parts[3]]);
}
