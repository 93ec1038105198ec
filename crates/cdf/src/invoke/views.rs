//! The payloads about a whole view. Those that name the same view, spaces, rule set and stream share one check.

use std::sync::Arc;

use plimsoll_contract::{JobRunId, Scan, ScanStatus};
use plimsoll_quality::historic::{self, Progress};
use plimsoll_quality::status;
use plimsoll_runtime::Project;
use plimsoll_shacl::{Dialect, Shapes};
use plimsoll_store::Store;
use serde_json::{Value, json};

use super::constraints::extensions;
use super::{Call, Done, NAMESPACE, Payload, Result, refused};
use crate::catalog::{Catalog, Question};
use crate::nodes::{Nodes, Validation};
use crate::view::View;

/// A check that outlasts the call.
pub(super) struct Standing {
    pub(super) project: Arc<Project>,
    pub(super) store: Arc<dyn Store>,
    pub(super) check: String,
}

impl Call<'_> {
    /// `purpose` tells it from the view's other checks.
    pub(super) fn standing(
        &self,
        payload: Payload<'_>,
        shapes: Arc<Shapes>,
        purpose: &str,
        catalog: &mut Catalog,
    ) -> Result<Standing> {
        let ((binding, streams), view, mut nodes) = (
            payload.binding(self.estate.stream_type.as_deref())?,
            payload.view()?,
            Nodes::default(),
        );
        catalog
            .get::<View>(Question::View(view.clone()))?
            .ok_or_else(|| refused(format!("CDF has no view {view}")))?;
        let filter = payload
            .raw("filter")
            .filter(|_| purpose.starts_with("unique"))
            .cloned();
        let validation = Validation {
            view,
            is_edge: payload.is_edge()?,
            spaces: payload.spaces()?,
            filter,
            shapes: Ok(shapes),
            binding,
            streams,
        };
        (nodes.are_transient, nodes.views) = (true, self.estate.views.clone());
        let check = nodes
            .validate(
                &self.estate.reading,
                vec![validation],
                purpose,
                catalog,
                NAMESPACE,
            )?
            .concat();
        Ok(Standing {
            project: Self::project_of(move |expansion| nodes.add_to(expansion))?,
            store: self.store()?,
            check,
        })
    }
}

impl Standing {
    pub(super) fn run(&self, call: &Call<'_>) -> Result<Done> {
        call.run(&self.project, &self.store, &self.check)
    }

    /// Unless one is under way.
    pub(super) fn rescan(&self) -> Result<()> {
        Ok(historic::enqueue(
            &self.project,
            &*self.store,
            std::slice::from_ref(&self.check),
            true,
        )
        .map(drop)?)
    }

    pub(super) fn job_run_id(&self) -> Result<Option<JobRunId>> {
        Ok(self
            .store
            .node(&self.check)?
            .history
            .sync
            .and_then(|own| own.job_run_id))
    }

    /// Whether a live process is at work on it. One that was killed is not.
    fn is_busy(&self) -> Result<bool> {
        self.store.reap()?;
        let mut states = self
            .project
            .dag()
            .nodes()
            .iter()
            .filter(|node| node.name.starts_with(&self.check))
            .map(|node| self.store.node(&node.name));
        Ok(states.try_fold(false, |any, state| {
            state.map(|own| any || own.active_jobs().any(|job| job.lease_until.is_some()))
        })?)
    }
}

pub(super) fn orchestration_id(scan: &Scan) -> String {
    format!("orch_{}", scan.id.0)
}

fn monitor(call: &Call<'_>, id: &str) -> Result<Value> {
    let mut scans = call
        .store()?
        .scans()?
        .into_iter()
        .chain(call.project.open_store(Arc::clone(call.clock))?.scans()?);
    let (_, scan) = scans
        .find(|(_, scan)| orchestration_id(scan) == id)
        .ok_or_else(|| refused(format!("there is no orchestration `{id:.80}`")))?;
    let partitions = Progress::from_scan(&scan)?
        .map(|own| own.partitions)
        .unwrap_or_default();
    let completed = partitions.iter().filter(|own| own.completed).count();
    let (status, in_progress, failed) = match scan.status {
        ScanStatus::Completed => ("completed", 0, 0),
        _ if scan.is_active() => ("in_progress", partitions.len() - completed, 0),
        _ => ("failed", 0, partitions.len() - completed),
    };
    let error = scan
        .error
        .filter(|_| status != "completed")
        .map(|own| own.to_string());
    Ok(
        json!({ "status": status, "orchestration_id": id, "completed": completed, "in_progress": in_progress, "failed": failed, "total": partitions.len(), "error": error }),
    )
}

