//! Orders the parts of a join, and places each filter as early as it can be decided.
//!
//! The order is greedy: next comes the cheapest part that shares a variable with the row. If there
//! is none, the next parts form an *island*: a group that is connected within itself but not to
//! the row. An island has the same solutions for every row, so it becomes a cached table.
//!
//! The *row* holds the variables that are bound so far. A *star* is several triple patterns that
//! each lead back from a bound object to the same unbound subject, its *centre*.

use super::{Planner, Scope};
use crate::sparql::algebra::{Algebra, Expr, Modifiers, Operand, Operator, Vars};
use crate::sparql::plan::{JoinKey, Op, Source};

/// A part of a join that has no place in the order yet.
struct Part<'a> {
    algebra: &'a Algebra,
    used_vars: Vars,
}

impl<'a> Planner<'a> {
    /// Plans the join of `patterns`, with the filters that apply to it.
    pub(super) fn join(
        &mut self,
        patterns: Vec<&'a Algebra>,
        mut filters: Vec<&'a Expr>,
        scope: &Scope,
    ) -> Op {
        let mut waiting: Vec<Part<'a>> = flatten_joins(patterns)
            .into_iter()
            .map(|algebra| Part {
                algebra,
                used_vars: algebra.used_vars(self.exists),
            })
            .collect();
        let mut ops = Vec::new();
        let mut scope = scope.clone();
        // These variables are bound in every row, so no later part can change them.
        let mut settled = Vars::new();

        loop {
            for filter in self.take_decidable_filters(&mut filters, &waiting, &settled) {
                self.plan_exists(filter, &scope);
                ops.push(Op::Filter(filter.clone()));
            }
            let Some(next) = choose_next(&waiting, &scope) else {
                return Op::Sequence(ops);
            };

            let is_island = waiting[next].used_vars.is_disjoint(&scope.known) && !scope.runs_once;
            let placed = if is_island {
                take_island(&mut waiting, next)
            } else {
                take_star(&mut waiting, next, &scope)
            };
            let op = match placed[..] {
                _ if is_island => self.island(&placed, &mut filters, &scope),
                [single] => self.part(single, &scope),
                _ => star(&placed),
            };
            ops.push(op);
            for algebra in placed {
                settled.extend(algebra.certain_vars());
                scope = scope.after(algebra);
            }
        }
    }

    /// Removes and returns the filters whose variables no waiting part can still bind.
    fn take_decidable_filters(
        &self,
        filters: &mut Vec<&'a Expr>,
        waiting: &[Part<'a>],
        settled: &Vars,
    ) -> Vec<&'a Expr> {
        let unsettled: Vars = waiting
            .iter()
            .flat_map(|part| part.algebra.possible_vars())
            .filter(|var| !settled.contains(var) && *var >= self.pre_bound_count)
            .collect();
        filters
            .extract_if(.., |filter| {
                filter.used_vars(self.exists).is_disjoint(&unsettled)
            })
            .collect()
    }

    /// Plans an island as a cached table. It takes over the filters that concern it alone.
    fn island(&mut self, parts: &[&'a Algebra], filters: &mut Vec<&'a Expr>, scope: &Scope) -> Op {
        let certain: Vars = parts.iter().flat_map(|part| part.certain_vars()).collect();
        let island_filters = filters
            .extract_if(.., |filter| {
                filter.used_vars(self.exists).is_subset(&certain)
            })
            .collect();
        let inside = Scope {
            runs_once: true,
            ..Scope::default()
        };
        let op = self.join(parts.to_vec(), island_filters, &inside);

        let columns: Vars = parts
            .iter()
            .flat_map(|part| part.possible_vars())
            .filter(|&var| var >= self.pre_bound_count)
            .collect();
        let source = Source::Select(op, Modifiers::default());
        let mut table = self.table(source, columns.into_iter().collect(), Vars::new());
        table.keys = filters
            .iter()
            .filter_map(|filter| self.join_key(filter, &scope.known, &certain))
            .collect();
        Op::Join(table)
    }

    /// Returns a key if the filter equates an expression on the row with one on the table.
    fn join_key(&self, filter: &Expr, row_vars: &Vars, table_vars: &Vars) -> Option<JoinKey> {
        let Expr::Apply(Operator::Equal | Operator::SameTerm, sides) = filter else {
            return None;
        };
        if !filter.exists_indexes().is_empty() {
            return None;
        }
        for (on_row, on_table) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
            if on_row.used_vars(self.exists).is_subset(row_vars)
                && on_table.used_vars(self.exists).is_subset(table_vars)
            {
                return Some(JoinKey {
                    on_row: on_row.clone(),
                    on_table: on_table.clone(),
                });
            }
        }
        None
    }
}

