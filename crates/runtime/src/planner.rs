//! Keeps what a plan is made from up to date, and carries out those of its decisions that need no worker.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use plimsoll_contract::{Digest, Job, JobId, JobSpec, Lineage, Revision, Timestamp, Version};
use plimsoll_graph::{Action, Dag, Decision, Need, Pause, Pending, State, plan};
use plimsoll_handler::{Handler, Look, Resource};
use plimsoll_store::{CompletenessUpdate, Store, StoreError};
use tokio::task::{JoinError, spawn_blocking};

use crate::{Departure, Project, departures};

/// Why a run could not go on. A job that fails is not one of these: see [`RunReport`](crate::RunReport).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The node was due again after each of many jobs.
    #[error(
        "{0} keeps falling due; is another process running a different project file on this store?"
    )]
    Unsettled(String),
    /// The node has not succeeded under its present options and rules.
    #[error("{0} has not run under its present options and rules; try `plimsoll run`")]
    NotCurrent(String),
    /// A task panicked, or the async runtime is shutting down.
    #[error("the run was cut short: {0}")]
    Aborted(String),
}

impl From<JoinError> for RunError {
    fn from(error: JoinError) -> Self {
        Self::Aborted(error.to_string())
    }
}

/// What to do about each node, and what that follows from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The graph, with the nodes' lineage.
    pub dag: Arc<Dag>,
    /// The state.
    pub state: State,
    /// A decision for each node, in the graph's order.
    pub decisions: Vec<Decision>,
    /// The nodes that have left the project, and still have state.
    pub departed: Vec<Departure>,
}

impl Plan {
    /// The decision about a node.
    pub fn decision(&self, node: &str) -> Option<&Decision> {
        self.decisions.get(self.dag.place(node)?)
    }

    /// The origin that holds a node's completeness back. Of equals, it is the one that has come least far itself.
    // RENAME: slowest_origin
    pub fn laggard(&self, node: &str) -> Option<&str> {
        let of = |name: &str| self.decision(name)?.completeness.as_ref();
        of(node)?
            .origins()
            .min_by_key(|&(origin, time)| (time, of(origin).and_then(|own| own.time())))
            .map(|(origin, _)| origin)
    }

    /// The plan for a project that has never run.
    pub fn first(project: &Project, now: Timestamp) -> Self {
        let (dag, state) = (project.dag_with(&BTreeMap::new()), State::default());
        Self {
            decisions: plan(&dag, &state, now),
            dag,
            state,
            departed: Vec::new(),
        }
    }
}

pub(crate) struct Planner {
    pub(crate) project: Arc<Project>,
    store: Arc<dyn Store>,
    pub(crate) state: State,
    pub(crate) dag: Arc<Dag>,
    /// The nodes to plan for, with all that they depend on, if not every node.
    goal: Option<Goal>,
    revision: Revision,
    lineage: BTreeMap<String, Lineage>,
    departures: Vec<Departure>,
    /// The job after which each node has looked outside. A look holds until the node has another.
    pub(crate) looked: HashMap<String, JobId>,
}

#[derive(Clone)]
pub(crate) struct Goal {
    pub(crate) nodes: Vec<String>,
    pub(crate) with_downstream: bool,
}

impl Planner {
    pub(crate) fn new(project: Arc<Project>, store: Arc<dyn Store>, goal: Option<Goal>) -> Self {
        let (lineage, looked) = Default::default();
        let dag = Self::graph(&project, &lineage, &[], goal.as_ref());
        Self {
            project,
            store,
            state: State::default(),
            dag,
            goal,
            revision: Revision::default(),
            lineage,
            departures: Vec::new(),
            looked,
        }
    }

    fn graph(
        project: &Project,
        lineage: &BTreeMap<String, Lineage>,
        departures: &[Departure],
        goal: Option<&Goal>,
    ) -> Arc<Dag> {
        let whole = with_holds(project.dag_with(lineage), departures);
        match goal {
            None => whole,
            Some(Goal {
                nodes,
                with_downstream: false,
            }) => Arc::new(whole.leading_to(nodes)),
            Some(Goal { nodes, .. }) => Arc::new(whole.leading_to(&whole.following_from(nodes))),
        }
    }

