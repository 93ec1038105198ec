//! The [`Planner`] keeps what a plan is made from up to date, and carries out those of its
//! decisions that need no worker.
//!
//! A plan is made from two kinds of state. One is in the store, whose *revision* grows with each
//! change, so that only the changed nodes need to be read again. The other is *observations*: the
//! digests that handlers give of the outside world, such as of a source's files.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use plimsoll_contract::{Digest, Job, JobId, JobSpec, Lineage, NodeState, Revision, Timestamp};
use plimsoll_graph::{Action, Dag, Decision, Pause, PendingPartition, PendingReason, State};
use plimsoll_handler::{Handler, ObserveContext, Resource};
use plimsoll_store::{CompletenessUpdate, Store, StoreError};

use super::{DepartedNode, Plan, departures};
use crate::error::on_store;
use crate::{Project, RunError};

/// Makes plans for one project, from a copy of the store's state.
pub(crate) struct Planner {
    pub(crate) project: Arc<Project>,
    store: Arc<dyn Store>,
    selection: Selection,
    /// The selected part of the project's graph, with the inputs from `lineage` added, and with the
    /// nodes that `departures` hold paused.
    pub(crate) dag: Arc<Dag>,
    pub(crate) state: State,
    /// The revision of the store that `state` reflects.
    revision: Revision,
    /// The datasets that each node's jobs have reported reading.
    lineage: BTreeMap<String, Lineage>,
    /// The nodes that have left the project file while the store still has their state.
    departures: Vec<DepartedNode>,
    /// For each node that has been observed, the last job that it had run by then. An observation
    /// holds until the node has another job.
    observed_after: HashMap<String, JobId>,
}

/// The nodes to plan for. All that they depend on is planned for too.
#[derive(Clone)]
pub(crate) enum Selection {
    All,
    Only(Vec<String>),
    /// These nodes, and all that are downstream of them.
    WithDownstream(Vec<String>),
}

/// # Following the project and the store
impl Planner {
    /// Creates a planner that knows no state until it is [refreshed](Self::refresh).
    pub(crate) fn new(project: Arc<Project>, store: Arc<dyn Store>, selection: Selection) -> Self {
        let lineage = BTreeMap::new();
        Self {
            dag: build_dag(&project, &lineage, &[], &selection),
            project,
            store,
            selection,
            state: State::default(),
            revision: Revision::default(),
            lineage,
            departures: Vec::new(),
            observed_after: HashMap::new(),
        }
    }

    /// Switches to another version of the project, and forgets all observations.
    pub(crate) fn set_project(&mut self, project: Arc<Project>) {
        self.project = project;
        self.departures = departures::find(&self.project, &self.state.nodes);
        self.rebuild_dag();
        self.observed_after.clear();
        self.state.observed.clear();
        self.state.observed_at.clear();
    }

    /// Reads what has changed in the store. Returns whether anything has.
    pub(crate) async fn refresh(&mut self) -> Result<bool, RunError> {
        let since = self.revision;
        let changes = on_store(&self.store, move |store| read_changes(store, since)).await?;
        if changes.has_gone_back {
            self.revision = Revision::default();
            self.state.nodes.clear();
            self.lineage.clear();
            self.set_project(Arc::clone(&self.project));
        } else if changes.nodes.is_empty() {
            return Ok(false);
        }

        let mut has_new_lineage = false;
        for (name, node) in changes.nodes {
            self.revision = self.revision.max(node.revision);
            has_new_lineage |= self.update_lineage(&name, &node);

            let last_job = node.last.as_ref().map(|job| &job.id);
            if self.observed_after.get(&name) != last_job {
                self.observed_after.remove(&name);
                self.state.observed.remove(&name);
            }
            self.state.nodes.insert(name, node);
        }

        let departures = departures::find(&self.project, &self.state.nodes);
        if has_new_lineage || departures != self.departures {
            self.departures = departures;
            self.rebuild_dag();
        }
        Ok(true)
    }

    /// Copies a node's stored lineage. Returns whether it has changed.
    fn update_lineage(&mut self, name: &str, node: &NodeState) -> bool {
        let stored = node.agenda.lineage.as_ref();
        if stored == self.lineage.get(name) {
            return false;
        }
        match stored {
            Some(lineage) => self.lineage.insert(name.into(), lineage.clone()),
            None => self.lineage.remove(name),
        };
        true
    }

    fn rebuild_dag(&mut self) {
        self.dag = build_dag(
            &self.project,
            &self.lineage,
            &self.departures,
            &self.selection,
        );
    }
}

