//! Sends JSON requests to Cognite Data Fusion (CDF), with a token and with retries.

use std::time::Duration;

use plimsoll_net::{Client, ClientOptions, Headers, NoHook, Request, Url};
use serde_json::Value;

use super::{ApiError, Connection};
use crate::RecordsError;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// A client of any of CDF's endpoints. Make it, use it and drop it off the threads of an async
/// runtime.
///
/// A request is tried up to 10 more times after a 429, a 502 to 504, or an error that the server
/// marks as safe to repeat, and 3 more times without an answer. After a 401 the token is renewed,
/// if it can be. A timeout is not tried again: it comes back as a 408, so that the caller can ask
/// for less.
pub struct Api {
    client: Client,
    pub(super) connection: Connection,
}

impl Api {
    /// Returns a client that shares its token with `connection`.
    ///
    /// # Errors
    /// Fails if TLS cannot be set up.
    pub fn new(connection: &Connection) -> Result<Self, RecordsError> {
        let mut urls = vec![&connection.url];
        urls.extend(connection.authenticator.token_url());
        let options = ClientOptions {
            timeout: TIMEOUT,
            max_body_bytes: MAX_REPLY_BYTES,
            user_agent: None,
            headers: Headers::accepting_json(),
        };
        let client = Client::new(&urls, &options)
            .map_err(|error| RecordsError::Refused(error.to_string()))?;
        Ok(Self {
            client,
            connection: connection.clone(),
        })
    }

    /// Gets the JSON at a path under the project's URL. `path` has one item for each segment.
    ///
    /// # Errors
    /// Fails as [`call`](Self::call) does.
    pub fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Box<ApiError>> {
        self.call(path, query, None, |bytes| serde_json::from_slice(bytes))
    }

    /// Posts JSON to a path under the project's URL. The request must be safe to send twice.
    ///
    /// # Errors
    /// Fails as [`call`](Self::call) does.
    pub fn post(&self, path: &[&str], body: &Value) -> Result<Value, Box<ApiError>> {
        let body = body.to_string();
        self.call(path, &[], Some(&body), |bytes| {
            serde_json::from_slice(bytes)
        })
    }

    /// Posts `body`, which is JSON, or sends a GET if there is none. `parse` gets the body of the
    /// reply.
    ///
    /// # Errors
    /// Fails if the last try gets no answer, an error status, or a reply that `parse` refuses.
    pub fn call<T>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&str>,
        parse: impl Fn(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T, Box<ApiError>> {
        let url = self.url(path, query);
        let request = match body {
            Some(body) => Request::post_json(&url, body),
            None => Request::get(&url),
        };
        let request = request
            .header("cdf-version", api_version(path))
            .header("x-cdp-app", "plimsoll");

        let policy = &self.connection.retry_policy;
        policy.run(&NoHook, || {
            let authenticator = &self.connection.authenticator;
            let reply = authenticator
                .fetch(&self.client, &request)
                .map_err(|error| ApiError::from_auth_error(error, policy))?;
            if !reply.status.is_success() {
                return Err(ApiError::from_error_reply(&reply, policy));
            }
            parse(&reply.body).map_err(|error| ApiError::from_unparsed_reply(&reply, &error))
        })
    }

    fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.connection.url.clone();
        // Every HTTP URL has a path.
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }
}

/// Returns the version of CDF's API that has the endpoint at `path`.
fn api_version(path: &[&str]) -> &'static str {
    match path {
        ["dataproducts" | "rulesets", ..] => "alpha",
        _ => "20230101",
    }
}
