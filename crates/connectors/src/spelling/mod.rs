//! Gives numbers and dates their standard spelling, and never guesses.
//!
//! Most files have no other, and are read once. At the first cell that may have, the whole file is surveyed.

mod dates;
mod numbers;
mod survey;

pub(crate) use dates::Order;
use dates::{Midnight, Written, is_iso};
pub(crate) use numbers::{Mark, looks_numeric};
use numbers::{Number, is_plain, may_be_number, whole};
use plimsoll_contract::{ColumnType, JobError};
use survey::{Evidence, Survey};

use crate::formats::{Form, Shape, Sink, at_line};

/// Whether it is a usual way to write that there is no value. Such cells say nothing of what their column holds.
pub(crate) fn is_placeholder(cell: &str) -> bool {
    const WORDS: [&str; 11] = [
        "-", "?", "na", "\\n", "n/a", "nan", "tbd", "#n/a", "none", "null", "unknown",
    ];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Reads the same file again.
pub(crate) type Again<'a> = &'a dyn Fn(&mut dyn Sink) -> Result<(), JobError>;

/// What a column's cells are expected to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// Its type is yet to be inferred.
    Anything,
    Kind(ColumnType),
}

impl Wanted {
    fn takes_numbers(&self) -> bool {
        matches!(
            self,
            Self::Anything
                | Self::Kind(ColumnType::Integer | ColumnType::Decimal | ColumnType::Float)
        )
    }

    fn takes_dates(&self) -> bool {
        matches!(
            self,
            Self::Anything | Self::Kind(ColumnType::Date | ColumnType::Timestamp)
        )
    }

    /// Whether the cell could be a value in another spelling.
    fn finds_unusual(&self, cell: &str, form: Form) -> bool {
        let is_typed = *self != Self::Anything;
        let is_number = || match is_plain(cell) {
            true => *self == Self::Kind(ColumnType::Integer) && whole(cell).is_some(),
            false => {
                may_be_number(cell)
                    && [Mark::Point, Mark::Comma]
                        .into_iter()
                        .any(|mark| Number::read(cell, mark).is_some_and(|own| own.text != cell))
            }
        };
        let is_date = || match is_iso(cell) {
            true => {
                form == Form::Moment
                    || cell.len() > 10
                        && (*self == Self::Kind(ColumnType::Date)
                            || cell.ends_with([' ', 'M', 'm']))
            }
            false => is_typed && Written::compact(cell).is_some() || Written::read(cell).is_some(),
        };
        match form {
            Form::Exact | Form::Nested => false,
            _ => {
                self.takes_numbers() && (is_typed || form == Form::Written) && is_number()
                    || self.takes_dates() && is_date()
            }
        }
    }
}

/// What the options settle.
#[derive(Clone, Copy, Default)]
pub(crate) struct Choices {
    pub(crate) mark: Option<Mark>,
    pub(crate) order: Option<Order>,
}

/// How one column is spelt.
#[derive(Clone, Copy, Default)]
struct Rule {
    mark: Option<Mark>,
    order: Option<Order>,
    midnight: Midnight,
}

impl Rule {
    fn apply(self, cell: &str, wanted: &Wanted) -> Option<String> {
        let number = self
            .mark
            .and_then(|mark| Number::read(cell, mark))
            .map(|number| {
                whole(&number.text)
                    .filter(|_| *wanted == Wanted::Kind(ColumnType::Integer))
                    .unwrap_or(&number.text)
                    .into()
            });
        number.or_else(|| {
            Written::read(cell)
                .or_else(|| Written::compact(cell))?
                .spelt(self.order?, self.midnight)
        })
    }
}

pub(crate) struct Speller<'a> {
    label: &'a str,
    choices: Choices,
    nulls: &'a [String],
    /// Without it, each cell of a typed column is judged alone.
    again: Option<Again<'a>>,
    survey: Option<Survey<'a>>,
    /// By field.
    wanted: Vec<Wanted>,
    rules: Vec<Option<Rule>>,
}

impl<'a> Speller<'a> {
    pub(crate) fn new(
        label: &'a str,
        choices: Choices,
        nulls: &'a [String],
        again: Option<Again<'a>>,
    ) -> Self {
        Self {
            label,
            choices,
            nulls,
            again,
            survey: None,
            wanted: Vec::new(),
            rules: Vec::new(),
        }
    }

    pub(crate) fn add_field(&mut self, wanted: Wanted) {
        self.wanted.push(wanted);
        self.rules.push(None);
    }

    /// The standard spelling, if the cell has another. `name` is that of its column.
    pub(crate) fn respell(
        &mut self,
        line: u64,
        (at, name): (usize, &str),
        cell: &str,
        form: Form,
    ) -> Result<Option<String>, JobError> {
        let wanted = &self.wanted[at];
        if !wanted.finds_unusual(cell, form) {
            return Ok(None);
        }
        let ambiguous = |(line, cause)| at_line(self.label, line, format!("in `{name}`, {cause}"));
        let rule = match (self.rules[at], self.again) {
            (Some(rule), _) => rule,
            (None, None) if *wanted == Wanted::Anything => Rule::default(),
            (None, None) => {
                let mut alone = Evidence::default();
                alone.note(line, cell, form);
                let survey = Survey {
                    nulls: self.nulls,
                    columns: vec![alone],
                    shape: Shape::Sparse,
                };
                survey
                    .rule(0, std::slice::from_ref(wanted), self.choices)
                    .map_err(ambiguous)?
            }
            (None, Some(again)) => {
                let survey = match self.survey.take() {
                    Some(survey) => survey,
                    None => {
                        let mut survey = Survey {
                            nulls: self.nulls,
                            columns: Vec::new(),
                            shape: Shape::Fixed,
                        };
                        again(&mut survey).map(|()| survey)?
                    }
                };
                *self.rules[at].insert(
                    self.survey
                        .insert(survey)
                        .rule(at, &self.wanted, self.choices)
                        .map_err(ambiguous)?,
                )
            }
        };
        Ok(rule.apply(cell, wanted))
    }
}
