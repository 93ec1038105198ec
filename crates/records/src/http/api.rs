//! Sends a request until it is answered.

use std::io::{ErrorKind, Read};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use serde::Deserialize;
use serde_json::Value;

use super::connection::{Grant, Token};
use super::{Connection, Refusal};
use crate::RecordsError;

pub(super) const RETRIES: u32 = 10;
const CONNECTION_RETRIES: u32 = 3;
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 256 << 20;
/// A token is renewed so long before its end.
const EARLY: Duration = Duration::from_secs(30);

/// A client of Cognite Data Fusion. Make it, use it and drop it off the async threads.
///
/// A request is tried again after a 429, a 502 to 504, an error that the server marks as safe to repeat, or no answer.
/// After a 401 the token is renewed, if it can be. A timeout comes back as a 408, for the caller to ask for less.
pub struct Api {
    client: Client,
    pub(super) connection: Connection,
}

#[allow(
    clippy::missing_errors_doc,
    reason = "each fails as `Refusal` describes"
)]
impl Api {
    /// A client.
    pub fn new(connection: &Connection) -> Result<Self, RecordsError> {
        // The program may have chosen one already.
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        let is_plain = connection
            .grant
            .iter()
            .map(|own| &own.url)
            .chain([&connection.url])
            .all(|url| url.scheme() == "http");
        // Without TLS there is no need of the system's certificates, which it may lack.
        let client = if is_plain {
            client.tls_certs_only([])
        } else {
            client
        };
        let client = client
            .build()
            .map_err(|error| RecordsError::Refused(describe(&error)))?;
        Ok(Self {
            client,
            connection: connection.clone(),
        })
    }

    /// Gets a path under the project's URL.
    pub fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Box<Refusal>> {
        self.call(path, query, None, |bytes| serde_json::from_slice(bytes))
    }

    /// Posts what may safely be posted twice.
    pub fn post(&self, path: &[&str], body: &Value) -> Result<Value, Box<Refusal>> {
        self.call(path, &[], Some(&body.to_string()), |bytes| {
            serde_json::from_slice(bytes)
        })
    }

