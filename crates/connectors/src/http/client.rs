//! Sends a request until it is answered. No error has a query, a header or a token.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use plimsoll_contract::{ErrorCode, JobError, Period};
use plimsoll_runtime::{CredentialName, JobContext, mask_secret};
use reqwest::blocking::RequestBuilder;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER,
};
use reqwest::{StatusCode, Url};
use serde::de::IgnoredAny;

const RETRIES: u8 = 8;
const FIRST_WAIT: Duration = Duration::from_millis(125);
/// A job that is asked to wait longer gives up its worker.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const TIMEOUT: Period = Period::seconds(60);
const MAX_REPLY_BYTES: u64 = 64 << 20;

/// A server, and how to talk to it.
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    headers: HeaderMap,
    secrets: Vec<String>,
    retries: u8,
    timeout: Period,
}

impl Endpoint {
    /// An error names its option.
    pub(crate) fn new(
        url: &str,
        token: Option<String>,
        given: &BTreeMap<String, String>,
        retries: Option<u8>,
        timeout: Option<Period>,
    ) -> Result<Self, (&'static str, &'static str)> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(("url", "the `url` must start with https:// or http://"))?;
        let value = |text: &str| {
            HeaderValue::from_str(text.trim())
                .ok()
                .map(|mut value| (value.set_sensitive(true), value).1)
        };
        let mut headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        for (name, text) in given {
            let (name, value) = HeaderName::try_from(name)
                .ok()
                .zip(value(text))
                .ok_or(("headers", "a header has characters that none can"))?;
            headers.insert(name, value);
        }
        if let Some(token) = token
            .as_deref()
            .map(str::trim)
            .filter(|token| !token.is_empty())
        {
            headers.insert(
                AUTHORIZATION,
                value(&format!("Bearer {token}"))
                    .ok_or(("token", "the `token` has characters that no header can"))?,
            );
        }
        let secrets = token
            .into_iter()
            // A server may repeat a credential without its scheme.
            .chain(
                given
                    .values()
                    .flat_map(|own| [own, own.trim().rsplit(' ').next().unwrap_or(own)])
                    .map(String::from),
            )
            .chain(url.password().map(String::from))
            .map(|own| own.trim().to_owned())
            .filter(|own| own.len() > 3)
            .collect();
        Ok(Self {
            url,
            headers,
            secrets,
            retries: retries.unwrap_or(RETRIES),
            timeout: timeout.unwrap_or(TIMEOUT),
        })
    }
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: String,
}

pub(crate) struct Client<'a> {
    endpoint: &'a Endpoint,
    job: &'a JobContext,
    inner: reqwest::blocking::Client,
}

impl<'a> Client<'a> {
    pub(crate) fn new(endpoint: &'a Endpoint, job: &'a JobContext) -> Result<Self, JobError> {
        // The program may have chosen one already.
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A redirect could take the credentials elsewhere, or turn a delivery into a GET.
        let builder = reqwest::blocking::Client::builder()
            .user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION")))
            .default_headers(endpoint.headers.clone())
            .timeout(endpoint.timeout.duration())
            .redirect(reqwest::redirect::Policy::none());
        // Without TLS there is no need of the system's certificates, which it may lack.
        let builder = if endpoint.url.scheme() == "http" {
            builder.tls_certs_only([])
        } else {
            builder
        };
        Ok(Self {
            endpoint,
            job,
            inner: builder
                .build()
                .map_err(|error| JobError::permanent(root_cause(&error)))?,
        })
    }

