use std::sync::{Arc, Mutex};

use plimsoll_contract::{
    Control, ErrorKind, Job, JobError, JobId, JobStatus, Lease, Outcome, Queue, Revision, Task,
    Timestamp, Version, Window,
};
use plimsoll_store::{Claim, JobQuery, LOG_LINES, SqlStore, StoreError};

use crate::{Place, change, contents, spec, start};

const ROUTINE: Claim = Claim::Next(Queue::Routine);

fn timed(folder: &Place) -> (SqlStore, impl Fn(i64)) {
    let store = folder.try_open("shop").unwrap();
    folder.set_time(0);
    (store, |now| folder.set_time(now))
}

#[test]
fn a_job_is_queued_pending_running_and_ended_and_only_one_worker_gets_it() {
    let folder = Place::new();
    let [store, rival, other] = ["shop", "shop", "other"].map(|account| folder.open(account));
    let id = store
        .enqueue(&spec(), Revision::default())
        .unwrap()
        .unwrap()
        .id;
    let status = || rival.job(id).unwrap().unwrap().status;
    assert_eq!(
        (
            status(),
            rival.enqueue(&spec(), rival.revision().unwrap()).unwrap()
        ),
        (JobStatus::Queued, None)
    );
    assert_eq!(
        [
            store.claim(Claim::Next(Queue::Backfill)),
            other.claim(ROUTINE),
            other.cancel(id),
            other.job(id)
        ]
        .map(Result::unwrap),
        [const { None }; 4]
    );
    let lease = store.claim(ROUTINE).unwrap().unwrap().lease();
    assert_eq!(
        (status(), rival.claim(ROUTINE).unwrap()),
        (JobStatus::Pending, None)
    );
    store.begin(lease).unwrap();
    assert_eq!(status(), JobStatus::Running);
    store.commit(lease, Outcome::default()).unwrap();
    assert_eq!(status(), JobStatus::Completed);
}

#[test]
fn only_the_nodes_that_changed_are_read_again() {
    let folder = Place::new();
    let store = folder.open("shop");
    let job = start(&store).unwrap();
    let seen = store.revision().unwrap();
    store.write(job.lease(), &[change("a", Some("1"))]).unwrap();
    assert_eq!(store.revision().unwrap(), seen);
    store.control("other", &Control::Pause).unwrap();
    assert_eq!(
        Vec::from_iter(store.nodes(seen).unwrap().into_keys()),
        ["other"]
    );
}

#[test]
fn an_attempt_that_is_retried_leaves_nothing_and_its_lease_is_void() {
    let folder = Place::new();
    let (store, set_time) = timed(&folder);
    let first = start(&store).unwrap().lease();
    store.write(first, &[change("half", Some("1"))]).unwrap();
    store
        .retry(
            first,
            JobError::temporary("busy"),
            Timestamp::constant(500, 0),
        )
        .unwrap();
    set_time(499);
    assert_eq!(
        (store.claim(ROUTINE).unwrap(), store.reap().unwrap().len()),
        (None, 0)
    );
    set_time(500);
    let second = store.claim(ROUTINE).unwrap().unwrap().lease();
    assert!(matches!(
        store.commit(first, Outcome::default()),
        Err(StoreError::LeaseLost(_))
    ));
    assert_eq!(
        store
            .fail(first, JobError::permanent("late"))
            .unwrap()
            .status,
        JobStatus::Pending
    );
    store.write(second, &[change("whole", Some("1"))]).unwrap();
    let job = store.commit(second, Outcome::default()).unwrap();
    assert_eq!(
        (
            job.attempt,
            job.outcome.written,
            job.error,
            store.node("orders").unwrap().len
        ),
        (2, 1, None, 1)
    );
    assert_eq!(
        Vec::from_iter(contents(&store, Version(1)).into_keys()),
        ["whole"]
    );
}

#[test]
fn cancel_is_immediate_before_the_start_and_forced_after_its_grace() {
    let folder = Place::new();
    let (store, set_time) = timed(&folder);
    for is_claimed in [false, true] {
        let id = store
            .enqueue(&spec(), store.revision().unwrap())
            .unwrap()
            .unwrap()
            .id;
        let claimed = is_claimed.then(|| store.claim(ROUTINE).unwrap().unwrap());
        assert_eq!(
            store.cancel(id).unwrap().unwrap().status,
            JobStatus::Canceled
        );
        assert!(
            store.claim(ROUTINE).unwrap().is_none()
                && claimed.is_none_or(|job| store.begin(job.lease()).is_err())
        );
    }
    let job = start(&store).unwrap();
    assert_eq!(
        store.cancel(job.id).unwrap().unwrap().status,
        JobStatus::Running
    );
    assert!(matches!(
        store.commit(job.lease(), Outcome::default()),
        Err(StoreError::Canceled(_))
    ));
    set_time(9);
    assert!(store.reap().unwrap().is_empty());
    set_time(10);
    assert_eq!(store.reap().unwrap()[0].status, JobStatus::Canceled);
}

