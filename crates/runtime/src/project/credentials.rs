//! Tells a credential by the name of its variable, parameter or header.

use plimsoll_contract::fold_name;

/// Words that mean nothing else.
const PLAIN_WORDS: [&str; 4] = ["credential", "password", "secret", "token"];
/// Other endings that leave no doubt.
const PLAIN_ENDINGS: [&str; 6] = [
    "accesskey",
    "apikey",
    "authorization",
    "passwd",
    "signature",
    "subscriptionkey",
];
/// Names that leave no doubt only when they stand alone.
const PLAIN_NAMES: [&str; 3] = ["auth", "cookie", "sig"];
/// Words that also name data, as in `sort_key`.
const AMBIGUOUS_WORDS: [&str; 6] = ["auth", "key", "pass", "pin", "pwd", "sig"];

/// How surely a name is that of a credential, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CredentialName {
    /// Nothing suggests it, as in `region`.
    No,
    /// As in `code` or `keyword`. That is enough to keep the value out of an error.
    Possible,
    /// As in `SHOP_KEY`. That is enough for a variable, since projects keep their secrets in those.
    Likely,
    /// As in `access_token` or `X-Api-Key`.
    Certain,
}

impl CredentialName {
    /// Judges a name, whatever its letter case and separators.
    pub fn of(name: &str) -> Self {
        let name = fold_name(name);
        let ends_in = |words: &[&str]| words.iter().any(|word| name.ends_with(word));
        let contains = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if ends_in(&PLAIN_WORDS) || ends_in(&PLAIN_ENDINGS) || PLAIN_NAMES.contains(&name.as_str())
        {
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
