//! Joins a query's current row of variable values with a [`Table`]: solutions that are collected
//! before they are used.
//!
//! A cached table is searched many times, so it gets hash indexes. Which columns the row has
//! values for is only known as the query runs, so each index is built when it is first needed. An
//! index may give too many rows, since the caller compares each with the row anyway.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use plimsoll_rdf::TermId;
use plimsoll_rdf::xsd::Value;

use super::algebra::Expr;
use super::plan::{Source, Table};
use super::run::{Flow, Next, Row, Stop, was_enough};
use crate::eval::Evaluator;

/// A smaller table is searched without an index.
const MIN_ROWS_TO_INDEX: usize = 8;

/// One row of a table, with a value for each column.
pub(super) type Cells = Vec<Option<TermId>>;

/// The rows of a table, and the indexes that have been built on them.
pub(super) struct Solutions {
    rows: Vec<Cells>,
    /// An entry is `None` if some row has no hash for it, so that all rows must be searched.
    indexes: RefCell<HashMap<IndexFields, Rc<Option<Index>>>>,
}

/// The numbers of the rows with each hash.
type Index = HashMap<u64, Rc<[usize]>>;

/// What an index hashes, as positions in [`Table::columns`] and [`Table::keys`].
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct IndexFields {
    columns: Vec<usize>,
    keys: Vec<usize>,
}

impl<'a> Evaluator<'a> {
    /// Calls `next` with the row merged with each of the table's rows that agrees with it.
    pub(super) fn join(&mut self, table: &'a Table, row: &mut Row, next: Next<'_, 'a>) -> Flow {
        self.for_each_candidate(table, row, &mut |this, cells, row| {
            this.merge(&table.columns, cells, row, next)
        })
    }

    /// Returns whether some row of the table shares a variable with `row`, and agrees on all.
    pub(super) fn is_removed_by_minus(
        &mut self,
        table: &'a Table,
        shares_input: bool,
        row: &mut Row,
    ) -> Flow<bool> {
        let outcome = self.for_each_candidate(table, row, &mut |_, cells, row| {
            let mut shares_variable = shares_input;
            for (&var, &cell) in table.columns.iter().zip(cells) {
                if row[var].is_some() && cell.is_some() {
                    if row[var] != cell {
                        return Ok(());
                    }
                    shares_variable = true;
                }
            }
            if shares_variable {
                Err(Stop::Enough)
            } else {
                Ok(())
            }
        });
        was_enough(outcome)
    }

    /// Visits at least those of the table's rows that agree with `row`.
    fn for_each_candidate(
        &mut self,
        table: &'a Table,
        row: &mut Row,
        visit: &mut dyn FnMut(&mut Self, &Row, &mut Row) -> Flow,
    ) -> Flow {
        let solutions = self.solutions(table, row)?;
        let is_worth_indexing =
            table.cache_id.is_some() && solutions.rows.len() >= MIN_ROWS_TO_INDEX;
        if is_worth_indexing && let Some(row_numbers) = self.look_up(table, &solutions, row)? {
            for &number in row_numbers.iter() {
                self.spend(1)?;
                visit(self, &solutions.rows[number], row)?;
            }
            return Ok(());
        }
        for cells in &solutions.rows {
            self.spend(1)?;
            visit(self, cells, row)?;
        }
        Ok(())
    }

    /// Returns the table's solutions for this row, from the cache if they are there.
    fn solutions(&mut self, table: &'a Table, row: &Row) -> Flow<Rc<Solutions>> {
        if let Some(id) = table.cache_id
            && let Some(cached) = self.queries.tables.get(&id)
        {
            return Ok(Rc::clone(cached));
        }
        let solutions = Rc::new(Solutions {
            rows: self.collect_rows(table, row)?,
            indexes: RefCell::default(),
        });
        if let Some(id) = table.cache_id {
            self.queries.tables.insert(id, Rc::clone(&solutions));
        }
        Ok(solutions)
    }

