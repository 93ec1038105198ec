//! Collects the solutions of a `SELECT`, and applies `ORDER BY`, `DISTINCT`, `OFFSET` and `LIMIT`.

use std::cmp::Ordering;

use foldhash::HashSet;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{TermId, TermRef};

use super::algebra::{Modifiers, SortKey};
use super::plan::Op;
use super::run::{Flow, Row, Stop, check_row_count, was_enough};
use super::tables::Cells;
use crate::eval::Evaluator;

impl<'a> Evaluator<'a> {
    /// Returns the values of `columns` in the solutions of `op`, with the modifiers applied.
    pub(super) fn select(
        &mut self,
        op: &'a Op,
        columns: &[usize],
        modifiers: &'a Modifiers,
        row: &mut Row,
    ) -> Flow<Vec<Cells>> {
        let needed_count = match modifiers.limit {
            Some(limit) => limit.saturating_add(modifiers.offset),
            None => usize::MAX,
        };
        let is_sorted = !modifiers.order.is_empty();
        let mut rows: Vec<Cells> = Vec::new();
        let mut seen = HashSet::default();
        let mut survives_distinct =
            |cells: &Cells| !modifiers.distinct || seen.insert(cells.clone());

        // Without sorting, repeats are dropped at once, and the run stops when it has enough rows.
        let outcome = self.run(op, row, &mut |this, row| {
            // The sort keys follow the columns, until the rows have been sorted.
            let mut cells: Cells = columns.iter().map(|&var| row[var]).collect();
            for key in &modifiers.order {
                cells.push(this.value(&key.value, row)?);
            }
            if is_sorted || survives_distinct(&cells) {
                rows.push(cells);
            }
            if !is_sorted && rows.len() >= needed_count {
                return Err(Stop::Enough);
            }
            check_row_count(rows.len())
        });
        was_enough(outcome)?;

        if is_sorted {
            let width = columns.len();
            rows.sort_by(|a, b| self.compare_keys(&a[width..], &b[width..], &modifiers.order));
            for cells in &mut rows {
                cells.truncate(width);
            }
            rows.retain(survives_distinct);
        }
        rows.truncate(needed_count);
        rows.drain(..modifiers.offset.min(rows.len()));
        Ok(rows)
    }

    fn compare_keys(&self, left: &Row, right: &Row, keys: &[SortKey]) -> Ordering {
        for (index, key) in keys.iter().enumerate() {
            let order = if key.is_descending {
                self.sort_order(right[index], left[index])
            } else {
                self.sort_order(left[index], right[index])
            };
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }

    /// Compares two values as `ORDER BY` does, and also orders those that SPARQL leaves open.
    pub(super) fn sort_order(&self, left: Option<TermId>, right: Option<TermId>) -> Ordering {
        let left_term = left.map(|id| self.data.term(id));
        let right_term = right.map(|id| self.data.term(id));
        let left_value = left_term.and_then(Value::of);
        let right_value = right_term.and_then(Value::of);

        let by_class =
            SortClass::new(left_term, left_value).cmp(&SortClass::new(right_term, right_value));
        if by_class.is_ne() {
            return by_class;
        }
        if let Some(left) = left_value
            && let Some(right) = right_value
        {
            let by_value = left.total_order(&right);
            // Equal values are a tie, however they are written, and the next key decides.
            if by_value.is_ne() || left.is_ordered() {
                return by_value;
            }
        }
        left_term.cmp(&right_term)
    }
}

/// The classes of values, in the order in which they sort.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortClass {
    Unbound,
    Blank,
    Iri,
    Literal,
    IllTypedLiteral,
}

impl SortClass {
    fn new(term: Option<TermRef<'_>>, value: Option<Value<'_>>) -> Self {
        match term {
            None => Self::Unbound,
            Some(term) if term.is_blank() => Self::Blank,
            Some(term) if !term.is_literal() => Self::Iri,
            Some(_) if value.is_some() => Self::Literal,
            Some(_) => Self::IllTypedLiteral,
        }
    }
}
