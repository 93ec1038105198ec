//! Runs a plan. There is one row, which each operator extends, hands on, and puts back as it was.

use std::rc::Rc;

use foldhash::HashMap;
use plimsoll_rdf::TermId;

use super::plan::Op;
use super::tables::Solutions;
use super::{At, Query};
use crate::compiled_path::CompiledPath;
use crate::eval::{Evaluator, sorted_unique};
use crate::pattern::Pattern;

/// The most work for one focus node, with the functions that it calls. A step is about one triple or one row.
const MAX_STEPS: u64 = 100_000_000;
/// The most solutions that a query returns, or holds at one point.
pub(super) const MAX_ROWS: usize = 10_000_000;
const MAX_CALL_DEPTH: usize = 32;

pub(crate) type Row = [Option<TermId>];

/// Why a query ends early.
pub(crate) enum Stop {
    /// No more solutions are wanted.
    Enough,
    Failed(String),
}

pub(super) type Flow<T = ()> = Result<T, Stop>;
pub(super) type Next<'n, 'a> = &'n mut dyn FnMut(&mut Evaluator<'a>, &mut Row) -> Flow;

/// What one evaluator keeps between queries.
#[derive(Default)]
pub(crate) struct QueryState<'a> {
    steps: u64,
    /// The queries that are running, innermost last.
    pub(super) running: Vec<&'a Query>,
    pub(super) tables: HashMap<usize, Rc<Solutions>>,
    pub(super) patterns: HashMap<(Option<TermId>, Option<TermId>), Rc<Pattern>>,
    /// What new blank nodes are named after, and how many have been.
    pub(crate) blank_nodes: (Option<TermId>, usize),
}

impl QueryState<'_> {
    pub(crate) fn forget(&mut self) {
        self.tables.clear();
    }

    /// Gives the work that follows a limit of its own, unless it is part of a query.
    pub(crate) fn start_afresh(&mut self) {
        if self.running.is_empty() {
            self.steps = 0;
        }
    }
}

impl<'a> Evaluator<'a> {
    /// Hands `each` every solution, given the values of the pre-bound variables.
    pub(crate) fn query(
        &mut self,
        query: &'a Query,
        pre_bound: &[Option<TermId>],
        each: &mut dyn FnMut(&mut Self, &Row) -> Result<(), Stop>,
    ) -> Result<(), String> {
        if self.queries.running.len() == MAX_CALL_DEPTH {
            return Err(format!(
                "functions call each other more than {MAX_CALL_DEPTH} deep"
            ));
        }
        self.queries.start_afresh();
        let (mut row, mut count) = (vec![None; query.width], 0);
        row[..pre_bound.len()].copy_from_slice(pre_bound);
        self.queries.running.push(query);
        // A function starts in the data, wherever it is called.
        let was_in_shapes = std::mem::take(&mut self.data.in_shapes);
        let outcome = self.run(&query.root, &mut row, &mut |this, row| {
            count += 1;
            check_rows(count).and_then(|()| each(this, row))
        });
        self.data.in_shapes = was_in_shapes;
        self.queries.running.pop();
        if let Err(Stop::Failed(cause)) = outcome {
            Err(cause)
        } else {
            Ok(())
        }
    }

    /// Whether the query has a solution.
    pub(crate) fn ask(
        &mut self,
        query: &'a Query,
        pre_bound: &[Option<TermId>],
    ) -> Result<bool, String> {
        let mut found = false;
        let mut note = |_: &mut Self, _: &Row| {
            found = true;
            Err(Stop::Enough)
        };
        self.query(query, pre_bound, &mut note).map(|()| found)
    }

    #[inline]
    pub(super) fn spend(&mut self, steps: usize) -> Flow {
        self.queries.steps += steps as u64;
        if self.queries.steps > MAX_STEPS {
            Err(Stop::Failed(format!(
                "the query takes more than {MAX_STEPS} steps"
            )))
        } else {
            Ok(())
        }
    }

