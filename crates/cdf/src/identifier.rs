//! Validates the names of spaces, views, properties and the like in Cognite Data Fusion (CDF).
//!
//! These names go into IRIs and URL paths unescaped, so only a few characters are allowed.

/// A name cannot be used in CDF. `kind` says what it names, such as "space".
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum InvalidIdentifier {
    #[error("the {kind} is `{name}`, and that variable is not set")]
    UnsetVariable { kind: &'static str, name: String },
    #[error("`{name:.80}` cannot name a {kind}: use letters, digits, `_` and `-`")]
    BadCharacter { kind: &'static str, name: String },
}

pub(crate) fn is_identifier(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
}

/// Fails unless `name` is an identifier. `kind` says in the error what it names.
pub(crate) fn validate_identifier(kind: &'static str, name: &str) -> Result<(), InvalidIdentifier> {
    if is_identifier(name) {
        return Ok(());
    }
    let name = name.to_owned();
    if name.starts_with("${") {
        Err(InvalidIdentifier::UnsetVariable { kind, name })
    } else {
        Err(InvalidIdentifier::BadCharacter { kind, name })
    }
}
