//! Checks the design's invariants, against an oracle that shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_contract::{Job, JobId, JobStatus, NodeState, Revision, Version};
use plimsoll_cursor::decode;
use plimsoll_store::SqlStore;

use crate::Result;
use crate::handlers::EventsRead;
use crate::world::{Rows, World};

/// The indexes of an order's cells.
const PERSON: usize = 0;
const NUMBER: usize = 1;

/// Looks at the store from outside, through connections that no fault reaches.
pub(crate) struct Inspector {
    world: Arc<World>,
    /// One for each account.
    pub(crate) stores: [SqlStore; 2],
    /// The people who should exist, by the pushes that were answered.
    pub(crate) people: BTreeSet<String>,
    /// The attempt and the status of each job when it was last seen.
    seen_jobs: BTreeMap<JobId, (u32, JobStatus)>,
    /// The accounts' revisions at the last audit.
    audited: [Revision; 2],
}

impl Inspector {
    pub(crate) fn new(world: &Arc<World>) -> Result<Self> {
        Ok(Self {
            world: Arc::clone(world),
            stores: [world.open_store(0)?, world.open_store(1)?],
            people: BTreeSet::new(),
            seen_jobs: BTreeMap::new(),
            audited: Default::default(),
        })
    }

    /// Fails if the store breaks any invariant.
    pub(crate) fn inspect(&mut self) -> Result<()> {
        for account in 0..self.stores.len() {
            let nodes = self.stores[account].nodes(Revision::default())?;
            self.check_rows_match_cursor(account, nodes.get("orders"))?;
            for node in nodes.values() {
                self.check_no_ended_job_commits(node)?;
            }
            if let Some(check) = nodes.get("quality") {
                check_verdicts(&self.stores[account], check)?;
            }
        }
        self.audit_if_changed()?;
        check_gate(&self.stores[0])
    }

    /// Call this when the clock goes back. That may revive a lapsed job which nobody has ended
    /// yet, and does no harm.
    pub(crate) fn forget_lapses(&mut self) {
        self.seen_jobs.clear();
    }

    /// A commit is whole, and accounts share nothing.
    fn check_rows_match_cursor(&self, account: usize, orders: Option<&NodeState>) -> Result<()> {
        let store = &self.stores[account];
        let version = orders.map(|node| node.version).unwrap_or_default();
        let found = rows(store, "orders", version)?;
        let expected = self
            .world
            .orders_after(account, events_read(store)?.unwrap_or(0));
        if found != expected {
            return Err(format!("orders has {found:?}, and its cursor says {expected:?}").into());
        }
        Ok(())
    }

    /// An attempt that was once seen as failed or canceled must never succeed.
    fn check_no_ended_job_commits(&mut self, node: &NodeState) -> Result<()> {
        for job in [&node.last, &node.scan_job, &node.last_success]
            .into_iter()
            .flatten()
        {
            let seen = self.seen_jobs.insert(job.id, (job.attempt, job.status));
            let had_ended = matches!(
                seen,
                Some((attempt, JobStatus::Failed | JobStatus::Canceled)) if attempt == job.attempt
            );
            if had_ended && job.status.is_success() {
                let id = job.id;
                return Err(format!("job {id} was committed, though its lease had lapsed").into());
            }
        }
        Ok(())
    }

    /// Runs the store's own audit, which covers both accounts.
    fn audit_if_changed(&mut self) -> Result<()> {
        let revisions = [self.stores[0].revision()?, self.stores[1].revision()?];
        if revisions == self.audited {
            return Ok(());
        }
        self.audited = revisions;
        let faults = self.stores[0].audit()?;
        if faults.is_empty() {
            Ok(())
        } else {
            Err(faults.join("; ").into())
        }
    }

    /// Whether every event and every push has come all the way through the project.
    pub(crate) fn has_finished(&self) -> Result<bool> {
        for (account, store) in self.stores.iter().enumerate() {
            let event_count = self.world.events()[account].len();
            if events_read(store)? != Some(event_count) {
                return Ok(false);
            }
        }

        let store = &self.stores[0];
        let people = rows(store, "people", store.node("people")?.version)?;
        Ok(people.keys().eq(&self.people)
            && store.node("quality")?.scans.completed().is_some()
            && has_read_latest(store, "quality", ["orders", "people"])?
            && has_read_latest(store, "clean", ["orders", "quality"])?)
    }
}

/// Incremental validation equals a full one, with no gap.
fn check_verdicts(store: &SqlStore, check: &NodeState) -> Result<()> {
    let Some(job) = &check.last_success else {
        return Ok(());
    };
    if check.scans.completed().is_none() {
        return Ok(());
    }

    let orders = input_rows(store, job, "orders")?;
    let people = input_rows(store, job, "people")?;
    let mut expected = keys_with_repeated_number(&orders);
    for (key, cells) in orders {
        if !people.contains_key(&cells[PERSON]) {
            expected.insert(key);
        }
    }
    let found: BTreeSet<String> = rows(store, "quality", check.version)?.into_keys().collect();
    if found != expected {
        let message = format!("quality fails {found:?}, and a fresh validation fails {expected:?}");
        return Err(message.into());
    }
    Ok(())
}

/// A gate fails closed: it passes exactly the rows that had no finding as they were read.
fn check_gate(store: &SqlStore) -> Result<()> {
    let clean = store.node("clean")?;
    let Some(job) = &clean.last_success else {
        return Ok(());
    };
    let mut expected = input_rows(store, job, "orders")?;
    // These fail whatever the verdicts say, which catches verdicts of another version.
    let duplicates = keys_with_repeated_number(&expected);
    let verdicts = input_rows(store, job, "quality")?;
    expected.retain(|key, _| !verdicts.contains_key(key));

    let found = rows(store, "clean", clean.version)?;
    if found != expected || found.keys().any(|key| duplicates.contains(key)) {
        return Err(format!("the gate let {found:?} through, and not {expected:?}").into());
    }
    Ok(())
}

fn keys_with_repeated_number(orders: &Rows) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for (key, cells) in orders {
        let with_same_number = orders
            .values()
            .filter(|other| other[NUMBER] == cells[NUMBER]);
        if with_same_number.count() > 1 {
            keys.insert(key.clone());
        }
    }
    keys
}

/// Whether a node's last success read the current version of these inputs.
fn has_read_latest(store: &SqlStore, node: &str, inputs: [&str; 2]) -> Result<bool> {
    let Some(job) = store.node(node)?.last_success else {
        return Ok(false);
    };
    for input in inputs {
        if job.spec.inputs.get(input) != Some(&store.node(input)?.version) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn events_read(store: &SqlStore) -> Result<Option<usize>> {
    let cursor: Option<EventsRead> = decode(store.cursor("orders")?)?;
    Ok(cursor.map(|EventsRead(count)| count))
}

/// Reads a dataset at the version that a job read.
fn input_rows(store: &SqlStore, job: &Job, dataset: &str) -> Result<Rows> {
    rows(store, dataset, job.spec.inputs[dataset])
}

fn rows(store: &SqlStore, dataset: &str, version: Version) -> Result<Rows> {
    let mut rows = Rows::new();
    for entity in store.scan(dataset, version, None, u32::MAX)? {
        let cells = entity.row.cells().flatten().map(String::from).collect();
        rows.insert(entity.key, cells);
    }
    Ok(rows)
}
