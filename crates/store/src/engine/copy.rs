//! Copies a whole store, as of one moment, into another of either kind.

mod aftermath;

use aftermath::Aftermath;
use plimsoll_contract::{JobError, JobId};

use super::{Access, Cells, Fault, Result, SqlStore, Transaction, Value, values};
use crate::StoreError;

/// Each column is an integer, unless its name ends with its kind. Indexes are left out, and built again when they are needed.
const TABLES: [(&str, &str); 18] = [
    (
        "nodes",
        "id account:text name:text revision version oldest cursor:text last_job last_success scan_job sync:text deployed:text agenda:text",
    ),
    ("versions", "node version job as_of len schema:text"),
    ("entities", "id node version key:key row:blob part"),
    ("partitions", "id node starts ends len since build:text"),
    (
        "watches",
        "node part job dataset input:text starts ends since changed version",
    ),
    (
        "jobs",
        "id node status:text queue:text not_before ended_at changed growth record:text",
    ),
    ("logs", "job line at text:text"),
    ("pins", "job dataset version"),
    ("reads", "node fact reader:key job"),
    ("rereads", "node reader:key job"),
    ("scans", "id node job running:bool waiting:bool record:text"),
    ("staged", "scan key:key row:blob"),
    ("batches", "id node job at compacted:bool"),
    (
        "records",
        "id node job subject:key stream:key space:key external_id:key container:key closes:bool owns_id:bool properties:text",
    ),
    ("streams", "account:text stream:key container:key"),
    ("pushes", "node place at complete body:blob"),
    (
        "documents",
        "account:text shelf:text key:key value:text expires",
    ),
    ("indexes", ""),
];
const BATCH_ROWS: usize = 10_000;
const BATCH_BYTES: usize = 16 << 20;

/// What [`SqlStore::import`] does if the store already holds something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyMode {
    /// The copy fails with [`StoreError::NotEmpty`].
    IntoEmpty,
    /// The copy replaces what the store holds.
    Replace,
}

impl SqlStore {
    /// Makes this store a copy of another.
    #[deprecated(note = "use `import` with a `CopyMode`")]
    pub fn copy_from(&self, source: &Self, replaces: bool) -> Result<u64, StoreError> {
        let mode = if replaces {
            CopyMode::Replace
        } else {
            CopyMode::IntoEmpty
        };
        self.import(source, mode)
    }

    /// Whether no account has anything in it.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn is_empty(&self) -> Result<bool, StoreError> {
        self.read(|own| own.is_empty())
    }

    /// Makes this store, with all its accounts, a copy of another, in one transaction. Both may be in use meanwhile.
    /// The jobs that were active in either can commit nothing here, and are planned again. Returns how many entities it has copied.
    ///
    /// An account that this store already has keeps its own tokens, and its destinations remember what they have sent.
    ///
    /// # Errors
    /// If either fails, or this one has been used and may not be replaced. It is then as it was.
    pub fn import(&self, source: &Self, mode: CopyMode) -> Result<u64, StoreError> {
        self.transact(Access::Everything, true, |target| {
            let before = target.all::<(String, String, i64)>("SELECT account, name, revision FROM nodes", values![])?;
            if mode == CopyMode::IntoEmpty && !target.is_empty()? {
                return Err(StoreError::NotEmpty(self.label.clone()).into());
            }
            let aftermath = Aftermath::read(target)?;
            target.execute("DELETE FROM postings", values![])?;
            let copy = |source: &Transaction<'_>| TABLES.into_iter().try_fold(0, |entities, (table, columns)| {
                let count = target.copy_table(source, table, columns)?;
                Ok(if table == "entities" { count } else { entities })
            });
            let entities = source.read(copy)?;
            aftermath.write(target)?;
            // A running process reads only the nodes that have changed since it last looked.
            for (account, name, _) in &before {
                Transaction { account, ..*target }.node_named(name)?;
            }
            target.execute("UPDATE nodes SET revision = revision + ?", values![before.iter().map(|own| own.2 + 1).max().unwrap_or(0)])?;
            for (account, id) in target.all::<(String, _)>("SELECT account, jobs.id FROM jobs CROSS JOIN nodes ON nodes.id = node WHERE ended_at IS NULL", values![])? {
                let own = Transaction { account: &account, ..*target };
                own.fail(own.job(JobId(id))?, JobError::interrupted("interrupted: the store was copied while it was active"))?;
            }
            Ok(entities)
        })
    }
}

impl Transaction<'_> {
    fn is_empty(&self) -> Result<bool> {
        self.one(
            "SELECT NOT EXISTS (SELECT 1 FROM nodes) AND NOT EXISTS (SELECT 1 FROM documents)",
            values![],
        )
    }

    fn copy_table(&self, source: &Transaction<'_>, table: &str, columns: &str) -> Result<u64> {
        // It runs within the source's transaction, which would otherwise get the blame.
        let here = |fault: Fault| Fault::from(fault.in_store(&self.store.label));
        self.execute(&format!("DELETE FROM {table}"), values![])
            .map_err(here)?;
        let (names, kinds): (Vec<_>, Vec<_>) = columns
            .split_whitespace()
            .map(|own| own.split_once(':').unwrap_or((own, "")))
            .unzip();
        let (list, mut rows, mut bytes, mut count) = (names.join(", "), Vec::new(), 0, 0);
        let flush = |rows: &mut Vec<Vec<Value<'static>>>| {
            self.db
                .insert(&format!("{table} ({list})"), "", &mut rows.drain(..))
                .map_err(here)
        };
        let mut take = |cells: Vec<crate::db::Cell>| {
            bytes += cells
                .iter()
                .map(|cell| {
                    if let crate::db::Cell::Bytes(own) = cell {
                        own.len()
                    } else {
                        0
                    }
                })
                .sum::<usize>();
            let mut cells = Cells(cells.into_iter());
            let value = |kind: &&str| {
                Ok(match *kind {
                    "text" => cells.take::<Option<String>>()?.into(),
                    "key" => Value::Key(cells.take::<String>()?.into()),
                    "blob" => Value::Blob(cells.take::<Option<Vec<u8>>>()?.map(Into::into)),
                    "bool" => Value::Bool(cells.take()?),
                    _ => Value::Int(cells.take()?),
                })
            };
            rows.push(kinds.iter().map(value).collect::<Result<_, Fault>>()?);
            count += 1;
            if rows.len() < BATCH_ROWS && bytes < BATCH_BYTES {
                return Ok(());
            }
            bytes = 0;
            flush(&mut rows)
        };
        if !names.is_empty() {
            source
                .db
                .each(&format!("SELECT {list} FROM {table}"), &mut take)?;
            flush(&mut rows)?;
        }
        if names.first() == Some(&"id") {
            self.db.skip_ids(table).map_err(here)?;
        }
        Ok(count)
    }
}
