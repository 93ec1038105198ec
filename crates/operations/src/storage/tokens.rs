//! The bearer tokens of the HTTP API.
//!
//! A token belongs to one account, whose store keeps only the hash of its secret. An account is
//! *locked* from its first token on: a server then asks every caller for a token. Revoking the
//! last token leaves it locked, and only [`open`] unlocks it.

use plimsoll_contract::{Digest, Timestamp};
use plimsoll_store::{DocumentEdit, Store, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The collection of documents that holds the tokens, each under the hash of its secret.
const TOKENS_COLLECTION: &str = "tokens";
/// The collection of the document that exists while the account is locked.
const LOCK_COLLECTION: &str = "access";
const LOCK_KEY: &str = "locked";

const MAX_TOKENS: usize = 1000;
const MAX_NAME_BYTES: usize = 100;
const SECRET_PREFIX: &str = "plm_";
const SECRET_BYTES: usize = 32;

/// What is stored about a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Token {
    /// Who holds the token, or what it is for.
    pub name: String,
    /// What the token allows.
    pub access: Access,
    /// When the token was created.
    pub created_at: Timestamp,
}

/// What a token allows.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// The token may only read.
    ReadOnly,
    /// The token may also run and pause nodes, push rows and write records.
    Operator,
}

/// Why tokens could not be read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// The name is empty, is too long, or has control characters.
    #[error("a token's name must have 1 to {MAX_NAME_BYTES} bytes of plain text")]
    InvalidName,
    /// Another token has this name.
    #[error("there is a token `{0}` already; revoke it first, or give another name")]
    NameTaken(String),
    /// The account has as many tokens as it may.
    #[error("an account has at most {MAX_TOKENS} tokens")]
    TooMany,
    /// No token has this name.
    #[error("there is no token `{0}`; see `plimsoll token list`")]
    NotFound(String),
    /// The account cannot be opened while it has the token with this name.
    #[error("the account still has the token `{0}`; revoke every token first")]
    StillInUse(String),
    /// No secret could be generated.
    #[error("the operating system could not provide random numbers: {0}")]
    Random(#[source] getrandom::Error),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Creates a token and locks the account. Returns the secret, which cannot be retrieved later.
pub fn create(
    store: &dyn Store,
    name: &str,
    access: Access,
    now: Timestamp,
) -> Result<String, TokenError> {
    let existing = list(store)?;
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(TokenError::InvalidName);
    }
    if existing.iter().any(|token| token.name == name) {
        return Err(TokenError::NameTaken(name.into()));
    }
    if existing.len() >= MAX_TOKENS {
        return Err(TokenError::TooMany);
    }

    let secret = generate_secret()?;
    let key = hash(&secret);
    let token = Token {
        name: name.into(),
        access,
        created_at: now,
    };
    // The edit fails only if someone else has just locked or opened the account.
    loop {
        let lock = set_lock_document(store, Some(json!(true)))?;
        let add = DocumentEdit::new(TOKENS_COLLECTION, key.as_str(), None, Some(json!(token)));
        if store.edit_documents(&[lock, add])? {
            return Ok(secret);
        }
    }
}

/// Returns the account's tokens, sorted by name.
pub fn list(store: &dyn Store) -> Result<Vec<Token>, TokenError> {
    let documents = store.documents(TOKENS_COLLECTION, "", u32::MAX)?;
    let mut tokens: Vec<Token> = documents
        .into_iter()
        .filter_map(|(_, document)| decode(document))
        .collect();
    tokens.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(tokens)
}

/// Revokes a token with immediate effect. The account stays locked, even if it has no other.
pub fn revoke(store: &dyn Store, name: &str) -> Result<(), TokenError> {
    let mut deletions = Vec::new();
    for (key, document) in store.documents(TOKENS_COLLECTION, "", u32::MAX)? {
        if document["name"] == name {
            deletions.push(DocumentEdit::new(
                TOKENS_COLLECTION,
                &key,
                Some(document),
                None,
            ));
        }
    }
    if deletions.is_empty() || !store.edit_documents(&deletions)? {
        return Err(TokenError::NotFound(name.into()));
    }
    Ok(())
}

/// Unlocks an account that has no tokens. A server on a loopback address that starts after this
/// admits callers without a token.
pub fn open(store: &dyn Store) -> Result<(), TokenError> {
    if let Some(token) = list(store)?.into_iter().next() {
        return Err(TokenError::StillInUse(token.name));
    }
    store.edit_documents(&[set_lock_document(store, None)?])?;
    Ok(())
}

/// Whether every caller needs a token: the account has had one since it was last [opened](open).
pub fn is_locked(store: &dyn Store) -> Result<bool, StoreError> {
    Ok(store.document(LOCK_COLLECTION, LOCK_KEY)?.is_some() || has_any(store)?)
}

/// Whether the account has at least one token.
pub fn has_any(store: &dyn Store) -> Result<bool, StoreError> {
    Ok(!store.documents(TOKENS_COLLECTION, "", 1)?.is_empty())
}

/// Returns what a secret allows in this account, or `None` if it belongs to none of its tokens.
pub fn authenticate(store: &dyn Store, secret: &str) -> Result<Option<Access>, StoreError> {
    let document = store.document(TOKENS_COLLECTION, hash(secret).as_str())?;
    Ok(document.and_then(decode).map(|token| token.access))
}

/// Returns the hash that identifies a token without revealing its secret.
///
/// A secret is 256 random bits, so a fast hash is safe.
pub fn hash(secret: &str) -> Digest {
    Digest::from_parts([secret])
}

fn generate_secret() -> Result<String, TokenError> {
    let mut bytes = [0; SECRET_BYTES];
    getrandom::fill(&mut bytes).map_err(TokenError::Random)?;
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("{SECRET_PREFIX}{hex}"))
}

/// Returns the edit that replaces the lock document as it is now. `None` deletes it.
fn set_lock_document(
    store: &dyn Store,
    document: Option<Value>,
) -> Result<DocumentEdit, StoreError> {
    let current = store.document(LOCK_COLLECTION, LOCK_KEY)?;
    Ok(DocumentEdit::new(
        LOCK_COLLECTION,
        LOCK_KEY,
        current,
        document,
    ))
}

/// Decodes a stored token. A document that cannot be decoded admits nobody.
fn decode(document: Value) -> Option<Token> {
    Token::deserialize(document).ok()
}
