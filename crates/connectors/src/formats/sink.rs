//! What every reader of rows hands them to.

use plimsoll_contract::{ColumnType, JobError};

pub(crate) const MAX_COLUMNS: usize = 10_000;
pub(crate) const MAX_ROW_BYTES: usize = 16 << 20;

/// What a cell's source says about its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Nothing: it could be a value of any type, in any spelling.
    Written,
    /// A program has spelt it in the standard way.
    Exact,
    /// It is a string, which may still hold a date.
    Quoted,
    /// It is an object or an array.
    Nested,
    /// It is a spreadsheet's date, which always has a time of day.
    Moment,
}

/// One row. It is used again for the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cells {
    text: String,
    spans: Vec<Option<(usize, usize, Form)>>,
    /// Where the cell that is being written starts.
    start: usize,
}

impl Cells {
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
        self.start = 0;
    }

    pub(crate) fn width(&self) -> usize {
        self.spans.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Adds to the cell that is being written.
    pub(crate) fn extend(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Ends that cell. An empty one that someone wrote has no value.
    pub(crate) fn end(&mut self, form: Form) {
        let (start, end) = (
            std::mem::replace(&mut self.start, self.text.len()),
            self.text.len(),
        );
        self.spans
            .push((start < end || form != Form::Written).then_some((start, end, form)));
    }

    pub(crate) fn push(&mut self, text: Option<&str>, form: Form) {
        self.extend(text.unwrap_or_default());
        self.end(if text.is_some() { form } else { Form::Written });
    }

    pub(crate) fn set(&mut self, at: usize, text: &str, form: Form) {
        self.spans.resize(self.spans.len().max(at + 1), None);
        self.push(Some(text), form);
        self.spans.swap_remove(at);
    }

    pub(crate) fn unset(&mut self, at: usize) {
        self.spans.get_mut(at).map(Option::take);
    }

    pub(crate) fn get(&self, at: usize) -> Option<(&str, Form)> {
        self.spans
            .get(at)
            .copied()
            .flatten()
            .map(|(start, end, form)| (&self.text[start..end], form))
    }

    pub(crate) fn text(&self, at: usize) -> Option<&str> {
        self.get(at).map(|(text, _)| text)
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|at| self.text(at).unwrap_or_default())
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

pub(crate) struct Field {
    /// Empty if the header has none there.
    pub(crate) name: String,
    /// Set if the source has types.
    pub(crate) kind: Option<ColumnType>,
}

impl Field {
    pub(crate) fn named(name: &str) -> Self {
        Self {
            name: name.trim().into(),
            kind: None,
        }
    }
}

/// How a table's columns come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Shape {
    /// All at once, before the rows.
    #[default]
    Fixed,
    /// The same, with this between the cells.
    Delimited(u8),
    /// With the first row that has each.
    Sparse,
}

/// A row that cannot be read.
pub(crate) struct Malformed<'a> {
    pub(crate) line: u64,
    pub(crate) cause: String,
    pub(crate) text: &'a str,
    /// As far as they can be told apart.
    pub(crate) cells: &'a Cells,
}

pub(crate) trait Sink {
    /// Adds columns after those that it has.
    fn fields(&mut self, line: u64, fields: &[Field], shape: Shape) -> Result<(), JobError>;

    fn row(&mut self, line: u64, cells: &mut Cells) -> Result<(), JobError>;

    fn malformed(&mut self, row: Malformed<'_>) -> Result<(), JobError>;

    fn warn(&mut self, _line: u64, _warning: String) {}
}

/// An error at a line of a file.
pub(crate) fn at_line(label: &str, line: u64, cause: impl std::fmt::Display) -> JobError {
    JobError::permanent(format!("{label}:{line}: {cause}"))
}
