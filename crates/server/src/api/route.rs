//! Declares routes that need a token: their paths, their limits, and the functions that answer.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use plimsoll_operations::tokens::Access;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ServerState;
use super::openapi::Document;
use super::request::{ApiRequest, run_blocking};
use crate::access::Grant;
use crate::error::{ApiError, Result};

/// The media type of most responses.
pub(crate) const JSON: &str = "application/json";

pub(super) const MIB: usize = 1024 * 1024;
const MAX_COMMAND_BYTES: usize = MIB;
const MAX_UPLOAD_BYTES: usize = 16 * MIB;

type PathParams = Result<RawPathParams, RawPathParamsRejection>;

/// The routes that have been declared, as a router and as an OpenAPI document.
pub(crate) struct Routes {
    pub(super) router: Router,
    pub(super) document: Document,
    state: Arc<ServerState>,
}

impl Routes {
    pub(super) fn new(state: Arc<ServerState>) -> Self {
        Self {
            router: Router::new(),
            document: Document::new(),
            state,
        }
    }

    /// Adds a route that answers in JSON. `answer` gets the decoded query and body, and may block.
    pub(crate) fn add<Query, Body, Reply>(
        &mut self,
        route: Route,
        answer: fn(&ApiRequest, Query, Body) -> Result<Reply>,
    ) where
        Query: DeserializeOwned + JsonSchema + 'static,
        Body: DeserializeOwned + JsonSchema + 'static,
        Reply: Serialize + JsonSchema + 'static,
    {
        let answer_in_json = move |request: &ApiRequest| {
            let reply = answer(request, request.query()?, request.json_body()?)?;
            Ok(Json(reply).into_response())
        };
        self.add_async::<Query, Body, Reply, _>(route, JSON, move |request| async move {
            request.run_blocking(answer_in_json).await
        });
    }

    /// Adds a route whose `answer` decodes the request and builds the response itself, and must
    /// not block. The types `Query`, `Body` and `Reply` serve only to document it.
    pub(crate) fn add_async<Query, Body, Reply, Answer>(
        &mut self,
        route: Route,
        media_type: &str,
        answer: impl Fn(Arc<ApiRequest>) -> Answer + Clone + Send + Sync + 'static,
    ) where
        Query: JsonSchema,
        Body: JsonSchema,
        Reply: JsonSchema,
        Answer: Future<Output = Result<Response>> + Send + 'static,
    {
        self.document.add::<Query, Body, Reply>(&route, media_type);

        let path = route.full_path();
        let method = if route.has_body() {
            MethodFilter::POST
        } else {
            MethodFilter::GET
        };
        let state = Arc::clone(&self.state);
        let handler = move |params: PathParams, request: Request| {
            handle(state, route, params, request, answer)
        };
        self.router = std::mem::take(&mut self.router).route(&path, on(method, handler));
    }
}

/// The description of one route.
#[derive(Clone)]
pub(crate) struct Route {
    pub(super) method: Method,
    /// The path. Unless it starts with `/`, it is under `/api/v1/accounts/{account}/`.
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    /// The least that the caller's token must allow.
    pub(super) access: Access,
    /// The name and the description of each request header that the route reads.
    pub(super) headers: &'static [(&'static str, &'static str)],
    pub(super) max_body_bytes: usize,
}

impl Route {
    /// A `GET`, for any token.
    pub(crate) fn get(path: &'static str, summary: &'static str) -> Self {
        Self {
            method: Method::GET,
            path,
            summary,
            access: Access::ReadOnly,
            headers: &[],
            max_body_bytes: 0,
        }
    }

    /// A `POST` that changes nothing, for any token.
    pub(crate) fn search(path: &'static str, summary: &'static str) -> Self {
        Self {
            method: Method::POST,
            max_body_bytes: MAX_COMMAND_BYTES,
            ..Self::get(path, summary)
        }
    }

    /// A `POST` that changes something, for an operator's token.
    pub(crate) fn command(path: &'static str, summary: &'static str) -> Self {
        Self {
            access: Access::Operator,
            ..Self::search(path, summary)
        }
    }

    /// A `POST` with a large body, for an operator's token.
    pub(crate) fn upload(path: &'static str, summary: &'static str) -> Self {
        Self {
            max_body_bytes: MAX_UPLOAD_BYTES,
            ..Self::command(path, summary)
        }
    }

    /// Documents the request headers that the route reads, each by its name and a description.
    pub(crate) fn with_headers(self, headers: &'static [(&'static str, &'static str)]) -> Self {
        Self { headers, ..self }
    }

    fn is_under_account(&self) -> bool {
        !self.path.starts_with('/')
    }

    pub(super) fn full_path(&self) -> String {
        if self.is_under_account() {
            return format!("/api/v1/accounts/{{account}}/{}", self.path);
        }
        self.path.into()
    }

    fn has_body(&self) -> bool {
        self.method != Method::GET
    }
}

/// Checks the caller's access, and only then reads the body and calls `answer`.
async fn handle<Answer: Future<Output = Result<Response>>>(
    state: Arc<ServerState>,
    route: Route,
    params: PathParams,
    request: Request,
    answer: impl Fn(Arc<ApiRequest>) -> Answer,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let grants = authenticate(&state, &head).await?;
    let params = params.map_err(ApiError::bad_request)?;
    let mut request = ApiRequest::authorize(&state, &route, grants, &params, head)?;

    // The permit is held until the answer is ready, since the body is in memory until then.
    let mut _body_permit = None;
    if route.has_body() {
        _body_permit = Some(state.body_permits.acquire().await);
    }
    request.read_body(body, route.max_body_bytes).await?;
    answer(Arc::new(request)).await
}

async fn authenticate(state: &Arc<ServerState>, head: &Parts) -> Result<Vec<Grant>> {
    let Some(&peer) = head.extensions.get::<SocketAddr>() else {
        return Err(ApiError::internal("the request has no peer"));
    };
    let state = Arc::clone(state);
    let headers = head.headers.clone();
    run_blocking(move || state.authenticator.authenticate(&headers, peer)).await
}