    /// Tries again after a temporary error, while there are tries left.
    pub(super) fn persist<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        let mut failures = 0;
        loop {
            self.job.carry_on()?;
            let error = match attempt() {
                Err(error) if error.is_temporary() && !self.job.must_stop() => error,
                ended => return ended,
            };
            let wait = error.retry_after().map_or(
                (FIRST_WAIT * (1 << failures.min(16))).min(LONGEST_WAIT),
                Period::duration,
            );
            if failures == self.endpoint.retries || wait > LONGEST_WAIT {
                return Err(error.reworded(|cause| {
                    format!(
                        "{cause} (try {} of {})",
                        u16::from(failures) + 1,
                        u16::from(self.endpoint.retries) + 1
                    )
                }));
            }
            self.job.log(&format!(
                "{error}; trying again in {:.1} s",
                wait.as_secs_f64()
            ));
            self.rest(wait)?;
            failures += 1;
        }
    }

    pub(super) fn rest(&self, wait: Duration) -> Result<(), JobError> {
        (0..wait.as_millis().div_ceil(FIRST_WAIT.as_millis()))
            .try_for_each(|_| self.job.carry_on().map(|()| std::thread::sleep(FIRST_WAIT)))
    }

    /// One try. The body is JSON.
    pub(super) fn get(&self, url: &Url) -> Result<Reply, JobError> {
        let mut reply = self.send(self.inner.get(url.clone()))?;
        reply.body = match reply.body.trim_start_matches('\u{feff}').trim() {
            body if reply.body.starts_with('<') => {
                return Err(JobError::permanent(format!(
                    "{} answered with a page of {} bytes, and no JSON",
                    self.host(),
                    body.len()
                )));
            }
            body => body.into(),
        };
        match serde_json::from_str::<IgnoredAny>(&reply.body) {
            Ok(_) => Ok(reply),
            Err(error) => Err(JobError::temporary(format!(
                "the reply of {} is cut off, or is no JSON: {error}",
                self.host()
            ))),
        }
    }

    pub(crate) fn post(&self, idempotency_key: &str, body: String) -> Result<(), JobError> {
        self.persist(|| {
            self.job.confirm_lease()?;
            let request = self
                .inner
                .post(self.endpoint.url.clone())
                .header(CONTENT_TYPE, "application/json");
            self.send(
                request
                    .header("idempotency-key", idempotency_key)
                    .body(body.clone()),
            )
            .map(drop)
        })
    }

    /// A webhook's path may be its secret.
    fn host(&self) -> &str {
        self.endpoint.url.host_str().unwrap_or_default()
    }

    fn send(&self, request: RequestBuilder) -> Result<Reply, JobError> {
        let host = self.host();
        let unanswered = |cause: String| {
            let error = if cause.contains("certificate") {
                JobError::permanent
            } else {
                JobError::temporary
            };
            error(format!("{host} did not answer: {cause}"))
        };
        let reply = request
            .send()
            .map_err(|error| unanswered(root_cause(&error.without_url())))?;
        let (status, headers, url, mut bytes) = (
            reply.status(),
            reply.headers().clone(),
            reply.url().clone(),
            Vec::new(),
        );
        match reply.take(MAX_REPLY_BYTES + 1).read_to_end(&mut bytes) {
            _ if !status.is_success() => Err(self.refusal(
                status,
                &headers,
                &self.quote(&url, &String::from_utf8_lossy(&bytes)),
            )),
            Err(error) => Err(unanswered(root_cause(&error))),
            Ok(len) if len as u64 > MAX_REPLY_BYTES => Err(JobError::permanent(format!(
                "{host} answered with more than {} MiB; ask for smaller pages",
                MAX_REPLY_BYTES >> 20
            ))),
            Ok(_) => Ok(Reply {
                status,
                headers,
                body: String::from_utf8(bytes)
                    .map_err(|_| unanswered("its reply is not UTF-8".into()))?,
            }),
        }
    }

    /// The start of what the server has said, without any secret that it repeats.
    pub(super) fn quote(&self, asked: &Url, body: &str) -> String {
        let secrets = self
            .endpoint
            .secrets
            .iter()
            .cloned()
            .chain(secrets_in(asked));
        let body = secrets.fold(self.job.redact(body), |body, secret| {
            mask_secret(&body, &secret, "***")
        });
        format!(
            "{:.300}",
            Vec::from_iter(
                body.split_whitespace()
                    .take(100)
                    .filter(|_| !body.starts_with('<'))
            )
            .join(" ")
        )
    }

    fn refusal(&self, status: StatusCode, headers: &HeaderMap, said: &str) -> JobError {
        let cause = format!(
            "{} answered {status}{}{said}",
            self.host(),
            if said.is_empty() { "" } else { ": " }
        );
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let wait = header(RETRY_AFTER.as_str()).and_then(|text| {
            let until = || {
                Some(
                    jiff::fmt::rfc2822::DateTimeParser::new()
                        .parse_timestamp(text)
                        .ok()?
                        .duration_since(self.job.now())
                        .as_secs_f64(),
                )
            };
            Some(Period::seconds(
                text.parse::<f64>().ok().or_else(until)?.ceil() as u32,
            ))
        });
        // Some answer 403 for a rate limit.
        let is_limited = status == StatusCode::FORBIDDEN
            && (wait.is_some() || header("x-ratelimit-remaining") == Some("0"));
        match status.as_u16() {
            401 | 403 if !is_limited => JobError::permanent(format!(
                "the credentials have expired, or are not accepted; renew them: {cause}"
            ))
            .with_code(ErrorCode::Credentials),
            403 | 408 | 425 | 429 | 500 | 502.. => wait
                .into_iter()
                .fold(JobError::temporary(cause), JobError::with_retry_after),
            409 if wait.is_some() => wait
                .into_iter()
                .fold(JobError::temporary(cause), JobError::with_retry_after),
            _ if headers.contains_key(LOCATION) => JobError::permanent(format!(
                "{cause}; redirects are not followed, so give the final `url`"
            )),
            _ => JobError::permanent(cause),
        }
    }
}

/// Whether a new value of a parameter or header is only a renewed credential. In doubt it is not, since that
/// costs no more than sending or loading the rows again. `value` is as `Setup::without_credentials` gives it.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let variable = value
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    CredentialName::of(name) == CredentialName::Certain
        || variable.is_some_and(|name| !name.contains('}'))
}

/// Whether a URL's parameter may be a credential, by its name or its length.
fn may_be_secret(name: &str, value: &str) -> bool {
    CredentialName::of(name) >= CredentialName::Possible
        || value.len() >= 20 && value.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// A long path, and the parameters that may be credentials, as they were sent and decoded. The others explain
/// a refusal.
fn secrets_in(url: &Url) -> impl Iterator<Item = String> {
    let sent = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty());
    let values = url
        .query_pairs()
        .zip(sent)
        .filter(|((name, value), _)| may_be_secret(name, value));
    let forms = values.flat_map(|((_, value), sent)| {
        [
            sent.split_once('=').unwrap_or_default().1.into(),
            value.into_owned(),
        ]
    });
    forms
        .chain((url.path().len() > 20).then(|| url.path().into()))
        .filter(|own: &String| own.len() > 3)
}

fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}