pub(super) fn orchestrator(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    if let Some(id) = payload.get::<String>("orchestration_id")? {
        return monitor(call, &id);
    }
    let catalog = &mut call.catalog();
    payload
        .raw("records_config")
        .map_or(payload, Payload)
        .need::<String>("stream_id")?;
    let standing = call.standing(
        payload,
        payload.shapes(catalog, Dialect::Cognite)?,
        "",
        catalog,
    )?;
    let latest =
        || Ok::<_, super::InvokeError>(standing.store.node(&standing.check)?.history.latest);
    if let Some(scan) = latest()?
        .filter(Scan::is_active)
        .filter(|_| standing.is_busy().unwrap_or(false))
    {
        return Ok(
            json!({ "status": "already_running", "orchestration_id": orchestration_id(&scan) }),
        );
    }
    let done = standing.rescan().and_then(|()| standing.run(call))?;
    let replaced = || refused("its scan has been replaced");
    let scan = latest()?.ok_or_else(replaced)?;
    let progress = Progress::from_scan(&scan)?.ok_or_else(replaced)?;
    let (field, start) = ("externalId", scan.start.as_ref().map(|own| own.at));
    Ok(json!({
        "status": if done.tally.rows == 0 { "failed" } else { "started" },
        "error": (done.tally.rows == 0).then_some("the view has no instance in those spaces"),
        "orchestration_id": orchestration_id(&scan),
        "job_run_id": progress.job_run_id,
        "sync_trigger_external_id": standing.check,
        "sync_trigger_status": if progress.sync_trigger_error.is_some() { "failed" } else { "created" },
        "sync_trigger_error": progress.sync_trigger_error,
        "monitor_schedule_name": null,
        "historic_cutoff_date": start,
        "partition_field": field,
        "partition_field_max": null,
        "partition_count": progress.partitions.len(),
        "partitions_triggered": progress.partitions.len(),
        "distribution": { "total_count": done.tally.rows, "min_value": null, "max_value": null, "field_type": "text" },
        "total_violations": done.violations(),
        "records_posted": done.records,
        "runtime": call.seconds(),
        "warnings": done.warnings,
    }))
}

pub(super) fn sync(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let catalog = &mut call.catalog();
    let shapes = payload.shapes(catalog, Dialect::Cognite)?;
    let mut standing = call.standing(payload, Arc::clone(&shapes), "", catalog)?;
    let given = payload
        .get::<String>("job_run_id")?
        .map(|id| JobRunId::given(&id));
    let run = JobRunId::for_sync(standing.job_run_id()?.as_ref(), given.as_ref())
        .map_err(|_| refused("the payload needs `job_run_id`, since none is stored"))?;
    if given.as_ref() != Some(&run) {
        let mut own = payload.0.clone();
        own.as_object_mut()
            .into_iter()
            .for_each(|own| own.retain(|name, _| name != "jobRunId"));
        own["job_run_id"] = json!(run);
        standing = call.standing(Payload(&own), shapes, "", catalog)?;
    }
    if standing.is_busy()? {
        return Ok(
            json!({ "status": "skipped", "reason": "concurrent_execution", "instances_validated": 0 }),
        );
    }
    let done = standing.run(call)?;
    let sync = status::of(&standing.project, Some(&*standing.store), &standing.check)?
        .and_then(|own| own.sync);
    Ok(json!({
        "status": "completed",
        "job_run_id": run,
        "instances_validated": done.validated,
        "cumulative_validated": sync.map_or(0, |own| own.processed_count).max(done.validated),
        "total_violations": done.violations(),
        "records_posted": done.records,
        "cursor_saved": true,
        "globalRuleResults": extensions(call, payload, false)?,
        "elapsed_seconds": call.seconds(),
        "warnings": done.warnings,
    }))
}
