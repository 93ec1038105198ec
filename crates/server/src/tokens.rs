//! Bearer tokens. Each belongs to one account, whose store has only its hash.
#![allow(
    clippy::missing_errors_doc,
    reason = "each fails as `TokenError` describes"
)]

use plimsoll_contract::{Digest, Timestamp};
use plimsoll_store::{Edit, Store, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// By hash.
const SHELF: &str = "tokens";
/// The shelf and key of the document that keeps an account locked once it has had a token.
const LOCK: (&str, &str) = ("access", "locked");
const MAX_TOKENS: u32 = 1000;

/// What a token allows.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// To look.
    ReadOnly,
    /// To give orders, push entities and write records too.
    Operator,
}

/// What is known of a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Token {
    /// Whose it is, or what for.
    pub name: String,
    /// What it allows.
    pub access: Access,
    /// When it was made.
    pub created_at: Timestamp,
}

/// Why tokens could not be read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// The name will not do, or there are too many.
    #[error("{0}")]
    Refused(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Makes a token, and returns its secret. That cannot be had again.
pub fn create(
    store: &dyn Store,
    name: &str,
    access: Access,
    now: Timestamp,
) -> Result<String, TokenError> {
    let (all, refused) = (list(store)?, |cause: String| {
        Err(TokenError::Refused(cause))
    });
    if name.is_empty() || name.len() > 100 || name.contains(char::is_control) {
        return refused("a token's name has 1 to 100 bytes of plain text".into());
    } else if all.iter().any(|own| own.name == name) {
        return refused(format!(
            "there is a token `{name}` already; revoke it first, or give another name"
        ));
    } else if all.len() >= MAX_TOKENS as usize {
        return refused(format!("an account has at most {MAX_TOKENS} tokens"));
    }
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| {
        TokenError::Refused(format!("the system gives no random numbers: {error}"))
    })?;
    let secret = String::from_iter(
        ["plm_".into()]
            .into_iter()
            .chain(bytes.map(|byte| format!("{byte:02x}"))),
    );
    let token = Token {
        name: name.into(),
        access,
        created_at: now,
    };
    let (shelf, key) = LOCK;
    loop {
        let lock = Edit::new(shelf, key, store.document(shelf, key)?, Some(json!(true)));
        let add = Edit::new(SHELF, hash(&secret).as_str(), None, Some(json!(token)));
        // It fails only if someone else has just locked or opened the account.
        if store.edit(&[lock, add])? {
            return Ok(secret);
        }
    }
}

/// The account's tokens, by name.
pub fn list(store: &dyn Store) -> Result<Vec<Token>, TokenError> {
    let mut all = Vec::from_iter(
        store
            .documents(SHELF, "", u32::MAX)?
            .into_iter()
            .filter_map(|(_, own)| Token::deserialize(own).ok()),
    );
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

/// Ends a token at once. The account stays locked, even if that was its last.
pub fn revoke(store: &dyn Store, name: &str) -> Result<(), TokenError> {
    let named = store
        .documents(SHELF, "", u32::MAX)?
        .into_iter()
        .filter(|(_, own)| own["name"] == name);
    match &Vec::from_iter(named.map(|(key, seen)| Edit::new(SHELF, &key, Some(seen), None)))[..] {
        edits @ [_, ..] if store.edit(edits)? => Ok(()),
        _ => Err(TokenError::Refused(format!(
            "there is no token `{name}`; see `plimsoll token list`"
        ))),
    }
}

/// Lets a server on loopback that starts from now on admit callers without a token. The account must have
/// none.
pub fn open(store: &dyn Store) -> Result<(), TokenError> {
    if let Some(token) = list(store)?.first() {
        return Err(TokenError::Refused(format!(
            "the account still has the token `{}`; revoke every token first",
            token.name
        )));
    }
    let (shelf, key) = LOCK;
    store.edit(&[Edit::new(shelf, key, store.document(shelf, key)?, None)])?;
    Ok(())
}

/// Whether every caller needs a token: the account has had one since it was last [opened](open).
pub fn is_locked(store: &dyn Store) -> Result<bool, StoreError> {
    let (shelf, key) = LOCK;
    Ok(store.document(shelf, key)?.is_some() || has_any(store)?)
}

pub(crate) fn has_any(store: &dyn Store) -> Result<bool, StoreError> {
    Ok(!store.documents(SHELF, "", 1)?.is_empty())
}

pub(crate) fn access_of(store: &dyn Store, secret: &str) -> Result<Option<Access>, StoreError> {
    Ok(store
        .document(SHELF, hash(secret).as_str())?
        .and_then(|own| Token::deserialize(own).ok())
        .map(|token| token.access))
}

/// A secret is 256 random bits, so a fast hash will do.
pub(crate) fn hash(secret: &str) -> Digest {
    Digest::of([secret])
}
