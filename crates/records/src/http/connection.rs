//! Where a server is, and how to get a token for it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Url;
use reqwest::header::HeaderValue;
use serde::Deserialize;

use crate::RecordsError;

/// OAuth client credentials.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuth {
    /// Where tokens come from, unless that is a tenant of Entra ID.
    pub token_url: Option<String>,
    /// That tenant.
    pub tenant_id: Option<String>,
    /// The client's id.
    pub client_id: String,
    /// Its secret.
    pub client_secret: String,
    /// The default is `/.default` at the server's origin.
    pub scopes: Option<Vec<String>>,
}

impl OAuth {
    /// Credentials with the default scope.
    pub fn new(token_url: &str, client_id: &str, client_secret: &str) -> Self {
        Self {
            token_url: Some(token_url.into()),
            tenant_id: None,
            client_id: client_id.into(),
            client_secret: client_secret.into(),
            scopes: None,
        }
    }
}

/// A server and its credentials. Its clones share their token.
#[derive(Clone)]
pub struct Connection {
    pub(super) url: Url,
    pub(super) grant: Option<Grant>,
    pub(super) token: Arc<Mutex<Option<Token>>>,
    pub(super) first_wait: Duration,
}

/// With the time to renew it.
pub(super) type Token = (String, Option<Instant>);

/// A request for a token.
#[derive(Clone)]
pub(super) struct Grant {
    pub(super) url: Url,
    pub(super) form: String,
    pub(super) secret: String,
}

impl Connection {
    /// `url` is what comes before `/streams`, such as `https://api.cognitedata.com/api/v1/projects/plant`.
    ///
    /// # Errors
    /// If a URL is none of HTTP, the token cannot be a header, or there are both kinds of credentials.
    pub fn new(
        url: &str,
        token: Option<&str>,
        oauth: Option<&OAuth>,
    ) -> Result<Self, RecordsError> {
        let (url, token) = (
            parse("url", url)?,
            token.map(str::trim).filter(|token| !token.is_empty()),
        );
        if token.is_some() && oauth.is_some() {
            return Err(RecordsError::Refused(
                "give either a `token` or `oauth`".into(),
            ));
        } else if token.is_some_and(|token| HeaderValue::from_str(token).is_err()) {
            return Err(RecordsError::Refused(
                "the `token` has characters that no header can".into(),
            ));
        }
        Ok(Self {
            grant: oauth.map(|own| grant(own, &url)).transpose()?,
            token: Arc::new(Mutex::new(token.map(|token| (token.into(), None)))),
            url,
            first_wait: Duration::from_millis(500),
        })
    }

    /// Waits at most this long before the second try, and twice as long before each further one. The default is 500 ms.
    pub fn with_first_wait(self, first_wait: Duration) -> Self {
        Self { first_wait, ..self }
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }
}

fn parse(name: &str, url: &str) -> Result<Url, RecordsError> {
    let url = Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        RecordsError::Refused(format!("the `{name}` must start with https:// or http://"))
    })
}

fn grant(oauth: &OAuth, server: &Url) -> Result<Grant, RecordsError> {
    let url = match (&oauth.token_url, &oauth.tenant_id) {
        (Some(url), None) => parse("token_url", url)?,
        (None, Some(tenant)) => parse(
            "tenant_id",
            &format!("https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"),
        )?,
        _ => {
            return Err(RecordsError::Refused(
                "`oauth` needs either a `token_url` or a `tenant_id`".into(),
            ));
        }
    };
    let scope = oauth.scopes.as_ref().map_or_else(
        || format!("{}/.default", server.origin().ascii_serialization()),
        |all| all.join(" "),
    );
    let form = [
        ("grant_type", "client_credentials"),
        ("client_id", &oauth.client_id),
        ("client_secret", &oauth.client_secret),
        ("scope", &scope),
    ];
    let form = serde_urlencoded::to_string(form)
        .map_err(|error| RecordsError::Refused(error.to_string()))?;
    Ok(Grant {
        url,
        form,
        secret: oauth.client_secret.clone(),
    })
}
