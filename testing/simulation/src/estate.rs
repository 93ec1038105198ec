//! What is simulated: two accounts in one store, and the world outside them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_contract::{Clock, Column, ColumnType, JobError, Outcome, Row, Schema, Timestamp};
use plimsoll_cursor::{Cursor, decode, encode};
use plimsoll_runtime::{
    Description, Handler, JobContext, LiveProject, Product, Registry, Table, async_trait,
};
use plimsoll_store::{Retention, SqlStore};
use serde::{Deserialize, Serialize};

use crate::Result;

pub(crate) const ACCOUNTS: [&str; 2] = ["first", "second"];
/// The second account has only the first of these, under the same name.
const NODES: [&str; 4] = [
    "orders: { feed: {}, trigger: { every: 2 minutes } }",
    "people: { source: { push: true, key: id, columns: { id: text } } }",
    "quality: { check: { dataset: orders, partitions: 1, checks: [{ column: person, references: people }, unique: number] } }",
    "clean: { copy: {}, inputs: { orders: { gate: { check: quality, on_failure: quarantine } } } }",
];

/// A fault in the product that the simulation must catch. Each is planted from outside, with SQL.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Defect {
    /// The store takes a commit from a holder whose lease has lapsed
    NoFence,
    /// A source's cursor is committed before its output
    CursorApart,
}

/// A key, with a person and a number unless it is deleted.
pub(crate) type Event = (String, Option<[String; 2]>);

pub(crate) struct World {
    pub(crate) folder: tempfile::TempDir,
    pub(crate) defect: Option<Defect>,
    pub(crate) seconds: AtomicI64,
    pub(crate) is_disk_full: AtomicBool,
    pub(crate) is_source_down: AtomicBool,
    /// By account, all that has happened at its source.
    events: Mutex<[Vec<Event>; 2]>,
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        Timestamp::constant(self.seconds.load(Ordering::SeqCst), 0)
    }
}

impl World {
    pub(crate) fn new(defect: Option<Defect>) -> Result<Arc<Self>> {
        // Nothing here outlives the machine, so nothing need wait for a disk.
        let (folder, (is_disk_full, is_source_down, events)) = (
            tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?,
            Default::default(),
        );
        Ok(Arc::new(Self {
            folder,
            defect,
            seconds: 1_800_000_000.into(),
            is_disk_full,
            is_source_down,
            events,
        }))
    }

    pub(crate) fn events(&self) -> MutexGuard<'_, [Vec<Event>; 2]> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An account's rows after so many events.
    pub(crate) fn rows(&self, account: usize, events: usize) -> BTreeMap<String, [String; 2]> {
        let latest = BTreeMap::from_iter(self.events()[account].iter().take(events).cloned());
        latest
            .into_iter()
            .filter_map(|(key, cells)| Some((key, cells?)))
            .collect()
    }

    pub(crate) fn project(self: &Arc<Self>, account: usize) -> Result<Arc<LiveProject>> {
        let (mut registry, world, file) = (
            Registry::new(),
            Arc::clone(self),
            self.folder.path().join(format!("{account}.yaml")),
        );
        plimsoll_connectors::register(&mut registry);
        plimsoll_quality::register(&mut registry);
        registry
            .register("feed", move |_| Ok(Feed(Arc::clone(&world), account)))
            .register("copy", |_| Ok(Copy));
        std::fs::write(
            &file,
            format!(
                "name: {}\nnodes:\n  {}",
                ACCOUNTS[account],
                NODES[..if account == 0 { NODES.len() } else { 1 }].join("\n  ")
            ),
        )?;
        Ok(Arc::new(LiveProject::load(file, registry)?))
    }

    /// It keeps few versions, so that pruning is always at work.
    pub(crate) fn store(self: &Arc<Self>, account: usize) -> Result<SqlStore> {
        let mut retention = Retention::default();
        retention.runs = std::num::NonZeroU16::MIN.saturating_add(1);
        Ok(SqlStore::sqlite(
            self.folder.path().join("state.db"),
            ACCOUNTS[account],
            Arc::clone(self) as _,
        )?
        .with_retention(retention))
    }

    pub(crate) fn plant(&self, defect: Defect, sql: &str) -> rusqlite::Result<()> {
        if self.defect == Some(defect) {
            rusqlite::Connection::open(self.folder.path().join("state.db"))?.execute_batch(sql)
        } else {
            Ok(())
        }
    }
}

fn outcome() -> Outcome {
    let mut outcome = Outcome::default();
    outcome.schema = Some(Schema::new(
        None,
        ["person", "number"]
            .map(|name| Column::new(name, Some(ColumnType::Text)))
            .into(),
    ));
    outcome
}

/// The cursor of the simulated source: how many events it has read.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct EventsRead(pub(crate) usize);

impl Cursor for EventsRead {
    const KIND: &str = "events_read";
}

/// A source that reads each event once, so one that its cursor skips is lost for good.
struct Feed(Arc<World>, usize);

#[async_trait]
impl Handler for Feed {
    fn describe(&self) -> Description {
        Description::new()
            .as_source()
            .makes(Product::Table(Table::default()))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> std::result::Result<Outcome, JobError> {
        job.blocking(move |job| {
            let events = self.0.events()[self.1].clone();
            let EventsRead(read) = decode(job.cursor()?)?.unwrap_or_default();
            let cursor = encode(&EventsRead(events.len()))?;
            let sql = format!(
                "UPDATE nodes SET cursor = '{cursor}' WHERE name = 'orders' AND account = '{}'",
                ACCOUNTS[self.1]
            );
            self.0
                .plant(Defect::CursorApart, &sql)
                .map_err(JobError::permanent)?;
            for batch in events[read..].chunks(3) {
                job.write(|output| {
                    batch.iter().try_for_each(|(key, cells)| {
                        output.put(
                            key.clone(),
                            cells.as_ref().map(|own| {
                                Row::from_iter(own.iter().map(|cell| Some(cell.as_str())))
                            }),
                        )
                    })
                })?;
                if self.0.is_source_down.load(Ordering::SeqCst) {
                    return Err(JobError::temporary("the source broke off"));
                }
            }
            let mut outcome = outcome();
            outcome.cursor = Some(cursor);
            Ok(outcome)
        })
        .await
    }
}

/// Keeps what its gate lets through.
struct Copy;

#[async_trait]
impl Handler for Copy {
    fn describe(&self) -> Description {
        Description::new()
            .reads("orders")
            .makes(Product::Table(Table::default()))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> std::result::Result<Outcome, JobError> {
        job.blocking(|job| {
            let rows = job
                .input("orders")?
                .pages()
                .collect::<std::result::Result<Vec<_>, _>>()?
                .concat();
            job.write(|output| {
                output.retain(|key| rows.iter().any(|own| own.key == key))?;
                rows.into_iter()
                    .try_for_each(|own| output.put(own.key, Some(own.row)))
            })?;
            Ok(outcome())
        })
        .await
    }
}