    pub(crate) fn set_project(&mut self, project: Arc<Project>) {
        self.departures = departures::find(&project, &self.state.nodes);
        self.dag = Self::graph(
            &project,
            &self.lineage,
            &self.departures,
            self.goal.as_ref(),
        );
        self.project = project;
        self.looked.clear();
        self.state.observed.clear();
        self.state.observed_at.clear();
    }

    /// Reads what has changed in the store. Returns whether anything has.
    pub(crate) async fn refresh(&mut self) -> Result<bool, RunError> {
        let since = self.revision;
        let (changed, has_gone_back) = on_store(&self.store, move |store| {
            Ok(match store.revision()?.cmp(&since) {
                Ordering::Equal => (HashMap::new(), false),
                Ordering::Greater => (store.nodes(since)?, false),
                // The database was recovered to an earlier time, or lost and restored.
                Ordering::Less => (store.nodes(Revision::default())?, true),
            })
        })
        .await?;
        if has_gone_back {
            self.revision = Revision::default();
            self.state.nodes.clear();
            self.lineage.clear();
            self.set_project(Arc::clone(&self.project));
        }
        let (has_changed, mut is_rewired) = (has_gone_back || !changed.is_empty(), false);
        for (name, node) in changed {
            self.revision = self.revision.max(node.revision);
            if node.agenda.lineage.as_ref() != self.lineage.get(&name) {
                self.lineage.remove(&name);
                self.lineage.extend(
                    node.agenda
                        .lineage
                        .clone()
                        .map(|lineage| (name.clone(), lineage)),
                );
                is_rewired = true;
            }
            if self.looked.get(&name) != node.last.as_ref().map(|job| &job.id) {
                self.looked.remove(&name);
                self.state.observed.remove(&name);
            }
            self.state.nodes.insert(name, node);
        }
        if has_changed {
            let departures = departures::find(&self.project, &self.state.nodes);
            is_rewired |= departures != self.departures;
            self.departures = departures;
        }
        if is_rewired {
            self.dag = Self::graph(
                &self.project,
                &self.lineage,
                &self.departures,
                self.goal.as_ref(),
            );
        }
        Ok(has_changed)
    }

    /// The nodes that have left the project, apart from those whose state a new node is about to take over.
    pub(crate) async fn departed(&self) -> Result<Vec<Departure>, RunError> {
        let mut departed = Vec::new();
        for mut departure in self
            .departures
            .iter()
            .filter(|departure| departure.heir.is_none())
            .cloned()
        {
            let node = departure.node.clone();
            departure.resources =
                on_store(&self.store, move |store| Resource::kept_by(store, &node)).await?;
            if departure.has_data || !departure.resources.is_empty() {
                departed.push(departure);
            }
        }
        Ok(departed)
    }

    pub(crate) fn plan(&self, now: Timestamp) -> Vec<Decision> {
        plan(&self.dag, &self.state, now)
    }

    /// The node's latest job, if it has ended.
    pub(crate) fn ended_job(&self, node: &str) -> Option<&Job> {
        self.state
            .nodes
            .get(node)?
            .last
            .as_ref()
            .filter(|job| !job.status.is_active())
    }

    /// Notes what a node saw after a job, unless it has had another since. Returns whether that is news. Given when the
    /// look began, one that finds nothing new advances the node's completeness.
    pub(crate) fn note_look(
        &mut self,
        node: &str,
        after: JobId,
        seen: Option<Digest>,
        at: Option<Timestamp>,
    ) -> bool {
        if self.ended_job(node).is_none_or(|job| job.id != after) {
            return false;
        }
        self.looked.insert(node.into(), after);
        self.state
            .observed_at
            .extend(at.map(|time| (node.into(), time)));
        seen.is_some_and(|seen| self.state.observed.insert(node.into(), seen.clone()) != Some(seen))
    }

