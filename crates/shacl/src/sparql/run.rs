//! Runs a plan.
//!
//! A running query has a single row, which holds the value of each variable at an index called its
//! *slot*. Each operator binds variables in it, calls `next` (the rest of the plan) once for each
//! match, and then unbinds them again. So solutions are streamed without being copied, at the price
//! of a few stack frames for each operator.

use std::rc::Rc;

use foldhash::HashMap;
use plimsoll_rdf::TermId;

use super::error::{MAX_CALL_DEPTH, MAX_ROWS, MAX_STEPS};
use super::plan::Op;
use super::tables::Solutions;
use super::{Operand, Query, QueryError};
use crate::compiled_path::CompiledPath;
use crate::eval::{Evaluator, sorted_unique};
use crate::pattern::Pattern;

/// The value of each variable, by slot. `None` is unbound.
pub(crate) type Row = [Option<TermId>];

/// Why a query ends early.
pub(crate) enum Stop {
    /// No more solutions are wanted.
    Enough,
    Failed(QueryError),
}

impl From<QueryError> for Stop {
    fn from(error: QueryError) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Flow<T = ()> = Result<T, Stop>;

/// The rest of the plan, which an operator calls with each row that it produces.
pub(super) type Next<'n, 'a> = &'n mut dyn FnMut(&mut Evaluator<'a>, &mut Row) -> Flow;

/// What one evaluator keeps between queries.
#[derive(Default)]
pub(crate) struct QueryState<'a> {
    /// The work done so far, which [`MAX_STEPS`] limits.
    steps: u64,
    /// The queries that are running, innermost last.
    pub(super) running: Vec<&'a Query>,
    /// The solutions of cached tables, by their cache id.
    pub(super) tables: HashMap<usize, Rc<Solutions>>,
    /// Compiled regular expressions, by their text and flags.
    pub(super) patterns: HashMap<(Option<TermId>, Option<TermId>), Rc<Pattern>>,
    /// The current focus node, whose id goes into the labels of new blank nodes.
    pub(super) focus: Option<TermId>,
    /// How many blank nodes have been made for `focus`.
    pub(super) blank_node_count: usize,
}

impl QueryState<'_> {
    /// Drops all cached solutions, so that later queries read the graph again.
    pub(crate) fn clear_cached_tables(&mut self) {
        self.tables.clear();
    }

    /// Gives the work that follows a new budget of steps, unless it is part of a running query.
    pub(crate) fn reset_step_budget(&mut self) {
        if self.running.is_empty() {
            self.steps = 0;
        }
    }

    /// Sets the focus node whose id goes into the labels of new blank nodes, and restarts their
    /// count.
    pub(crate) fn start_focus_node(&mut self, focus: TermId) {
        self.focus = Some(focus);
        self.blank_node_count = 0;
    }
}

