//! Faults injected at the store, the launcher and a handler.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use plimsoll_contract::{Job, JobError, JobStatus, Outcome, Row, Version};
use plimsoll_handler::{Description, Handler, JobContext, async_trait};
use plimsoll_harness::{ALL_ORDERS, GOOD_ORDERS, Opened, block_on, shop};
use plimsoll_runtime::{Launcher, Project, Runner};

mockall::mock! {
    Cluster {}
    #[async_trait]
    impl Launcher for Cluster {
        async fn launch(&self, job: Job) -> Result<(), JobError>;
    }
}

#[test]
fn whichever_call_to_the_store_fails_no_bad_row_goes_out_and_the_next_run_finishes() {
    const BEFORE: &str = "id,customer,total\no1,c1,1\n";
    // With `sh:not`, a lookup that fails in silence would look like a pass.
    const RULES: &str = "[] sh:targetClass :Order ;
        sh:not [ sh:path (:customer [ sh:inversePath :customer ] :total) ;
                 sh:hasValue '2'^^xsd:decimal ] .";
    for (work, earlier_rules) in [("sync", RULES), ("scan", "[] sh:targetClass :Order .")] {
        for failing_call in 0.. {
            let shop = shop("quarantine");
            shop.rules(earlier_rules).write("orders.csv", BEFORE).run();
            shop.rules(RULES)
                .write("orders.csv", ALL_ORDERS)
                .write("customers.csv", "id\nc1\nc3\n");
            let calls = Arc::new(AtomicUsize::new(0));
            let count = Arc::clone(&calls);
            let outcome =
                shop.run_watched(move |_| count.fetch_add(1, Ordering::SeqCst) != failing_call);

            let exported = shop.read("out.csv");
            let is_green = outcome.is_ok_and(|report| report.unsettled.is_empty());
            assert!(
                exported == GOOD_ORDERS || exported == BEFORE && !is_green,
                "{work}, call {failing_call}: {exported}"
            );
            assert!(
                shop.report().unsettled.is_empty(),
                "{work}, call {failing_call}"
            );
            assert_eq!(shop.read("out.csv"), GOOD_ORDERS);
            if calls.load(Ordering::SeqCst) <= failing_call {
                assert!(is_green && failing_call > 20);
                break;
            }
        }
    }
}

#[test]
fn a_launcher_that_commits_nothing_fails_the_job() {
    let mut launcher = MockCluster::new();
    launcher.expect_launch().times(2).returning(|job| {
        assert_eq!(
            serde_json::from_str::<Job>(&serde_json::to_string(&job).unwrap()).unwrap(),
            job
        );
        if job.spec.node == "orders" {
            Ok(())
        } else {
            Err(JobError::temporary("no worker"))
        }
    });
    let shop = shop("warn");
    let report = block_on(shop.runner().with_launcher(Arc::new(launcher)).run()).unwrap();
    let errors: Vec<_> = report
        .jobs
        .iter()
        .map(|job| job.error.as_ref().unwrap().to_string())
        .collect();
    assert_eq!(
        errors,
        [
            "no worker",
            "the launcher returned without committing the job"
        ]
    );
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
            job.blocking(|job| job.write(|output| output.put("a".into(), Some(Row::default()))))
                .await?;
            panic!("dropped it")
        }
    }
    let shop = shop("warn");
    let Opened { store, clock, .. } = shop.open();
    shop.nodes("mine: { clumsy: {} }\norders: { source: { file: orders.csv, key: id } }");
    let project = Project::load(
        shop.path(""),
        plimsoll_harness::registry().register("clumsy", |_| Ok(Clumsy)),
    )
    .unwrap();
    let report = block_on(Runner::new(Arc::new(project), Arc::clone(&store), clock).run()).unwrap();
    assert!(
        report.jobs[0]
            .error
            .as_ref()
            .unwrap()
            .to_string()
            .contains("dropped it")
    );
    assert_eq!(
        (store.node("mine").unwrap().version, report.jobs[1].status),
        (Version(0), JobStatus::Completed)
    );
}
