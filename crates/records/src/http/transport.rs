//! Sends a request until it is answered, and says what a refusal means.

use std::io::Read;
use std::time::Duration;

use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use serde_json::Value;

use crate::{RecordsError, Source};

const TRIES: u32 = 7;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 64 << 20;

pub(super) struct Transport {
    client: Client,
    url: Url,
    token: Option<String>,
    pub(super) first_wait: Duration,
}

/// Its status is 0 if there was no answer.
pub(super) struct Refusal {
    pub(super) status: u16,
    pub(super) body: Value,
    message: String,
    is_temporary: bool,
    wait: Option<Duration>,
}

impl Transport {
    pub(super) fn new(url: &str, token: Option<&str>) -> Result<Self, RecordsError> {
        let refused = |cause: &str| RecordsError::Refused(cause.into());
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| refused("the `url` must start with https:// or http://"))?;
        let fixed = [("cdf-version", "20230101"), ("x-cdp-app", "plimsoll"), ("accept", "application/json")];
        let mut headers = HeaderMap::from_iter(fixed.map(|(name, value)| {
            (reqwest::header::HeaderName::from_static(name), HeaderValue::from_static(value))
        }));
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        if let Some(token) = token {
            let mut value = HeaderValue::from_str(&format!("Bearer {token}"))
                .map_err(|_| refused("the `token` has characters that no header can"))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        // The program may have chosen one already.
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder()
            .default_headers(headers)
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        // Without TLS there is no need of the system's certificates, which it may lack.
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        Ok(Self {
            client: client.build().map_err(|error| refused(&describe(&error)))?,
            url,
            token: token.map(String::from),
            first_wait: FIRST_WAIT,
        })
    }

    /// Posts the body under `/streams`, or without one gets. `mend` may change it, and say that another try is worthwhile.
    pub(super) fn call(
        &self,
        path: &[&str],
        mut body: Option<Value>,
        mend: impl Fn(&Refusal, &mut Value) -> bool,
    ) -> Result<Value, Box<Refusal>> {
        let (mut url, mut tries) = (self.url.clone(), 1);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("streams").extend(path);
        }
        loop {
            let mut refusal = match self.send(url.clone(), body.as_ref()) {
                Ok(reply) => return Ok(reply),
                Err(refusal) => refusal,
            };
            refusal.is_temporary |= body.as_mut().is_some_and(|body| mend(&refusal, body));
            if tries == TRIES || !refusal.is_temporary {
                return Err(refusal);
            }
            std::thread::sleep(
                refusal.wait.unwrap_or(self.first_wait * (1 << (tries - 1))).min(LONGEST_WAIT),
            );
            tries += 1;
        }
    }

    fn send(&self, url: Url, body: Option<&Value>) -> Result<Value, Box<Refusal>> {
        let unanswered = |message| {
            Box::new(Refusal { status: 0, body: Value::Null, message, is_temporary: true, wait: None })
        };
        let request = match body {
            Some(body) => {
                self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string())
            }
            None => self.client.get(url),
        };
        let reply = request.send().map_err(|error| unanswered(describe(&error.without_url())))?;
        let (status, headers, mut bytes) = (reply.status(), reply.headers().clone(), Vec::new());
        reply
            .take(MAX_REPLY_BYTES)
            .read_to_end(&mut bytes)
            .map_err(|error| unanswered(error.kind().to_string()))?;
        let body = match serde_json::from_slice(&bytes) {
            Ok(body) if status.is_success() => return Ok(body),
            Err(error) if status.is_success() => {
                return Err(unanswered(format!(
                    "its reply is not JSON of at most {} MiB: {error}",
                    MAX_REPLY_BYTES >> 20
                )));
            }
            body => body.unwrap_or(Value::Null),
        };
        let said = body["error"]["message"]
            .as_str()
            .or(body["error"].as_str())
            .or(status.canonical_reason())
            .unwrap_or_default();
        let said = self.token.as_ref().map_or(said.into(), |token| said.replace(token, "the token"));
        Err(Box::new(Refusal {
            status: status.as_u16(),
            message: format!("{}: {said:.300}", status.as_u16()),
            is_temporary: matches!(status.as_u16(), 429 | 502..=504)
                || headers.get("cdf-is-auto-retryable").is_some_and(|value| value == "true"),
            wait: headers
                .get(RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok())
                .map(Duration::from_secs),
            body,
        }))
    }
}

fn describe(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl Refusal {
    /// The protocol has no codes for these, so they are told by their words.
    pub(super) fn about(&self, source: &Source, since_ms: Option<i64>) -> RecordsError {
        let (status, message, is_temporary) = (self.status, self.message.clone(), self.is_temporary);
        let says = |words: &[&str]| words.iter().any(|word| message.to_lowercase().contains(word));
        match (status, since_ms) {
            (0, _) => RecordsError::Unavailable(format!(
                "the records server did not answer in {TRIES} tries: {message}"
            )),
            _ if is_temporary || status >= 500 => {
                RecordsError::Unavailable(format!("the records server answered {message}"))
            }
            (401 | 403, _) => RecordsError::Unauthorized(message),
            (400, _) if says(&["invalid cursor", "cursor has expired"]) => {
                RecordsError::CursorExpired(message)
            }
            (400, Some(since_ms)) if says(&["lastupdatedtime", "interval"]) => {
                RecordsError::WindowRefused { since_ms, cause: message }
            }
            (400 | 404, _) if says(&["container"]) && says(&["not found", "not exist", "unknown"]) => {
                RecordsError::UnknownContainer(source.clone())
            }
            (400 | 404, _) if status == 404 || says(&["stream"]) && says(&["not found", "not exist"]) => {
                RecordsError::UnknownStream(source.stream.clone())
            }
            _ => RecordsError::Refused(format!("the records server answered {message}")),
        }
    }
}
