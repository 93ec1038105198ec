//! Lists, queues and runs historic scans, and deploys data products.
//!
//! A *historic scan* validates every row of a check, once for each version of its rules. A *data
//! product* is a versioned group of rules. Deploying one queues a scan for each check that uses it.

use plimsoll_contract::{Scan, ScanStatus, Timestamp};
use plimsoll_graph::State;
use plimsoll_handler::Product;
use plimsoll_quality::historic::{self, Enqueued, Progress};
use plimsoll_quality::products::{self, Synced};
use serde::Serialize;

use crate::error::Result;
use crate::{FinishedRun, Workspace};

/// A historic scan that is queued, running or ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScanReport {
    /// The id of its entry in the queue. Records carry `job_run_id` instead.
    pub id: String,
    /// The check that it scans.
    pub check: String,
    /// The version of the check's rules.
    pub version: String,
    /// How far it has come.
    pub status: ScanStatus,
    /// The id that its records carry, once it has started.
    pub job_run_id: Option<String>,
    /// The progress of each range of keys, once it has started.
    pub partitions: Option<Vec<historic::Partition>>,
    /// The progress of counting edges, if its rules need that.
    pub baseline: Option<historic::Baseline>,
    /// Why the sync that follows it could not be set up.
    pub sync_trigger_error: Option<String>,
    /// Why its latest job failed, or why its checkpoint cannot be read.
    pub error: Option<String>,
    /// When it was queued.
    pub created_at: Timestamp,
    /// When its first job started.
    pub started_at: Option<Timestamp>,
    /// When it completed, failed or was superseded.
    pub ended_at: Option<Timestamp>,
    /// The rows that it has validated and the rows in all, once it has started.
    #[serde(skip)]
    pub rows: Option<(u64, u64)>,
}

impl Workspace {
    /// Returns every historic scan, oldest first.
    pub fn scans(&self) -> Result<Vec<ScanReport>> {
        let scans = match self.existing_store()? {
            Some(store) => store.scans()?,
            None => Vec::new(),
        };
        let state = self.survey()?.plan.state;

        let reports = scans
            .into_iter()
            .map(|(check, scan)| self.describe_scan(check, scan, &state));
        Ok(reports.collect())
    }

    /// Queues a scan for each of `checks` whose rules have not had one. An empty list stands for
    /// all checks. With `force`, it queues one for each check that has no active scan.
    pub fn enqueue_scans(&self, checks: &[String], force: bool) -> Result<Enqueued> {
        let checks = self.named_or_all_checks(checks)?;
        let enqueued = historic::enqueue(&self.project, &*self.store()?, &checks, force)?;
        self.pass_on_warnings(&enqueued);
        Ok(enqueued)
    }

    /// Scans `checks` now, even under rules that have been scanned before. An empty list stands
    /// for all checks.
    pub fn run_scans(&self, checks: &[String]) -> Result<FinishedRun> {
        let checks = self.named_or_all_checks(checks)?;
        let force = true;
        self.enqueue_scans(&checks, force)?;
        self.run_only(&checks)
    }

    /// Deploys each data product that has a new version, and queues the scans of its checks. With
    /// `force`, it also deploys the others again, without a scan.
    pub fn sync_products(&self, force: bool) -> Result<Vec<Synced>> {
        let results = products::sync(&self.project, &*self.store()?, force)?;
        for result in &results {
            self.pass_on_warnings(&result.scans);
        }
        Ok(results)
    }

    fn pass_on_warnings(&self, enqueued: &Enqueued) {
        for warning in &enqueued.warnings {
            self.host.warn(warning);
        }
    }

    fn named_or_all_checks(&self, named: &[String]) -> Result<Vec<String>> {
        if named.is_empty() {
            let checks = self
                .node_names()
                .filter(|name| matches!(self.project.product(name), Some(Product::Verdicts(_))));
            return Ok(checks.map(String::from).collect());
        }
        for check in named {
            self.checked_dataset(check)?;
        }
        Ok(named.to_vec())
    }

    fn describe_scan(&self, check: String, mut scan: Scan, state: &State) -> ScanReport {
        // The store says `Running` also when no worker has taken the job, or the worker has died.
        if scan.status == ScanStatus::Running && !has_leased_job(state, &check) {
            scan.status = ScanStatus::Queued;
        }
        let progress = Progress::from_scan(&scan);

        let mut report = ScanReport {
            id: historic::queue_id(&self.project, &check, &scan.target.version),
            check,
            version: scan.target.version,
            status: scan.status,
            job_run_id: None,
            partitions: None,
            baseline: None,
            sync_trigger_error: None,
            error: scan.error.map(|error| error.to_string()),
            created_at: scan.created_at,
            started_at: scan.start.map(|start| start.queued_at),
            ended_at: scan.ended_at,
            rows: None,
        };
        match progress {
            Ok(Some(progress)) => {
                report.rows = Some(progress.rows());
                report.job_run_id = Some(progress.job_run_id.to_string());
                report.partitions = Some(progress.partitions);
                report.baseline = progress.baseline;
                report.sync_trigger_error = progress.sync_trigger_error;
            }
            Ok(None) => {}
            // One damaged checkpoint must not hide the other scans.
            Err(error) => report.error = Some(error.to_string()),
        }
        report
    }
}

fn has_leased_job(state: &State, node: &str) -> bool {
    let Some(node_state) = state.nodes.get(node) else {
        return false;
    };
    node_state
        .active_jobs()
        .any(|job| job.lease_until.is_some())
}
