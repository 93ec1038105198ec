//! Runs the payloads of Cognite's package `cognite-data-quality`.
//!
//! A *payload* is the JSON that a workflow in Cognite Data Fusion (CDF) passes to that package's
//! function. Its `validation_type` says what to do. Most payloads become a small project, which is
//! run like any other, and the response has the fields that the package would give.
//!
//! There are two ways to check instances. A *batch* is checked in a temporary store. A whole view
//! gets a *stored check*, whose cursors and verdicts last from one call to the next.

// What all payloads share.
mod batch_check;
mod call;
mod fetcher;
mod payload;
mod stored_check;

// The payloads, by subject.
mod batches;
mod constraints;
mod edges;
mod listeners;
mod products;
mod views;

use std::sync::Arc;
use std::thread;

use plimsoll_contract::{Clock, JobError};
use plimsoll_cursor::CursorError;
use plimsoll_runtime::LiveProject;
use plimsoll_store::StoreError;
use serde_json::Value;

use self::call::Call;
use self::payload::Payload;

type Result<T, E = InvokeError> = std::result::Result<T, E>;

/// Carries out one type of payload, and returns its response.
type Adapter = fn(&Call<'_>, Payload<'_>) -> Result<Value>;

/// The adapter of each `validation_type`.
const ADAPTERS: [(&str, Adapter); 11] = [
    ("instance", batches::instance),
    ("orchestrator", views::orchestrator),
    ("partitioned", batches::partitioned),
    ("instance_sync_cursor", views::instance_sync_cursor),
    ("edge_existence_event", edges::edge_existence_event),
    ("edge_existence_baseline", edges::edge_existence_baseline),
    ("aggregate_uniqueness", constraints::aggregate_uniqueness),
    ("shacl", batches::shacl),
    (
        "rule_engine_result_sync",
        listeners::rule_engine_result_sync,
    ),
    ("data_product_sync", products::data_product_sync),
    ("historic_queue_manager", products::historic_queue_manager),
];

/// Carries out a payload, and returns its response once the work is done.
///
/// It blocks, and does its work on a thread of its own. The project's secrets are masked in errors.
///
/// # Errors
/// Fails if the payload's type is not supported, if a field is wrong, or if a job fails.
pub fn invoke(payload: &Value, live: &LiveProject, clock: &Arc<dyn Clock>) -> Result<Value> {
    let payload = Payload(payload);
    let adapter = find_adapter(&payload.require::<String>("validation_type")?)?;
    let project = live.current();

    // The SHACL engine needs a large stack, and the call needs an async runtime of its own.
    let response = thread::scope(|scope| {
        let worker = thread::Builder::new()
            .stack_size(plimsoll_shacl::STACK_BYTES)
            .spawn_scoped(scope, || {
                adapter(&Call::new(live, &project, clock)?, payload)
            })
            .map_err(JobError::temporary)?;
        crate::join(worker)
    });
    response.map_err(|error| match error {
        InvokeError::Refused(message) => refused(project.redact(&message)),
        InvokeError::Failed(error) => error.map_message(|message| project.redact(message)).into(),
    })
}

fn find_adapter(validation_type: &str) -> Result<Adapter> {
    if let Some((_, adapter)) = ADAPTERS.iter().find(|(name, _)| *name == validation_type) {
        return Ok(*adapter);
    }
    let supported = ADAPTERS.map(|(name, _)| name).join(", ");
    Err(refused(format!(
        "the validation_type `{validation_type:.80}` is not supported; those that are: {supported}"
    )))
}

/// Why a payload was not carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvokeError {
    /// The payload is invalid, or the project has no `cdf` section.
    ///
    /// This holds only the message, since its cause may contain secrets that have been masked here.
    #[error("{0}")]
    Refused(String),
    /// The payload was accepted, and the work failed.
    #[error(transparent)]
    Failed(#[from] JobError),
}

impl From<StoreError> for InvokeError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

impl From<CursorError> for InvokeError {
    fn from(error: CursorError) -> Self {
        Self::Failed(error.into())
    }
}

fn refused(message: impl ToString) -> InvokeError {
    InvokeError::Refused(message.to_string())
}