#[test]
fn a_job_that_lost_its_lease_or_its_process_shows_as_failed_and_is_reaped() {
    let folder = Place::new();
    let (store, set_time) = timed(&folder);
    let job = start(&store).unwrap();
    set_time(50);
    store.renew(job.lease()).unwrap();
    set_time(110);
    assert!(store.reap().unwrap().is_empty());
    set_time(111);
    let mut query = JobQuery::default();
    query.statuses = vec![JobStatus::Failed];
    assert_eq!(
        store.jobs(&query).unwrap()[0]
            .error
            .as_ref()
            .unwrap()
            .to_string(),
        "interrupted: it gave no heartbeat for 60 seconds"
    );
    assert_eq!(
        (store.reap().unwrap().len(), store.reap().unwrap().len()),
        (1, 0)
    );

    let dying = folder.open("shop");
    start(&dying).unwrap();
    folder.kill(dying);
    assert_eq!(
        store.reap().unwrap()[0].error.as_ref().unwrap().kind(),
        ErrorKind::Interrupted
    );
}

#[test]
fn a_job_that_is_seen_as_lost_can_commit_nothing_though_nobody_has_ended_it() {
    let folder = Place::new();
    let [worker, child] = ["shop"; 2].map(|account| folder.open(account));
    let lease = start(&worker).unwrap().lease();
    child.write(lease, &[change("a", Some("1"))]).unwrap();
    folder.kill(worker);
    assert_eq!(
        child.job(lease.job).unwrap().unwrap().status,
        JobStatus::Failed
    );
    assert!(matches!(
        child.write(lease, &[change("b", Some("1"))]),
        Err(StoreError::LeaseLost(_))
    ));
    assert!(matches!(
        child.commit(lease, Outcome::default()),
        Err(StoreError::LeaseLost(_))
    ));
}

#[test]
fn a_job_that_commits_while_it_is_being_read_is_never_seen_as_lost() {
    let folder = Place::new();
    let worker = Arc::new(Mutex::new(None::<(SqlStore, Lease)>));
    let ending = Arc::clone(&worker);
    // A reader asks the time between fetching a job's row and looking for its process.
    let clock = move || {
        if let Some((store, lease)) = ending.lock().unwrap().take() {
            store.commit(lease, Outcome::default()).unwrap();
        }
        Timestamp::UNIX_EPOCH
    };
    let reader = folder.open_on("shop", Arc::new(clock)).unwrap();
    let reads: [&dyn Fn(JobId) -> Job; 4] = [
        &|id| reader.job(id).unwrap().unwrap(),
        &|_| reader.jobs(&JobQuery::default()).unwrap().remove(0),
        &|_| reader.node("orders").unwrap().last.unwrap(),
        &|_| {
            reader
                .nodes(Revision::default())
                .unwrap()
                .remove("orders")
                .unwrap()
                .last
                .unwrap()
        },
    ];
    for read in reads {
        let store = folder.open("shop");
        let job = start(&store).unwrap();
        *worker.lock().unwrap() = Some((store, job.lease()));
        assert_eq!(read(job.id).error, None);
        assert_eq!(read(job.id).status, JobStatus::Completed);
    }
}

#[test]
fn a_log_keeps_its_last_lines_and_is_pruned_with_its_job_after_the_retention() {
    let folder = Place::new();
    let (store, set_time) = timed(&folder);
    let first = start(&store).unwrap();
    store
        .log(
            first.id,
            &Vec::from_iter((0..LOG_LINES).map(|n| n.to_string())),
        )
        .unwrap();
    store.log(first.id, &["é".repeat(5000)]).unwrap();
    let log = store.logs(first.id).unwrap();
    assert_eq!(
        (
            log.len(),
            log[0].number,
            log[LOG_LINES - 1].text.chars().count()
        ),
        (LOG_LINES, 2, 1001)
    );
    store.commit(first.lease(), Outcome::default()).unwrap();
    let more = |count| {
        (0..count).for_each(|_| {
            drop(
                store
                    .commit(start(&store).unwrap().lease(), Outcome::default())
                    .unwrap(),
            )
        })
    };
    more(12);
    assert!(store.job(first.id).unwrap().is_some());
    set_time(30 * 24 * 3600);
    more(1);
    let lines = folder.count("logs");
    assert_eq!(
        (
            store.job(first.id).unwrap(),
            store.jobs(&JobQuery::default()).unwrap().len(),
            lines
        ),
        (None, 10, 0)
    );
}

#[test]
fn a_part_is_loaded_with_its_commit_and_may_be_unloaded() {
    let folder = Place::new();
    let store = folder.open("shop");
    let window = |from, to| Window::new(Timestamp::constant(from, 0), Timestamp::constant(to, 0));
    let parts = [0, 1, 2, 3].map(|from| window(from, from + 1));
    for &part in &parts[..3] {
        let mut spec = spec();
        spec.task = Task::Backfill(part);
        store
            .commit(
                crate::start_job(&store, &spec).unwrap().lease(),
                Outcome::default(),
            )
            .unwrap();
    }
    assert_eq!(
        store
            .control("orders", &Control::Unload(parts[1]))
            .unwrap()
            .agenda
            .loaded,
        [parts[0], parts[2]]
    );
    assert_eq!(
        store
            .control("orders", &Control::Backfill(parts.into()))
            .unwrap()
            .agenda
            .backfill,
        [parts[1], parts[3]]
    );
}
