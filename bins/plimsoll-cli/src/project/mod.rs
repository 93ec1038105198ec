//! The commands that work on a project.

pub(crate) mod accept;
mod checklist;
pub(crate) mod compare;
pub(crate) mod graph;
pub(crate) mod historic;
pub(crate) mod jobs;
mod lineage;
pub(crate) mod lint;
pub(crate) mod listen;
pub(crate) mod orders;
mod plan;
mod progress;
pub(crate) mod quarantine;
pub(crate) mod records;
pub(crate) mod run;
pub(crate) mod status;
pub(crate) mod violations;
pub(crate) mod why;

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use indicatif::HumanCount;
use plimsoll::contract::{Clock, Job, Tally};
use plimsoll::graph::{Action, Decision, Node, State};
use plimsoll::runtime::{Plan, Product, Project, Registry, Runner, suggestion};
use plimsoll::store::Store;
use tokio::runtime::{Builder, Runtime};

use crate::output::{counted, say};

pub(crate) struct Opened {
    project: Arc<Project>,
    store: OnceCell<Arc<dyn Store>>,
    clock: Arc<dyn Clock>,
    tokio: &'static Runtime,
}

impl Opened {
    pub(crate) fn new(path: &Path, registry: &Registry, clock: Arc<dyn Clock>) -> Result<Self> {
        Self::of(Project::load(path, registry)?, clock)
    }

    /// For commands that need only the store, and so can do without a project file that is broken.
    pub(crate) fn for_jobs(path: &Path, registry: &Registry, clock: Arc<dyn Clock>) -> Result<Self> {
        let project = Project::load(path, registry).or_else(|error| match Project::as_last_served(path) {
            Some(last) => Ok(last)
                .inspect(|_| say(format_args!("warning: {error}; going by the store that was last served"))),
            None => Err(error),
        });
        Self::of(project?, clock)
    }

    fn of(project: Project, clock: Arc<dyn Clock>) -> Result<Self> {
        let project = Arc::new(project);
        // It is never dropped, since that would wait for a job's thread that has hung.
        let tokio = Box::leak(Box::new(Builder::new_current_thread().enable_all().build()?));
        Ok(Self { project, store: OnceCell::new(), clock, tokio })
    }

    /// Opened when it is first needed, so that a command that only looks makes none.
    pub(crate) fn store(&self) -> Result<Arc<dyn Store>> {
        let store =
            self.store.get().cloned().map_or_else(|| self.project.open_store(Arc::clone(&self.clock)), Ok)?;
        Ok(Arc::clone(self.store.get_or_init(|| store)))
    }

    pub(crate) fn runner(&self) -> Result<Runner> {
        Ok(Runner::new(Arc::clone(&self.project), self.store()?, Arc::clone(&self.clock)))
    }

    /// How the nodes stand.
    fn survey(&self) -> Result<Plan> {
        if !self.project.has_store() {
            return Ok(Plan::first(&self.project, self.clock.now()));
        }
        Ok(self.block_on(self.runner()?.survey())?)
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.tokio.block_on(work)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.project.dag().nodes().iter().map(|node| node.name.as_str())
    }

    fn node(&self, name: &str) -> Result<&Node> {
        self.project
            .dag()
            .node(name)
            .with_context(|| format!("there is no node `{name}`; {}", suggestion(name, self.names())))
    }

    /// The named checks, or with none named all of them.
    fn checks(&self, named: &[String]) -> Result<Vec<String>> {
        named.iter().try_for_each(|check| self.judged_by(check).map(drop))?;
        let all =
            || self.names().filter(|name| matches!(self.project.product(name), Some(Product::Verdicts(_))));
        Ok(if named.is_empty() { all().map(String::from).collect() } else { named.to_vec() })
    }

    /// The dataset that a check judges.
    fn judged_by(&self, check: &str) -> Result<&str> {
        let judged = |name: &str| {
            if let Some(Product::Verdicts(dataset)) = self.project.product(name) {
                Some(dataset.as_str())
            } else {
                None
            }
        };
        judged(check).with_context(|| {
            format!(
                "there is no check `{check}`; {}",
                suggestion(check, self.names().filter(|name| judged(name).is_some()))
            )
        })
    }

