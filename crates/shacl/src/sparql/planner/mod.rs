//! Turns a query's algebra into a [`Plan`].
//!
//! The parts of a join are ordered so that each is an index lookup from what is already bound
//! ([`joins`]). A part that shares nothing with the row is computed once, cached, and then looked
//! up by hash. So no query is quadratic in the number of focus nodes, unless its answer is.
//!
//! The *row* holds the variables that are bound so far. A *pre-bound* variable, such as `$this`,
//! has its value before the query starts. The *given* variable is the one that stands for the focus
//! node in an inference rule without `$this`. It also starts with a value, but is not a constant
//! for the whole query.

mod joins;

use std::sync::Arc;

use super::algebra::{
    Aggregate, Algebra, Expr, Modifiers, Vars, aggregate_arguments, group_columns, vars_used_by,
};
use super::lower::Lowered;
use super::plan::{Grouping, Op, Plan, Source, Table};
use crate::model::Constants;

/// Plans a query for a row that starts with the pre-bound variables, and with the `given` one.
///
/// The given variable is only joined with the solutions. Unlike pre-binding, that cannot change
/// which solutions there are.
pub(super) fn plan(query: &Lowered, given: Option<usize>, constants: &mut Constants) -> Plan {
    let mut planner = Planner {
        exists: &query.exists,
        exists_plans: query
            .exists
            .iter()
            .map(|_| Op::Sequence(Vec::new()))
            .collect(),
        constants,
        pre_bound_count: query.pre_bound_count,
        given,
    };
    let mut known = query.pre_bound_vars();
    known.extend(given);
    let scope = Scope {
        known,
        fixed: query.pre_bound_vars(),
        runs_once: false,
    };
    let root = planner.pattern(&query.pattern, &scope);
    Plan {
        root,
        exists: planner.exists_plans,
    }
}

struct Planner<'a> {
    /// The pattern of each `EXISTS`.
    exists: &'a [Algebra],
    /// The plan of each `EXISTS`, filled in once the scope of its expression is known.
    exists_plans: Vec<Op>,
    constants: &'a mut Constants,
    pre_bound_count: usize,
    given: Option<usize>,
}

/// What is known about the row at one point of a plan.
#[derive(Clone, Default)]
struct Scope {
    /// The variables that the row may have.
    known: Vars,
    /// The variables that act as constants: the pre-bound ones and, inside an `EXISTS`, all that
    /// are bound outside it.
    fixed: Vars,
    /// Whether this point is reached only once, so that caching would gain nothing.
    runs_once: bool,
}

impl Scope {
    /// Returns the scope after a pattern has extended the row.
    fn after(&self, algebra: &Algebra) -> Self {
        Self {
            known: &self.known | &algebra.possible_vars(),
            fixed: self.fixed.clone(),
            runs_once: false,
        }
    }

    /// Returns the scope inside a table that takes these variables from the row.
    fn inside_table(&self, inputs: &Vars) -> Self {
        Self {
            known: inputs.clone(),
            fixed: inputs & &self.fixed,
            runs_once: inputs.is_empty(),
        }
    }

    /// Returns which of the `read` variables must be hidden from an operator around `inner`.
    ///
    /// SPARQL evaluates from the inside out, so such an operator cannot see the row. Leaving a
    /// variable visible is safe only if it acts as a constant, or `inner` is sure to bind it too.
    fn vars_to_hide(&self, read: &Vars, inner: &Algebra) -> Vars {
        let certain = inner.certain_vars();
        let mut hidden = read & &self.known;
        hidden.retain(|var| !self.fixed.contains(var) && !certain.contains(var));
        hidden
    }

    fn without(&self, hidden: &Vars) -> Self {
        Self {
            known: &self.known - hidden,
            fixed: self.fixed.clone(),
            runs_once: self.runs_once,
        }
    }
}

impl<'a> Planner<'a> {
    fn pattern(&mut self, algebra: &'a Algebra, scope: &Scope) -> Op {
        self.join(vec![algebra], Vec::new(), scope)
    }

    /// Plans one part of a join, whose place in the order has been chosen.
    fn part(&mut self, algebra: &'a Algebra, scope: &Scope) -> Op {
        match algebra {
            Algebra::Triple(terms) => Op::Triple(*terms),
            Algebra::Path(ends, paths) => Op::Path(*ends, Arc::clone(paths)),
            Algebra::Join(_) => self.pattern(algebra, scope),
            Algebra::Union(branches) => Op::Union(
                branches
                    .iter()
                    .map(|branch| self.pattern(branch, scope))
                    .collect(),
            ),
            Algebra::InShapes(inner) => Op::InShapes(Box::new(self.pattern(inner, scope))),
            Algebra::Filter(inner, filters) => self.filter(inner, filters, scope),
            Algebra::Optional(left, right, filters) => self.optional(left, right, filters, scope),
            Algebra::Extend(inner, var, value) => self.extend(inner, *var, value, scope),
            Algebra::Minus(left, right) => self.minus(left, right, scope),
            Algebra::Values(vars, rows) => {
                Op::Join(self.table(Source::Values(rows.clone()), vars.clone(), Vars::new()))
            }
            Algebra::Select(inner, returned, modifiers) => {
                // `OFFSET` and `LIMIT` must apply to all solutions, not just to those that match
                // the row.
                let inputs = if modifiers.is_sliced() {
                    self.pre_bound_inputs(algebra, scope)
                } else {
                    self.narrowing_inputs(algebra, scope)
                };
                let source = self.select(inner, modifiers, &scope.inside_table(&inputs));
                Op::Join(self.table(source, returned.clone(), inputs))
            }
            Algebra::Group(inner, keys, aggregates) => {
                let inputs = self.narrowing_inputs(algebra, scope);
                let source = self.group(inner, keys, aggregates, &scope.inside_table(&inputs));
                Op::Join(self.table(source, group_columns(keys, aggregates), inputs))
            }
        }
    }