    /// Stores the advances in completeness that no job has, so that a node which falls behind keeps them.
    pub(crate) async fn advance(&self, decisions: &[Decision]) -> Result<(), RunError> {
        let advanced = decisions.iter().filter_map(|decision| {
            let (stored, reached) = (
                self.state.nodes.get(&decision.node)?,
                decision.completeness.as_ref()?,
            );
            let is_news = stored.last_success.is_some()
                && *reached != stored.agenda.completeness
                && reached.time().is_some();
            is_news
                .then(|| CompletenessUpdate::new(&decision.node, stored.revision, reached.clone()))
        });
        let advanced = Vec::from_iter(advanced);
        if advanced.is_empty() {
            Ok(())
        } else {
            on_store(&self.store, move |store| {
                store.advance_completeness(&advanced)
            })
            .await
        }
    }

    /// Whether more completeness would let rows or partitions go.
    pub(crate) fn awaits_completeness(&self, decisions: &[Decision]) -> bool {
        let is_awaiting = |own: &Pending| {
            own.due_at.is_none() && matches!(own.need, Need::Open(_) | Need::Provisional(_))
        };
        let is_behind = |(input, horizon): (&String, &Version)| {
            self.state
                .nodes
                .get(input)
                .is_some_and(|own| *horizon < own.version)
        };
        decisions.iter().any(|decision| {
            decision.horizons.iter().any(is_behind) || decision.partitions.iter().any(is_awaiting)
        })
    }

    /// Deploys, queues a scan or withdraws a job, if that is the decision. The plan is then out of date.
    pub(crate) async fn prepare(&self, decision: &Decision) -> Result<bool, RunError> {
        if !matches!(
            decision.action,
            Action::Deploy(_) | Action::Enqueue | Action::Withdraw(_)
        ) {
            return Ok(false);
        }
        let (target, decision) = (
            self.dag
                .node(&decision.node)
                .and_then(|node| node.scan_target()),
            decision.clone(),
        );
        on_store(&self.store, move |store| match (decision.action, target) {
            (Action::Deploy(release), _) => store.deploy(&decision.node, &release),
            (Action::Withdraw(job), _) => store.withdraw(job, &decision.reason),
            (_, target) => target.map_or(Ok(()), |target| {
                store.enqueue_scan(&decision.node, &target).map(drop)
            }),
        })
        .await
        .map(|()| true)
    }

    /// `None` if the node has changed since it was planned.
    pub(crate) async fn enqueue(&self, spec: JobSpec) -> Result<Option<Job>, RunError> {
        let legacy = self
            .departures
            .iter()
            .find(|departure| departure.heir.as_ref() == Some(&spec.node));
        if let Some(old) = legacy.map(|departure| departure.node.clone()) {
            return on_store(&self.store, move |store| {
                match store.rename_node(&old, &spec.node) {
                    // The next plan tries again, or sees that another process has done it.
                    Ok(()) | Err(StoreError::InUse(..) | StoreError::NameInUse(_)) => Ok(None),
                    Err(error) => Err(error),
                }
            })
            .await;
        }
        let seen = self
            .state
            .nodes
            .get(&spec.node)
            .map(|node| node.revision)
            .unwrap_or_default();
        on_store(&self.store, move |store| store.enqueue(&spec, seen)).await
    }
}

/// The graph, with the nodes paused that a departure holds.
fn with_holds(dag: Arc<Dag>, departures: &[Departure]) -> Arc<Dag> {
    if departures
        .iter()
        .all(|departure| departure.holds.is_empty())
    {
        return dag;
    }
    let mut nodes = dag.nodes().to_vec();
    for departure in departures {
        for place in departure.holds.iter().filter_map(|name| dag.place(name)) {
            nodes[place]
                .paused
                .get_or_insert_with(|| (Pause::DepartedNode, departure.advice()));
        }
    }
    Arc::new(Dag::new(nodes))
}

/// No success has observed the empty digest, so a node that cannot look falls due, and its job says what is wrong.
pub(crate) async fn observe(handler: Arc<dyn Handler>, look: Look) -> Option<Digest> {
    tokio::spawn(handler.observe(look))
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or(Some(Digest::default()))
}

pub(crate) async fn on_store<T: Send + 'static>(
    store: &Arc<dyn Store>,
    work: impl FnOnce(&dyn Store) -> Result<T, StoreError> + Send + 'static,
) -> Result<T, RunError> {
    let store = Arc::clone(store);
    Ok(spawn_blocking(move || work(&*store)).await??)
}
