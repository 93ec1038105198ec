//! The order in which files apply, which is that of their names as a person reads them.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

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

/// The most digits in a copy's counter, as in `a (2).csv`. A longer number may be a year.
const MAX_COUNTER_DIGITS: usize = 3;

/// A file's path below its source's folder.
///
/// Numbers compare by value, so `9.csv` is before `10.csv`. Extensions count last, so `a.csv` is
/// before `a-fixed.csv`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FileName(pub String);

impl FileName {
    /// Whether one name is the other with the mark of a copy added, as `a (1).csv` and
    /// `a.resent.csv` are for `a.csv`.
    pub(super) fn is_named_like(&self, other: &Self) -> bool {
        names_a_copy(self.stem(), other.stem()) || names_a_copy(other.stem(), self.stem())
    }

    /// Returns the path without its extension and any `.gz`.
    fn stem(&self) -> &str {
        let name = self.0.trim_end_matches(".gz");
        let Some((stem, ending)) = name.rsplit_once('.') else {
            return name;
        };
        let is_extension = ending.starts_with(char::is_alphabetic) && !ending.contains('/');
        if is_extension { stem } else { name }
    }
}

impl Ord for FileName {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_stem = Tokens(self.stem()).cmp(Tokens(other.stem()));
        by_stem.then_with(|| self.0.cmp(&other.0))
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

/// Whether the stem `copy` is the stem `original`, followed by nothing, by a counter in brackets,
/// or by a word for a copy with or without a counter.
fn names_a_copy(copy: &str, original: &str) -> bool {
    let Some(suffix) = copy.strip_prefix(original) else {
        return false;
    };
    if suffix.is_empty() || is_bracketed_counter(suffix) {
        return true;
    }

    let mut words = suffix
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let starts_with_copy_word = words.next().is_some_and(is_copy_word);
    starts_with_copy_word && words.all(|word| is_copy_word(word) || is_counter(word))
}

fn is_bracketed_counter(suffix: &str) -> bool {
    let Some(rest) = suffix.trim_start_matches([' ', '_']).strip_prefix('(') else {
        return false;
    };
    rest.strip_suffix(')').is_some_and(is_counter)
}

fn is_counter(word: &str) -> bool {
    let has_fitting_length = (1..=MAX_COUNTER_DIGITS).contains(&word.len());
    has_fitting_length && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_copy_word(word: &str) -> bool {
    COPY_WORDS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(word))
}

/// One character of a name, or a whole run of digits. Tokens compare by their fields, in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Token<'a> {
    /// `0` for any number, and NUL for a `/`, so that a folder's files stay together.
    character: char,
    /// The length of `digits`. A longer number is larger.
    digit_count: usize,
    /// The digits of a number, without leading zeros.
    digits: &'a str,
}

/// Splits the text that it holds into tokens.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let first = self.0.chars().next()?;
        if !first.is_ascii_digit() {
            self.0 = &self.0[first.len_utf8()..];
            return Some(Token {
                character: if first == '/' { '\0' } else { first },
                digit_count: 0,
                digits: "",
            });
        }

        let length = self.0.bytes().take_while(u8::is_ascii_digit).count();
        let (number, rest) = self.0.split_at(length);
        self.0 = rest;
        let digits = number.trim_start_matches('0');
        Some(Token {
            character: '0',
            digit_count: digits.len(),
            digits,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        for (index, earlier) in names.iter().enumerate() {
            for later in &names[index + 1..] {
                assert!(earlier < later, "{earlier} and {later}");
            }
        }
    }

    #[test]
    fn only_the_mark_of_a_copy_makes_names_alike() {
        let original = FileName("a.csv".into());
        let copies = [
            "a (1).csv",
            "a(2).csv",
            "a - Copy (2).csv",
            "a copy 2.csv",
            "a.resent.csv",
            "a.csv.gz",
        ];
        for name in copies {
            assert!(FileName(name.into()).is_named_like(&original), "{name}");
        }

        let others = [
            "a-3-normal.csv",
            "a-2.csv",
            "a (2026).csv",
            "a (sale).csv",
            "a-2-copy.csv",
            "a-copyright.csv",
        ];
        for name in others {
            assert!(!FileName(name.into()).is_named_like(&original), "{name}");
        }
    }
}
