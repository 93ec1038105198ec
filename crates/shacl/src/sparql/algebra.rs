//! A query's algebra, with variables as numbers, and what can be known about them before it runs.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use spargebra::algebra::AggregateFunction;

use super::Callee;
use crate::compiled_path::CompiledPath;
use crate::model::Const;

pub(super) type Vars = BTreeSet<usize>;

/// What stands at one position of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum At {
    Const(Const),
    Var(usize),
}

impl At {
    pub(super) fn var(self) -> Option<usize> {
        if let At::Var(var) = self {
            Some(var)
        } else {
            None
        }
    }
}

#[derive(Debug)]
pub(super) enum Algebra {
    Triple([At; 3]),
    /// The routes are from the first end, and from the second.
    Path([At; 2], Arc<[CompiledPath; 2]>),
    Join(Vec<Algebra>),
    Union(Vec<Algebra>),
    /// The right side may be a filter, which then sees the left's variables.
    Optional(Box<Algebra>, Box<Algebra>, Vec<Expr>),
    Filter(Box<Algebra>, Vec<Expr>),
    Extend(Box<Algebra>, usize, Expr),
    Minus(Box<Algebra>, Box<Algebra>),
    Values(Vec<usize>, Vec<Vec<Option<Const>>>),
    InShapes(Box<Algebra>),
    Select(Box<Algebra>, Vec<usize>, Modifiers),
    Group(Box<Algebra>, Vec<usize>, Vec<Aggregate>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Modifiers {
    /// Each with whether it is descending.
    pub(super) order: Vec<(Expr, bool)>,
    pub(super) distinct: bool,
    pub(super) offset: usize,
    pub(super) limit: Option<usize>,
}

impl Modifiers {
    pub(super) fn is_sliced(&self) -> bool {
        self.offset > 0 || self.limit.is_some()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Aggregate {
    pub(super) var: usize,
    pub(super) function: AggregateFunction,
    /// `None` for `*`.
    pub(super) argument: Option<Expr>,
    pub(super) distinct: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Expr {
    Term(At),
    /// By its number in the query.
    Exists(usize),
    Apply(Operator, Vec<Expr>),
}

#[derive(Clone, Debug)]
pub(super) enum Operator {
    Or,
    And,
    Not,
    Bound,
    Equal,
    SameTerm,
    In,
    Compare {
        side: Ordering,
        inclusive: bool,
    },
    If,
    Coalesce,
    /// Its first operand, which differs each time. The second is `$this`, so that no plan keeps it for another node.
    Afresh,
    Call(Callee),
}

impl Expr {
    pub(super) fn used(&self, exists: &[Algebra]) -> Vars {
        match self {
            Expr::Term(at) => at.var().into_iter().collect(),
            Expr::Exists(number) => exists[*number].used(exists),
            Expr::Apply(_, arguments) => used_by(arguments, exists),
        }
    }

    /// The numbers of the `EXISTS` that it holds directly.
    pub(super) fn exists(&self) -> Vec<usize> {
        match self {
            Expr::Term(_) => Vec::new(),
            Expr::Exists(number) => vec![*number],
            Expr::Apply(_, arguments) => arguments.iter().flat_map(Expr::exists).collect(),
        }
    }
}

pub(super) fn used_by<'e>(
    expressions: impl IntoIterator<Item = &'e Expr>,
    exists: &[Algebra],
) -> Vars {
    expressions
        .into_iter()
        .flat_map(|expression| expression.used(exists))
        .collect()
}

impl Algebra {
    /// The variables that every solution binds.
    pub(super) fn certain(&self) -> Vars {
        match self {
            Algebra::Triple(_) | Algebra::Path(..) => self.possible(),
            Algebra::Join(parts) => parts.iter().flat_map(Algebra::certain).collect(),
            Algebra::Union(parts) => parts
                .iter()
                .map(Algebra::certain)
                .reduce(|a, b| &a & &b)
                .unwrap_or_default(),
            Algebra::Optional(inner, ..)
            | Algebra::Filter(inner, _)
            | Algebra::Extend(inner, ..)
            | Algebra::Minus(inner, _)
            | Algebra::InShapes(inner) => inner.certain(),
            Algebra::Values(vars, rows) => (0..vars.len())
                .filter(|&at| rows.iter().all(|row| row[at].is_some()))
                .map(|at| vars[at])
                .collect(),
            Algebra::Select(inner, vars, _) | Algebra::Group(inner, vars, _) => inner
                .certain()
                .into_iter()
                .filter(|var| vars.contains(var))
                .collect(),
        }
    }

    /// The variables that some solution may bind.
    pub(super) fn possible(&self) -> Vars {
        match self {
            Algebra::Triple(terms) => terms.iter().filter_map(|at| at.var()).collect(),
            Algebra::Path(ends, _) => ends.iter().filter_map(|at| at.var()).collect(),
            Algebra::Join(parts) | Algebra::Union(parts) => {
                parts.iter().flat_map(Algebra::possible).collect()
            }
            Algebra::Optional(left, right, _) => &left.possible() | &right.possible(),
            Algebra::Filter(inner, _) | Algebra::Minus(inner, _) | Algebra::InShapes(inner) => {
                inner.possible()
            }
            Algebra::Extend(inner, var, _) => inner.possible().into_iter().chain([*var]).collect(),
            Algebra::Values(vars, _) | Algebra::Select(_, vars, _) => {
                vars.iter().copied().collect()
            }
            Algebra::Group(_, keys, aggregates) => keys
                .iter()
                .copied()
                .chain(aggregates.iter().map(|aggregate| aggregate.var))
                .collect(),
        }
    }

    /// The variables that it reads or sets. One that it only passes on, or only groups by, is not among them.
    pub(super) fn used(&self, exists: &[Algebra]) -> Vars {
        match self {
            Algebra::Triple(_) | Algebra::Path(..) | Algebra::Values(..) => self.possible(),
            Algebra::Join(parts) | Algebra::Union(parts) => {
                parts.iter().flat_map(|part| part.used(exists)).collect()
            }
            Algebra::Optional(left, right, filters) => {
                &(&left.used(exists) | &right.used(exists)) | &used_by(filters, exists)
            }
            Algebra::Filter(inner, filters) => &inner.used(exists) | &used_by(filters, exists),
            Algebra::Extend(inner, var, value) => inner
                .used(exists)
                .into_iter()
                .chain(value.used(exists))
                .chain([*var])
                .collect(),
            Algebra::Minus(left, right) => &left.used(exists) | &right.used(exists),
            Algebra::InShapes(inner) => inner.used(exists),
            Algebra::Select(inner, _, modifiers) => {
                &inner.used(exists) | &used_by(modifiers.order.iter().map(|(key, _)| key), exists)
            }
            Algebra::Group(inner, _, aggregates) => {
                let arguments = used_by(
                    aggregates
                        .iter()
                        .filter_map(|aggregate| aggregate.argument.as_ref()),
                    exists,
                );
                inner
                    .used(exists)
                    .into_iter()
                    .chain(arguments)
                    .chain(aggregates.iter().map(|aggregate| aggregate.var))
                    .collect()
            }
        }
    }
}
