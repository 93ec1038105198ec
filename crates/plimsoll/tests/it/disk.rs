//! The real store, with a say before each call.

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll::contract::*;
use plimsoll::store::*;

mockall::mock! {
    Disk {}
    impl Store for Disk {
        fn nodes(&self) -> Result<HashMap<String, NodeRecord>, StoreError>;
        fn node(&self, name: &str) -> Result<NodeRecord, StoreError>;
        fn start(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>, StoreError>;
        fn renew(&self, job: JobId) -> Result<(), StoreError>;
        fn write(&self, job: JobId, changes: &[Change]) -> Result<(), StoreError>;
        fn append(&self, job: JobId, records: &[Record]) -> Result<(), StoreError>;
        fn note_reads(&self, job: JobId, reads: &[(Fact, String)]) -> Result<(), StoreError>;
        fn readers(&self, node: &str, facts: &[Fact]) -> Result<Vec<String>, StoreError>;
        fn commit(&self, job: JobId, outcome: Outcome) -> Result<Job, StoreError>;
        fn fail(&self, job: JobId, error: JobError) -> Result<Job, StoreError>;
        fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError>;
        fn enqueue_scan(&self, node: &str, version: &str, logic: &Digest) -> Result<Admission, StoreError>;
        fn scans(&self) -> Result<Vec<(String, Scan)>, StoreError>;
        fn set_up_sync(&self, job: JobId, payload: &SyncPayload) -> Result<(), StoreError>;
        fn stage(&self, job: JobId, rows: &[(String, Row)], checkpoint: &serde_json::Value) -> Result<(), StoreError>;
        fn staged(&self, job: JobId, after: Option<String>, limit: u32) -> Result<Vec<(String, Row)>, StoreError>;
        fn take_lock(&self, job: JobId) -> Result<Option<Job>, StoreError>;
        fn deploy(&self, node: &str, deployment: &Deployment) -> Result<(), StoreError>;
        fn dataset(&self, name: &str, version: Version) -> Result<Dataset, StoreError>;
        fn scan(&self, name: &str, version: Version, after: Option<String>, limit: u32) -> Result<Vec<Entity>, StoreError>;
        fn skip(&self, name: &str, version: Version, after: Option<String>, count: u32) -> Result<Option<String>, StoreError>;
        fn get(&self, name: &str, version: Version, keys: &[String]) -> Result<Vec<Option<Row>>, StoreError>;
        fn index(&self, name: &str, version: Version, column: usize) -> Result<bool, StoreError>;
        fn find(&self, name: &str, version: Version, column: usize, values: &[String], limit: usize) -> Result<Vec<Vec<Entity>>, StoreError>;
        fn changes(&self, name: &str, version: Version, after: Position, limit: u32) -> Result<Vec<(Position, Change)>, StoreError>;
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
        expect_nodes nodes() expect_node node(a) expect_start start(a, b) expect_renew renew(a)
        expect_write write(a, b) expect_append append(a, b) expect_note_reads note_reads(a, b)
        expect_readers readers(a, b) expect_commit commit(a, b) expect_fail fail(a, b)
        expect_cursor cursor(a) expect_enqueue_scan enqueue_scan(a, b, c) expect_scans scans()
        expect_set_up_sync set_up_sync(a, b) expect_stage stage(a, b, c) expect_staged staged(a, b, c)
        expect_take_lock take_lock(a) expect_deploy deploy(a, b) expect_dataset dataset(a, b)
        expect_scan scan(a, b, c, d) expect_skip skip(a, b, c, d) expect_get get(a, b, c)
        expect_index index(a, b, c) expect_find find(a, b, c, d, e) expect_changes changes(a, b, c, d)
        expect_records records(a)
    }
    Arc::new(mock)
}
