//! When a check needs a historic scan, and what may run beside one.
//!
//! A *historic scan* validates all of a check's rows, once for each version of its rules. It also
//! sets up the *sync*: the check's routine job, which validates what has changed since the scan's
//! *cutoff*, which is the input versions that it began with. A new check goes through these steps,
//! with a new plan after each:
//!
//! 1. [`Action::Deploy`], if its rules are a published release.
//! 2. [`Action::EnqueueScan`], which adds it to the historic queue.
//! 3. [`Action::Run`] of the scan's job, when no other scan is running.

use plimsoll_contract::{Cause, Deployment, Job, JobSpec, JobStatus, Scan, ScanId, Task};

use super::changes::describe_changed;
use super::context::NodeContext;
use super::proposal::Proposal;
use crate::gate::latest_tally;
use crate::{Action, Decision, ScanPolicy, State};

impl NodeContext<'_> {
    /// Whether the node makes no scans, or has completed its latest and has a sync.
    pub(super) fn is_covered_by_scan(&self) -> bool {
        if self.node.scan_policy.is_none() {
            return true;
        }
        let history = &self.state.scans;
        history.active.is_none()
            && history.completed().is_some()
            && history.current_sync().is_some()
    }

    /// Proposes the next step towards a completed scan and a sync.
    ///
    /// Returns `None` if the node has both, or if it makes no scans.
    pub(super) fn propose_scan(&self) -> Option<Proposal> {
        let policy = self.node.scan_policy.as_ref()?;
        let history = &self.state.scans;

        if let Some(release) = &policy.release
            && let Some(proposal) = self.propose_deployment(release)
        {
            return Some(proposal);
        }

        if let Some(scan) = &history.active
            && scan.target.logic == self.node.logic
        {
            return Some(Proposal::run(self.job_for_scan(scan)));
        }

        // An active scan of other logic is superseded by queueing a new one.
        if history.active.is_some() || !self.do_verdicts_count(policy) {
            let (_, reason) = self.cause_of_scan();
            return Some(Proposal::new(Action::EnqueueScan, reason));
        }

        if history.current_sync().is_none() {
            let command = format!("plimsoll historic run {}", self.node.name);
            let reason =
                format!("it has no sync, so changes go unchecked; set one up with `{command}`");
            return Some(Proposal::new(Action::Blocked, reason).suggesting(command));
        }
        None
    }

    /// A new version of the rules is deployed. Other rules under the same version are refused,
    /// since a record's version must say which rules made it.
    fn propose_deployment(&self, release: &Deployment) -> Option<Proposal> {
        let version = &release.version;
        let deployed = match &self.state.scans.deployed {
            Some(deployed) if deployed.version == *version => deployed,
            _ => {
                let reason = format!("version {version} of its rules is new");
                return Some(Proposal::new(Action::Deploy(release.clone()), reason));
            }
        };
        if deployed.rules == release.rules {
            return None;
        }

        let command = "plimsoll products sync --force";
        let reason = format!(
            "its rules changed, and its data product is still at version {version}; raise that, \
             or keep the older verdicts with `{command}`"
        );
        Some(Proposal::new(Action::Blocked, reason).suggesting(command.into()))
    }

    /// Whether the verdicts from the last completed scan, and its sync, still count.
    fn do_verdicts_count(&self, policy: &ScanPolicy) -> bool {
        let history = &self.state.scans;
        let (Some(scan), Some(success)) = (history.completed(), self.last_success()) else {
            return false;
        };
        // The node may have been something other than a check since its scan.
        if latest_tally(self.state).is_none() {
            return false;
        }
        if success.spec.logic == self.node.logic {
            return true;
        }

        // Verdicts under older rules count if that was asked for, but never those on other data.
        let forced_logic = history
            .deployed
            .as_ref()
            .and_then(|deployed| deployed.forced.as_ref());
        let keeps_older_verdicts =
            !policy.reprocess_on_update || forced_logic == Some(&self.node.logic);
        keeps_older_verdicts && scan.target.data_selection == policy.data_selection
    }

    /// Returns the cause of a new scan, and the same in words.
    fn cause_of_scan(&self) -> (Cause, &'static str) {
        match self.last_success() {
            None => (Cause::Logic, "first run"),
            Some(success) if success.spec.logic != self.node.logic => {
                (Cause::Logic, "its options or rules changed")
            }
            Some(_) => (Cause::Backfill, "a historic scan is due"),
        }
    }

    /// Describes the job that starts a scan, or that resumes it on the versions that it began with.
    fn job_for_scan(&self, scan: &Scan) -> JobSpec {
        let mut job = match (&scan.start, self.state.latest_job()) {
            (Some(start), Some(interrupted)) => {
                let reason = format!("its scan was interrupted in job {}", interrupted.id);
                let mut job = self.job(Cause::Retry, reason);
                job.inputs.clone_from(&start.inputs);
                job
            }
            _ => {
                let (cause, reason) = self.cause_of_scan();
                self.job(cause, reason)
            }
        };
        job.task = Task::Scan(scan.id);
        job
    }

    /// Proposes what to do beside a scan's active job, if anything.
    pub(super) fn propose_during_scan(&self, scan_job: &Job) -> Option<Proposal> {
        if scan_job.spec.logic == self.node.logic {
            self.job_for_sync_during_scan().map(Proposal::run)
        } else {
            // The rules have been edited again, so the scan is to be superseded.
            self.propose_scan()
        }
    }

    /// While a scan runs, the sync validates the changes since its cutoff, so that none is missed.
    fn job_for_sync_during_scan(&self) -> Option<JobSpec> {
        if !self.node.trigger.follows_upstream() {
            return None;
        }
        let history = &self.state.scans;
        let scan_start = history.latest.as_ref()?.start.as_ref()?;
        let cutoff = &history.current_sync()?.initial_sync_cutoff;
        let is_since_scan_start = |job: &&Job| job.id > scan_start.job;

        // A sync that has failed waits for the end of the scan.
        let last_sync = self.state.last.as_ref().filter(is_since_scan_start);
        if last_sync.is_some_and(|job| !job.status.is_success()) {
            return None;
        }

        let validated_versions = match self.last_success().filter(is_since_scan_start) {
            Some(sync) => &sync.spec.inputs,
            None => cutoff,
        };
        let changed: Vec<&str> = self.changed_since(validated_versions).collect();
        if changed.is_empty() {
            return None;
        }
        Some(self.job(Cause::Upstream, describe_changed(&changed)))
    }
}