    #[inline]
    pub(crate) fn value_at(&mut self, at: At, row: &Row) -> Option<TermId> {
        match at {
            At::Const(constant) => Some(self.data.constant_id(constant)),
            At::Var(var) => row[var],
        }
    }

    pub(super) fn run(&mut self, op: &'a Op, row: &mut Row, next: Next<'_, 'a>) -> Flow {
        match op {
            Op::Triple(terms) => self.match_triple(*terms, row, next),
            Op::Star(arms) => {
                let mut fan_in = |arm: &[At; 3]| match arm.map(|at| self.value_at(at, row)) {
                    [None, Some(predicate), Some(object)] if !self.data.in_shapes => {
                        self.data.graph.count_subjects(predicate, object)
                    }
                    _ => usize::MAX,
                };
                let mut arms = arms.clone();
                arms.sort_by_cached_key(&mut fan_in);
                self.match_all(&arms, row, next)
            }
            Op::Path(ends, routes) => self.match_path(*ends, routes, row, next),
            Op::Sequence(ops) => self.run_all(ops, row, next),
            Op::Union(branches) => self.spend(1).and_then(|()| {
                branches
                    .iter()
                    .try_for_each(|branch| self.run(branch, row, next))
            }),
            Op::Optional(inner) => {
                let mut matched = false;
                self.run(inner, row, &mut |this, row| {
                    matched = true;
                    next(this, row)
                })?;
                if matched { Ok(()) } else { next(self, row) }
            }
            Op::Filter(condition) => {
                if self.truth(condition, row)? == Some(true) {
                    next(self, row)
                } else {
                    Ok(())
                }
            }
            Op::Extend(var, value) => {
                let value = self.value(value, row)?;
                self.merge(&[*var], &[value], row, next)
            }
            Op::Hide(vars, inner) => {
                let hidden: Vec<_> = vars.iter().map(|&var| row[var].take()).collect();
                let outcome = self.run(inner, row, &mut |this, row| {
                    this.merge(vars, &hidden, row, next)
                });
                vars.iter()
                    .zip(hidden)
                    .for_each(|(&var, value)| row[var] = value);
                outcome
            }
            Op::InShapes(inner) => {
                let outside = self.data.in_shapes;
                self.in_graph(true, |this| {
                    this.run(inner, row, &mut |this, row| {
                        this.in_graph(outside, |this| next(this, row))
                    })
                })
            }
            Op::Join(table) => self.join(table, row, next),
            Op::Minus(table, shares_input) => {
                if self.is_removed(table, *shares_input, row)? {
                    Ok(())
                } else {
                    next(self, row)
                }
            }
        }
    }

    fn in_graph(&mut self, in_shapes: bool, work: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let before = std::mem::replace(&mut self.data.in_shapes, in_shapes);
        let outcome = work(self);
        self.data.in_shapes = before;
        outcome
    }

    fn run_all(&mut self, ops: &'a [Op], row: &mut Row, next: Next<'_, 'a>) -> Flow {
        match ops {
            [] => next(self, row),
            [last] => self.run(last, row, next),
            // A long conjunction is a loop, not a frame for each part.
            [Op::Filter(_), ..] => {
                let mut rest = ops;
                while let [Op::Filter(condition), after @ ..] = rest {
                    if self.truth(condition, row)? != Some(true) {
                        return Ok(());
                    }
                    rest = after;
                }
                self.run_all(rest, row, next)
            }
            [first, rest @ ..] => {
                self.run(first, row, &mut |this, row| this.run_all(rest, row, next))
            }
        }
    }

    fn match_all(&mut self, triples: &[[At; 3]], row: &mut Row, next: Next<'_, 'a>) -> Flow {
        let Some((first, rest)) = triples.split_first() else {
            return next(self, row);
        };
        self.match_triple(*first, row, &mut |this, row| {
            this.match_all(rest, row, next)
        })
    }

