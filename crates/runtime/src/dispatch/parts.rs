//! Has other workers do *parts* of a job, such as the slices of a historic scan.
//!
//! A dispatcher carries only the part's id. The request and the answer pass through a document in
//! the store: the job writes the request there, and the worker that does the part replaces it with
//! the answer.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Job, JobError, Period};
use plimsoll_handler::host::{Heartbeat, RunMode, RunningJob};
use plimsoll_store::DocumentEdit;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{DispatchQueue, Dispatcher, WorkItem};
use crate::job::{JobEnv, RemoteWorkers};

/// The store's collection that has a document for each part.
const COLLECTION: &str = "parts";
/// A part's document expires after this long, in case its job has died.
const DOCUMENT_LIFETIME: Period = Period::days(1);
/// How often a waiting job sends its part again after a failure, and checks whether it must stop.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
enum PartDocument {
    Asked(Value),
    Answered(Result<Value, JobError>),
}

/// Has some worker do a part of a job, and blocks until it has answered or is lost.
pub(crate) fn run_elsewhere(
    workers: &RemoteWorkers,
    job: &RunningJob,
    number: u64,
    request: Value,
) -> Result<Value, JobError> {
    let context = job.context();
    let store = job.store();
    let item = WorkItem::Part(job.job().lease(), number);
    let key = item.to_string();
    let ask = DocumentEdit::new(
        COLLECTION,
        &key,
        None,
        Some(json!(PartDocument::Asked(request))),
    );
    store.edit_documents(&[ask.until(DOCUMENT_LIFETIME.after(context.now()))])?;

    let ended = async {
        while let Err(error) = send_and_wait(&*workers.dispatcher, &item).await {
            tracing::debug!(%error, "a part could not be sent");
            sleep(POLL_INTERVAL).await;
        }
    };
    let stopped = async {
        while !context.lease().must_stop() {
            sleep(POLL_INTERVAL).await;
        }
    };
    workers.runtime.block_on(async {
        tokio::select! {
            () = ended => {}
            () = stopped => {}
        }
    });
    context.carry_on()?;

    let stored = store.document(COLLECTION, &key)?;
    store.edit_documents(&[DocumentEdit::new(COLLECTION, &key, stored.clone(), None)])?;
    match stored.map(serde_json::from_value) {
        Some(Ok(PartDocument::Answered(answer))) => answer,
        _ => Err(JobError::temporary("its worker was lost")),
    }
}

async fn send_and_wait(dispatcher: &dyn Dispatcher, item: &WorkItem) -> Result<(), JobError> {
    dispatcher.send(DispatchQueue::Parts, item).await?;
    dispatcher.wait_for_end(item).await
}

/// Does a part of another worker's job, and stores its answer. It blocks.
///
/// It does nothing if the part has no open request, as when its work item has come twice.
pub(crate) fn answer(
    env: &Arc<JobEnv>,
    job: Job,
    number: u64,
    heartbeat: Arc<Heartbeat>,
) -> Result<(), JobError> {
    let key = WorkItem::Part(job.lease(), number).to_string();
    let stored = env.store.document(COLLECTION, &key)?;
    let Some(Ok(PartDocument::Asked(request))) = stored.clone().map(serde_json::from_value) else {
        return Ok(());
    };
    let Some(handler) = env.project.handler(&job.spec.node) else {
        return Ok(());
    };

    let answer = RunningJob::open(job, env.clone(), heartbeat, RunMode::Real)
        .and_then(|running| handler.run_part(running.context(), request))
        .map_err(|error| error.map_message(|message| env.project.redact(message)));
    let document = json!(PartDocument::Answered(answer));
    let expires_at = DOCUMENT_LIFETIME.after(env.clock.now());
    let edit = DocumentEdit::new(COLLECTION, &key, stored, Some(document)).until(expires_at);
    // The edit is not made if the request has been answered or withdrawn meanwhile, which is fine.
    env.store.edit_documents(&[edit])?;
    Ok(())
}