/// Proposes to do nothing but wait for a scan's active job.
pub(super) fn wait_for_scan(scan_job: &Job) -> Proposal {
    let activity = match scan_job.status {
        JobStatus::Running => "scanning its rows",
        _ => "queued to scan its rows",
    };
    Proposal::new(
        Action::Running,
        format!("job {} is {activity}", scan_job.id),
    )
}

/// Lets only one scan run at a time. If none is running, the oldest that is ready goes first.
pub(super) fn run_one_at_a_time(decisions: &mut [Decision], state: &State) {
    let ready = decisions
        .iter()
        .filter(|decision| scan_started_by(decision).is_some());
    let Some(oldest_ready) = ready.min_by_key(|decision| scan_started_by(decision)) else {
        return;
    };

    let mut active_jobs = state.nodes.values().flat_map(|node| node.active_jobs());
    let first_in_queue = match active_jobs.find(|job| matches!(job.spec.task, Task::Scan(_))) {
        Some(running) => running.spec.node.clone(),
        None => oldest_ready.node.clone(),
    };

    for decision in decisions {
        if scan_started_by(decision).is_some() && decision.node != first_in_queue {
            decision.action = Action::Wait;
            decision.reason = format!("waits in the historic queue, behind {first_in_queue}");
            decision.waits_for = Some(first_in_queue.clone());
        }
    }
}

fn scan_started_by(decision: &Decision) -> Option<ScanId> {
    let Action::Run(job) = &decision.action else {
        return None;
    };
    match job.task {
        Task::Scan(scan) => Some(scan),
        _ => None,
    }
}
