//! The extension point behind the `invoke` route.
//!
//! A *payload* is the JSON body of a request to that route, and the server does not interpret it. A
//! program puts the function that runs them into its [`Registry`], and the route finds it there
//! through the account's project.

use std::error::Error;
use std::sync::Arc;

use plimsoll_contract::Clock;
use plimsoll_handler::Registry;
use plimsoll_runtime::LiveProject;
use serde_json::Value;

type InvokeFn =
    dyn Fn(&Value, &LiveProject, &Arc<dyn Clock>) -> Result<Value, InvokeError> + Send + Sync;

/// Makes the `invoke` route pass each payload to `invoke`, and answer with what that returns.
///
/// The function is called on a thread that may block. Without one, the route answers 400.
pub fn register_invoker(
    registry: &mut Registry,
    invoke: impl Fn(&Value, &LiveProject, &Arc<dyn Clock>) -> Result<Value, InvokeError>
    + Send
    + Sync
    + 'static,
) {
    registry.register_extension(Invoker(Box::new(invoke)));
}

/// Why a payload was not carried out. The caller sees the text, so it must hold no secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvokeError {
    /// The payload is wrong, or the project cannot take it. The route answers 400.
    #[error(transparent)]
    Rejected(Box<dyn Error + Send + Sync>),
    /// The payload's work failed. The route answers 502.
    #[error(transparent)]
    Failed(Box<dyn Error + Send + Sync>),
}

/// The type under which the registry keeps the function.
struct Invoker(Box<InvokeFn>);

/// Runs a payload with the function in the project's registry. It blocks.
pub(crate) fn invoke(
    payload: &Value,
    project: &LiveProject,
    clock: &Arc<dyn Clock>,
) -> Result<Value, InvokeError> {
    let Some(Invoker(invoke)) = project.registry().extension() else {
        let message = "this program runs no payloads; it must be built with the feature `cdf`";
        return Err(InvokeError::Rejected(message.into()));
    };
    invoke(payload, project, clock)
}