/// # Observations
impl Planner {
    /// Returns a node's latest job, if that has ended.
    pub(crate) fn ended_job(&self, node: &str) -> Option<&Job> {
        let last_job = self.state.nodes.get(node)?.last.as_ref();
        last_job.filter(|job| !job.status.is_active())
    }

    /// Returns whether a node has been observed since its last job.
    pub(crate) fn is_observed(&self, node: &str) -> bool {
        self.observed_after.contains_key(node)
    }

    /// Records what a node observed after the job `after`, unless it has had another job since.
    /// Returns whether the digest differs from the one recorded before.
    ///
    /// Given `started_at`, an observation that finds nothing new makes the node complete through
    /// that time.
    pub(crate) fn record_observation(
        &mut self,
        node: &str,
        after: JobId,
        digest: Option<Digest>,
        started_at: Option<Timestamp>,
    ) -> bool {
        if self.ended_job(node).is_none_or(|job| job.id != after) {
            return false;
        }
        self.observed_after.insert(node.into(), after);
        if let Some(time) = started_at {
            self.state.observed_at.insert(node.into(), time);
        }

        let Some(digest) = digest else {
            return false;
        };
        let previous = self.state.observed.insert(node.into(), digest.clone());
        previous != Some(digest)
    }

    /// Counts a job that has just ended as its node's observation, since it saw the outside world.
    pub(crate) fn count_job_as_observation(&mut self, job: &Job) {
        self.state.observed.remove(&job.spec.node);
        self.observed_after.insert(job.spec.node.clone(), job.id);
    }

    /// Makes every node count as not yet observed.
    pub(crate) fn expire_observations(&mut self) {
        self.observed_after.clear();
    }
}

/// # Planning
impl Planner {
    /// Returns a decision for each node, in the graph's order.
    pub(crate) fn decide(&self, now: Timestamp) -> Vec<Decision> {
        plimsoll_graph::plan(&self.dag, &self.state, now)
    }

    pub(crate) async fn into_plan(self, now: Timestamp) -> Result<Plan, RunError> {
        Ok(Plan {
            decisions: self.decide(now),
            departed: self.departed().await?,
            dag: self.dag,
            state: self.state,
        })
    }

    /// Returns the nodes that have left the project with data or resources, apart from those whose
    /// state a new node is about to take over.
    pub(crate) async fn departed(&self) -> Result<Vec<DepartedNode>, RunError> {
        let mut departed = Vec::new();
        for departure in &self.departures {
            if departure.heir.is_some() {
                continue;
            }
            let mut departure = departure.clone();
            let node = departure.node.clone();
            departure.resources =
                on_store(&self.store, move |store| Resource::kept_by(store, &node)).await?;
            if departure.has_data || !departure.resources.is_empty() {
                departed.push(departure);
            }
        }
        Ok(departed)
    }

    /// Returns whether more completeness would release held rows or waiting partitions.
    pub(crate) fn awaits_completeness(&self, decisions: &[Decision]) -> bool {
        decisions.iter().any(|decision| {
            self.holds_rows_back(decision) || decision.partitions.iter().any(awaits_complete_input)
        })
    }

    fn holds_rows_back(&self, decision: &Decision) -> bool {
        decision
            .released_versions
            .iter()
            .any(|(dataset, &released)| {
                let input = self.state.nodes.get(dataset);
                input.is_some_and(|input| released < input.version)
            })
    }
}

