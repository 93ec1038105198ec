//! Chooses the order of a query's parts, so that each is an index lookup from what is bound already.
//!
//! Every operator extends the row that it is given, which is the same as joining with it, provided that the
//! variables it must not see are hidden first. A part that shares nothing with the row is worked out once and
//! then looked up by hash, so that no query is quadratic in the number of focus nodes unless its answer is.

use std::sync::Arc;

use super::algebra::{Aggregate, Algebra, At, Expr, Modifiers, Operator, Vars, used_by};
use crate::compiled_path::CompiledPath;
use crate::model::{Const, Constants};

#[derive(Debug)]
pub(super) enum Op {
    Triple([At; 3]),
    /// Patterns that each lead back to the same subject. The one with the fewest matches goes first.
    Star(Vec<[At; 3]>),
    Path([At; 2], Arc<[CompiledPath; 2]>),
    Sequence(Vec<Op>),
    Union(Vec<Op>),
    Optional(Box<Op>),
    Filter(Expr),
    Extend(usize, Expr),
    /// Runs the operator without these variables, and keeps the solutions that agree with them.
    Hide(Vec<usize>, Box<Op>),
    InShapes(Box<Op>),
    Join(Box<Table>),
    /// With whether it shares a pre-bound variable with the row.
    Minus(Box<Table>, bool),
}

/// Solutions that are collected before they are used.
#[derive(Debug)]
pub(super) struct Table {
    pub(super) source: Source,
    pub(super) columns: Vec<usize>,
    /// The variables that its source takes from the row.
    pub(super) inputs: Vec<usize>,
    /// Its number, if it has no inputs and so is kept.
    pub(super) kept: Option<usize>,
    /// Pairs of expressions, on the row and on the table, that a later filter requires to be equal.
    pub(super) keys: Vec<[Expr; 2]>,
}

#[derive(Debug)]
pub(super) enum Source {
    Values(Vec<Vec<Option<Const>>>),
    Select(Op, Modifiers),
    /// The columns are the keys, then the aggregates. The last field is what `COUNT(DISTINCT *)` compares.
    Group(Op, Vec<Aggregate>, Vec<usize>),
}

/// What is known at one point of a plan.
#[derive(Clone, Default)]
struct Scope {
    /// The variables that the row may have.
    known: Vars,
    /// Those of them that act as constants: the pre-bound ones, and inside `EXISTS` all from outside it.
    fixed: Vars,
    /// Whether this point is reached only once.
    once: bool,
}

impl Scope {
    fn after(&self, algebra: &Algebra) -> Self {
        Self {
            known: &self.known | &algebra.possible(),
            fixed: self.fixed.clone(),
            once: false,
        }
    }
}

/// Returns the root, and each `EXISTS` by number. The row starts with the pre-bound variables, and with the `given` one,
/// which is only joined with the solutions.
pub(super) fn plan(
    pattern: &Algebra,
    exists: &[Algebra],
    (pre_bound, given): (usize, Option<usize>),
    constants: &mut Constants,
) -> (Op, Vec<Op>) {
    let planned = exists.iter().map(|_| Op::Sequence(Vec::new())).collect();
    let mut planner = Planner {
        exists,
        planned,
        constants,
        pre_bound,
        given,
    };
    let fixed: Vars = (0..pre_bound).collect();
    let root = planner.conjunction(
        vec![pattern],
        Vec::new(),
        &Scope {
            known: fixed.iter().copied().chain(given).collect(),
            fixed,
            once: false,
        },
    );
    (root, planner.planned)
}

struct Planner<'a> {
    exists: &'a [Algebra],
    planned: Vec<Op>,
    constants: &'a mut Constants,
    pre_bound: usize,
    given: Option<usize>,
}

