#![doc = include_str!("../README.md")]

mod auth;
mod client;
mod error;
mod reply;
mod request;
mod retry;
mod secrets;

pub use auth::{AuthError, Authenticator, ClientCredentials};
pub use client::{Client, ClientOptions, install_tls_provider, parse_http_url};
pub use error::{HttpError, InvalidHeader};
pub use reply::{Reply, Response};
pub use request::{Headers, Request};
pub use reqwest::header::HeaderMap;
pub use reqwest::{StatusCode, Url};
pub use retry::{LongRetryAfter, NoHook, RetryHook, RetryPolicy, Retryable, sleep};
pub use secrets::Secrets;
