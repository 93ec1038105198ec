//! Works out from a whole file how each of its columns is spelt.

use plimsoll_contract::{ColumnType, JobError};

use super::dates::{Midnight, Order, Written, is_iso};
use super::numbers::{Mark, Number, looks_numeric, may_be_number};
use super::{Choices, Rule, Wanted, is_placeholder};
use crate::formats::{Cells, Field, Form, Malformed, Shape, Sink};

const MARKS: [Mark; 2] = [Mark::Point, Mark::Comma];
const ORDERS: [Order; 2] = [Order::Dmy, Order::Mdy];

/// A line and a cell.
pub(super) type Doubt = (u64, String);

/// What the cells of one column say. Arrays are by mark or by order.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    cells: u64,
    /// How many are nothing like a number, and how many are no date.
    non_numbers: u64,
    non_dates: u64,
    /// Whether some other cell is no quantity under it.
    refutes_mark: [bool; 2],
    /// Whether some cell has its decimals so, and cannot be read otherwise.
    proves_mark: [bool; 2],
    /// A number that each mark reads differently.
    either_number: Option<Doubt>,
    /// One with commas between what may be thousands.
    commas: Option<Doubt>,
    /// Whether one has a separator that only a number would.
    is_typeset: bool,
    /// Whether one may be a version or a code as well as a date.
    has_code: bool,
    proves_order: [Option<Doubt>; 2],
    either_date: Option<Doubt>,
    short_year: Option<Doubt>,
    /// Whether every such date has points.
    is_dotted: Option<bool>,
    /// Whether some cell is other than a spreadsheet's midnight.
    has_time: bool,
    /// Whether some cell is at another time than midnight.
    has_clock: bool,
}

impl Evidence {
    pub(super) fn note(&mut self, line: u64, cell: &str, form: Form) {
        let first =
            |doubt: &mut Option<Doubt>| *doubt = doubt.take().or_else(|| Some((line, cell.into())));
        let numbers = MARKS.map(|mark| {
            may_be_number(cell)
                .then(|| Number::read(cell, mark))
                .flatten()
                .filter(|_| matches!(form, Form::Written | Form::Quoted))
        });
        let is_numeric = looks_numeric(cell);
        self.cells += 1;
        self.non_numbers += u64::from(!is_numeric);
        for (at, number) in numbers.iter().enumerate().filter(|_| is_numeric) {
            self.refutes_mark[at] |= form != Form::Exact
                && (form != Form::Written || number.as_ref().is_none_or(Number::is_code));
            self.proves_mark[at] |=
                number.as_ref().is_some_and(|own| own.has_mark) && numbers[1 - at].is_none();
        }
        match &numbers {
            [Some(point), Some(comma)] if point.text != comma.text => {
                first(&mut self.either_number)
            }
            [Some(point), None] if point.group == Some(',') => first(&mut self.commas),
            _ => {}
        }
        self.is_typeset |= numbers.iter().flatten().any(|own| {
            own.group
                .is_none_or(|group| !matches!(group, ' ' | '.' | ','))
                && own.text != cell
        });
        let written = Written::read(cell).filter(|own| {
            [Order::Dmy, Order::Mdy, Order::Ymd]
                .iter()
                .any(|&order| own.date(order).is_some())
        });
        let Some(written) = written else {
            self.has_time |= is_iso(cell);
            return self.non_dates += u64::from(!is_iso(cell));
        };
        self.has_time |= form != Form::Moment || !written.is_midnight();
        self.has_clock |= !written.is_midnight();
        if written.has_short_year {
            self.has_code |= written.order.is_none() && written.separator != '/';
            first(&mut self.short_year);
        } else if written.order.is_none() {
            *self.is_dotted.get_or_insert(true) &= written.separator == '.';
            match ORDERS.map(|order| written.date(order)) {
                [Some(a), Some(b)] if a == b => {}
                [Some(_), Some(_)] => first(&mut self.either_date),
                [day_first, _] => first(&mut self.proves_order[usize::from(day_first.is_none())]),
            }
        }
    }

    /// A few bad cells must not change how the others are read.
    fn holds_numbers(&self, wanted: &Wanted) -> bool {
        let is_usual = self.non_numbers * 2 <= self.cells && self.refutes_mark != [true; 2];
        wanted.takes_numbers() && (*wanted != Wanted::Anything || is_usual)
    }

    fn holds_dates(&self, wanted: &Wanted) -> bool {
        let is_usual = self.non_dates * 2 <= self.cells && !self.has_code;
        wanted.takes_dates() && (*wanted != Wanted::Anything || is_usual)
    }