impl<'a> Evaluator<'a> {
    /// Calls `on_solution` with every solution, given the values of the pre-bound variables.
    pub(crate) fn query(
        &mut self,
        query: &'a Query,
        pre_bound: &Row,
        on_solution: &mut dyn FnMut(&mut Self, &Row) -> Result<(), Stop>,
    ) -> Result<(), QueryError> {
        if self.queries.running.len() == MAX_CALL_DEPTH {
            return Err(QueryError::CallsTooDeep);
        }
        self.queries.reset_step_budget();
        let mut row = vec![None; query.width];
        row[..pre_bound.len()].copy_from_slice(pre_bound);

        self.queries.running.push(query);
        // A function starts in the data graph, even if it is called inside `GRAPH $shapesGraph`.
        let was_in_shapes = std::mem::take(&mut self.data.in_shapes);
        let mut solution_count = 0;
        let outcome = self.run(&query.plan.root, &mut row, &mut |this, row| {
            solution_count += 1;
            check_row_count(solution_count)?;
            on_solution(this, row)
        });
        self.data.in_shapes = was_in_shapes;
        self.queries.running.pop();

        match outcome {
            Ok(()) | Err(Stop::Enough) => Ok(()),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// Returns whether the query has a solution.
    pub(crate) fn ask(&mut self, query: &'a Query, pre_bound: &Row) -> Result<bool, QueryError> {
        let mut has_solution = false;
        self.query(query, pre_bound, &mut |_, _| {
            has_solution = true;
            Err(Stop::Enough)
        })?;
        Ok(has_solution)
    }

    /// Counts work against the query's budget, and fails once that is used up.
    #[inline]
    pub(super) fn spend(&mut self, steps: usize) -> Flow {
        self.queries.steps += steps as u64;
        if self.queries.steps > MAX_STEPS {
            return Err(QueryError::TooManySteps.into());
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn operand_value(&mut self, operand: Operand, row: &Row) -> Option<TermId> {
        match operand {
            Operand::Const(constant) => Some(self.data.constant_id(constant)),
            Operand::Var(var) => row[var],
        }
    }

    /// Calls `next` with each extension of the row that matches the operator.
    pub(super) fn run(&mut self, op: &'a Op, row: &mut Row, next: Next<'_, 'a>) -> Flow {
        match op {
            Op::Triple(terms) => self.match_triple(*terms, row, next),
            Op::Star(triples) => {
                let mut triples = triples.clone();
                triples.sort_by_cached_key(|&terms| self.estimate_subjects(terms, row));
                self.match_triples(&triples, row, next)
            }
            Op::Path(ends, paths) => self.match_path(*ends, paths, row, next),
            Op::Sequence(ops) => self.run_sequence(ops, row, next),
            Op::Union(branches) => {
                self.spend(1)?;
                for branch in branches {
                    self.run(branch, row, next)?;
                }
                Ok(())
            }
            Op::Optional(inner) => {
                let mut has_match = false;
                self.run(inner, row, &mut |this, row| {
                    has_match = true;
                    next(this, row)
                })?;
                if has_match { Ok(()) } else { next(self, row) }
            }
            Op::Filter(condition) => {
                let holds = self.truth(condition, row)? == Some(true);
                if holds { next(self, row) } else { Ok(()) }
            }
            Op::Extend(var, value) => {
                let value = self.value(value, row)?;
                self.merge(&[*var], &[value], row, next)
            }
            Op::Hide(vars, inner) => self.run_hiding(vars, inner, row, next),
            Op::InShapes(inner) => self.run_in_shapes(inner, row, next),
            Op::Join(table) => self.join(table, row, next),
            Op::Minus {
                table,
                shares_input,
            } => {
                let is_removed = self.is_removed_by_minus(table, *shares_input, row)?;
                if is_removed { Ok(()) } else { next(self, row) }
            }
        }
    }

    fn run_hiding(
        &mut self,
        vars: &[usize],
        op: &'a Op,
        row: &mut Row,
        next: Next<'_, 'a>,
    ) -> Flow {
        let hidden: Vec<_> = vars.iter().map(|&var| row[var].take()).collect();
        let outcome = self.run(op, row, &mut |this, row| {
            this.merge(vars, &hidden, row, next)
        });
        for (&var, value) in vars.iter().zip(hidden) {
            row[var] = value;
        }
        outcome
    }

    fn run_in_shapes(&mut self, op: &'a Op, row: &mut Row, next: Next<'_, 'a>) -> Flow {
        let was_in_shapes = std::mem::replace(&mut self.data.in_shapes, true);
        let outcome = self.run(op, row, &mut |this, row| {
            // The rest of the plan is outside the `GRAPH` clause.
            let is_in_shapes = std::mem::replace(&mut this.data.in_shapes, was_in_shapes);
            let outcome = next(this, row);
            this.data.in_shapes = is_in_shapes;
            outcome
        });
        self.data.in_shapes = was_in_shapes;
        outcome
    }

    fn run_sequence(&mut self, mut ops: &'a [Op], row: &mut Row, next: Next<'_, 'a>) -> Flow {
        // Filters are tested in a loop, so that a long conjunction needs no frame for each part.
        while let [Op::Filter(condition), rest @ ..] = ops {
            if self.truth(condition, row)? != Some(true) {
                return Ok(());
            }
            ops = rest;
        }
        match ops {
            [] => next(self, row),
            [last] => self.run(last, row, next),
            [first, rest @ ..] => self.run(first, row, &mut |this, row| {
                this.run_sequence(rest, row, next)
            }),
        }
    }

    /// Estimates how many subjects match one triple pattern of an [`Op::Star`].
    fn estimate_subjects(&mut self, terms: [Operand; 3], row: &Row) -> usize {
        match terms.map(|term| self.operand_value(term, row)) {
            [None, Some(predicate), Some(object)] if !self.data.in_shapes => {
                self.data.graph.count_subjects(predicate, object)
            }
            _ => usize::MAX,
        }
    }

    fn match_triples(
        &mut self,
        triples: &[[Operand; 3]],
        row: &mut Row,
        next: Next<'_, 'a>,
    ) -> Flow {
        let Some((first, rest)) = triples.split_first() else {
            return next(self, row);
        };
        self.match_triple(*first, row, &mut |this, row| {
            this.match_triples(rest, row, next)
        })
    }

    /// Calls `next` with `vars` bound to `values`, unless the row has another value for one.
    ///
    /// It recurses for each variable that it binds, so the stack remembers which to unbind.
    pub(super) fn merge(
        &mut self,
        vars: &[usize],
        values: &Row,
        row: &mut Row,
        next: Next<'_, 'a>,
    ) -> Flow {
        debug_assert_eq!(vars.len(), values.len(), "each variable has one value");
        for (index, (&var, &value)) in vars.iter().zip(values).enumerate() {
            match (row[var], value) {
                (Some(current), Some(value)) if current != value => return Ok(()),
                (None, Some(_)) => {
                    row[var] = value;
                    let outcome = self.merge(&vars[index + 1..], &values[index + 1..], row, next);
                    row[var] = None;
                    return outcome;
                }
                _ => {}
            }
        }
        next(self, row)
    }

    /// Calls `next` with each of the nodes as the value of an unbound variable.
    fn bind_each(
        &mut self,
        unbound: Operand,
        nodes: Vec<TermId>,
        row: &mut Row,
        next: Next<'_, 'a>,
    ) -> Flow {
        self.spend(nodes.len() + 1)?;
        let Operand::Var(var) = unbound else {
            return Ok(());
        };
        let outcome = nodes.iter().try_for_each(|&node| {
            row[var] = Some(node);
            next(self, row)
        });
        row[var] = None;
        self.data.recycle(nodes);
        outcome
    }

    fn match_triple(&mut self, terms: [Operand; 3], row: &mut Row, next: Next<'_, 'a>) -> Flow {
        match terms.map(|term| self.operand_value(term, row)) {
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
                let is_present = self.data.contains([subject, predicate, object]);
                if is_present { next(self, row) } else { Ok(()) }
            }
            pattern => {
                let triples = self.data.triples(pattern);
                self.spend(triples.len() + 1)?;
                // A constant's position gets no value, so any variable may stand in for it.
                let vars = terms.map(|term| term.var().unwrap_or(0));
                for triple in triples {
                    let values: [_; 3] =
                        std::array::from_fn(|index| terms[index].var().map(|_| triple[index]));
                    self.merge(&vars, &values, row, next)?;
                }
                Ok(())
            }
        }
    }

    fn match_path(
        &mut self,
        ends: [Operand; 2],
        paths: &'a [CompiledPath; 2],
        row: &mut Row,
        next: Next<'_, 'a>,
    ) -> Flow {
        let [subject, object] = ends;
        let [forward, backward] = paths;
        match ends.map(|end| self.operand_value(end, row)) {
            [Some(start), None] => {
                let reached = self.nodes_reached(forward, start);
                self.bind_each(object, reached, row, next)
            }
            [None, Some(end)] => {
                let reached = self.nodes_reached(backward, end);
                self.bind_each(subject, reached, row, next)
            }
            [Some(start), Some(end)] => {
                let reached = self.nodes_reached(forward, start);
                self.spend(reached.len() + 1)?;
                let is_reached = reached.contains(&end);
                self.data.recycle(reached);
                if is_reached { next(self, row) } else { Ok(()) }
            }
            [None, None] => {
                // The path may start at any node of the graph.
                let triples = self.data.triples([None; 3]).into_iter();
                let nodes = triples
                    .flat_map(|[subject, _, object]| [subject, object])
                    .collect();
                self.bind_each(subject, sorted_unique(nodes), row, &mut |this, row| {
                    this.match_path(ends, paths, row, next)
                })
            }
        }
    }

    fn nodes_reached(&mut self, path: &'a CompiledPath, start: TermId) -> Vec<TermId> {
        let mut reached = self.data.take_buffer();
        self.data.follow(path, start, &mut reached);
        reached
    }
}

pub(super) fn check_row_count(count: usize) -> Flow {
    if count > MAX_ROWS {
        return Err(QueryError::TooManySolutions.into());
    }
    Ok(())
}

/// Returns whether a run was stopped because it had found what was wanted.
pub(super) fn was_enough(outcome: Flow) -> Flow<bool> {
    match outcome {
        Ok(()) => Ok(false),
        Err(Stop::Enough) => Ok(true),
        Err(failure) => Err(failure),
    }
}