impl<'a> Planner<'a> {
    /// Joins the parts, and applies each filter as soon as it can be decided.
    fn conjunction(
        &mut self,
        parts: Vec<&'a Algebra>,
        mut filters: Vec<&'a Expr>,
        scope: &Scope,
    ) -> Op {
        let mut parts: Vec<_> = flatten(parts)
            .into_iter()
            .map(|part| (part, part.used(self.exists)))
            .collect();
        let (mut ops, mut scope, mut settled) = (Vec::new(), scope.clone(), Vars::new());
        loop {
            let pending: Vars = parts
                .iter()
                .flat_map(|(part, _)| part.possible())
                .filter(|var| !settled.contains(var) && *var >= self.pre_bound)
                .collect();
            for filter in filters
                .extract_if(.., |filter| filter.used(self.exists).is_disjoint(&pending))
                .collect::<Vec<_>>()
            {
                ops.push(Op::Filter(self.expression(filter, &scope)));
            }
            let cheapest = |connected: bool| {
                let candidates = (0..parts.len())
                    .filter(|&at| !connected || !parts[at].1.is_disjoint(&scope.known));
                candidates.min_by_key(|&at| self.cost(parts[at].0, &scope.known))
            };
            let taken = match (cheapest(true), cheapest(false)) {
                (_, None) => return Op::Sequence(ops),
                (None, Some(at)) if !scope.once => {
                    let island = take_island(&mut parts, at);
                    ops.push(self.island(&island, &mut filters, &scope));
                    island
                }
                (Some(at), _) | (None, Some(at)) => {
                    let part = parts.remove(at).0;
                    let arms = parts.extract_if(.., |(other, _)| {
                        is_arm(part, &scope).is_some_and(|hub| is_arm(other, &scope) == Some(hub))
                    });
                    let taken: Vec<_> = [part]
                        .into_iter()
                        .chain(arms.map(|(other, _)| other))
                        .collect();
                    let triples = taken.iter().filter_map(|part| {
                        if let Algebra::Triple(terms) = part {
                            Some(*terms)
                        } else {
                            None
                        }
                    });
                    ops.push(if taken.len() > 1 {
                        Op::Star(triples.collect())
                    } else {
                        self.part(part, &scope)
                    });
                    taken
                }
            };
            for part in taken {
                settled.extend(part.certain());
                scope = scope.after(part);
            }
        }
    }