    /// `file` is what the file's other columns prove.
    fn mark(
        &self,
        wanted: &Wanted,
        chosen: Option<Mark>,
        file: Option<Mark>,
        shape: Shape,
    ) -> Result<Option<Mark>, Doubt> {
        let (is_open, has_commas) = (*wanted == Wanted::Anything, shape == Shape::Delimited(b','));
        let doubt = self
            .either_number
            .as_ref()
            .or(self.commas.as_ref().filter(|_| is_open));
        let mark = match (chosen, self.proves_mark, doubt) {
            (Some(_), ..) => chosen,
            (_, [true, true], _) => None,
            (_, [true, false], _) => Some(Mark::Point),
            // There a comma in a cell is as likely a list, or a slip.
            (_, [_, true], _) if has_commas && is_open => None,
            (_, [_, true], Some(doubt)) if has_commas => return Err(doubt.clone()),
            (_, [_, true], _) => Some(Mark::Comma),
            (.., Some(doubt)) => match (file, doubt.1.contains(',')) {
                (Some(Mark::Comma), _) if !has_commas => file,
                (Some(Mark::Point), has_comma) if !(has_comma && is_open) => file,
                (_, false) if shape != Shape::Delimited(b';') => Some(Mark::Point),
                _ => return Err(doubt.clone()),
            },
            // Addresses and telephone numbers are grouped too.
            _ if is_open => self.is_typeset.then_some(Mark::Point),
            _ => file.or(Some(Mark::Point)),
        };
        Ok(mark.filter(|&mark| !is_open || !self.refutes_mark[usize::from(mark == Mark::Comma)]))
    }

    fn order(&self, file: Option<Order>) -> Result<Order, Doubt> {
        match (&self.short_year, &self.proves_order, &self.either_date) {
            (Some(doubt), ..) => Err(doubt.clone()),
            (_, [Some(a), Some(b)], _) => Err(a.max(b).clone()),
            (_, [None, Some(_)], _) => Ok(Order::Mdy),
            (_, [None, None], Some(doubt)) if self.is_dotted == Some(false) => {
                file.ok_or_else(|| doubt.clone())
            }
            (_, [None, None], _) => Ok(file.unwrap_or(Order::Dmy)),
            _ => Ok(Order::Dmy),
        }
    }
}

pub(super) struct Survey<'a> {
    pub(super) nulls: &'a [String],
    pub(super) columns: Vec<Evidence>,
    pub(super) shape: Shape,
}

impl Survey<'_> {
    /// The rule for one column, or the cell that is ambiguous and what to say about it.
    pub(super) fn rule(
        &self,
        at: usize,
        wanted: &[Wanted],
        choices: Choices,
    ) -> Result<Rule, Doubt> {
        let (Some(own), kind) = (self.columns.get(at), &wanted[at]) else {
            return Ok(Rule::default());
        };
        let all = || self.columns.iter().zip(wanted);
        fn only<T>([a, b]: [T; 2], proven: [bool; 2]) -> Option<T> {
            (proven[0] != proven[1]).then_some(if proven[0] { a } else { b })
        }
        let marks = [0, 1]
            .map(|at| all().any(|(own, wanted)| own.holds_numbers(wanted) && own.proves_mark[at]));
        let orders = [0, 1].map(|at| {
            all().any(|(own, wanted)| own.holds_dates(wanted) && own.proves_order[at].is_some())
        });
        let or_text = if *kind == Wanted::Anything {
            ", or declare the column as `text`"
        } else {
            ""
        };
        let midnight = match kind {
            Wanted::Kind(ColumnType::Date) => Midnight::Dropped,
            Wanted::Anything if !own.has_time => Midnight::Dropped,
            Wanted::Anything if !own.has_clock => Midnight::AsWritten,
            _ => Midnight::Added,
        };
        let mut rule = Rule {
            midnight,
            ..Rule::default()
        };
        if own.holds_numbers(kind) {
            rule.mark = own.mark(kind, choices.mark, only(MARKS, marks), self.shape).map_err(|(line, cell)| {
                (line, format!("`{cell}` is ambiguous: its separator could mark decimals or thousands; set `decimal_mark: point` or `decimal_mark: comma`{or_text}"))
            })?;
        }
        if own.holds_dates(kind) {
            rule.order = Some(choices.order.map_or_else(|| own.order(only(ORDERS, orders)), Ok).map_err(|(line, cell)| {
                let why = if own.short_year.is_some() { "its year has two digits" } else { "the day or the month could come first" };
                (line, format!("`{cell}` is ambiguous: {why}; set `date_order: dmy` or `date_order: mdy`{or_text}"))
            })?);
        }
        Ok(rule)
    }
}

impl Sink for Survey<'_> {
    fn fields(&mut self, _: u64, fields: &[Field], shape: Shape) -> Result<(), JobError> {
        self.shape = shape;
        self.columns
            .resize(self.columns.len() + fields.len(), Evidence::default());
        Ok(())
    }

    fn row(&mut self, line: u64, cells: &mut Cells) -> Result<(), JobError> {
        for (at, column) in self.columns.iter_mut().enumerate().take(cells.width()) {
            if let Some((cell, form)) = cells.get(at).filter(|(cell, _)| {
                !self.nulls.iter().any(|null| null == cell)
                    && !cell.trim().is_empty()
                    && !is_placeholder(cell)
            }) {
                column.note(line, cell, form);
            }
        }
        Ok(())
    }

    fn malformed(&mut self, _: Malformed<'_>) -> Result<(), JobError> {
        Ok(())
    }
}
