//! Sends the requests of one job to an [`Endpoint`], and turns each failure into a [`JobError`].
//!
//! `plimsoll_net` does the sending and the waiting. This file ties its waits to the job, and
//! decides what each failure means. No error message contains a URL's query, a header or a token.

use std::fmt::Display;
use std::time::Duration;

use plimsoll_contract::{ErrorCode, JobError};
use plimsoll_handler::JobContext;
use plimsoll_net::{HeaderMap, HttpError, Reply, Request, RetryHook, StatusCode, Url};
use serde::de::IgnoredAny;

use super::Endpoint;

/// The most of a reply that an error quotes.
const MAX_QUOTED_WORDS: usize = 100;
const MAX_QUOTED_CHARS: usize = 300;

/// A job's client of one endpoint.
pub(crate) struct Client<'a> {
    endpoint: &'a Endpoint,
    job: &'a JobContext,
    inner: plimsoll_net::Client,
}

/// A reply that has a status of success, and a body of UTF-8.
pub(super) struct TextReply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: String,
}

impl<'a> Client<'a> {
    pub(crate) fn new(endpoint: &'a Endpoint, job: &'a JobContext) -> Result<Self, JobError> {
        let inner = plimsoll_net::Client::new(&[&endpoint.url], &endpoint.client_options)
            .map_err(JobError::permanent)?;
        Ok(Self {
            endpoint,
            job,
            inner,
        })
    }

    /// Calls `attempt` again after each temporary error, as often as the endpoint allows.
    pub(super) fn retry<T>(
        &self,
        attempt: impl FnMut() -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        self.endpoint.retry_policy.run(self, attempt)
    }

    /// Waits, and keeps the job alive meanwhile. It fails if the job is to stop.
    pub(super) fn sleep(&self, wait: Duration) -> Result<(), JobError> {
        plimsoll_net::sleep(wait, self)
    }

    /// Sends one GET, without retries. The body that it returns is valid JSON.
    pub(super) fn get_json(&self, url: &Url) -> Result<TextReply, JobError> {
        let host = self.endpoint.host();
        let mut reply = self.send(url, &Request::get(url))?;
        let json = reply.body.trim_start_matches('\u{feff}').trim();
        if is_markup(&reply.body) {
            return Err(JobError::permanent(format!(
                "{host} answered with a page of {} bytes, and no JSON",
                json.len()
            )));
        }
        if let Err(error) = serde_json::from_str::<IgnoredAny>(json) {
            return Err(JobError::temporary(format!(
                "the reply of {host} is cut off, or is not JSON: {error}"
            )));
        }
        reply.body = json.into();
        Ok(reply)
    }

    /// Posts JSON to the endpoint, with retries. Every try has the same idempotency key.
    pub(crate) fn post_json(&self, idempotency_key: &str, body: &str) -> Result<(), JobError> {
        let url = &self.endpoint.url;
        let request = Request::post_json(url, body).header("idempotency-key", idempotency_key);
        self.retry(|| {
            // A job that has lost its lease must not overwrite what its successor has delivered.
            self.job.lease().confirm()?;
            self.send(url, &request)?;
            Ok(())
        })
    }

    /// Returns the start of a reply to a request for `url`, on one line and without any secret that
    /// it echoes. For a web page it returns an empty string.
    pub(super) fn quote(&self, url: &Url, body: &str) -> String {
        let mut secrets = self.endpoint.secrets.clone();
        secrets.add_url_parts(url);
        // Redacting comes first, since a secret that is cut short may not be recognised.
        let body = secrets.redact(&self.job.env().redact(body));
        if is_markup(&body) {
            return String::new();
        }
        let words: Vec<&str> = body.split_whitespace().take(MAX_QUOTED_WORDS).collect();
        format!("{:.MAX_QUOTED_CHARS$}", words.join(" "))
    }

    /// Sends a request for `url` once. Any status but one of success is an error.
    fn send(&self, url: &Url, request: &Request<'_>) -> Result<TextReply, JobError> {
        let response = self
            .inner
            .send(request)
            .map_err(|error| self.unanswered(error))?;
        if !response.status().is_success() {
            return Err(self.status_error(url, &response.read_available()));
        }

        let reply = response.read().map_err(|error| match error {
            HttpError::BodyTooLarge { max_bytes } => JobError::permanent(format!(
                "{} answered with more than {} MiB; ask for smaller pages",
                self.endpoint.host(),
                max_bytes >> 20
            )),
            error => self.unanswered(error),
        })?;
        let body =
            String::from_utf8(reply.body).map_err(|_| self.unanswered("its reply is not UTF-8"))?;
        Ok(TextReply {
            status: reply.status,
            headers: reply.headers,
            body,
        })
    }

    /// Returns the error of a request without a usable answer. Only a bad certificate is permanent.
    fn unanswered(&self, cause: impl Display) -> JobError {
        let cause = cause.to_string();
        let message = format!("{} did not answer: {cause}", self.endpoint.host());
        if cause.contains("certificate") {
            JobError::permanent(message)
        } else {
            JobError::temporary(message)
        }
    }

    /// Returns the error of a reply whose status is not one of success.
    fn status_error(&self, url: &Url, reply: &Reply) -> JobError {
        let status = reply.status;
        let mut message = format!("{} answered {status}", self.endpoint.host());
        let quotation = self.quote(url, &String::from_utf8_lossy(&reply.body));
        if !quotation.is_empty() {
            message = format!("{message}: {quotation}");
        }

        let retry_after = reply.retry_after(Some(self.job.now()));
        let is_temporary = match status {
            // Some servers answer 403 for a rate limit.
            StatusCode::FORBIDDEN => {
                retry_after.is_some() || reply.header("x-ratelimit-remaining") == Some("0")
            }
            StatusCode::CONFLICT => retry_after.is_some(),
            _ => self.endpoint.retry_policy.retries_status(status),
        };
        if is_temporary {
            let error = JobError::temporary(message);
            return match retry_after {
                Some(wait) => error.with_retry_after(wait),
                None => error,
            };
        }

        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let message =
                format!("the credentials have expired, or are not accepted; renew them: {message}");
            return JobError::permanent(message).with_code(ErrorCode::Credentials);
        }
        if reply.headers.contains_key("location") {
            message.push_str("; redirects are not followed, so give the final `url`");
        }
        JobError::permanent(message)
    }
}

impl RetryHook<JobError> for Client<'_> {
    fn heartbeat(&self) -> Result<(), JobError> {
        self.job.carry_on()
    }

    fn is_stopping(&self) -> bool {
        self.job.lease().must_stop()
    }

    fn before_retry(&self, error: &JobError, wait: Duration) {
        let seconds = wait.as_secs_f64();
        self.job
            .log(&format!("{error}; trying again in {seconds:.1} s"));
    }
}

/// Whether a body is HTML or XML, as the page of a proxy or a login form is.
fn is_markup(body: &str) -> bool {
    body.starts_with('<')
}
