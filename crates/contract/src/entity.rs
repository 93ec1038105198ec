use std::fmt;

use serde::{Deserialize, Serialize};

/// A state of a dataset. Each commit that changes it adds one; 0 is the empty state before the first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Version(pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One member of a dataset.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entity {
    /// What identifies it in its dataset.
    pub key: String,
    /// Its values.
    pub row: Row,
    /// The version of the dataset in which it last changed.
    pub version: Version,
}

impl Entity {
    /// An entity as it has been since `version`.
    pub fn new(key: String, row: Row, version: Version) -> Self {
        Self { key, row, version }
    }
}

/// A new state for one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The entity's key.
    pub key: String,
    /// Its new values, or `None` for a deletion.
    pub row: Option<Row>,
    /// The period of its partition, if it is known when the row is written.
    pub partition: Option<crate::Window>,
}

impl Change {
    /// Sets a key's values, or deletes it.
    pub fn new(key: impl Into<String>, row: Option<Row>) -> Self {
        Self {
            key: key.into(),
            row,
            partition: None,
        }
    }
}

/// Joins the parts of a key with `/`. If there are several, a `/` or `%` inside one is percent-encoded, so
/// that different parts never give the same key.
pub fn join_key<'a>(parts: impl ExactSizeIterator<Item = &'a str>) -> String {
    let (composite, mut key) = (parts.len() > 1, String::new());
    for (n, part) in parts.enumerate() {
        if n > 0 {
            key.push('/');
        }
        if composite && part.contains(['%', '/']) {
            key += &part.replace('%', "%25").replace('/', "%2F");
        } else {
            key += part;
        }
    }
    key
}

/// Undoes [`join_key`] of so many parts.
pub fn split_key(key: &str, parts: usize) -> Vec<String> {
    if parts < 2 {
        return vec![key.into()];
    }
    key.split('/')
        .map(|part| part.replace("%2F", "/").replace("%25", "%"))
        .collect()
}

/// An entity's values as they were written, in the order of its [`Schema`](crate::Schema)'s columns.
///
/// Rows with the same values have the same bytes, even after columns are added.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Row(Vec<u8>);

// Neither byte occurs in UTF-8.
const SEPARATOR: u8 = 0xFF;
const EMPTY_TEXT: u8 = 0xFE;

impl Row {
    /// Stands for a column in an index of a [graph](crate::Schema::is_graph): that of the objects of a row's triples.
    pub const OBJECTS: usize = u32::MAX as usize;

    /// The subject, predicate and object of each triple of a graph's row, in N-Triples syntax.
    pub fn triples(&self) -> impl Iterator<Item = [&str; 3]> {
        self.statements().filter_map(|(subject, rest)| {
            rest.split_once(' ')
                .map(|(predicate, object)| [subject, predicate, object])
        })
    }

    fn statements(&self) -> impl Iterator<Item = (&str, &str)> {
        self.cell(1)
            .unwrap_or_default()
            .lines()
            .filter_map(|line| line.strip_suffix(" .")?.split_once(' '))
    }

    /// What the index of a column finds it by. For [`OBJECTS`](Self::OBJECTS) that is each object, alone and after its
    /// predicate and a space.
    pub fn indexed(&self, column: usize) -> impl Iterator<Item = &str> {
        let pairs = (column == Self::OBJECTS)
            .then(|| self.statements())
            .into_iter()
            .flatten();
        pairs
            .flat_map(|(_, pair)| pair.split_once(' ').map(|(_, object)| [pair, object]))
            .flatten()
            .chain(self.cell(column))
    }

    /// The value in one column.
    pub fn cell(&self, column: usize) -> Option<&str> {
        self.0
            .split(|&byte| byte == SEPARATOR)
            .nth(column)
            .and_then(text)
    }

    /// The values in order, at least up to the last that is present.
    pub fn cells(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.split(|&byte| byte == SEPARATOR).map(text)
    }

    /// The stored form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The row with this stored form, if it is one.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let is_ascii = bytes
            .iter()
            .fold(true, |all, &byte| all & (byte < 0x80 || byte == SEPARATOR));
        let is_valid = is_ascii
            || bytes
                .split(|&byte| byte == SEPARATOR)
                .all(|cell| cell.is_empty() || text(cell).is_some());
        is_valid.then_some(Self(bytes))
    }
}

fn text(cell: &[u8]) -> Option<&str> {
    match cell {
        [] => None,
        [EMPTY_TEXT] => Some(""),
        _ => str::from_utf8(cell).ok(),
    }
}

impl<'a> FromIterator<Option<&'a str>> for Row {
    fn from_iter<I: IntoIterator<Item = Option<&'a str>>>(cells: I) -> Self {
        let (mut bytes, mut end) = (Vec::with_capacity(128), 0);
        for cell in cells {
            if let Some(text) = cell {
                bytes.extend_from_slice(if text.is_empty() {
                    &[EMPTY_TEXT]
                } else {
                    text.as_bytes()
                });
                end = bytes.len();
            }
            bytes.push(SEPARATOR);
        }
        bytes.truncate(end);
        Self(bytes)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.cells()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_row_keeps_its_cells_however_many_absent_ones_follow(cells in prop::collection::vec(prop::option::of(".{0,3}"), 0..6)) {
            let row: Row = cells.iter().map(Option::as_deref).collect();
            let wider: Row = cells.iter().map(Option::as_deref).chain([None, None]).collect();
            prop_assert_eq!(Row::from_bytes(wider.as_bytes().into()), Some(row.clone()));
            prop_assert!(cells.iter().enumerate().all(|(n, cell)| row.cell(n) == cell.as_deref()));
        }
    }

    #[test]
    fn different_parts_give_different_keys() {
        let keys = [["a/b", "c"], ["a", "b/c"], ["a%2Fb", "c"], ["a", "b"]]
            .map(|parts| join_key(parts.into_iter()));
        assert_eq!(keys, ["a%2Fb/c", "a/b%2Fc", "a%252Fb/c", "a/b"]);
        assert_eq!(join_key(["a/b"].into_iter()), "a/b");
        assert_eq!(
            keys.map(|key| split_key(&key, 2)),
            [["a/b", "c"], ["a", "b/c"], ["a%2Fb", "c"], ["a", "b"]]
        );
    }

    #[test]
    fn damaged_bytes_are_no_row() {
        assert_eq!(Row::from_bytes(vec![b'a', 0xFF, 0xC3]), None);
    }
}