    fn collect_rows(&mut self, table: &'a Table, outer_row: &Row) -> Flow<Vec<Cells>> {
        let mut row = vec![None; outer_row.len()];
        for &var in &table.inputs {
            row[var] = outer_row[var];
        }
        match &table.source {
            Source::Values(constant_rows) => {
                let mut rows = Vec::with_capacity(constant_rows.len());
                for constants in constant_rows {
                    let ids = constants
                        .iter()
                        .map(|&cell| Some(self.data.constant_id(cell?)));
                    rows.push(ids.collect());
                }
                Ok(rows)
            }
            Source::Select(op, modifiers) => self.select(op, &table.columns, modifiers, &mut row),
            Source::Group(grouping) => self.group(grouping, &mut row),
        }
    }

    /// Returns the numbers of the rows that may agree with `row`, or `None` if no index helps.
    fn look_up(
        &mut self,
        table: &'a Table,
        solutions: &Solutions,
        row: &mut Row,
    ) -> Flow<Option<Rc<[usize]>>> {
        let mut fields = IndexFields::default();
        let mut hashes = Vec::new();
        for (column, &var) in table.columns.iter().enumerate() {
            // A column that is unbound in the first row could not be indexed.
            if row[var].is_some() && solutions.rows[0][column].is_some() {
                fields.columns.push(column);
                hashes.push(hash(row[var]));
            }
        }
        for (position, key) in table.keys.iter().enumerate() {
            // A variable that is unbound here may be bound by the time of the filter.
            if is_fully_bound(&key.on_row, row)
                && let Some(key_hash) = self.hash_by_value(&key.on_row, row)?
            {
                fields.keys.push(position);
                hashes.push(key_hash);
            }
        }
        if hashes.is_empty() {
            return Ok(None);
        }

        let existing = solutions.indexes.borrow().get(&fields).cloned();
        let index = match existing {
            Some(index) => index,
            None => {
                let index = Rc::new(self.build_index(table, solutions, &fields, row.len())?);
                solutions
                    .indexes
                    .borrow_mut()
                    .insert(fields, Rc::clone(&index));
                index
            }
        };
        let Some(index) = &*index else {
            return Ok(None);
        };
        Ok(Some(index.get(&hash(&hashes)).cloned().unwrap_or_default()))
    }

    fn build_index(
        &mut self,
        table: &'a Table,
        solutions: &Solutions,
        fields: &IndexFields,
        row_width: usize,
    ) -> Flow<Option<Index>> {
        let mut numbers_by_hash: HashMap<u64, Vec<usize>> = HashMap::default();
        let mut row = vec![None; row_width];
        for (number, cells) in solutions.rows.iter().enumerate() {
            for (&var, &cell) in table.columns.iter().zip(cells) {
                row[var] = cell;
            }
            let mut hashes = Vec::with_capacity(fields.columns.len() + fields.keys.len());
            for &column in &fields.columns {
                // An unbound cell agrees with any value, so it has no hash.
                hashes.push(cells[column].map(|id| hash(Some(id))));
            }
            for &position in &fields.keys {
                hashes.push(self.hash_by_value(&table.keys[position].on_table, &mut row)?);
            }
            let Some(hashes) = hashes.into_iter().collect::<Option<Vec<_>>>() else {
                return Ok(None);
            };
            numbers_by_hash
                .entry(hash(&hashes))
                .or_default()
                .push(number);
        }
        let entries = numbers_by_hash
            .into_iter()
            .map(|(hash, numbers)| (hash, numbers.into()));
        Ok(Some(entries.collect()))
    }

    /// Hashes a key so that values which `=` finds equal have one hash. Returns `None` for a value
    /// that has no such hash.
    fn hash_by_value(&mut self, key: &'a Expr, row: &mut Row) -> Flow<Option<u64>> {
        let id = self.value(key, row)?;
        if let Some(id) = id
            && let Some(value) = Value::of(self.data.term(id))
            && value.is_ordered()
        {
            return Ok(value.equality_hash());
        }
        Ok(Some(hash(id)))
    }
}

fn is_fully_bound(expression: &Expr, row: &Row) -> bool {
    match expression {
        Expr::Term(operand) => operand.var().is_none_or(|var| row[var].is_some()),
        Expr::Exists(_) => false,
        Expr::Apply(_, operands) => operands.iter().all(|operand| is_fully_bound(operand, row)),
    }
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
