//! Where a test's store is: in a SQLite file, or with the feature `postgres-tests` in a schema of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use plimsoll_contract::{Clock, Period, Timestamp};
use plimsoll_store::{PostgresUrl, Retention, SqlStore, StoreError};

pub(crate) struct Place {
    pub(crate) folder: tempfile::TempDir,
    /// With a client that has its schema on the path.
    server: Option<(PostgresUrl, std::sync::Mutex<postgres::Client>)>,
    ms: Arc<AtomicI64>,
}

impl Place {
    pub(crate) fn new() -> Self {
        Self::of(cfg!(feature = "postgres-tests"))
    }

    pub(crate) fn of(is_postgres: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let server = is_postgres.then(|| {
            let (url, schema) = (
                std::env::var("PLIMSOLL_ADMIN_URL").unwrap(),
                folder.path().file_name().unwrap().to_str().unwrap(),
            );
            let mut client = postgres::Client::connect(&url, postgres::NoTls).unwrap();
            client
                .batch_execute(&format!("SET search_path = \"{schema}\""))
                .unwrap();
            (
                PostgresUrl::new(&format!("{url}&schema={schema}"), None, |path| path.into())
                    .unwrap(),
                client.into(),
            )
        });
        Self {
            folder,
            server,
            ms: Arc::default(),
        }
    }

    /// It keeps the past for the usual time.
    pub(crate) fn try_open(&self, account: &str) -> Result<SqlStore, StoreError> {
        let ms = Arc::clone(&self.ms);
        self.open_on(
            account,
            Arc::new(move || Timestamp::from_millisecond(ms.load(Ordering::SeqCst)).unwrap()),
        )
    }

    pub(crate) fn open_on(
        &self,
        account: &str,
        clock: Arc<dyn Clock>,
    ) -> Result<SqlStore, StoreError> {
        match &self.server {
            Some((url, _)) => SqlStore::postgres(url, account, clock),
            None => SqlStore::sqlite(self.folder.path().join("state.db"), account, clock),
        }
    }

    /// It keeps only the last runs.
    pub(crate) fn open(&self, account: &str) -> SqlStore {
        let mut retention = Retention::default();
        retention.time = Period::default();
        self.try_open(account).unwrap().with_retention(retention)
    }

    /// Sets the clock of the processes alone.
    pub(crate) fn set_own_time(&self, ms: i64) {
        self.ms.store(ms, Ordering::SeqCst);
    }

    /// Sets the database's clock too.
    pub(crate) fn set_time(&self, seconds: i64) {
        self.set_own_time(seconds * 1000);
        self.either("", &format!("CREATE OR REPLACE FUNCTION lease_clock() RETURNS bigint LANGUAGE sql AS 'SELECT {seconds}000::bigint'"));
    }

    pub(crate) fn either(&self, sqlite: &str, postgres: &str) {
        match &self.server {
            Some((_, client)) => client.lock().unwrap().batch_execute(postgres).unwrap(),
            None => self.file().execute_batch(sqlite).unwrap(),
        }
    }

    pub(crate) fn count(&self, rows: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {rows}");
        match &self.server {
            Some((_, client)) => client.lock().unwrap().query_one(&sql, &[]).unwrap().get(0),
            None => self.file().query_row(&sql, [], |row| row.get(0)).unwrap(),
        }
    }

    /// Drops a store, and waits until the server has seen its connections close.
    pub(crate) fn kill(&self, store: SqlStore) {
        drop(store);
        while self.server.is_some()
            && self.count("jobs WHERE lease_until IS NOT NULL AND NOT is_gone(holder)") > 0
        {
            std::thread::yield_now();
        }
    }

    fn file(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("state.db")).unwrap()
    }
}
