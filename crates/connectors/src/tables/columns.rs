//! A dataset's columns as a job meets them: their places, and the types of those that nobody declared.

use std::collections::BTreeMap;

use plimsoll_contract::{Column, ColumnType, Schema};
use plimsoll_runtime::{fits, is_code};

use crate::formats::Form;
use crate::spelling::{Wanted, is_placeholder, looks_numeric};

/// The narrowest first.
const INFERABLE: [ColumnType; 7] = [
    ColumnType::Integer,
    ColumnType::Decimal,
    ColumnType::Float,
    ColumnType::Boolean,
    ColumnType::Date,
    ColumnType::Timestamp,
    ColumnType::Json,
];

#[derive(Clone)]
pub(crate) struct Columns<'a> {
    declared: &'a BTreeMap<String, ColumnType>,
    columns: Vec<Column>,
    notes: Vec<Notes>,
    places: foldhash::HashMap<String, usize>,
    /// Those in use before the job, with their places.
    before: Vec<(usize, Column)>,
}

/// What a job has seen of one column.
#[derive(Clone, Default)]
struct Notes {
    /// Which of the inferable types fit every value so far. `None` before the first.
    guess: Option<[bool; INFERABLE.len()]>,
    census: Census,
    /// Whether its source has given its type.
    is_given: bool,
    has_fit: bool,
    /// How many values do not fit its type, and the first of them.
    misfits: Option<(u64, String)>,
}

/// What the cells of a column without a type are.
#[derive(Clone, Default)]
struct Census {
    cells: u64,
    numbers: u64,
    times: u64,
    /// Whether one is written as numbers are, and is none: a postcode, a version or a list.
    has_code: bool,
}

impl Census {
    /// `holds` has the types that are known to fit.
    fn count(&mut self, cell: &str, form: Form, holds: &[bool; INFERABLE.len()]) {
        self.cells += u64::from(!is_placeholder(cell));
        if !cell.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.')) {
            return;
        }
        let is = |kind| INFERABLE.iter().zip(holds).any(|own| own == (&kind, &true)) || fits(&kind, cell);
        if form != Form::Quoted && !is_code(cell) && is(ColumnType::Float) {
            self.numbers += 1;
            return;
        }
        self.times += u64::from(is(ColumnType::Timestamp) || is(ColumnType::Date));
        self.has_code |= looks_numeric(cell);
    }

    fn is_mixed(&self) -> bool {
        !self.has_code && self.numbers * 2 >= self.cells || self.times * 2 >= self.cells
    }
}

impl<'a> Columns<'a> {
    /// If the job `replaces` every row, a column that no file has is dropped. If it `rereads` them under other
    /// options, what was inferred before no longer holds.
    pub(crate) fn new(
        before: &Schema,
        declared: &'a BTreeMap<String, ColumnType>,
        replaces: bool,
        rereads: bool,
    ) -> Self {
        let mut columns = before.columns.clone();
        for column in &mut columns {
            column.dropped |= replaces;
            let kept = column.kind.take().filter(|_| column.inferred && !rereads);
            column.kind = declared.get(&column.name).cloned().or(kept);
            column.inferred = !declared.contains_key(&column.name);
            column.is_mixed &= column.inferred && column.kind.is_some();
        }
        let places = columns.iter().enumerate().map(|(place, column)| (column.name.clone(), place)).collect();
        let before = before.current_columns().map(|(place, column)| (place, column.clone())).collect();
        Self { declared, notes: vec![Notes::default(); columns.len()], columns, places, before }
    }

    /// Where in a row the column goes. A type that its source `gives` counts unless one is declared.
    pub(super) fn place(&mut self, name: &str, gives: Option<&ColumnType>) -> usize {
        let place = *self.places.entry(name.into()).or_insert_with(|| {
            let mut column = Column::new(name, self.declared.get(name).cloned());
            column.inferred = column.kind.is_none();
            self.columns.push(column);
            self.notes.push(Notes::default());
            self.columns.len() - 1
        });
        let column = &mut self.columns[place];
        column.dropped = false;
        if gives.is_some() && column.inferred {
            (column.kind, column.is_mixed, self.notes[place].is_given) = (gives.cloned(), false, true);
        }
        place
    }

    /// A table without rows may have no way to say that it still has its columns.
    pub(super) fn keep_all(&mut self) {
        self.before.iter().for_each(|(place, _)| self.columns[*place].dropped = false);
    }

    pub(super) fn all(&self) -> &[Column] {
        &self.columns
    }

