//! Builds the router.
//!
//! Each route is declared once, with its types and the access that it needs. That declaration
//! both mounts it and describes it in the OpenAPI document, so no route can lack its guard or its
//! documentation. The routes themselves are in `crate::routes`.

mod openapi;
mod params;
mod request;
mod route;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Semaphore;

pub(crate) use self::params::{Empty, PageSize, Paging};
pub(crate) use self::request::ApiRequest;
use self::request::run_blocking;
pub(crate) use self::route::{JSON, Route, Routes};
use crate::access::Authenticator;
use crate::error::{ApiError, Result};
use crate::{console, routes};

/// The most request bodies that are in memory at once, and also the most answers that are worked
/// out at once. Other requests wait.
const MAX_CONCURRENT_REQUESTS: usize = 16;

/// The headers of every response. They keep other sites from framing or reading the console.
const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// Returns the router for the API and the console. A request must have its peer's `SocketAddr`
/// as an extension.
pub(crate) fn router(authenticator: Authenticator) -> Router {
    let state = Arc::new(ServerState {
        authenticator,
        response_counts: Mutex::default(),
        body_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
        thread_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
    });
    let mut routes = Routes::new(Arc::clone(&state));
    routes::declare(&mut routes);
    let Routes {
        router,
        mut document,
        ..
    } = routes;

    document.add_public::<Health>(&Route::get("/healthz", "Check that every store answers"));
    document.add_public::<Value>(&Route::get("/openapi.json", "Get this document"));
    let document = Arc::new(document.finish());
    let serve_document = async move || Json(&*document).into_response();
    let health_state = Arc::clone(&state);

    console::mount(router)
        .route("/healthz", get(move || check_health(health_state)))
        .route("/openapi.json", get(serve_document))
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::map_response(move |response| {
            std::future::ready(state.finish_response(response))
        }))
}

/// What all requests share.
pub(crate) struct ServerState {
    authenticator: Authenticator,
    response_counts: Mutex<BTreeMap<u16, u64>>,
    /// A permit is held for each request body that is in memory.
    body_permits: Semaphore,
    /// A permit is held for each blocking thread that works on an answer.
    thread_permits: Semaphore,
}

impl ServerState {
    /// Returns the number of responses so far, by HTTP status.
    pub(crate) fn response_counts(&self) -> MutexGuard<'_, BTreeMap<u16, u64>> {
        let counts = self.response_counts.lock();
        counts.unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a response, and adds the security headers.
    fn finish_response(&self, mut response: Response) -> Response {
        let status = response.status().as_u16();
        *self.response_counts().entry(status).or_default() += 1;
        for (name, value) in SECURITY_HEADERS {
            let name = HeaderName::from_static(name);
            let value = HeaderValue::from_static(value);
            response.headers_mut().insert(name, value);
        }
        response
    }
}

/// The server is up, and every store answers.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Alive")]
struct Health {
    /// Always `ok`.
    status: &'static str,
}

async fn check_health(state: Arc<ServerState>) -> Result<Json<Health>> {
    run_blocking(move || {
        for account in state.authenticator.accounts() {
            account.store.revision()?;
        }
        Ok(Json(Health { status: "ok" }))
    })
    .await
}

async fn unknown_route() -> ApiError {
    ApiError::new(
        StatusCode::NOT_FOUND,
        "there is no such route; /openapi.json lists them",
    )
}

async fn wrong_method() -> ApiError {
    ApiError::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "this route takes another method",
    )
}