    fn filter(&mut self, inner: &'a Algebra, filters: &'a [Expr], scope: &Scope) -> Op {
        let hidden = scope.vars_to_hide(&vars_used_by(filters, self.exists), inner);
        let op = self.join(
            vec![inner],
            filters.iter().collect(),
            &scope.without(&hidden),
        );
        hide(hidden, op)
    }

    fn optional(
        &mut self,
        left: &'a Algebra,
        right: &'a Algebra,
        filters: &'a [Expr],
        scope: &Scope,
    ) -> Op {
        let read = &right.used_vars(self.exists) | &vars_used_by(filters, self.exists);
        let hidden = scope.vars_to_hide(&read, left);
        let scope = scope.without(&hidden);

        let optional = self.join(vec![right], filters.iter().collect(), &scope.after(left));
        let required = self.pattern(left, &scope);
        hide(
            hidden,
            Op::Sequence(vec![required, Op::Optional(Box::new(optional))]),
        )
    }

    fn extend(&mut self, inner: &'a Algebra, var: usize, value: &Expr, scope: &Scope) -> Op {
        let hidden = scope.vars_to_hide(&value.used_vars(self.exists), inner);
        let scope = scope.without(&hidden);

        let input = self.pattern(inner, &scope);
        self.plan_exists(value, &scope.after(inner));
        hide(
            hidden,
            Op::Sequence(vec![input, Op::Extend(var, value.clone())]),
        )
    }

    fn minus(&mut self, left: &'a Algebra, right: &'a Algebra, scope: &Scope) -> Op {
        let read = right.used_vars(self.exists);
        let hidden = scope.vars_to_hide(&read, left);
        let scope = scope.without(&hidden);

        let columns = right.possible_vars();
        let mut inputs = &read & &scope.fixed;
        let shares_input = !inputs.is_disjoint(&columns);
        inputs.extend(self.given_input(right, &scope));
        let removed = self.pattern(right, &scope.inside_table(&inputs));
        let source = Source::Select(removed, Modifiers::default());
        let table = self.table(source, columns.into_iter().collect(), inputs);

        let input = self.pattern(left, &scope);
        hide(
            hidden,
            Op::Sequence(vec![
                input,
                Op::Minus {
                    table,
                    shares_input,
                },
            ]),
        )
    }

    fn select(&mut self, inner: &'a Algebra, modifiers: &Modifiers, scope: &Scope) -> Source {
        for key in modifiers.sort_expressions() {
            self.plan_exists(key, &scope.after(inner));
        }
        Source::Select(self.pattern(inner, scope), modifiers.clone())
    }

    fn group(
        &mut self,
        inner: &'a Algebra,
        keys: &[usize],
        aggregates: &[Aggregate],
        scope: &Scope,
    ) -> Source {
        for argument in aggregate_arguments(aggregates) {
            self.plan_exists(argument, &scope.after(inner));
        }
        Source::Group(Grouping {
            input: self.pattern(inner, scope),
            keys: keys.to_vec(),
            aggregates: aggregates.to_vec(),
            input_vars: inner.possible_vars().into_iter().collect(),
        })
    }

    fn table(&mut self, source: Source, columns: Vec<usize>, inputs: Vars) -> Box<Table> {
        self.constants.table_count += 1;
        let cache_id = inputs.is_empty().then_some(self.constants.table_count);
        Box::new(Table {
            source,
            columns,
            inputs: inputs.into_iter().collect(),
            cache_id,
            keys: Vec::new(),
        })
    }

    /// Returns the pre-bound variables that a nested query needs from the row.
    fn pre_bound_inputs(&self, algebra: &Algebra, scope: &Scope) -> Vars {
        let mut inputs = &algebra.used_vars(self.exists) & &scope.fixed;
        inputs.retain(|&var| var < self.pre_bound_count);
        inputs
    }

    /// Returns the variables that a nested query takes from the row, given that it may skip the
    /// solutions that cannot join with the row.
    ///
    /// If it needs nothing it takes nothing, so that it can be cached. Otherwise it runs for each
    /// row anyway, and so takes every variable that narrows it down.
    fn narrowing_inputs(&self, algebra: &Algebra, scope: &Scope) -> Vars {
        let mut inputs = self.pre_bound_inputs(algebra, scope);
        inputs.extend(self.given_input(algebra, scope));
        if !inputs.is_empty() {
            inputs.extend(algebra.certain_vars().intersection(&scope.known));
        }
        inputs
    }

    /// Returns the given variable, if the row has it and it can narrow the pattern down.
    fn given_input(&self, algebra: &Algebra, scope: &Scope) -> Option<usize> {
        let var = self.given?;
        let is_in_row = scope.known.contains(&var) && !scope.fixed.contains(&var);
        (is_in_row && algebra.certain_vars().contains(&var)).then_some(var)
    }

    /// Plans each `EXISTS` of an expression that is evaluated in this scope.
    fn plan_exists(&mut self, expression: &Expr, scope: &Scope) {
        let patterns = self.exists;
        for index in expression.exists_indexes() {
            let inside = Scope {
                known: scope.known.clone(),
                fixed: scope.known.clone(),
                runs_once: false,
            };
            self.exists_plans[index] = self.pattern(&patterns[index], &inside);
        }
    }
}

fn hide(hidden: Vars, op: Op) -> Op {
    if hidden.is_empty() {
        return op;
    }
    Op::Hide(hidden.into_iter().collect(), Box::new(op))
}