    /// Parts that share no variable with the row. They take the filters that are theirs alone.
    fn island(&mut self, parts: &[&'a Algebra], filters: &mut Vec<&'a Expr>, scope: &Scope) -> Op {
        let certain: Vars = parts.iter().flat_map(|part| part.certain()).collect();
        let own = filters
            .extract_if(.., |filter| filter.used(self.exists).is_subset(&certain))
            .collect();
        let op = self.conjunction(
            parts.to_vec(),
            own,
            &Scope {
                once: true,
                ..Scope::default()
            },
        );
        let columns = parts
            .iter()
            .flat_map(|part| part.possible())
            .filter(|var| *var >= self.pre_bound)
            .collect::<Vars>();
        let mut table = self.table(
            Source::Select(op, Modifiers::default()),
            columns.into_iter().collect(),
            Vars::new(),
        );
        for filter in filters.iter().filter(|filter| filter.exists().is_empty()) {
            if let Expr::Apply(Operator::Equal | Operator::SameTerm, sides) = filter {
                let fits = |[row, own]: &[&Expr; 2]| {
                    row.used(self.exists).is_subset(&scope.known)
                        && own.used(self.exists).is_subset(&certain)
                };
                table.keys.extend(
                    [[&sides[0], &sides[1]], [&sides[1], &sides[0]]]
                        .into_iter()
                        .find(fits)
                        .map(|pair| pair.map(Expr::clone)),
                );
            }
        }
        Op::Join(table)
    }

    fn table(&mut self, source: Source, columns: Vec<usize>, inputs: Vars) -> Box<Table> {
        self.constants.table_count += 1;
        let kept = inputs.is_empty().then_some(self.constants.table_count);
        Box::new(Table {
            source,
            columns,
            inputs: inputs.into_iter().collect(),
            kept,
            keys: Vec::new(),
        })
    }

    fn whole(&mut self, algebra: &'a Algebra, scope: &Scope) -> Op {
        self.conjunction(vec![algebra], Vec::new(), scope)
    }

    fn part(&mut self, algebra: &'a Algebra, scope: &Scope) -> Op {
        let exists = self.exists;
        match algebra {
            Algebra::Triple(terms) => Op::Triple(*terms),
            Algebra::Path(ends, routes) => Op::Path(*ends, Arc::clone(routes)),
            Algebra::Join(_) => self.whole(algebra, scope),
            Algebra::Union(branches) => Op::Union(
                branches
                    .iter()
                    .map(|branch| self.whole(branch, scope))
                    .collect(),
            ),
            Algebra::InShapes(inner) => Op::InShapes(Box::new(self.whole(inner, scope))),
            Algebra::Filter(inner, filters) => {
                self.hiding(used_by(filters, exists), inner, scope, |this, scope| {
                    this.conjunction(vec![inner], filters.iter().collect(), scope)
                })
            }
            Algebra::Optional(left, right, filters) => self.hiding(
                &right.used(exists) | &used_by(filters, exists),
                left,
                scope,
                |this, scope| {
                    let optional =
                        this.conjunction(vec![right], filters.iter().collect(), &scope.after(left));
                    Op::Sequence(vec![
                        this.whole(left, scope),
                        Op::Optional(Box::new(optional)),
                    ])
                },
            ),
            Algebra::Extend(inner, var, value) => {
                self.hiding(value.used(exists), inner, scope, |this, scope| {
                    Op::Sequence(vec![
                        this.whole(inner, scope),
                        Op::Extend(*var, this.expression(value, &scope.after(inner))),
                    ])
                })
            }
            Algebra::Minus(left, right) => {
                self.hiding(right.used(exists), left, scope, |this, scope| {
                    let mut inputs = &right.used(exists) & &scope.fixed;
                    let shares_input = !inputs.is_disjoint(&right.possible());
                    inputs.extend(this.given_to(right, scope));
                    let source = Source::Select(
                        this.whole(right, &Self::apart(&inputs, scope)),
                        Modifiers::default(),
                    );
                    let table = this.table(source, right.possible().into_iter().collect(), inputs);
                    Op::Sequence(vec![
                        this.whole(left, scope),
                        Op::Minus(table, shares_input),
                    ])
                })
            }
            Algebra::Values(vars, rows) => {
                Op::Join(self.table(Source::Values(rows.clone()), vars.clone(), Vars::new()))
            }
            Algebra::Select(inner, vars, modifiers) => {
                let inputs = self.inputs(algebra, scope, !modifiers.is_sliced());
                let scope = Self::apart(&inputs, scope);
                modifiers
                    .order
                    .iter()
                    .for_each(|(key, _)| drop(self.expression(key, &scope.after(inner))));
                let source = Source::Select(self.whole(inner, &scope), modifiers.clone());
                Op::Join(self.table(source, vars.clone(), inputs))
            }
            Algebra::Group(inner, keys, aggregates) => {
                let inputs = self.inputs(algebra, scope, true);
                let scope = Self::apart(&inputs, scope);
                aggregates
                    .iter()
                    .flat_map(|aggregate| &aggregate.argument)
                    .for_each(|value| drop(self.expression(value, &scope.after(inner))));
                let source = Source::Group(
                    self.whole(inner, &scope),
                    aggregates.clone(),
                    inner.possible().into_iter().collect(),
                );
                Op::Join(
                    self.table(
                        source,
                        keys.iter()
                            .copied()
                            .chain(aggregates.iter().map(|aggregate| aggregate.var))
                            .collect(),
                        inputs,
                    ),
                )
            }
        }
    }

    /// What a nested query takes from the row. If it needs nothing it takes nothing, so that it can be kept.
    fn inputs(&self, algebra: &Algebra, scope: &Scope, may_narrow: bool) -> Vars {
        let needed: Vars = algebra
            .used(self.exists)
            .intersection(&scope.fixed)
            .copied()
            .filter(|var| *var < self.pre_bound)
            .chain(self.given_to(algebra, scope).filter(|_| may_narrow))
            .collect();
        if needed.is_empty() || !may_narrow {
            needed
        } else {
            &needed | &(&algebra.certain() & &scope.known)
        }
    }

    fn given_to(&self, algebra: &Algebra, scope: &Scope) -> Option<usize> {
        self.given.filter(|var| {
            scope.known.contains(var)
                && !scope.fixed.contains(var)
                && algebra.certain().contains(var)
        })
    }

    fn apart(inputs: &Vars, outer: &Scope) -> Scope {
        Scope {
            known: inputs.clone(),
            fixed: inputs & &outer.fixed,
            once: inputs.is_empty(),
        }
    }

    /// SPARQL works from the inside out, so of the `read` variables, only those that `inner` is sure to bind too may be seen.
    fn hiding(
        &mut self,
        read: Vars,
        inner: &Algebra,
        scope: &Scope,
        plan: impl FnOnce(&mut Self, &Scope) -> Op,
    ) -> Op {
        let hidden = &(&(&read & &scope.known) - &scope.fixed) - &inner.certain();
        let op = plan(
            self,
            &Scope {
                known: &scope.known - &hidden,
                ..scope.clone()
            },
        );
        if hidden.is_empty() {
            op
        } else {
            Op::Hide(hidden.into_iter().collect(), Box::new(op))
        }
    }

    /// Plans the expression's `EXISTS` for this point.
    fn expression(&mut self, expression: &Expr, scope: &Scope) -> Expr {
        for number in expression.exists() {
            let (exists, inside) = (
                self.exists,
                Scope {
                    known: scope.known.clone(),
                    fixed: scope.known.clone(),
                    once: false,
                },
            );
            self.planned[number] = self.whole(&exists[number], &inside);
        }
        expression.clone()
    }

    /// How many rows its first step may give, as a rank.
    fn cost(&self, algebra: &Algebra, known: &Vars) -> u8 {
        let from_row = |at: At| at.var().is_some_and(|var| known.contains(&var));
        let is_bound = |at: At| at.var().is_none_or(|var| known.contains(&var));
        match algebra {
            Algebra::Triple(terms) => match terms.map(is_bound) {
                [true, _, true] => 0,
                [true, true, false] => 1,
                [true, false, false] => 3,
                [false, true, true] if from_row(terms[2]) => 4,
                [false, _, true] => 6,
                [false, true, false] => 7,
                [false, false, false] => 9,
            },
            Algebra::Path(ends, _) if is_bound(ends[0]) => 2,
            Algebra::Path(ends, _) => {
                if is_bound(ends[1]) {
                    5
                } else {
                    8
                }
            }
            Algebra::Join(parts) => parts
                .iter()
                .map(|part| self.cost(part, known))
                .min()
                .unwrap_or(0),
            Algebra::Union(parts) => parts
                .iter()
                .map(|part| self.cost(part, known))
                .max()
                .unwrap_or(0),
            Algebra::Values(..) => 2,
            Algebra::Optional(inner, ..)
            | Algebra::Filter(inner, _)
            | Algebra::Extend(inner, ..)
            | Algebra::Minus(inner, _)
            | Algebra::InShapes(inner)
            | Algebra::Select(inner, ..)
            | Algebra::Group(inner, ..) => self.cost(inner, known),
        }
    }
}

fn flatten(mut waiting: Vec<&Algebra>) -> Vec<&Algebra> {
    let mut parts = Vec::new();
    waiting.reverse();
    while let Some(part) = waiting.pop() {
        if let Algebra::Join(inner) = part {
            waiting.extend(inner.iter().rev())
        } else {
            parts.push(part)
        }
    }
    parts
}

/// Removes the part at `seed`, and all that shared variables connect to it.
fn take_island<'a>(parts: &mut Vec<(&'a Algebra, Vars)>, seed: usize) -> Vec<&'a Algebra> {
    let (first, mut vars) = parts.remove(seed);
    let mut island = vec![first];
    while let Some(at) = parts.iter().position(|(_, used)| !used.is_disjoint(&vars)) {
        let (part, used) = parts.remove(at);
        island.push(part);
        vars.extend(used);
    }
    island
}

/// The subject, if the part leads back to a new one from a variable of the row.
fn is_arm(part: &Algebra, scope: &Scope) -> Option<usize> {
    match part {
        Algebra::Triple([At::Var(subject), At::Const(_), At::Var(object)])
            if !scope.known.contains(subject) && scope.known.contains(object) =>
        {
            Some(*subject)
        }
        _ => None,
    }
}