/// # Carrying decisions out
impl Planner {
    /// Carries out a decision that needs no worker: to deploy rules, to queue a scan, or to
    /// withdraw a job. Returns whether it was such a decision, and so the plan is out of date.
    pub(crate) async fn prepare(&self, decision: &Decision) -> Result<bool, RunError> {
        match &decision.action {
            Action::Deploy(deployment) => {
                let node = decision.node.clone();
                let deployment = deployment.clone();
                on_store(&self.store, move |store| store.deploy(&node, &deployment)).await?;
            }
            &Action::Withdraw(job) => {
                let reason = decision.reason.clone();
                on_store(&self.store, move |store| store.withdraw(job, &reason)).await?;
            }
            Action::EnqueueScan => {
                let node = decision.node.clone();
                if let Some(target) = self.dag.node(&node).and_then(|node| node.scan_target()) {
                    on_store(&self.store, move |store| store.enqueue_scan(&node, &target)).await?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Queues a job. Returns `None` if the node has changed since the job was planned.
    ///
    /// A node that is surely a departed one under a new name takes over that one's state instead,
    /// and gets its job from a later plan.
    pub(crate) async fn enqueue(&self, spec: JobSpec) -> Result<Option<Job>, RunError> {
        let is_predecessor =
            |departure: &&DepartedNode| departure.heir.as_ref() == Some(&spec.node);
        if let Some(predecessor) = self.departures.iter().find(is_predecessor) {
            let old = predecessor.node.clone();
            on_store(&self.store, move |store| {
                try_rename(store, &old, &spec.node)
            })
            .await?;
            return Ok(None);
        }

        let state = self.state.nodes.get(&spec.node);
        let planned_revision = state.map(|node| node.revision).unwrap_or_default();
        on_store(&self.store, move |store| {
            store.enqueue(&spec, planned_revision)
        })
        .await
    }

    /// Stores the advances in completeness that no job has committed, so that a node which later
    /// falls behind keeps them.
    pub(crate) async fn store_completeness(&self, decisions: &[Decision]) -> Result<(), RunError> {
        let mut updates = Vec::new();
        for decision in decisions {
            let node = &decision.node;
            if let Some(stored) = self.state.nodes.get(node)
                && let Some(reached) = &decision.completeness
                && stored.last_success.is_some()
                && *reached != stored.agenda.completeness
                && reached.time().is_some()
            {
                updates.push(CompletenessUpdate::new(
                    node,
                    stored.revision,
                    reached.clone(),
                ));
            }
        }
        if updates.is_empty() {
            return Ok(());
        }
        on_store(&self.store, move |store| {
            store.advance_completeness(&updates)
        })
        .await
    }
}

/// Has a handler observe the outside world, and returns its digest.
///
/// If the handler fails or panics, this returns the empty digest, which no successful job has
/// observed. The node then falls due, and its job reports what is wrong.
pub(crate) async fn observe(handler: Arc<dyn Handler>, context: ObserveContext) -> Option<Digest> {
    match tokio::spawn(handler.observe(context)).await {
        Ok(Ok(digest)) => digest,
        Ok(Err(_)) | Err(_) => Some(Digest::default()),
    }
}

/// What has changed in the store since some revision.
struct StoreChanges {
    nodes: HashMap<String, NodeState>,
    /// Whether the store is at an earlier revision, because it was recovered to an earlier time or
    /// restored from a backup. `nodes` then has every node.
    has_gone_back: bool,
}

fn read_changes(store: &dyn Store, since: Revision) -> Result<StoreChanges, StoreError> {
    let order = store.revision()?.cmp(&since);
    let nodes = match order {
        Ordering::Equal => HashMap::new(),
        Ordering::Greater => store.nodes(since)?,
        Ordering::Less => store.nodes(Revision::default())?,
    };
    Ok(StoreChanges {
        nodes,
        has_gone_back: order == Ordering::Less,
    })
}

/// Renames a node, unless either name is in use. The next plan then tries again, or sees that
/// another process has done it.
fn try_rename(store: &dyn Store, old: &str, new: &str) -> Result<(), StoreError> {
    match store.rename_node(old, new) {
        Err(StoreError::InUse(..) | StoreError::NameInUse(_)) => Ok(()),
        result => result,
    }
}

/// Returns whether a partition waits for nothing but an input's completeness.
fn awaits_complete_input(partition: &PendingPartition) -> bool {
    partition.due_at.is_none()
        && matches!(
            partition.reason,
            PendingReason::InputIncomplete(_) | PendingReason::Provisional(_)
        )
}

fn build_dag(
    project: &Project,
    lineage: &BTreeMap<String, Lineage>,
    departures: &[DepartedNode],
    selection: &Selection,
) -> Arc<Dag> {
    let whole = pause_held_nodes(project.dag_with_lineage(lineage), departures);
    match selection {
        Selection::All => whole,
        Selection::Only(nodes) => Arc::new(whole.upstream_subgraph(nodes)),
        Selection::WithDownstream(nodes) => {
            Arc::new(whole.upstream_subgraph(&whole.downstream_names(nodes)))
        }
    }
}

/// Pauses the nodes that may not run until a departed node has been renamed or dropped.
fn pause_held_nodes(dag: Arc<Dag>, departures: &[DepartedNode]) -> Arc<Dag> {
    if departures
        .iter()
        .all(|departure| departure.held_nodes.is_empty())
    {
        return dag;
    }
    let mut nodes = dag.nodes().to_vec();
    for departure in departures {
        for index in departure
            .held_nodes
            .iter()
            .filter_map(|name| dag.index_of(name))
        {
            nodes[index]
                .paused
                .get_or_insert_with(|| (Pause::DepartedNode, departure.advice()));
        }
    }
    Arc::new(Dag::new(nodes))
}
