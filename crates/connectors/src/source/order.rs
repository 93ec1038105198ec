//! The order in which files apply: that of their names as a person reads them.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A file's path below its source's folder.
///
/// Numbers compare by value, so `9.csv` is before `10.csv`. Extensions count last, so `a.csv` is before
/// `a-fixed.csv`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct FileName(pub(super) String);

impl FileName {
    /// The path without its extension and any `.gz`.
    fn stem(&self) -> &str {
        let name = self.0.trim_end_matches(".gz");
        let is_extension = |ending: &str| ending.starts_with(char::is_alphabetic) && !ending.contains('/');
        name.rsplit_once('.').filter(|(_, ending)| is_extension(ending)).map_or(name, |(stem, _)| stem)
    }

    /// Whether one is the other with something added: `a (1).csv` or `a.resent.csv` for `a.csv`.
    pub(super) fn is_named_like(&self, other: &Self) -> bool {
        let extends = |copy: &str, original: &str| {
            copy.strip_prefix(original).is_some_and(|added| {
                let is_another_number = added.starts_with(|c: char| c.is_ascii_digit());
                let has_label = added.ends_with(')') || added.contains(char::is_alphabetic);
                added.is_empty() || has_label && !is_another_number
            })
        };
        extends(self.stem(), other.stem()) || extends(other.stem(), self.stem())
    }
}

impl Ord for FileName {
    fn cmp(&self, other: &Self) -> Ordering {
        tokens(self.stem()).cmp(tokens(other.stem())).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for FileName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One character, or a whole run of digits.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Token<'a> {
    /// `0` for any number, and NUL for a `/`, so that a folder's files stay together.
    character: char,
    /// How many digits a number has after its leading zeros.
    magnitude: usize,
    digits: &'a str,
}

fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        if !first.is_ascii_digit() {
            rest = &rest[first.len_utf8()..];
            return Some(Token {
                character: if first == '/' { '\0' } else { first },
                magnitude: 0,
                digits: "",
            });
        }
        let (number, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        rest = after;
        let digits = number.trim_start_matches('0');
        Some(Token { character: '0', magnitude: digits.len(), digits })
    })
}

#[test]
fn names_are_ordered_as_people_number_them() {
    let names = [
        "2026-3-9/a.csv",
        "2026-03-10/a.csv",
        "2026-03-10-late/a.csv",
        "a.csv",
        "a.csv.gz",
        "a (2).csv",
        "a (10).csv",
        "a-08.csv",
        "a-8.csv",
        "a-8-fixed.csv",
        "a-9.json",
        "a-10.csv",
        "a-100000000000000000000000.csv",
        "log.2",
        "log.10",
    ]
    .map(|name| FileName(name.into()));
    for (at, earlier) in names.iter().enumerate() {
        for later in &names[at + 1..] {
            assert!(earlier < later, "{earlier} and {later}");
        }
    }
}
