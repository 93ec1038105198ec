//! The design's invariants, against an oracle that shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_contract::{Job, JobId, JobStatus, Revision, Version};
use plimsoll_cursor::decode;
use plimsoll_store::SqlStore;

use crate::Result;
use crate::estate::{EventsRead, World};

type Rows = BTreeMap<String, Vec<String>>;

pub(crate) struct Inspector {
    world: Arc<World>,
    pub(crate) stores: [SqlStore; 2],
    /// Each job's attempt and status, as last seen.
    jobs: BTreeMap<JobId, (u32, JobStatus)>,
    /// The people whose pushes were answered.
    pub(crate) people: BTreeSet<String>,
    audited: [Revision; 2],
}

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(fault().into()) }
}

fn rows(store: &SqlStore, name: &str, version: Version) -> Result<Rows> {
    Ok(store
        .scan(name, version, None, u32::MAX)?
        .into_iter()
        .map(|own| {
            (
                own.key,
                own.row.cells().flatten().map(String::from).collect(),
            )
        })
        .collect())
}

impl Inspector {
    pub(crate) fn new(world: &Arc<World>) -> Result<Self> {
        Ok(Self {
            world: Arc::clone(world),
            stores: [world.store(0)?, world.store(1)?],
            jobs: BTreeMap::new(),
            people: BTreeSet::new(),
            audited: Default::default(),
        })
    }

    pub(crate) fn inspect(&mut self) -> Result<()> {
        for (account, store) in self.stores.iter().enumerate() {
            let nodes = store.nodes(Revision::default())?;
            // A commit is whole, and accounts share nothing.
            let EventsRead(read) = decode(store.cursor("orders")?)?.unwrap_or_default();
            let version = nodes
                .get("orders")
                .map(|node| node.version)
                .unwrap_or_default();
            let (found, expected) = (
                rows(store, "orders", version)?,
                Rows::from_iter(
                    self.world
                        .rows(account, read)
                        .into_iter()
                        .map(|(key, cells)| (key, cells.into())),
                ),
            );
            ensure(found == expected, || {
                format!("orders has {found:?}, and its cursor says {expected:?}")
            })?;
            for job in nodes.values().flat_map(|node| {
                node.last
                    .iter()
                    .chain(&node.scan_job)
                    .chain(&node.last_success)
            }) {
                let before = self.jobs.insert(job.id, (job.attempt, job.status));
                let is_revived = before.is_some_and(|(attempt, status)| {
                    attempt == job.attempt
                        && matches!(status, JobStatus::Failed | JobStatus::Canceled)
                }) && job.status.is_success();
                ensure(!is_revived, || {
                    format!("job {} was committed, though its lease had lapsed", job.id)
                })?;
            }
            if let Some((check, job)) = nodes
                .get("quality")
                .and_then(|own| Some((own, own.last_success.as_ref()?)))
                .filter(|(own, _)| own.history.completed().is_some())
            {
                // Incremental equals full, with no gap.
                let (found, expected) = (
                    BTreeSet::from_iter(rows(store, "quality", check.version)?.into_keys()),
                    failing(store, job)?,
                );
                ensure(found == expected, || {
                    format!("quality fails {found:?}, and a fresh validation fails {expected:?}")
                })?;
            }
        }
        let revisions = [self.stores[0].revision()?, self.stores[1].revision()?];
        if std::mem::replace(&mut self.audited, revisions) != revisions {
            let faults = self.stores[0].audit()?;
            ensure(faults.is_empty(), || faults.join("; "))?;
        }
        self.gate()
    }

    /// A clock that goes back may revive a lapsed job that nobody has ended yet, which does no harm.
    pub(crate) fn forget_lapses(&mut self) {
        self.jobs.clear();
    }

    /// A gate fails closed: what has passed it was judged as it was read, and nothing else was kept back.
    fn gate(&self) -> Result<()> {
        let (store, clean) = (&self.stores[0], self.stores[0].node("clean")?);
        let Some(job) = clean.last_success else {
            return Ok(());
        };
        let (mut expected, found) = (
            rows(store, "orders", job.spec.inputs["orders"])?,
            rows(store, "clean", clean.version)?,
        );
        let (verdicts, twins) = (
            rows(store, "quality", job.spec.inputs["quality"])?,
            twins(&expected),
        );
        expected.retain(|key, _| !verdicts.contains_key(key));
        ensure(
            found == expected && !found.keys().any(|key| twins.contains(key)),
            || format!("the gate let {found:?} through, and not {expected:?}"),
        )
    }

    /// Whether every event and every push has come all the way.
    pub(crate) fn has_finished(&self) -> Result<bool> {
        let (store, lengths) = (
            &self.stores[0],
            self.world.events().each_ref().map(Vec::len),
        );
        let [orders, people, quality, clean] =
            ["orders", "people", "quality", "clean"].map(|name| store.node(name));
        let (orders, people, quality, clean) = (orders?, people?, quality?, clean?);
        let has_read = |job: &Option<Job>, inputs: [(&str, Version); 2]| {
            job.as_ref().is_some_and(|job| {
                inputs
                    .iter()
                    .all(|(name, version)| job.spec.inputs.get(*name) == Some(version))
            })
        };
        let mut has_read_every_event = true;
        for (store, length) in self.stores.iter().zip(lengths) {
            let cursor: Option<EventsRead> = decode(store.cursor("orders")?)?;
            has_read_every_event &= cursor.is_some_and(|read| read.0 == length);
        }
        Ok(has_read_every_event
            && BTreeSet::from_iter(rows(store, "people", people.version)?.into_keys())
                == self.people
            && quality.history.completed().is_some()
            && has_read(
                &quality.last_success,
                [("orders", orders.version), ("people", people.version)],
            )
            && has_read(
                &clean.last_success,
                [("orders", orders.version), ("quality", quality.version)],
            ))
    }
}

fn twins(orders: &Rows) -> BTreeSet<String> {
    orders
        .iter()
        .filter(|(key, cells)| {
            orders
                .iter()
                .any(|(other, theirs)| other != *key && theirs[1] == cells[1])
        })
        .map(|(key, _)| key.clone())
        .collect()
}

fn failing(store: &SqlStore, job: &Job) -> Result<BTreeSet<String>> {
    let (orders, people) = (
        rows(store, "orders", job.spec.inputs["orders"])?,
        rows(store, "people", job.spec.inputs["people"])?,
    );
    Ok(twins(&orders)
        .into_iter()
        .chain(
            orders
                .into_iter()
                .filter(|(_, cells)| !people.contains_key(&cells[0]))
                .map(|(key, _)| key),
        )
        .collect())
}