/// Replaces each join by its parts, at any depth, and keeps their order.
fn flatten_joins(mut stack: Vec<&Algebra>) -> Vec<&Algebra> {
    let mut parts = Vec::new();
    stack.reverse();
    while let Some(part) = stack.pop() {
        match part {
            Algebra::Join(inner) => stack.extend(inner.iter().rev()),
            _ => parts.push(part),
        }
    }
    parts
}

/// Returns the index of the cheapest part that is connected to the row, or else of the cheapest.
fn choose_next(waiting: &[Part<'_>], scope: &Scope) -> Option<usize> {
    (0..waiting.len()).min_by_key(|&index| {
        let part = &waiting[index];
        let is_disconnected = part.used_vars.is_disjoint(&scope.known);
        (is_disconnected, cost(part.algebra, &scope.known))
    })
}

/// Removes the part at `seed`, and all parts that shared variables connect to it.
fn take_island<'a>(waiting: &mut Vec<Part<'a>>, seed: usize) -> Vec<&'a Algebra> {
    let first = waiting.remove(seed);
    let mut island = vec![first.algebra];
    let mut vars = first.used_vars;
    while let Some(index) = waiting
        .iter()
        .position(|part| !part.used_vars.is_disjoint(&vars))
    {
        let part = waiting.remove(index);
        island.push(part.algebra);
        vars.extend(part.used_vars);
    }
    island
}

/// Removes the part at `seed`, and any parts that form an [`Op::Star`] with it.
fn take_star<'a>(waiting: &mut Vec<Part<'a>>, seed: usize, scope: &Scope) -> Vec<&'a Algebra> {
    let first = waiting.remove(seed).algebra;
    let mut parts = vec![first];
    if let Some(centre) = star_centre(first, scope) {
        let others =
            waiting.extract_if(.., |part| star_centre(part.algebra, scope) == Some(centre));
        parts.extend(others.map(|part| part.algebra));
    }
    parts
}

/// Returns the subject of a triple pattern that leads back to it from a variable of the row.
fn star_centre(part: &Algebra, scope: &Scope) -> Option<usize> {
    let Algebra::Triple([Operand::Var(subject), Operand::Const(_), object]) = part else {
        return None;
    };
    let leads_back = !scope.known.contains(subject) && object.is_in(&scope.known);
    leads_back.then_some(*subject)
}

fn star(parts: &[&Algebra]) -> Op {
    let mut triples = Vec::new();
    for part in parts {
        if let Algebra::Triple(terms) = part {
            triples.push(*terms);
        }
    }
    debug_assert_eq!(triples.len(), parts.len(), "a star has only triples");
    Op::Star(triples)
}

/// A guess at how many rows a pattern's first step gives, from fewest to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    BothEndsBound,
    ObjectsOfSubject,
    ForwardPathOrValues,
    AllOfSubject,
    SubjectsOfRowValue,
    BackwardPath,
    /// The object is a constant, such as a class, or the predicate is unbound.
    SubjectsOfCommonValue,
    AllOfPredicate,
    PathFromAnywhere,
    AllTriples,
}

fn cost(algebra: &Algebra, known: &Vars) -> Cost {
    let is_bound = |operand: Operand| operand.var().is_none_or(|var| known.contains(&var));
    match algebra {
        Algebra::Triple(terms @ [_, _, object]) => match terms.map(is_bound) {
            [true, _, true] => Cost::BothEndsBound,
            [true, true, false] => Cost::ObjectsOfSubject,
            [true, false, false] => Cost::AllOfSubject,
            [false, true, true] if object.is_in(known) => Cost::SubjectsOfRowValue,
            [false, _, true] => Cost::SubjectsOfCommonValue,
            [false, true, false] => Cost::AllOfPredicate,
            [false, false, false] => Cost::AllTriples,
        },
        Algebra::Path([subject, _], _) if is_bound(*subject) => Cost::ForwardPathOrValues,
        Algebra::Path([_, object], _) if is_bound(*object) => Cost::BackwardPath,
        Algebra::Path(..) => Cost::PathFromAnywhere,
        Algebra::Values(..) => Cost::ForwardPathOrValues,
        Algebra::Join(parts) => {
            let cheapest = parts.iter().map(|part| cost(part, known)).min();
            cheapest.unwrap_or(Cost::BothEndsBound)
        }
        Algebra::Union(branches) => {
            let dearest = branches.iter().map(|branch| cost(branch, known)).max();
            dearest.unwrap_or(Cost::BothEndsBound)
        }
        Algebra::Optional(inner, ..)
        | Algebra::Filter(inner, _)
        | Algebra::Extend(inner, ..)
        | Algebra::Minus(inner, _)
        | Algebra::InShapes(inner)
        | Algebra::Select(inner, ..)
        | Algebra::Group(inner, ..) => cost(inner, known),
    }
}
