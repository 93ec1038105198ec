//! Recognises a credential by the name of its variable, URL parameter or header.

use crate::fold_name;

/// Words that only ever name a credential.
const PLAIN_WORDS: [&str; 4] = ["credential", "password", "secret", "token"];
/// Further endings that make a name certain to be that of a credential.
const PLAIN_ENDINGS: [&str; 6] = [
    "accesskey",
    "apikey",
    "authorization",
    "passwd",
    "signature",
    "subscriptionkey",
];
/// Words that are certain to name a credential only if they are the whole name.
const PLAIN_NAMES: [&str; 3] = ["auth", "cookie", "sig"];
/// Words that name credentials and also ordinary data, as in `sort_key`.
const AMBIGUOUS_WORDS: [&str; 6] = ["auth", "key", "pass", "pin", "pwd", "sig"];

/// How surely a name is that of a credential, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CredentialName {
    /// Nothing suggests a credential, as in `region`.
    No,
    /// The name is like `code` or `keyword`. That is enough to keep the value out of an error.
    Possible,
    /// The name is like `SHOP_KEY`. That is enough to treat a variable as a credential, since
    /// projects keep their secrets in variables.
    Likely,
    /// The name is like `access_token` or `X-Api-Key`.
    Certain,
}

impl CredentialName {
    /// Classifies a name, whatever its letter case and separators.
    pub fn classify(name: &str) -> Self {
        let name = fold_name(name);
        let ends_in = |words: &[&str]| words.iter().any(|word| name.ends_with(word));
        let contains = |words: &[&str]| words.iter().any(|word| name.contains(word));

        let is_plain_name = PLAIN_NAMES.contains(&name.as_str());
        if ends_in(&PLAIN_WORDS) || ends_in(&PLAIN_ENDINGS) || is_plain_name {
            Self::Certain
        } else if contains(&PLAIN_WORDS) || ends_in(&AMBIGUOUS_WORDS) {
            Self::Likely
        } else if contains(&AMBIGUOUS_WORDS) || name.contains("code") {
            Self::Possible
        } else {
            Self::No
        }
    }
}
