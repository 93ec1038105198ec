//! Faults injected at the store, the launcher and a handler.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use plimsoll::contract::{
    Change, Entity, Fact, Job, JobError, JobId, JobSpec, JobStatus, Outcome, Row, Version,
};
use plimsoll::runtime::{Description, Handler, JobContext, Launcher, Project, Runner, async_trait};
use plimsoll::store::{Dataset, NodeRecord, Position, Store, StoreError};

use crate::{ALL_ORDERS, GOOD_ORDERS, block_on, shop};

mockall::mock! {
    Disk {}
    impl Store for Disk {
        fn nodes(&self) -> Result<HashMap<String, NodeRecord>, StoreError>;
        fn start(&self, spec: &JobSpec, after: Option<(JobId, JobStatus)>) -> Result<Option<Job>, StoreError>;
        fn renew(&self, job: JobId) -> Result<(), StoreError>;
        fn write(&self, job: JobId, changes: &[Change]) -> Result<(), StoreError>;
        fn note_reads(&self, job: JobId, reads: &[(Fact, String)]) -> Result<(), StoreError>;
        fn readers(&self, node: &str, facts: &[Fact]) -> Result<Vec<String>, StoreError>;
        fn commit(&self, job: JobId, outcome: Outcome) -> Result<Job, StoreError>;
        fn fail(&self, job: JobId, error: JobError) -> Result<Job, StoreError>;
        fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError>;
        fn dataset(&self, name: &str, version: Version) -> Result<Dataset, StoreError>;
        fn scan(&self, name: &str, version: Version, after: Option<String>, limit: u32) -> Result<Vec<Entity>, StoreError>;
        fn get(&self, name: &str, version: Version, keys: &[String]) -> Result<Vec<Option<Row>>, StoreError>;
        fn changes(&self, name: &str, version: Version, after: Position, limit: u32) -> Result<Vec<(Position, Change)>, StoreError>;
    }
}

mockall::mock! {
    Cluster {}
    #[async_trait]
    impl Launcher for Cluster {
        async fn launch(&self, job: Job) -> Result<(), JobError>;
    }
}

/// The real store, except that the call numbered `failing` fails.
fn flaky(real: &Arc<dyn Store>, calls: &Arc<AtomicUsize>, failing: usize) -> MockDisk {
    let mut mock = MockDisk::new();
    macro_rules! pass {
        ($($expect:ident $method:ident($($argument:ident),*))*) => {$(
            let (store, count) = (Arc::clone(real), Arc::clone(calls));
            mock.$expect().returning(move |$($argument),*| {
                if count.fetch_add(1, Ordering::SeqCst) == failing { Err(StoreError::Database("injected".into())) } else { store.$method($($argument),*) }
            });
        )*};
    }
    pass! {
        expect_nodes nodes() expect_start start(a, b) expect_renew renew(a) expect_write write(a, b) expect_commit commit(a, b)
        expect_fail fail(a, b) expect_cursor cursor(a) expect_dataset dataset(a, b) expect_scan scan(a, b, c, d) expect_get get(a, b, c)
        expect_note_reads note_reads(a, b) expect_readers readers(a, b) expect_changes changes(a, b, c, d)
    }
    mock
}

#[test]
fn whichever_call_to_the_store_fails_no_bad_row_goes_out_and_the_next_run_finishes() {
    const BEFORE: &str = "id,customer,total\no1,c1,1\n";
    for failing in 0.. {
        let shop = shop("quarantine");
        // With `sh:not`, a lookup that fails in silence would look like a pass.
        shop.rules("[] sh:targetClass :Order ; sh:not [ sh:path (:customer [ sh:inversePath :customer ] :total) ; sh:hasValue 2 ] .");
        shop.write("orders.csv", BEFORE).run();
        shop.write("orders.csv", ALL_ORDERS).write("customers.csv", "id\nc1\nc3\n");
        let ((project, store, clock), calls) = (shop.open(), Arc::default());
        let outcome = block_on(Runner::new(project, Arc::new(flaky(&store, &calls, failing)), clock).run());
        drop(store);

        let exported = shop.read("out.csv");
        let is_green = outcome.is_ok_and(|report| report.unsettled.is_empty());
        assert!(exported == GOOD_ORDERS || exported == BEFORE && !is_green, "call {failing}: {exported}");
        assert!(shop.report().unsettled.is_empty());
        assert_eq!(shop.read("out.csv"), GOOD_ORDERS);
        if calls.load(Ordering::SeqCst) <= failing {
            assert!(is_green && failing > 20);
            break;
        }
    }
}

#[test]
fn a_launcher_that_commits_nothing_fails_the_job() {
    let mut launcher = MockCluster::new();
    launcher.expect_launch().times(2).returning(|job| {
        assert_eq!(serde_json::from_str::<Job>(&serde_json::to_string(&job).unwrap()).unwrap(), job);
        if job.spec.node == "orders" { Ok(()) } else { Err(JobError::temporary("no worker")) }
    });
    let shop = shop("warn");
    let (project, store, clock) = shop.open();
    let report =
        block_on(Runner::new(project, store, clock).with_launcher(Arc::new(launcher)).run()).unwrap();
    let errors: Vec<_> = report.jobs.iter().map(|job| job.error.as_ref().unwrap().to_string()).collect();
    assert_eq!(errors, ["no worker", "the launcher returned without committing the job"]);
}

#[test]
fn a_handler_that_panics_fails_its_own_job_and_publishes_nothing() {
    struct Clumsy;
    #[async_trait]
    impl Handler for Clumsy {
        fn describe(&self) -> Description {
            Description::new()
        }
        async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
            job.blocking(|job| job.write(|output| output.put("a".into(), Some(Row::default())))).await?;
            panic!("dropped it")
        }
    }
    let shop = shop("warn");
    let (_, store, clock) = shop.open();
    shop.nodes("mine: { clumsy: {} }\norders: { source: { file: orders.csv, key: id } }");
    let project =
        Project::load(shop.path(""), plimsoll::registry().register("clumsy", |_| Ok(Clumsy))).unwrap();
    let report = block_on(Runner::new(Arc::new(project), Arc::clone(&store), clock).run()).unwrap();
    assert!(report.jobs[0].error.as_ref().unwrap().to_string().contains("dropped it"));
    assert_eq!(
        (store.nodes().unwrap()["mine"].version, report.jobs[1].status),
        (Version(0), JobStatus::Completed)
    );
}
