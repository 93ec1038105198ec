//! Who may do what, from where, and how often.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::{HeaderMap, StatusCode, header};
use plimsoll_contract::Timestamp;

use crate::Account;
use crate::problem::{Problem, Result};
use plimsoll_operations::tokens::{self, Access};

/// The requests of one token in a second, or without tokens of all.
const RATE: u32 = 1000;
/// The refused tokens of one address in a second.
const REFUSALS: u32 = 20;

pub(crate) struct Door {
    accounts: Vec<Arc<Account>>,
    /// Once set it stays so, since revoking the last token must not let everyone in.
    is_locked: AtomicBool,
    /// The current second, and how often each caller has come in it.
    counts: Mutex<(i64, HashMap<String, u32>)>,
}

/// The accounts that a caller may see.
pub(crate) type Grant = Vec<(Arc<Account>, Access)>;

impl Door {
    pub(crate) fn new(accounts: Vec<Arc<Account>>, is_locked: bool) -> Self {
        Self {
            accounts,
            is_locked: is_locked.into(),
            counts: Mutex::default(),
        }
    }

    pub(crate) fn accounts(&self) -> &[Arc<Account>] {
        &self.accounts
    }

    /// It blocks.
    pub(crate) fn admit(&self, headers: &HeaderMap, peer: SocketAddr) -> Result<Grant> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = text("host").unwrap_or_default();
        let is_own_page = match (text("sec-fetch-site"), text("origin")) {
            (Some(site), _) => matches!(site, "same-origin" | "none"),
            (None, origin) => origin.is_none_or(|origin| {
                origin
                    .split_once("://")
                    .is_some_and(|(_, own)| own.eq_ignore_ascii_case(host))
            }),
        };
        if !is_own_page {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "the pages of other sites may not use this server",
            ));
        }
        for account in self
            .accounts
            .iter()
            .take_while(|_| !self.is_locked.load(Ordering::Relaxed))
        {
            self.is_locked
                .fetch_or(tokens::is_locked(&*account.store)?, Ordering::Relaxed);
        }
        if !self.is_locked.load(Ordering::Relaxed) {
            // Another site can have its own name lead here.
            if !is_loopback(host) {
                return Err(Problem::new(
                    StatusCode::FORBIDDEN,
                    "without tokens this server answers only as localhost; see `plimsoll token`",
                ));
            }
            return self.count("", RATE).map(|()| {
                self.accounts
                    .iter()
                    .map(|own| (Arc::clone(own), Access::Operator))
                    .collect()
            });
        }
        let secret = text(header::AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let Some(secret) = secret.map(|(_, secret)| secret.trim()) else {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "send a token as `Authorization: Bearer TOKEN`",
            ));
        };
        for account in &self.accounts {
            if let Some(access) = tokens::authenticate(&*account.store, secret)? {
                return self
                    .count(tokens::hash(secret).as_str(), RATE)
                    .map(|()| vec![(Arc::clone(account), access)]);
            }
        }
        self.count(&peer.ip().to_string(), REFUSALS)
            .and(Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "the token is unknown, or has been revoked",
            )))
    }

    fn count(&self, caller: &str, limit: u32) -> Result<()> {
        let second = self
            .accounts
            .first()
            .map_or(Timestamp::UNIX_EPOCH, |own| own.clock.now())
            .as_second();
        let (current, counts) = &mut *self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(current, second) != second {
            counts.clear();
        }
        let count = counts.entry(caller.into()).or_default();
        *count = count.saturating_add(1);
        (*count <= limit).then_some(()).ok_or_else(|| {
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("more than {limit} requests in a second"),
            )
        })
    }
}

fn is_loopback(host: &str) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    name.eq_ignore_ascii_case("localhost")
        || name
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
