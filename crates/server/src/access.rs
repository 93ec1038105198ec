//! Decides who may use the API, from where, and how often.
//!
//! A server is *open* until one of its accounts has had a token. An open server treats every
//! caller as an operator, so it answers only on loopback. From the first token on it is *locked*,
//! and a caller sees only the account that its token belongs to.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::{HeaderMap, StatusCode};
use plimsoll_contract::Timestamp;
use plimsoll_operations::tokens::{self, Access};

use crate::Account;
use crate::error::{ApiError, Result};

/// The limit for each token. On an open server it is the limit for all callers together.
const MAX_REQUESTS_PER_SECOND: u32 = 1000;
/// The limit on requests with a wrong token, for each IP address.
const MAX_WRONG_TOKENS_PER_SECOND: u32 = 20;

/// Finds out which accounts a request may use.
pub(crate) struct Authenticator {
    accounts: Vec<Arc<Account>>,
    /// This is never unset, because revoking the last token must not let everyone in.
    is_locked: AtomicBool,
    request_counts: Mutex<RequestCounts>,
}

/// An account that a caller may use, and what the caller may do there.
pub(crate) struct Grant {
    pub(crate) account: Arc<Account>,
    pub(crate) access: Access,
}

/// The number of requests that each caller has made in one second.
#[derive(Default)]
struct RequestCounts {
    /// That second, counted from 1970.
    second: i64,
    by_caller: HashMap<String, u32>,
}

impl Authenticator {
    pub(crate) fn new(accounts: Vec<Arc<Account>>, is_locked: bool) -> Self {
        Self {
            accounts,
            is_locked: is_locked.into(),
            request_counts: Mutex::default(),
        }
    }

    pub(crate) fn accounts(&self) -> &[Arc<Account>] {
        &self.accounts
    }

    /// Returns the accounts that a request may use. It blocks, because it reads their stores.
    pub(crate) fn authenticate(&self, headers: &HeaderMap, peer: SocketAddr) -> Result<Vec<Grant>> {
        if is_from_other_site(headers) {
            return Err(ApiError::forbidden(
                "the pages of other sites may not use this server",
            ));
        }
        if self.is_locked()? {
            self.admit_token(headers, peer)
        } else {
            self.admit_local_caller(headers)
        }
    }

    /// Returns whether callers need a token. While the server is open it asks the stores each time,
    /// since another process may create a token at any time.
    fn is_locked(&self) -> Result<bool> {
        for account in &self.accounts {
            if self.is_locked.load(Ordering::Relaxed) {
                break;
            }
            if tokens::is_locked(&*account.store)? {
                self.is_locked.store(true, Ordering::Relaxed);
            }
        }
        Ok(self.is_locked.load(Ordering::Relaxed))
    }

    fn admit_local_caller(&self, headers: &HeaderMap) -> Result<Vec<Grant>> {
        // Another site can make its name resolve to loopback, which is called DNS rebinding.
        if !is_loopback(header_text(headers, "host").unwrap_or_default()) {
            return Err(ApiError::forbidden(
                "without tokens this server answers only as localhost; see `plimsoll token`",
            ));
        }
        self.count_request("", MAX_REQUESTS_PER_SECOND)?;

        let grants = self.accounts.iter().map(|account| Grant {
            account: Arc::clone(account),
            access: Access::Operator,
        });
        Ok(grants.collect())
    }

    fn admit_token(&self, headers: &HeaderMap, peer: SocketAddr) -> Result<Vec<Grant>> {
        let Some(secret) = bearer_token(headers) else {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "send a token as `Authorization: Bearer TOKEN`",
            ));
        };
        for account in &self.accounts {
            if let Some(access) = tokens::authenticate(&*account.store, secret)? {
                self.count_request(tokens::hash(secret).as_str(), MAX_REQUESTS_PER_SECOND)?;
                let account = Arc::clone(account);
                return Ok(vec![Grant { account, access }]);
            }
        }

        self.count_request(&peer.ip().to_string(), MAX_WRONG_TOKENS_PER_SECOND)?;
        Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "the token is unknown, or has been revoked",
        ))
    }

    /// Counts a request, and fails if `caller` has made more than `limit` in this second.
    fn count_request(&self, caller: &str, limit: u32) -> Result<()> {
        let now = match self.accounts.first() {
            Some(account) => account.clock.now(),
            None => Timestamp::UNIX_EPOCH,
        };
        let counts = self.request_counts.lock();
        let mut counts = counts.unwrap_or_else(PoisonError::into_inner);
        if counts.second != now.as_second() {
            counts.second = now.as_second();
            counts.by_caller.clear();
        }

        let count = counts.by_caller.entry(caller.into()).or_default();
        *count = count.saturating_add(1);
        if *count > limit {
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("more than {limit} requests in a second"),
            ));
        }
        Ok(())
    }
}

/// Whether a browser has sent the request for a page that this server did not serve.
fn is_from_other_site(headers: &HeaderMap) -> bool {
    if let Some(site) = header_text(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let Some(origin) = header_text(headers, "origin") else {
        return false;
    };
    let host = header_text(headers, "host").unwrap_or_default();
    match origin.split_once("://") {
        Some((_, origin_host)) => !origin_host.eq_ignore_ascii_case(host),
        None => true,
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = header_text(headers, "authorization")?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("bearer") {
        return None;
    }
    Some(secret.trim())
}

/// Returns a header's value. One that is not ASCII becomes `?`, so it does not pass for absent.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers.get(name)?;
    Some(value.to_str().unwrap_or("?"))
}

/// Whether the value of a `Host` header names this machine.
fn is_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
