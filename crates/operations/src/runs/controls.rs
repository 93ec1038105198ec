//! Asks a node to run, pause or resume, and confirms a deletion that it has held.
//!
//! Each of these only stores a [`Control`]. The next plan, in whichever process, acts on it.

use plimsoll_contract::{Control, JobId, suggestion};
use plimsoll_graph::{Action, Node};
use schemars::JsonSchema;
use serde::Serialize;

use crate::OperationError::{Conflict, NotFound};
use crate::error::Result;
use crate::{DecisionReport, Survey, reason_with_pause_code};

/// The answer to a request that a node run.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Requested {
    /// The node's name.
    pub node: String,
    /// The job that was active already, if that serves the request so that no other is queued.
    #[schemars(with = "Option<i64>")]
    pub joined: Option<JobId>,
}

/// The nodes that are paused, among one node and those downstream of it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Paused")]
#[non_exhaustive]
pub struct PausedNodes {
    /// Each paused node, with the reason.
    pub paused: Vec<DecisionReport>,
}

impl Survey {
    /// Asks a node to run now.
    pub fn request(&self, name: &str) -> Result<Requested> {
        let node = self.require_runnable(name)?;
        let state = self.state(name);
        if node.takes_pushes
            && state.last_success.is_none()
            && state.agenda.oldest_push_at.is_none()
        {
            return Err(Conflict(format!("nothing has been pushed to {name} yet")));
        }

        let new_state = self.store()?.control(name, &Control::Request)?;
        let mut joined = None;
        if new_state.agenda.pending_request.is_none() {
            joined = new_state.active_jobs().next().map(|job| job.id);
        }
        Ok(Requested {
            node: name.into(),
            joined,
        })
    }

    /// Lets a node's next job make the deletions that its circuit breaker has held.
    pub fn confirm(&self, name: &str) -> Result<()> {
        self.require_runnable(name)?;
        let Some(deletions) = self.state(name).held_deletions() else {
            return Err(Conflict(format!(
                "{name} has no held job to confirm; see `plimsoll status`"
            )));
        };
        self.store()?.control(name, &Control::Confirm(deletions))?;
        Ok(())
    }

    /// Stops a node, and the nodes downstream of it, from starting jobs.
    pub fn pause(&self, name: &str) -> Result<()> {
        self.node(name)?;
        self.store()?.control(name, &Control::Pause)?;
        Ok(())
    }

    /// Undoes a pause, and reactivates the node's failing streams. Returns those streams.
    ///
    /// With `only_stream`, it reactivates just that stream, and leaves any pause in place.
    pub fn resume(&self, name: &str, only_stream: Option<&str>) -> Result<Vec<String>> {
        let (node, _) = self.node(name)?;
        let store = self.store()?;
        let failing_streams = &self.state(name).agenda.failing_streams;

        if let Some(stream) = only_stream {
            if !failing_streams.contains_key(stream) {
                let hint = suggestion(stream, failing_streams.keys().map(String::as_str));
                return Err(NotFound(format!(
                    "{name} has no failing stream `{stream}`; {hint}"
                )));
            }
            store.control(name, &Control::Reactivate(Some(stream.into())))?;
            return Ok(vec![stream.into()]);
        }

        store.control(name, &Control::Resume)?;
        // The error behind the pause, such as a cycle, may be in the node's lineage: the inputs
        // that its jobs have reported. So those are forgotten.
        if let Some((pause, _)) = &node.paused
            && pause.is_error()
        {
            store.control(name, &Control::ForgetLineage)?;
        }
        store.control(name, &Control::Reactivate(None))?;
        Ok(failing_streams.keys().cloned().collect())
    }

    /// Lists the paused nodes among a node and those downstream of it.
    pub fn paused(&self, name: &str) -> PausedNodes {
        let mut paused = Vec::new();
        for downstream in self.plan.dag.downstream_names(&[name.into()]) {
            if let Some(decision) = self.plan.decision(&downstream)
                && matches!(decision.action, Action::Paused(_))
            {
                paused.push(DecisionReport::from(decision));
            }
        }
        PausedNodes { paused }
    }

    /// Returns a node, or an error if it does not exist or is paused.
    pub(super) fn require_runnable(&self, name: &str) -> Result<&Node> {
        let (node, decision) = self.node(name)?;
        if matches!(decision.action, Action::Paused(_)) {
            return Err(Conflict(format!(
                "{name} cannot run ({}); try `plimsoll why {name}`",
                reason_with_pause_code(decision)
            )));
        }
        Ok(node)
    }
}
