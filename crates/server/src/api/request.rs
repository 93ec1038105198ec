//! An authorized API request, which gives a route's handler its account, parameters and body.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::RawPathParams;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use http_body_util::LengthLimitError;
use plimsoll_operations::Survey;
use serde::de::DeserializeOwned;

use super::{Route, ServerState};
use crate::Account;
use crate::access::Grant;
use crate::error::{ApiError, Result};

/// How long a client may take to send a body.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// An authorized request.
pub(crate) struct ApiRequest {
    pub(crate) state: Arc<ServerState>,
    /// The accounts that the caller may use. It is never empty. For a route under an account, it
    /// has only that account.
    pub(crate) grants: Vec<Grant>,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    path_params: HashMap<String, String>,
    query: String,
}

impl ApiRequest {
    /// Checks that `grants` allow the route, in the account that the path names. The result has
    /// no body yet.
    pub(super) fn authorize(
        state: &Arc<ServerState>,
        route: &Route,
        mut grants: Vec<Grant>,
        path_params: &RawPathParams,
        head: Parts,
    ) -> Result<Self> {
        let path_params: HashMap<String, String> = path_params
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        if let Some(account) = path_params.get("account") {
            grants.retain(|grant| grant.account.name == *account);
        }

        // The answer must not reveal whether the account exists.
        let Some(grant) = grants.first() else {
            return Err(ApiError::forbidden(
                "that account is not yours; /api/v1/accounts lists those that are",
            ));
        };
        if grant.access < route.access {
            return Err(ApiError::forbidden("this needs an operator's token"));
        }

        Ok(Self {
            state: Arc::clone(state),
            grants,
            headers: head.headers,
            body: Bytes::new(),
            path_params,
            query: head.uri.query().unwrap_or_default().into(),
        })
    }

    pub(super) async fn read_body(&mut self, body: Body, max_bytes: usize) -> Result<()> {
        let too_large = || {
            let message = format!("this route takes a body of at most {max_bytes} bytes");
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        if body.size_hint().lower() > max_bytes as u64 {
            return Err(too_large());
        }

        let reading = axum::body::to_bytes(body, max_bytes);
        let Ok(result) = tokio::time::timeout(BODY_TIMEOUT, reading).await else {
            let message = format!("the body took more than {} seconds", BODY_TIMEOUT.as_secs());
            return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, message));
        };
        self.body = result.map_err(|error| match error.source() {
            Some(cause) if cause.is::<LengthLimitError>() => too_large(),
            _ => ApiError::bad_request(format!("the body is cut off: {error}")),
        })?;
        Ok(())
    }

    /// Runs `work` on a blocking thread, after waiting for one of a limited number of permits.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = self.state.thread_permits.acquire().await;
        let request = Arc::clone(self);
        run_blocking(move || work(&request)).await
    }

    /// Returns the account that the path names.
    pub(crate) fn account(&self) -> &Account {
        &self.grants[0].account
    }

    /// Returns the current state of the account's nodes. It blocks.
    pub(crate) fn survey(&self) -> Result<Arc<Survey>> {
        Ok(self.account().survey()?)
    }

    /// Returns the value of `{name}` in the route's path.
    pub(crate) fn path_param(&self, name: &str) -> &str {
        let value = self.path_params.get(name);
        debug_assert!(value.is_some(), "the route's path has no {{{name}}}");
        value.map_or("", String::as_str)
    }

    /// Returns the name of the node in the route's path.
    pub(crate) fn node(&self) -> &str {
        self.path_param("node")
    }

    pub(crate) fn query<Query: DeserializeOwned>(&self) -> Result<Query> {
        serde_urlencoded::from_str(&self.query)
            .map_err(|error| ApiError::bad_request(format!("in the query: {error}")))
    }

    /// Decodes the body. An empty body counts as an empty object.
    pub(super) fn json_body<T: DeserializeOwned>(&self) -> Result<T> {
        let json: &[u8] = if self.body.trim_ascii().is_empty() {
            b"{}"
        } else {
            &self.body
        };
        serde_json::from_slice(json)
            .map_err(|error| ApiError::bad_request(format!("in the body: {error}")))
    }
}

/// Runs `work` on a blocking thread, with no limit on how many do so. A panic becomes an error.
pub(super) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(ApiError::internal)?
}