    /// Posts JSON, or without any gets, and has `read` take the reply.
    pub fn call<T>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&str>,
        read: impl Fn(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T, Box<Refusal>> {
        let mut url = self.connection.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let version = if matches!(path, ["dataproducts" | "rulesets", ..]) {
            "alpha"
        } else {
            "20230101"
        };
        let (mut retries, mut unanswered, mut rejected) = (0, 0, 0);
        loop {
            let mut refusal = match self.token() {
                Ok(token) => {
                    let request = match body {
                        Some(body) => self
                            .client
                            .post(url.clone())
                            .header(CONTENT_TYPE, "application/json")
                            .body(body.to_owned()),
                        None => self.client.get(url.clone()),
                    };
                    let request = request
                        .header("cdf-version", version)
                        .header("x-cdp-app", "plimsoll");
                    let request = token.iter().fold(request, RequestBuilder::bearer_auth);
                    match send(
                        request,
                        token.as_deref().map(|token| (token, "the token")),
                        &read,
                    ) {
                        Ok(reply) => return Ok(reply),
                        Err(refusal)
                            if refusal.status == 401
                                && self.connection.grant.is_some()
                                && rejected < CONNECTION_RETRIES =>
                        {
                            self.connection
                                .token
                                .lock()
                                .unwrap_or_else(PoisonError::into_inner)
                                .take_if(|own| Some(&own.0) == token.as_ref());
                            rejected += 1;
                            continue;
                        }
                        Err(refusal) => refusal,
                    }
                }
                Err(refusal) => refusal,
            };
            (retries, unanswered, rejected) =
                (retries + 1, unanswered + u32::from(refusal.status == 0), 0);
            // Part of it has been done, so the caller must send only the rest.
            if !refusal.is_temporary
                || !refusal.partial().is_empty()
                || retries > RETRIES
                || unanswered > CONNECTION_RETRIES
            {
                refusal.tries = retries;
                return Err(refusal);
            }
            self.pause(&refusal, retries);
        }
    }

    /// The waits are random, so that many clients do not come back together.
    pub(super) fn pause(&self, refusal: &Refusal, tries: u32) {
        let longest = (self.connection.first_wait * (1 << (tries - 1))).min(LONGEST_WAIT);
        let shortest = SHORTEST_WAIT.min(longest);
        std::thread::sleep(refusal.wait.map_or_else(
            || shortest + (longest - shortest).mul_f64(fastrand::f64()),
            |wait| wait.min(LONGEST_WAIT),
        ));
    }

    fn token(&self) -> Result<Option<String>, Box<Refusal>> {
        let mut token = self
            .connection
            .token
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let is_good = token
            .as_ref()
            .is_some_and(|(_, end)| end.is_none_or(|end| Instant::now() < end));
        if let Some(grant) = self.connection.grant.as_ref().filter(|_| !is_good) {
            *token = Some(self.exchange(grant)?);
        }
        Ok(token.as_ref().map(|(text, _)| text.clone()))
    }

    fn exchange(&self, grant: &Grant) -> Result<Token, Box<Refusal>> {
        #[derive(Deserialize)]
        struct Reply {
            access_token: String,
            /// Some providers write it as text.
            #[serde(default)]
            expires_in: Value,
        }
        let request = self
            .client
            .post(grant.url.clone())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(grant.form.clone());
        let (asked_at, reply) = (
            Instant::now(),
            send(request, Some((&grant.secret, "the secret")), |bytes| {
                serde_json::from_slice(bytes)
            }),
        );
        let Reply {
            access_token,
            expires_in,
        } = reply.map_err(|mut refusal| {
            refusal.message = format!("from the identity provider, {}", refusal.message);
            // None of these is about the request that wanted the token.
            match refusal.status {
                408 => (refusal.status, refusal.is_temporary) = (0, true),
                400..500 if !refusal.is_temporary => refusal.status = 401,
                _ => {}
            }
            refusal
        })?;
        let life = expires_in
            .as_u64()
            .or_else(|| expires_in.as_str()?.parse().ok())
            .map(Duration::from_secs);
        Ok((
            access_token,
            life.and_then(|life| asked_at.checked_add(life - EARLY.min(life / 2))),
        ))
    }
}

/// A secret that the server echoes is replaced by its name.
fn send<T>(
    request: RequestBuilder,
    secret: Option<(&str, &str)>,
    read: impl Fn(&[u8]) -> serde_json::Result<T>,
) -> Result<T, Box<Refusal>> {
    let unanswered =
        |is_slow: bool, message| Refusal::new(if is_slow { 408 } else { 0 }, message, !is_slow);
    let reply = request.header(ACCEPT, "application/json").send();
    let reply = reply.map_err(|error| {
        unanswered(
            error.is_timeout() && !error.is_connect(),
            describe(&error.without_url()),
        )
    })?;
    let (status, headers, mut bytes) = (reply.status(), reply.headers().clone(), Vec::new());
    let taken = reply
        .take(MAX_REPLY_BYTES as u64 + 1)
        .read_to_end(&mut bytes);
    if taken.map_err(|error| {
        unanswered(
            error.kind() == ErrorKind::TimedOut,
            error.kind().to_string(),
        )
    })? > MAX_REPLY_BYTES
    {
        return Err(unanswered(
            true,
            format!("its reply has more than {} MiB", MAX_REPLY_BYTES >> 20),
        ));
    }
    let hidden = |text: &str| {
        let text = secret
            .filter(|own| !own.0.is_empty())
            .map_or(text.into(), |(secret, name)| text.replace(secret, name));
        format!("{text:.300}")
    };
    if status.is_success() {
        return read(&bytes).map_err(|error| match error.is_data() {
            true => Refusal::new(
                status.as_u16(),
                format!(
                    "with a reply that does not fit the protocol: {}",
                    hidden(&error.to_string())
                ),
                false,
            ),
            false => unanswered(false, format!("its reply is not JSON: {error}")),
        });
    }
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let said = [
        &body["error"]["message"],
        &body["error_description"],
        &body["error"],
    ]
    .into_iter()
    .find_map(Value::as_str);
    let mut refusal = Refusal::new(
        status.as_u16(),
        format!(
            "{}: {}",
            status.as_u16(),
            hidden(said.or(status.canonical_reason()).unwrap_or_default())
        ),
        matches!(status.as_u16(), 429 | 502..=504)
            || headers
                .get("cdf-is-auto-retryable")
                .is_some_and(|value| value == "true"),
    );
    refusal.wait = headers
        .get(RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok())
        .map(Duration::from_secs);
    refusal.body = body;
    Err(refusal)
}

fn describe(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}
