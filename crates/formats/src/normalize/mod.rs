//! Rewrites numbers and dates in their standard form, such as `1.234,50` as `1234.50`, and never
//! guesses.
//!
//! Most files have only standard forms, and are read once. At the first cell that may be in
//! another, the whole file is surveyed: it is read again, for cells that settle how each column is
//! written. If none does, that is an error.

mod dates;
mod numbers;
mod survey;

pub use dates::DateOrder;
use dates::{Midnight, Written, is_iso};
pub use numbers::{DecimalMark, looks_numeric};
use numbers::{Number, is_plain, may_be_number, whole};
use plimsoll_contract::ColumnType;
use survey::{Evidence, Survey};

use crate::{Form, FormatError, Shape, TableFile};

/// Returns whether a cell is a usual way to write that there is no value, such as `n/a`. Such
/// cells say nothing of what their column holds.
pub fn is_placeholder(cell: &str) -> bool {
    const WORDS: [&str; 11] = [
        "-", "?", "na", "\\n", "n/a", "nan", "tbd", "#n/a", "none", "null", "unknown",
    ];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// What a column's cells are expected to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExpectedType {
    /// The column's type is yet to be inferred.
    Anything,
    /// The column has this type.
    Kind(ColumnType),
}

impl ExpectedType {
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

    /// Whether the cell could be a value that is not in its standard form.
    fn finds_unusual(&self, cell: &str, form: Form) -> bool {
        let is_typed = *self != Self::Anything;
        let is_number = || {
            if is_plain(cell) {
                return *self == Self::Kind(ColumnType::Integer) && whole(cell).is_some();
            }
            let changes = |mark| Number::read(cell, mark).is_some_and(|number| number.text != cell);
            may_be_number(cell) && (changes(DecimalMark::Point) || changes(DecimalMark::Comma))
        };
        let is_date = || {
            if !is_iso(cell) {
                return is_typed && Written::compact(cell).is_some()
                    || Written::read(cell).is_some();
            }
            form == Form::Moment
                || cell.len() > 10
                    && (*self == Self::Kind(ColumnType::Date) || cell.ends_with([' ', 'M', 'm']))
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

/// What the user has said about how a table is written. Its cells settle what is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conventions {
    /// What stands before the decimals of a number.
    pub mark: Option<DecimalMark>,
    /// The order of the parts of a date.
    pub order: Option<DateOrder>,
}

/// How one column is written.
#[derive(Clone, Copy, Default)]
struct Rule {
    mark: Option<DecimalMark>,
    order: Option<DateOrder>,
    midnight: Midnight,
}

impl Rule {
    fn apply(self, cell: &str, wanted: &ExpectedType) -> Option<String> {
        let number = self
            .mark
            .and_then(|mark| Number::read(cell, mark))
            .map(|number| {
                whole(&number.text)
                    .filter(|_| *wanted == ExpectedType::Kind(ColumnType::Integer))
                    .unwrap_or(&number.text)
                    .into()
            });
        number.or_else(|| {
            Written::read(cell)
                .or_else(|| Written::compact(cell))?
                .standard_form(self.order?, self.midnight)
        })
    }
}

/// Gives the numbers and dates of one table their standard form.
///
/// ```
/// use plimsoll_contract::ColumnType;
/// use plimsoll_formats::Form;
/// use plimsoll_formats::normalize::{Conventions, ExpectedType, Normalizer};
///
/// let mut normalizer = Normalizer::new("prices", Conventions::default(), &[], None);
/// normalizer.add_field(ExpectedType::Kind(ColumnType::Decimal));
///
/// let price = normalizer.normalize(2, 0, "price", "1.234,50", Form::Written)?;
/// assert_eq!(price.as_deref(), Some("1234.50"));
/// # Ok::<(), plimsoll_formats::FormatError>(())
/// ```
pub struct Normalizer<'a> {
    label: &'a str,
    conventions: Conventions,
    nulls: &'a [String],
    file: Option<TableFile<'a>>,
    survey: Option<Survey<'a>>,
    /// The expected type of each field.
    wanted: Vec<ExpectedType>,
    /// The rule of each field that has needed one.
    rules: Vec<Option<Rule>>,
}

impl<'a> Normalizer<'a> {
    /// Returns a normalizer for the table that errors call `label`. Cells in `nulls` have no value.
    ///
    /// `file` is the table's file, if it can be read again for a survey. Without one, each cell of
    /// a typed column must be unambiguous alone, and the cells of other columns stay as they are.
    pub fn new(
        label: &'a str,
        conventions: Conventions,
        nulls: &'a [String],
        file: Option<TableFile<'a>>,
    ) -> Self {
        Self {
            label,
            conventions,
            nulls,
            file,
            survey: None,
            wanted: Vec::new(),
            rules: Vec::new(),
        }
    }

    /// Adds the table's next column.
    pub fn add_field(&mut self, wanted: ExpectedType) {
        self.wanted.push(wanted);
        self.rules.push(None);
    }

    /// Returns the standard form of a cell, or `None` if the cell stays as it is. `index` and
    /// `name` are those of its column, which must have been added.
    ///
    /// # Errors
    /// Fails if the column can be read in two ways, or the file cannot be read again.
    pub fn normalize(
        &mut self,
        line: u64,
        index: usize,
        name: &str,
        cell: &str,
        form: Form,
    ) -> Result<Option<String>, FormatError> {
        let wanted = &self.wanted[index];
        if !wanted.finds_unusual(cell, form) {
            return Ok(None);
        }
        let ambiguous =
            |(line, cause)| FormatError::at_line(self.label, line, format!("in `{name}`, {cause}"));
        let rule = match (self.rules[index], &self.file) {
            (Some(rule), _) => rule,
            (None, None) if *wanted == ExpectedType::Anything => Rule::default(),
            (None, None) => {
                let mut alone = Evidence::default();
                alone.note(line, cell, form);
                let survey = Survey {
                    nulls: self.nulls,
                    columns: vec![alone],
                    shape: Shape::Sparse,
                };
                survey
                    .rule(0, std::slice::from_ref(wanted), self.conventions)
                    .map_err(ambiguous)?
            }
            (None, Some(file)) => {
                let survey = match &mut self.survey {
                    Some(survey) => survey,
                    none => none.insert(Survey::read(file, self.nulls)?),
                };
                let rule = survey.rule(index, &self.wanted, self.conventions);
                *self.rules[index].insert(rule.map_err(ambiguous)?)
            }
        };
        Ok(rule.apply(cell, wanted))
    }
}
