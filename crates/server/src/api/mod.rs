//! Mounts each route and describes it, from one declaration. So none can lack its guard or its documentation.

mod call;
mod openapi;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router, middleware};
pub(crate) use call::{Call, Limit, Nothing, blocking};
use openapi::Document;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::access::{Door, Grant};
use crate::problem::{Problem, Result};
use crate::{console, routes};
use plimsoll_operations::tokens::Access;

/// So many bodies are held, or answers worked out, at a time. Others wait.
const AT_ONCE: usize = 16;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub(crate) struct Shared {
    pub(crate) door: Door,
    /// The answers so far, by status.
    pub(crate) answers: Mutex<BTreeMap<u16, u64>>,
    bodies: Semaphore,
    threads: Semaphore,
}

/// One route. Unless its path starts with `/`, it is under an account.
#[derive(Clone)]
pub(crate) struct Route {
    method: Method,
    path: &'static str,
    summary: &'static str,
    access: Access,
    headers: &'static [(&'static str, &'static str)],
    /// The most that a body may have.
    max_bytes: usize,
}

impl Route {
    pub(crate) fn get(path: &'static str, summary: &'static str) -> Self {
        Self {
            method: Method::GET,
            path,
            summary,
            access: Access::ReadOnly,
            headers: &[],
            max_bytes: 0,
        }
    }

    /// A post that changes nothing.
    pub(crate) fn ask(path: &'static str, summary: &'static str) -> Self {
        Self {
            method: Method::POST,
            max_bytes: 1 << 20,
            ..Self::get(path, summary)
        }
    }

    pub(crate) fn order(path: &'static str, summary: &'static str) -> Self {
        Self {
            access: Access::Operator,
            ..Self::ask(path, summary)
        }
    }

    pub(crate) fn upload(
        path: &'static str,
        summary: &'static str,
        headers: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self {
            max_bytes: 16 << 20,
            headers,
            ..Self::order(path, summary)
        }
    }

    fn full_path(&self) -> String {
        if self.path.starts_with('/') {
            self.path.into()
        } else {
            format!("/api/v1/accounts/{{account}}/{}", self.path)
        }
    }
}

pub(crate) struct Routes {
    router: Router,
    document: Document,
    shared: Arc<Shared>,
}

impl Routes {
    /// A route that blocks, and answers in JSON. `Q` is its query, and `B` its body.
    pub(crate) fn add<Q, B, R>(&mut self, route: Route, answer: fn(&Call, Q, B) -> Result<R>)
    where
        Q: DeserializeOwned + JsonSchema + 'static,
        B: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema + 'static,
    {
        self.add_async::<Q, B, R, _>(route, "application/json", move |call| async move {
            call.work(move |call| {
                Ok(Json(answer(call, call.query()?, call.json()?)?).into_response())
            })
            .await
        });
    }

    /// Any other route. The types only describe it.
    pub(crate) fn add_async<
        Q: JsonSchema,
        B: JsonSchema,
        R: JsonSchema,
        F: Future<Output = Result<Response>> + Send + 'static,
    >(
        &mut self,
        route: Route,
        media: &str,
        answer: impl Fn(Arc<Call>) -> F + Clone + Send + Sync + 'static,
    ) {
        let path = route.full_path();
        self.document.add::<Q, B, R>(&route, media, true);
        let (shared, filter) = (
            Arc::clone(&self.shared),
            if route.method == Method::GET {
                MethodFilter::GET
            } else {
                MethodFilter::POST
            },
        );
        let handle =
            async move |params: std::result::Result<RawPathParams, RawPathParamsRejection>,
                        request: Request| {
                let grant = admit(&shared, &request).await?;
                let has_body = route.method != Method::GET;
                let call = Call::open(
                    &shared,
                    &route,
                    grant,
                    &params.map_err(Problem::invalid)?,
                    request.uri(),
                    request.headers(),
                )?;
                let _held = if has_body {
                    shared.bodies.acquire().await.ok()
                } else {
                    None
                };
                answer(Arc::new(
                    call.with_body(request.into_body(), route.max_bytes).await?,
                ))
                .await
            };
        self.router = std::mem::take(&mut self.router).route(&path, on(filter, handle));
    }
}

fn admit(shared: &Arc<Shared>, request: &Request) -> impl Future<Output = Result<Grant>> + use<> {
    let (shared, headers, peer) = (
        Arc::clone(shared),
        request.headers().clone(),
        request.extensions().get::<SocketAddr>().copied(),
    );
    blocking(move || {
        shared.door.admit(
            &headers,
            peer.ok_or_else(|| Problem::failure("the request has no peer"))?,
        )
    })
}

/// The server is up.
#[derive(Serialize, JsonSchema)]
struct Alive {
    /// Always `ok`.
    status: &'static str,
}

pub(crate) fn router(door: Door) -> Router {
    let shared = Arc::new(Shared {
        door,
        answers: Mutex::default(),
        bodies: Semaphore::new(AT_ONCE),
        threads: Semaphore::new(AT_ONCE),
    });
    let mut all = Routes {
        router: Router::new(),
        document: Document::new(),
        shared: Arc::clone(&shared),
    };
    routes::declare(&mut all);
    all.document.add::<Nothing, Nothing, Alive>(
        &Route::get("/healthz", "Whether every store answers"),
        "application/json",
        false,
    );
    all.document.add::<Nothing, Nothing, serde_json::Value>(
        &Route::get("/openapi.json", "This document"),
        "application/json",
        false,
    );
    let (document, own) = (Arc::new(all.document.finish()), Arc::clone(&shared));
    let health = async move || {
        let stores = move || {
            own.door
                .accounts()
                .iter()
                .try_for_each(|account| Ok(account.store.revision().map(drop)?))
        };
        blocking(stores)
            .await
            .map(|()| Json(Alive { status: "ok" }))
    };
    let finish = move |mut response: Response| {
        *shared
            .answers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(response.status().as_u16())
            .or_default() += 1;
        response.headers_mut().extend(HEADERS.map(|(name, value)| {
            (
                HeaderName::from_static(name),
                HeaderValue::from_static(value),
            )
        }));
        std::future::ready(response)
    };
    console::mount(all.router)
        .route("/healthz", get(health))
        .route(
            "/openapi.json",
            get(async move || Json(&*document).into_response()),
        )
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "there is no such route; /openapi.json lists them",
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route takes another method",
            )
        })
        .layer(middleware::map_response(finish))
}
