//! The real store, with a say before each call.

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll::contract::*;
use plimsoll::store::*;

mockall::mock! {
    Disk {}
    impl Store for Disk {
        fn revision(&self) -> Result<Revision, StoreError>;
        fn nodes(&self, since: Revision) -> Result<HashMap<String, NodeState>, StoreError>;
        fn node(&self, name: &str) -> Result<NodeState, StoreError>;
        fn control(&self, node: &str, control: &Control) -> Result<NodeState, StoreError>;
        fn rename_node(&self, old: &str, new: &str) -> Result<(), StoreError>;
        fn drop_node(&self, name: &str, retractions: &[Record]) -> Result<(), StoreError>;
        fn enqueue(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>, StoreError>;
        fn claim(&self, claim: Claim) -> Result<Option<Job>, StoreError>;
        fn begin(&self, lease: Lease) -> Result<Job, StoreError>;
        fn renew(&self, lease: Lease) -> Result<(), StoreError>;
        fn retry(&self, lease: Lease, error: JobError, not_before: Timestamp) -> Result<Job, StoreError>;
        fn cancel(&self, job: JobId) -> Result<Option<Job>, StoreError>;
        fn withdraw(&self, job: JobId, reason: &str) -> Result<(), StoreError>;
        fn reap(&self) -> Result<Vec<Job>, StoreError>;
        fn job(&self, job: JobId) -> Result<Option<Job>, StoreError>;
        fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>, StoreError>;
        fn log(&self, job: JobId, lines: &[String]) -> Result<(), StoreError>;
        fn note_progress(&self, lease: Lease, done: u64, total: u64) -> Result<(), StoreError>;
        fn documents(&self, shelf: &str, from: &str, limit: u32) -> Result<Vec<(String, serde_json::Value)>, StoreError>;
        fn edit(&self, edits: &[Edit]) -> Result<bool, StoreError>;
        fn push(&self, node: &str, push: &Push, edits: &[Edit]) -> Result<bool, StoreError>;
        fn pushed(&self, node: &str, after: u64) -> Result<Option<(u64, Timestamp, Push)>, StoreError>;
        fn logs(&self, job: JobId) -> Result<Vec<LogLine>, StoreError>;
        fn note_stream(&self, lease: Lease, stream: &str, health: Option<StreamHealth>) -> Result<(), StoreError>;
        fn write(&self, lease: Lease, changes: &[Change]) -> Result<(), StoreError>;
        fn append(&self, lease: Lease, records: &[Record]) -> Result<(), StoreError>;
        fn note_reads(&self, lease: Lease, reads: &[(DependencyKey, String)]) -> Result<(), StoreError>;
        fn readers(&self, node: &str, facts: &[DependencyKey]) -> Result<Vec<(DependencyKey, String)>, StoreError>;
        fn commit(&self, lease: Lease, outcome: Outcome) -> Result<Job, StoreError>;
        fn fail(&self, lease: Lease, error: JobError) -> Result<Job, StoreError>;
        fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError>;
        fn enqueue_scan(&self, node: &str, target: &ScanTarget) -> Result<Admission, StoreError>;
        fn scans(&self) -> Result<Vec<(String, Scan)>, StoreError>;
        fn set_up_sync(&self, lease: Lease, payload: &SyncPayload) -> Result<(), StoreError>;
        fn stage(&self, lease: Lease, rows: &[(String, Row)], checkpoint: &serde_json::Value) -> Result<(), StoreError>;
        fn staged(&self, lease: Lease, after: Option<String>, limit: u32) -> Result<Vec<(String, Row)>, StoreError>;
        fn take_lock(&self, lease: Lease) -> Result<Option<Job>, StoreError>;
        fn deploy(&self, node: &str, deployment: &Deployment) -> Result<(), StoreError>;
        fn dataset(&self, name: &str, version: Version) -> Result<Dataset, StoreError>;
        fn scan(&self, name: &str, version: Version, after: Option<String>, limit: u32) -> Result<Vec<Entity>, StoreError>;
        fn skip(&self, name: &str, version: Version, after: Option<String>, count: u32) -> Result<Option<String>, StoreError>;
        fn get(&self, name: &str, version: Version, keys: &[String]) -> Result<Vec<Option<Row>>, StoreError>;
        fn index(&self, name: &str, version: Version, column: usize) -> Result<bool, StoreError>;
        fn find(&self, name: &str, version: Version, column: usize, values: &[String], limit: usize) -> Result<Vec<Vec<Entity>>, StoreError>;
        fn changes(&self, name: &str, version: Version, after: Position, limit: u32) -> Result<Vec<(Position, Change)>, StoreError>;
        fn advance(&self, nodes: &[(String, Revision, Completeness)]) -> Result<(), StoreError>;
        fn pending(&self, lease: Lease, after: Position, limit: u32) -> Result<Vec<(Position, Change)>, StoreError>;
        fn assign(&self, lease: Lease, keys: &[(String, Option<Window>)]) -> Result<(), StoreError>;
        fn partitions(&self, name: &str, range: Window) -> Result<Vec<Window>, StoreError>;
        fn scan_partition(&self, name: &str, version: Version, partition: Window, after: Option<String>, limit: u32) -> Result<Vec<Entity>, StoreError>;
        fn locate(&self, name: &str, version: Version, keys: &[String]) -> Result<Vec<Option<Location>>, StoreError>;
        fn put_records(&self, records: &[Record]) -> Result<(), StoreError>;
        fn stream(&self, name: &str, since: Timestamp) -> Result<Stream, StoreError>;
        fn records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>, StoreError>;
    }
}

/// `before` gets the method's name. If it returns false the call fails. While it blocks, so do other
/// calls of that method.
pub(crate) fn watched(
    real: Arc<dyn Store>,
    before: impl Fn(&str) -> bool + Send + Sync + 'static,
) -> Arc<dyn Store> {
    let (mut mock, before) = (MockDisk::new(), Arc::new(before));
    macro_rules! pass {
        ($($expect:ident $method:ident($($argument:ident),*))*) => {$(
            let (store, may_go) = (Arc::clone(&real), Arc::clone(&before));
            mock.$expect().returning(move |$($argument),*| {
                if may_go(stringify!($method)) { store.$method($($argument),*) } else { Err(StoreError::Database("injected".into())) }
            });
        )*};
    }
    pass! {
        expect_revision revision() expect_nodes nodes(a) expect_node node(a) expect_control control(a, b)
        expect_enqueue enqueue(a, b) expect_claim claim(a) expect_begin begin(a) expect_renew renew(a)
        expect_retry retry(a, b, c) expect_cancel cancel(a) expect_withdraw withdraw(a, b)
        expect_reap reap() expect_job job(a) expect_jobs jobs(a) expect_log log(a, b) expect_logs logs(a)
        expect_note_stream note_stream(a, b, c) expect_write write(a, b) expect_append append(a, b)
        expect_note_reads note_reads(a, b) expect_readers readers(a, b) expect_commit commit(a, b)
        expect_fail fail(a, b) expect_cursor cursor(a) expect_enqueue_scan enqueue_scan(a, b)
        expect_scans scans() expect_set_up_sync set_up_sync(a, b) expect_stage stage(a, b, c)
        expect_staged staged(a, b, c) expect_take_lock take_lock(a) expect_deploy deploy(a, b)
        expect_dataset dataset(a, b) expect_scan scan(a, b, c, d) expect_skip skip(a, b, c, d)
        expect_get get(a, b, c) expect_index index(a, b, c) expect_find find(a, b, c, d, e)
        expect_changes changes(a, b, c, d) expect_advance advance(a) expect_pending pending(a, b, c)
        expect_assign assign(a, b) expect_partitions partitions(a, b)
        expect_scan_partition scan_partition(a, b, c, d, e) expect_locate locate(a, b, c)
        expect_put_records put_records(a) expect_stream stream(a, b) expect_records records(a)
        expect_note_progress note_progress(a, b, c) expect_documents documents(a, b, c) expect_edit edit(a)
        expect_push push(a, b, c) expect_pushed pushed(a, b)
        expect_rename_node rename_node(a, b) expect_drop_node drop_node(a, b)
    }
    Arc::new(mock)
}
