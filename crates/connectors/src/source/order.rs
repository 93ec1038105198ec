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
        let is_extension =
            |ending: &str| ending.starts_with(char::is_alphabetic) && !ending.contains('/');
        name.rsplit_once('.')
            .filter(|(_, ending)| is_extension(ending))
            .map_or(name, |(stem, _)| stem)
    }

    /// Whether one is the other with the mark of a copy added: `a (1).csv` or `a.resent.csv` for `a.csv`.
    pub(super) fn is_named_like(&self, other: &Self) -> bool {
        let extends =
            |copy: &str, original: &str| copy.strip_prefix(original).is_some_and(marks_a_copy);
        extends(self.stem(), other.stem()) || extends(other.stem(), self.stem())
    }
}

/// What people and file managers add to the name of a file that they deliver or save again.
const COPY_WORDS: [&str; 8] = [
    "copy",
    "kopi",
    "kopie",
    "copie",
    "copia",
    "duplicate",
    "resent",
    "resend",
];

/// Whether the end of a name is nothing, ` (1)`, or a word for a copy with or without a number after it.
fn marks_a_copy(added: &str) -> bool {
    let is_counter =
        |text: &str| (1..=3).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit());
    let bracketed = added
        .trim_start_matches([' ', '_'])
        .strip_prefix('(')
        .and_then(|s| s.strip_suffix(')'));
    if added.is_empty() || bracketed.is_some_and(is_counter) {
        return true;
    }
    let is_copy_word = |word: &str| {
        COPY_WORDS
            .iter()
            .any(|known| known.eq_ignore_ascii_case(word))
    };
    let mut words = added
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.next().is_some_and(is_copy_word)
        && words.all(|word| is_copy_word(word) || is_counter(word))
}

impl Ord for FileName {
    fn cmp(&self, other: &Self) -> Ordering {
        tokens(self.stem())
            .cmp(tokens(other.stem()))
            .then_with(|| self.0.cmp(&other.0))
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
        Some(Token {
            character: '0',
            magnitude: digits.len(),
            digits,
        })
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

#[test]
fn only_the_mark_of_a_copy_makes_names_alike() {
    let is_alike = |name: &str| FileName(name.into()).is_named_like(&FileName("a.csv".into()));
    for name in [
        "a (1).csv",
        "a(2).csv",
        "a - Copy (2).csv",
        "a copy 2.csv",
        "a.resent.csv",
        "a.csv.gz",
    ] {
        assert!(is_alike(name), "{name}");
    }
    for name in [
        "a-3-normal.csv",
        "a-2.csv",
        "a (2026).csv",
        "a (sale).csv",
        "a-2-copy.csv",
        "a-copyright.csv",
    ] {
        assert!(!is_alike(name), "{name}");
    }
}
