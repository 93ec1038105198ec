//! Finds a table's header below whatever stands above it.

use std::collections::BTreeSet;

use plimsoll_contract::{JobError, fold_name};

use super::{Cells, Field, Shape, Sink, at_line};

/// The header is among so many rows.
pub(super) const HEAD_ROWS: usize = 100;

/// The names that a header is known by, folded.
#[derive(Default)]
pub(crate) struct Expected {
    keys: BTreeSet<String>,
    others: BTreeSet<String>,
}

/// How much a row looks like the header. More is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Likeness {
    pub(super) has_keys: bool,
    known: usize,
    filled: usize,
}

impl Expected {
    pub(crate) fn new<'a>(keys: &[String], others: impl Iterator<Item = &'a String>) -> Self {
        Self {
            keys: keys.iter().map(|name| fold_name(name)).collect(),
            others: others.map(|name| fold_name(name)).collect(),
        }
    }

    fn has_keys<'a>(&self, names: impl Iterator<Item = &'a str>) -> bool {
        !self.keys.is_empty() && self.keys.is_subset(&names.map(fold_name).collect())
    }

    /// Whether an object with these names is a record itself, and no wrapper around some.
    pub(super) fn is_record<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> bool {
        if self.keys.is_empty() {
            names.any(|name| self.others.contains(&fold_name(name)))
        } else {
            self.has_keys(names)
        }
    }

    /// The place of the header among the first rows, none of which is blank.
    pub(super) fn find(&self, rows: &[(u64, Cells)]) -> Option<(usize, Likeness)> {
        let likeness = |cells: &Cells| {
            let names = BTreeSet::from_iter(
                cells
                    .texts()
                    .filter(|text| !text.trim().is_empty())
                    .map(fold_name),
            );
            let known = names
                .iter()
                .filter(|&name| self.keys.contains(name) || self.others.contains(name))
                .count();
            Likeness {
                has_keys: self.has_keys(cells.texts()),
                known,
                filled: filled(cells),
            }
        };
        let all = Vec::from_iter(rows.iter().map(|(_, cells)| likeness(cells)).enumerate());
        // Of equals, the last wins.
        let best = all.iter().rev().max_by_key(|(_, own)| *own).copied()?;
        // The widest row may only have a stray delimiter.
        let is_usual = |place: usize, width: usize| {
            width > 1
                && rows[place + 1..]
                    .iter()
                    .filter(|(_, cells)| cells.width() == width)
                    .count()
                    * 2
                    > rows.len() - place
        };
        let is_wide = |(place, own): &(usize, Likeness)| {
            own.filled * 3 > best.1.filled * 2 || is_usual(*place, own.filled)
        };
        if best.1.known > 0 {
            Some(best)
        } else {
            all.into_iter().find(is_wide)
        }
    }
}

fn filled(cells: &Cells) -> usize {
    cells.texts().filter(|text| !text.trim().is_empty()).count()
}

/// Gives the sink the header at `place`, and a warning if what is above it could be a row.
pub(super) fn announce(
    rows: &[(u64, Cells)],
    place: usize,
    shape: Shape,
    sink: &mut dyn Sink,
) -> Result<(), JobError> {
    let (line, header) = &rows[place];
    if let Some((above, _)) = rows[..place]
        .iter()
        .find(|(_, cells)| filled(cells) >= filled(header).max(3))
    {
        sink.warn(
            *above,
            format!("this row is above the header, on line {line}, so it is left out"),
        );
    }
    sink.fields(
        *line,
        &Vec::from_iter(header.texts().map(Field::named)),
        shape,
    )
}

/// Knows a header when it comes again, as it does in files that were joined.
pub(super) struct Repeats<'a> {
    label: &'a str,
    header: &'a Cells,
    folded: Vec<String>,
}

impl<'a> Repeats<'a> {
    pub(super) fn new(label: &'a str, header: &'a Cells) -> Self {
        Self {
            label,
            header,
            folded: names(header).map(fold_name).collect(),
        }
    }

    /// One with its columns in another order is an error, since the rows below it would be misread.
    pub(super) fn is_header(
        &self,
        line: u64,
        cells: &Cells,
        sink: &mut dyn Sink,
    ) -> Result<bool, JobError> {
        const REORDERED: &str = "the header comes again, with its columns in another order";
        let folded = || names(cells).map(fold_name);
        if self.folded.len() < 2
            || !folded().all(|name| self.folded.contains(&name))
            || BTreeSet::from_iter(folded()).len() < self.folded.len()
        {
            return Ok(false);
        }
        let is_in_order = folded().eq(self.folded.iter().cloned());
        match (is_in_order, self.folded.len()) {
            (true, _) if names(cells).eq(names(self.header)) => {}
            (true, _) => sink.warn(
                line,
                "this row is taken for the header again, and left out".into(),
            ),
            // Two words may be chance.
            (false, 2) => sink.warn(
                line,
                format!("this is loaded as a row, but it looks as if {REORDERED}"),
            ),
            (false, _) => {
                return Err(at_line(
                    self.label,
                    line,
                    format!("{REORDERED}; keep the parts in files of their own"),
                ));
            }
        }
        Ok(is_in_order)
    }
}

/// A byte order mark in the middle of a file keeps the quotes after it from being read as such.
fn names(cells: &Cells) -> impl Iterator<Item = &str> {
    cells
        .texts()
        .map(|text| text.trim_matches(['\u{feff}', '"', ' ']))
        .filter(|name| !name.is_empty())
}