    /// A mixed column is judged afresh in each file, as it was in its first.
    pub(super) fn wanted(&self, place: usize) -> Wanted {
        let (column, notes) = (&self.columns[place], &self.notes[place]);
        let is_text = notes.guess == Some([false; INFERABLE.len()]) && !notes.census.is_mixed();
        let kind = column.kind.clone().filter(|_| !column.is_mixed).or(is_text.then_some(ColumnType::Text));
        kind.map_or(Wanted::Anything, Wanted::Kind)
    }

    pub(super) fn notice(&mut self, place: usize, cell: &str, form: Form) {
        let (column, notes) = (&self.columns[place], &mut self.notes[place]);
        if let Some(kind) = &column.kind {
            // Values that do not fit a declared type are a check's business, unless none does.
            if notes.is_given || notes.has_fit && !column.inferred {
            } else if fits(kind, cell) {
                notes.has_fit = true;
            } else {
                notes.misfits.get_or_insert_with(|| (0, format!("{cell:.60}"))).0 += 1;
            }
            return;
        }
        let (digits, is_code) = (cell.strip_prefix('-').unwrap_or(cell), is_code(cell));
        let is_count = !is_code && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let guess = notes.guess.get_or_insert([true; INFERABLE.len()]);
        for (holds, kind) in guess.iter_mut().zip(&INFERABLE).filter(|(holds, _)| **holds) {
            *holds = match kind {
                ColumnType::Json => form == Form::Nested,
                ColumnType::Date | ColumnType::Timestamp => !is_count && fits(kind, cell),
                _ if form == Form::Quoted => false,
                ColumnType::Boolean => !is_count && fits(kind, cell),
                _ => is_count || !is_code && fits(kind, cell),
            };
        }
        notes.census.count(cell, form, guess);
    }

    /// Adds a warning for each column that has appeared, vanished or changed its type.
    pub(super) fn finish(mut self, warnings: &mut Vec<String>) -> Vec<Column> {
        for (place, (column, notes)) in self.columns.iter_mut().zip(self.notes).enumerate() {
            if let Some(holds) = notes.guess.filter(|_| column.kind.is_none()) {
                column.kind = Some(
                    holds
                        .iter()
                        .position(|&holds| holds)
                        .map_or(ColumnType::Text, |at| INFERABLE[at].clone()),
                );
                column.is_mixed = !holds.contains(&true) && notes.census.is_mixed();
            }
            let before =
                self.before.binary_search_by_key(&place, |(own, _)| *own).ok().map(|at| &self.before[at].1);
            let (name, kind) = (&column.name, column.kind.clone().unwrap_or(ColumnType::Text));
            warnings.extend(match (before, notes.misfits) {
                (Some(_), _) if column.dropped => Some(format!("the column `{name}` has vanished")),
                (None, _) if !column.dropped && !self.before.is_empty() => Some(format!("the column `{name}` has appeared")),
                (Some(Column { kind: Some(was), inferred: true, .. }), _) if notes.is_given && *was != kind => Some(format!("the column `{name}` has changed type, from {was} to {kind}")),
                (_, Some((count, example))) if column.inferred || !notes.has_fit && count > 1 => Some(format!(
                    "the column `{name}` may have changed type: it is {kind}, and {count} of its values are not, such as `{example}`; they are kept as written, so mend them or declare another type"
                )),
                _ => None,
            });
        }
        self.columns
    }
}

#[test]
fn the_narrowest_type_that_fits_every_value_is_inferred() {
    let cases: &[(&[&str], Option<ColumnType>)] = &[
        (&["0", "1", "-12"], Some(ColumnType::Integer)),
        (&["1", "0.50"], Some(ColumnType::Decimal)),
        (&["1.5", "2e3"], Some(ColumnType::Float)),
        (&["TRUE", "false"], Some(ColumnType::Boolean)),
        (&["2026-02-28"], Some(ColumnType::Date)),
        (&["2026-02-28 10:00:00", "2026-02-28T10:00:00Z"], Some(ColumnType::Timestamp)),
        (&["1234", "0123"], Some(ColumnType::Text)),
        (&["+4712345678"], Some(ColumnType::Text)),
        (&["1", "true"], Some(ColumnType::Text)),
        (&["2026-02-30"], Some(ColumnType::Text)),
        (&[], None),
    ];
    for (cells, expected) in cases {
        let declared = BTreeMap::new();
        let mut columns = Columns::new(&Schema::default(), &declared, true, false);
        let place = columns.place("c", None);
        cells.iter().for_each(|cell| columns.notice(place, cell, Form::Written));
        assert_eq!(&columns.finish(&mut Vec::new())[0].kind, expected, "{cells:?}");
    }
}