    /// The node's last success and the state around it. It says so if that is no longer current.
    fn last_success(&self, node: &str) -> Result<(Job, State)> {
        let Plan { decisions, state, .. } = self.survey()?;
        let success = state.nodes.get(node).and_then(|state| state.last_success.clone());
        let success = success.with_context(|| format!("{node} has not succeeded yet; try `plimsoll run`"))?;
        if let Some(decision) =
            decisions.iter().find(|decision| decision.node == node && decision.action != Action::UpToDate)
        {
            say(format_args!(
                "warning: this is from job {}, and {node} is not up to date: {}",
                success.id, decision.reason
            ));
        }
        Ok((success, state))
    }
}

/// One word for where a node stands.
fn standing(action: &Action) -> &'static str {
    match action {
        Action::UpToDate => "current",
        Action::Run(_) | Action::Deploy(_) | Action::Enqueue | Action::Withdraw(_) => "due",
        Action::NotDue => "idle",
        Action::Paused(_) => "paused",
        Action::Running => "running",
        Action::Blocked => "blocked",
        Action::Failed => "failed",
        _ => "waiting",
    }
}

/// The reason, after its code if it has one.
fn reason(decision: &Decision) -> String {
    code(&decision.action)
        .map_or_else(|| decision.reason.clone(), |code| format!("{code}: {}", decision.reason))
}

fn code(action: &Action) -> Option<String> {
    if let Action::Paused(pause) = action { Some(pause.to_string()) } else { None }
}

/// What a successful job found or held back, in words.
fn highlights(job: &Job) -> String {
    let findings = |tally: &Tally| {
        let mut counts: Vec<_> = tally.by_severity.iter().collect();
        counts.sort_by_key(|(severity, _)| (*severity != "Violation", *severity != "Warning"));
        let words = counts.into_iter().map(|(severity, &count)| match severity.as_str() {
            "Violation" if count == tally.accepted => {
                format!("{}, all accepted", counted(count, "violation"))
            }
            "Violation" => {
                let accepted = if tally.accepted > 0 {
                    format!(" ({} more accepted)", HumanCount(tally.accepted))
                } else {
                    String::new()
                };
                let new = counted(count.saturating_sub(tally.accepted), "violation");
                format!("{new} in {}{accepted}", counted(tally.failing, "row"))
            }
            "Warning" => counted(count, "warning"),
            other => counted(count, &format!("{other} finding")),
        });
        let unchecked =
            (tally.unchecked > 0).then(|| format!("{} not checked", counted(tally.unchecked, "row")));
        Some(words.chain(unchecked).collect::<Vec<_>>().join(", "))
            .filter(|words| !words.is_empty())
            .unwrap_or_else(|| "no findings".into())
    };
    let held = (job.outcome.quarantined > 0)
        .then(|| format!("{} quarantined", counted(job.outcome.quarantined, "row")));
    let newer = job
        .outcome
        .held
        .iter()
        .map(|(input, &count)| format!("{} of {input} held for completeness", counted(count, "row")));
    let partition = job.spec.scope.partition.as_ref().and_then(|own| {
        if own.is_vacant { Some("removed".into()) } else { own.provisional.map(|_| "provisional".into()) }
    });
    job.outcome
        .tally
        .as_ref()
        .map(findings)
        .into_iter()
        .chain(held)
        .chain(newer)
        .chain(partition)
        .collect::<Vec<_>>()
        .join(", ")
}

/// What the node's inputs hold back for completeness, in words.
fn holdings(plan: &Plan, decision: &Decision) -> Option<String> {
    let holding = decision
        .horizons
        .iter()
        .filter(|(input, horizon)| plan.state.nodes.get(*input).is_some_and(|own| **horizon < own.version));
    let each = Vec::from_iter(holding.map(|(input, _)| {
        format!(
            "the newest rows of {input} are held, and {} is its least complete origin",
            plan.laggard(input).unwrap_or(input)
        )
    }));
    (!each.is_empty()).then(|| each.join("; "))
}
