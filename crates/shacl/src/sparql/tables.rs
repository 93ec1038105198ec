//! The operators that collect solutions first: nested queries, groups, and parts that are worked out once.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId};
use spargebra::algebra::AggregateFunction;

use super::algebra::{Aggregate, Expr, Modifiers};
use super::calls::Arithmetic;
use super::plan::{Op, Source, Table};
use super::run::{Flow, Next, Row, Stop, check_rows};
use crate::eval::Evaluator;

/// A smaller table is searched without an index.
const INDEXED_FROM: usize = 8;

type Cells = Vec<Option<TermId>>;
/// The rows by hash. `None` if they have a key that cannot be hashed.
type Index = Option<HashMap<u64, Rc<[usize]>>>;

pub(super) struct Solutions {
    rows: Vec<Cells>,
    /// By the columns and keys that they use.
    indexes: RefCell<HashMap<Probe, Rc<Index>>>,
}

/// Which of a table's columns and keys a row has values for.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Probe {
    columns: Vec<usize>,
    keys: Vec<usize>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn join(&mut self, table: &'a Table, row: &mut Row, next: Next<'_, 'a>) -> Flow {
        self.each_candidate(table, row, &mut |this, cells, row| {
            this.merge(&table.columns, cells, row, next)
        })
    }

    /// Whether `MINUS` removes the row.
    pub(super) fn is_removed(
        &mut self,
        table: &'a Table,
        shares_input: bool,
        row: &mut Row,
    ) -> Flow<bool> {
        let outcome = self.each_candidate(table, row, &mut |_, cells, row| {
            let mut shared = table
                .columns
                .iter()
                .zip(cells)
                .filter_map(|(&var, &cell)| row[var].zip(cell))
                .peekable();
            if (shares_input || shared.peek().is_some()) && shared.all(|(own, other)| own == other)
            {
                Err(Stop::Enough)
            } else {
                Ok(())
            }
        });
        was_enough(outcome)
    }

    /// Visits at least those of the table's rows that agree with `row`.
    fn each_candidate(
        &mut self,
        table: &'a Table,
        row: &mut Row,
        visit: &mut dyn FnMut(&mut Self, &Row, &mut Row) -> Flow,
    ) -> Flow {
        let solutions = match table
            .kept
            .and_then(|number| self.queries.tables.get(&number))
        {
            Some(kept) => Rc::clone(kept),
            None => {
                let solutions = Rc::new(Solutions {
                    rows: self.collect(table, row)?,
                    indexes: RefCell::default(),
                });
                self.queries
                    .tables
                    .extend(table.kept.map(|number| (number, Rc::clone(&solutions))));
                solutions
            }
        };
        let is_indexed = table.kept.is_some() && solutions.rows.len() >= INDEXED_FROM;
        let found = if is_indexed {
            self.look_up(table, &solutions, row)?
        } else {
            None
        };
        let mut visit = |cells: &Cells| self.spend(1).and_then(|()| visit(self, cells, row));
        match found {
            Some(numbers) => numbers
                .iter()
                .try_for_each(|&number| visit(&solutions.rows[number])),
            None => solutions.rows.iter().try_for_each(visit),
        }
    }

    /// `None` if no index helps.
    fn look_up(
        &mut self,
        table: &'a Table,
        solutions: &Solutions,
        row: &mut Row,
    ) -> Flow<Option<Rc<[usize]>>> {
        let columns = (0..table.columns.len())
            .filter(|&at| row[table.columns[at]].is_some() && solutions.rows[0][at].is_some());
        let mut probe = Probe {
            columns: columns.collect(),
            keys: Vec::new(),
        };
        let mut parts: Vec<_> = probe
            .columns
            .iter()
            .map(|&at| hash(row[table.columns[at]]))
            .collect();
        for (at, [key, _]) in table.keys.iter().enumerate() {
            // A variable that is unbound here may be bound by the time of the filter.
            if self.is_all_bound(key, row)
                && let Some(part) = self.hash_key(key, row)?
            {
                probe.keys.push(at);
                parts.push(part);
            }
        }
        if parts.is_empty() {
            return Ok(None);
        }
        let known = solutions.indexes.borrow().get(&probe).cloned();
        let index = match known {
            Some(index) => index,
            None => {
                let index = Rc::new(self.index(table, solutions, &probe, row.len())?);
                solutions
                    .indexes
                    .borrow_mut()
                    .insert(probe, Rc::clone(&index));
                index
            }
        };
        Ok(Option::as_ref(&index)
            .map(|index| index.get(&hash(&parts)).cloned().unwrap_or_default()))
    }

    fn is_all_bound(&self, expression: &Expr, row: &Row) -> bool {
        match expression {
            Expr::Term(at) => at.var().is_none_or(|var| row[var].is_some()),
            Expr::Exists(_) => false,
            Expr::Apply(_, arguments) => arguments
                .iter()
                .all(|argument| self.is_all_bound(argument, row)),
        }
    }

    fn index(
        &mut self,
        table: &'a Table,
        solutions: &Solutions,
        probe: &Probe,
        width: usize,
    ) -> Flow<Index> {
        let (mut index, mut row) = (HashMap::<u64, Vec<usize>>::default(), vec![None; width]);
        for (number, cells) in solutions.rows.iter().enumerate() {
            table
                .columns
                .iter()
                .zip(cells)
                .for_each(|(&var, &cell)| row[var] = cell);
            let mut parts: Vec<_> = probe
                .columns
                .iter()
                .map(|&at| cells[at].map(|cell| hash(Some(cell))))
                .collect();
            for &at in &probe.keys {
                parts.push(self.hash_key(&table.keys[at][1], &mut row)?);
            }
            // An unbound cell agrees with any value.
            let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else {
                return Ok(None);
            };
            index.entry(hash(&parts)).or_default().push(number);
        }
        Ok(Some(
            index
                .into_iter()
                .map(|(hash, numbers)| (hash, numbers.into()))
                .collect(),
        ))
    }

    /// The same for values that are equal. `None` for one that has no such hash.
    fn hash_key(&mut self, key: &'a Expr, row: &mut Row) -> Flow<Option<u64>> {
        let id = self.value(key, row)?;
        Ok(
            match id
                .and_then(|id| Value::of(self.data.term(id)))
                .filter(Value::is_ordered)
            {
                Some(value) => value.equality_hash(),
                None => Some(hash(id)),
            },
        )
    }

    fn collect(&mut self, table: &'a Table, outer: &Row) -> Flow<Vec<Cells>> {
        let mut row = vec![None; outer.len()];
        table.inputs.iter().for_each(|&var| row[var] = outer[var]);
        match &table.source {
            Source::Values(rows) => Ok(rows
                .iter()
                .map(|cells| {
                    cells
                        .iter()
                        .map(|cell| cell.map(|constant| self.data.constant_id(constant)))
                        .collect()
                })
                .collect()),
            Source::Select(op, modifiers) => self.select(op, &table.columns, modifiers, &mut row),
            Source::Group(op, aggregates, all) => self.group(
                op,
                &table.columns[..table.columns.len() - aggregates.len()],
                aggregates,
                all,
                &mut row,
            ),
        }
    }

    fn select(
        &mut self,
        op: &'a Op,
        columns: &[usize],
        modifiers: &'a Modifiers,
        row: &mut Row,
    ) -> Flow<Vec<Cells>> {
        let wanted = modifiers
            .limit
            .map_or(usize::MAX, |limit| limit.saturating_add(modifiers.offset));
        let (mut rows, mut seen) = (Vec::<Cells>::new(), HashSet::default());
        let is_streamed = modifiers.order.is_empty();
        was_enough(self.run(op, row, &mut |this, row| {
            // The sort keys follow the columns, until the rows are sorted.
            let mut cells: Cells = columns.iter().map(|&var| row[var]).collect();
            for (key, _) in &modifiers.order {
                cells.push(this.value(key, row)?);
            }
            if !is_streamed || !modifiers.distinct || seen.insert(cells.clone()) {
                rows.push(cells);
            }
            if is_streamed && rows.len() >= wanted {
                Err(Stop::Enough)
            } else {
                check_rows(rows.len())
            }
        }))?;
        if !is_streamed {
            rows.sort_by(|a, b| {
                let keys = a.iter().zip(b).skip(columns.len()).zip(&modifiers.order);
                let mut orders = keys.map(|((&a, &b), (_, descending))| {
                    if *descending {
                        self.order(b, a)
                    } else {
                        self.order(a, b)
                    }
                });
                orders
                    .find(|order| order.is_ne())
                    .unwrap_or(Ordering::Equal)
            });
            rows.iter_mut()
                .for_each(|cells| cells.truncate(columns.len()));
            rows.retain(|cells| !modifiers.distinct || seen.insert(cells.clone()));
        }
        rows.truncate(wanted);
        rows.drain(..modifiers.offset.min(rows.len()));
        Ok(rows)
    }

    /// The order of `ORDER BY`, made total.
    fn order(&self, a: Option<TermId>, b: Option<TermId>) -> Ordering {
        let [a, b] = [a, b].map(|id| id.map(|id| self.data.term(id)));
        let [x, y] = [a, b].map(|term| term.and_then(Value::of));
        let rank = |term: Option<Term<&str>>, value: Option<Value<'_>>| {
            term.map(|term| (!term.is_blank(), term.is_literal(), value.is_none()))
        };
        rank(a, x)
            .cmp(&rank(b, y))
            .then_with(|| x.zip(y).map_or(Ordering::Equal, |(x, y)| x.total_order(&y)))
            .then_with(|| {
                // Equal values are a tie, which the next key decides.
                if x.is_some_and(|value| value.is_ordered()) {
                    Ordering::Equal
                } else {
                    a.cmp(&b)
                }
            })
    }

    fn group(
        &mut self,
        op: &'a Op,
        keys: &[usize],
        aggregates: &'a [Aggregate],
        all: &[usize],
        row: &mut Row,
    ) -> Flow<Vec<Cells>> {
        // For each group: its key, and for each of its solutions in turn, each aggregate's argument.
        let (mut groups, mut places) = (
            Vec::<(Cells, Cells)>::new(),
            HashMap::<Cells, usize>::default(),
        );
        let (mut distinct_rows, mut count) = (HashSet::default(), 0);
        let present = Some(self.data.rdf_type);
        self.run(op, row, &mut |this, row| {
            let key = || keys.iter().map(|&var| row[var]);
            // There is often just one group, which needs no table.
            let place = match groups.first() {
                Some((first, _)) if key().eq(first.iter().copied()) => 0,
                Some(_) => *places.entry(key().collect()).or_insert(groups.len()),
                None => 0,
            };
            if place == groups.len() {
                groups.push((key().collect(), Vec::new()));
            }
            let counts_rows = aggregates
                .iter()
                .any(|aggregate| aggregate.distinct && aggregate.argument.is_none());
            let is_new = counts_rows
                && distinct_rows.insert(Vec::from_iter(all.iter().map(|&var| row[var])));
            for aggregate in aggregates {
                let whole_row = present.filter(|_| is_new || !aggregate.distinct);
                groups[place].1.push(
                    aggregate
                        .argument
                        .as_ref()
                        .map_or(Ok(whole_row), |argument| this.value(argument, row))?,
                );
            }
            count += 1;
            check_rows(count / 8 + groups.len())
        })?;
        if groups.is_empty() && keys.is_empty() {
            groups.push(Default::default());
        }
        let finish = |(mut cells, arguments): (Cells, Cells)| {
            for (at, aggregate) in aggregates.iter().enumerate() {
                let mut values: Cells = arguments
                    .iter()
                    .copied()
                    .skip(at)
                    .step_by(aggregates.len())
                    .collect();
                if aggregate.distinct && aggregate.argument.is_some() {
                    let mut seen = HashSet::default();
                    values.retain(|&value| seen.insert(value));
                }
                cells.push(self.aggregate(&aggregate.function, &values)?);
            }
            Ok(cells)
        };
        groups.into_iter().map(finish).collect()
    }

    /// `None` among the values is an error, which a sum or a text passes on.
    fn aggregate(&mut self, function: &AggregateFunction, values: &Row) -> Flow<Option<TermId>> {
        let (bound, terms) = (values.iter().copied().flatten(), self.data.terms);
        let integer = |n: usize| terms.intern(Term::typed(&n.to_string(), xsd::INTEGER));
        Ok(match function {
            AggregateFunction::Count => Some(integer(bound.count())),
            AggregateFunction::Min => bound.min_by(|&a, &b| self.order(Some(a), Some(b))),
            AggregateFunction::Max => bound.max_by(|&a, &b| self.order(Some(a), Some(b))),
            AggregateFunction::Sample => bound.min_by_key(|&id| terms.term(id)),
            _ if values.contains(&None) => None,
            AggregateFunction::GroupConcat { separator } => {
                let texts: Vec<_> = bound.map(|id| terms.term(id).text()).collect();
                let separator = separator.as_deref().unwrap_or(" ");
                self.check_length(texts.iter().map(|text| text.len() + separator.len()).sum())?;
                Some(terms.intern(Term::string(&texts.join(separator))))
            }
            _ => {
                let mut sum = Some(Term::typed("0", xsd::INTEGER).into_owned());
                for value in bound {
                    sum = sum.map_or(Ok(None), |sum| {
                        Arithmetic::Add.apply(&[sum.as_ref(), terms.term(value)])
                    })?;
                }
                if *function == AggregateFunction::Avg && !values.is_empty() {
                    sum = sum.map_or(Ok(None), |sum| {
                        Arithmetic::Divide.apply(&[sum.as_ref(), terms.term(integer(values.len()))])
                    })?;
                }
                sum.map(|sum| terms.intern(sum.as_ref()))
            }
        })
    }
}

/// Whether a run was stopped because it had found what was wanted.
pub(super) fn was_enough(outcome: Flow) -> Flow<bool> {
    match outcome {
        Err(Stop::Enough) => Ok(true),
        other => other.map(|()| false),
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}