    /// Goes on with these values too, if they agree with the row's.
    pub(super) fn merge(
        &mut self,
        vars: &[usize],
        values: &Row,
        row: &mut Row,
        next: Next<'_, 'a>,
    ) -> Flow {
        let mut new = None;
        for (at, (&var, &value)) in vars.iter().zip(values).enumerate() {
            match (row[var], value) {
                (Some(own), Some(value)) if own != value => return Ok(()),
                (None, Some(_)) => {
                    new = Some(at);
                    break;
                }
                _ => {}
            }
        }
        let Some(at) = new else {
            return next(self, row);
        };
        row[vars[at]] = values[at];
        let outcome = self.merge(&vars[at + 1..], &values[at + 1..], row, next);
        row[vars[at]] = None;
        outcome
    }

    /// Goes on with each of the nodes as the value of a variable that has none.
    fn bind_each(&mut self, at: At, nodes: Vec<TermId>, row: &mut Row, next: Next<'_, 'a>) -> Flow {
        self.spend(nodes.len() + 1)?;
        let At::Var(var) = at else { return Ok(()) };
        let outcome = nodes.iter().try_for_each(|&node| {
            row[var] = Some(node);
            next(self, row)
        });
        row[var] = None;
        self.data.recycle(nodes);
        outcome
    }

    fn match_triple(&mut self, terms: [At; 3], row: &mut Row, next: Next<'_, 'a>) -> Flow {
        match terms.map(|at| self.value_at(at, row)) {
            [Some(subject), Some(predicate), None] => {
                let objects = self.data.objects(subject, predicate);
                self.bind_each(terms[2], objects, row, next)
            }
            [None, Some(predicate), Some(object)] => {
                let subjects = self.data.subjects(predicate, object);
                self.bind_each(terms[0], subjects, row, next)
            }
            [Some(subject), Some(predicate), Some(object)] => {
                self.spend(1)?;
                if self.data.contains([subject, predicate, object]) {
                    next(self, row)
                } else {
                    Ok(())
                }
            }
            pattern => {
                let triples = self.data.triples(pattern);
                self.spend(triples.len() + 1)?;
                // A constant's position takes no value, so any variable may stand in for it.
                let vars = terms.map(|at| at.var().unwrap_or(0));
                triples.into_iter().try_for_each(|triple| {
                    let values = [0, 1, 2].map(|at| terms[at].var().map(|_| triple[at]));
                    self.merge(&vars, &values, row, next)
                })
            }
        }
    }

    fn match_path(
        &mut self,
        ends: [At; 2],
        routes: &'a [CompiledPath; 2],
        row: &mut Row,
        next: Next<'_, 'a>,
    ) -> Flow {
        let (start, from, wanted) = match ends.map(|at| self.value_at(at, row)) {
            [Some(from), wanted] => (0, from, wanted),
            [None, Some(from)] => (1, from, None),
            [None, None] => {
                let nodes = sorted_unique(
                    self.data
                        .triples([None; 3])
                        .into_iter()
                        .flat_map(|[subject, _, object]| [subject, object])
                        .collect(),
                );
                return self.bind_each(ends[0], nodes, row, &mut |this, row| {
                    this.match_path(ends, routes, row, next)
                });
            }
        };
        let mut reached = self.data.take_buffer();
        self.data.follow(&routes[start], from, &mut reached);
        let Some(wanted) = wanted else {
            return self.bind_each(ends[1 - start], reached, row, next);
        };
        self.spend(reached.len() + 1)?;
        let is_reached = reached.contains(&wanted);
        self.data.recycle(reached);
        if is_reached { next(self, row) } else { Ok(()) }
    }
}

pub(super) fn check_rows(count: usize) -> Flow {
    if count > MAX_ROWS {
        Err(Stop::Failed(format!(
            "the query has more than {MAX_ROWS} solutions"
        )))
    } else {
        Ok(())
    }
}
