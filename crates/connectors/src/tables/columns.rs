//! A dataset's columns as a job meets them: their places, and the types of those that nobody declared.

use std::collections::BTreeMap;

use plimsoll_contract::{Column, ColumnType, Schema};
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;

/// The narrowest first.
const INFERABLE: [(ColumnType, &str); 6] = [
    (ColumnType::Integer, xsd::INTEGER),
    (ColumnType::Decimal, xsd::DECIMAL),
    (ColumnType::Float, xsd::DOUBLE),
    (ColumnType::Boolean, xsd::BOOLEAN),
    (ColumnType::Date, xsd::DATE),
    (ColumnType::Timestamp, xsd::DATE_TIME),
];

#[derive(Clone)]
pub(crate) struct Columns<'a> {
    declared: &'a BTreeMap<String, ColumnType>,
    columns: Vec<Column>,
    guesses: Vec<Guess>,
    places: foldhash::HashMap<String, usize>,
}

/// Which of the inferable types fit every value so far. `None` before the first.
#[derive(Clone, Copy, Default)]
struct Guess(Option<[bool; INFERABLE.len()]>);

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
        }
        let places = columns.iter().enumerate().map(|(place, column)| (column.name.clone(), place)).collect();
        Self { declared, guesses: vec![Guess::default(); columns.len()], columns, places }
    }

    /// Where in a row the column goes.
    pub(crate) fn place(&mut self, name: &str) -> usize {
        let place = *self.places.entry(name.into()).or_insert_with(|| {
            self.columns.push(Column::new(name, self.declared.get(name).cloned()));
            self.guesses.push(Guess::default());
            self.columns.len() - 1
        });
        self.columns[place].dropped = false;
        place
    }

    pub(crate) fn all(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn notice(&mut self, place: usize, cell: &str) {
        if self.columns[place].kind.is_some() {
            return;
        }
        let fits = self.guesses[place].0.get_or_insert([true; INFERABLE.len()]);
        let digits = cell.strip_prefix('-').unwrap_or(cell);
        // Postcodes and telephone numbers are not quantities.
        let is_code = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
        let is_count = !is_code && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        for (fits, (kind, datatype)) in fits.iter_mut().zip(&INFERABLE).filter(|(fits, _)| **fits) {
            let is_valid = || Value::of(Term::typed(&kind.standard_form(cell), datatype)).is_some();
            *fits = match kind {
                ColumnType::Integer | ColumnType::Decimal | ColumnType::Float => {
                    is_count || !is_code && is_valid()
                }
                _ => !is_count && is_valid(),
            };
        }
    }

    pub(crate) fn finish(mut self, class: Option<String>) -> Schema {
        for (column, guess) in self.columns.iter_mut().zip(self.guesses) {
            column.inferred = !self.declared.contains_key(&column.name);
            if let Some(fits) = guess.0 {
                column.kind = Some(
                    fits.iter().position(|&fits| fits).map_or(ColumnType::Text, |at| INFERABLE[at].0.clone()),
                );
            }
        }
        Schema::new(class, self.columns)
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
        let place = columns.place("c");
        cells.iter().for_each(|cell| columns.notice(place, cell));
        assert_eq!(&columns.finish(None).columns[0].kind, expected, "{cells:?}");
    }
}
