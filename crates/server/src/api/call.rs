//! A request that has been let in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::RawPathParams;
use axum::http::{HeaderMap, StatusCode, Uri};
use http_body_util::LengthLimitError;
use plimsoll_operations::Survey;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Route, Shared};
use crate::Account;
use crate::access::Grant;
use crate::problem::{Problem, Result};

const BODY_TIME: Duration = Duration::from_secs(60);

pub(crate) struct Call {
    pub(crate) shared: Arc<Shared>,
    pub(crate) grant: Grant,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    params: HashMap<String, String>,
    query: String,
}

/// No query, or no body.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nothing {}

/// The size of a page.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u32")]
pub(crate) struct Limit(pub(crate) u32);

impl Limit {
    pub(crate) const MAX: Self = Self(1000);
}

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<u32> for Limit {
    type Error = String;

    fn try_from(size: u32) -> std::result::Result<Self, String> {
        (1..=Self::MAX.0)
            .contains(&size)
            .then_some(Self(size))
            .ok_or_else(|| format!("`limit` is from 1 to {}", Self::MAX.0))
    }
}

impl JsonSchema for Limit {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "integer", "minimum": 1, "maximum": Self::MAX.0, "default": Self::default().0, "description": "The size of a page." })
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Problem::failure)?
}

impl Call {
    pub(super) fn open(
        shared: &Arc<Shared>,
        route: &Route,
        mut grant: Grant,
        params: &RawPathParams,
        uri: &Uri,
        headers: &HeaderMap,
    ) -> Result<Self> {
        let params = HashMap::<String, String>::from_iter(
            params
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        grant.retain(|(own, _)| params.get("account").is_none_or(|name| *name == own.name));
        match grant.first() {
            // The same whether or not there is one.
            None => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "that account is not yours; /api/v1/accounts lists those that are",
            )),
            Some((_, access)) if *access < route.access => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this needs an operator's token",
            )),
            _ => Ok(Self {
                shared: Arc::clone(shared),
                grant,
                headers: headers.clone(),
                body: Bytes::new(),
                params,
                query: uri.query().unwrap_or_default().into(),
            }),
        }
    }

    pub(super) async fn with_body(self, body: Body, limit: usize) -> Result<Self> {
        let too_large = || {
            Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("this route takes a body of at most {limit} bytes"),
            )
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, limit)).await {
            Ok(Ok(body)) => Ok(Self { body, ..self }),
            Ok(Err(error))
                if std::error::Error::source(&error)
                    .is_some_and(|cause| cause.is::<LengthLimitError>()) =>
            {
                Err(too_large())
            }
            Ok(Err(error)) => Err(Problem::invalid(format!("the body is cut off: {error}"))),
            Err(_) => Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took more than {} seconds", BODY_TIME.as_secs()),
            )),
        }
    }

    /// Does work that blocks.
    pub(crate) async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_held, call) = (self.shared.threads.acquire().await, Arc::clone(self));
        blocking(move || work(&call)).await
    }

    /// The one in its path.
    pub(crate) fn account(&self) -> &Account {
        &self.grant[0].0
    }

    pub(crate) fn survey(&self) -> Result<Arc<Survey>> {
        Ok(self.account().survey()?)
    }

    pub(crate) fn param(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    pub(crate) fn query<Q: DeserializeOwned>(&self) -> Result<Q> {
        serde_urlencoded::from_str(&self.query)
            .map_err(|error| Problem::invalid(format!("in the query: {error}")))
    }

    pub(crate) fn json<B: DeserializeOwned>(&self) -> Result<B> {
        let body = if self.body.trim_ascii().is_empty() {
            b"{}"
        } else {
            &self.body[..]
        };
        serde_json::from_slice(body)
            .map_err(|error| Problem::invalid(format!("in the body: {error}")))
    }
}
