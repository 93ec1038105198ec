//! The client, which sends one request once, and its set-up.

use std::time::Duration;

use reqwest::Url;
use reqwest::redirect::Policy;

use crate::{Headers, HttpError, Reply, Request, Response};

/// A blocking HTTP client. It keeps connections open between requests.
///
/// Make it, use it and drop it off the threads of an async runtime.
#[derive(Debug)]
pub struct Client {
    inner: reqwest::blocking::Client,
    max_body_bytes: u64,
}

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// How long to wait for a response to start, and then for each piece of its body. The default
    /// is 60 seconds.
    pub timeout: Duration,
    /// The largest body that is read. The default is 64 MiB.
    pub max_body_bytes: u64,
    /// The `User-Agent` header, unless `headers` has one. By default none is sent.
    pub user_agent: Option<&'static str>,
    /// Headers for every request.
    pub headers: Headers,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(60),
            max_body_bytes: 64 << 20,
            user_agent: None,
            headers: Headers::default(),
        }
    }
}

impl Client {
    /// Returns a client for the servers at `urls`.
    ///
    /// If none of them uses TLS, the client trusts no certificate. It then works on a system that
    /// has none installed.
    ///
    /// # Errors
    /// Fails if TLS cannot be set up, as when the system's certificates cannot be read.
    pub fn new(urls: &[&Url], options: &ClientOptions) -> Result<Self, HttpError> {
        install_tls_provider();

        let mut builder = reqwest::blocking::Client::builder()
            .timeout(options.timeout)
            .redirect(Policy::none());
        if let Some(user_agent) = options.user_agent {
            builder = builder.user_agent(user_agent);
        }
        builder = builder.default_headers(options.headers.to_map());
        if urls.iter().all(|url| url.scheme() == "http") {
            builder = builder.tls_certs_only([]);
        }

        Ok(Self {
            inner: builder
                .build()
                .map_err(|error| HttpError::Setup(error.into()))?,
            max_body_bytes: options.max_body_bytes,
        })
    }

    /// Sends a request, and returns the response as soon as its status and headers have come.
    ///
    /// # Errors
    /// Fails if the server does not answer. A status such as 404 or 500 is no error.
    pub fn send(&self, request: &Request<'_>) -> Result<Response, HttpError> {
        let response = request
            .build(&self.inner)
            .send()
            .map_err(HttpError::from_sending)?;
        Ok(Response::new(
            response,
            self.max_body_bytes,
            request.secrets().clone(),
        ))
    }

    /// Sends a request, and reads the whole response.
    ///
    /// # Errors
    /// Fails if the server does not answer, or its body is cut off or too large.
    pub fn fetch(&self, request: &Request<'_>) -> Result<Reply, HttpError> {
        self.send(request)?.read()
    }
}

/// Parses a URL, and returns it if its scheme is `http` or `https`.
pub fn parse_http_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// Makes `ring` the process's cryptography for `rustls`, unless the program has chosen another.
///
/// [`Client::new`] calls this. Call it before using any other library that is built on `rustls`.
pub fn install_tls_provider() {
    // An error only says that a provider is installed already.
    #[allow(deprecated, reason = "the other provider takes minutes to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
