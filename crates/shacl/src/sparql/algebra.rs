//! A query's algebra, with variables as slot numbers, and what can be known about those variables
//! before the query runs. A variable's *slot* is its index in a row of values.
//!
//! The patterns of `EXISTS` are not in the tree. They are in a list beside it, which is the
//! `exists` argument of the functions here, and an expression refers to one by its index.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use spargebra::algebra::AggregateFunction;

use super::Callee;
use crate::compiled_path::CompiledPath;
use crate::model::Const;

/// A set of variables, by slot.
pub(super) type Vars = BTreeSet<usize>;

/// A graph pattern.
#[derive(Debug)]
pub(super) enum Algebra {
    Triple([Operand; 3]),
    /// A subject and an object, and the path compiled for following it from each of them.
    Path([Operand; 2], Arc<[CompiledPath; 2]>),
    Join(Vec<Algebra>),
    Union(Vec<Algebra>),
    /// The required side, the optional side, and conditions that see the variables of both.
    Optional(Box<Algebra>, Box<Algebra>, Vec<Expr>),
    /// A pattern, and conditions that must all hold.
    Filter(Box<Algebra>, Vec<Expr>),
    /// `BIND`: a pattern, the variable to set, and its value.
    Extend(Box<Algebra>, usize, Expr),
    Minus(Box<Algebra>, Box<Algebra>),
    /// `VALUES`: the variables, and rows of their values, in which `None` is `UNDEF`.
    Values(Vec<usize>, Vec<Vec<Option<Const>>>),
    /// `GRAPH $shapesGraph`.
    InShapes(Box<Algebra>),
    /// A pattern, the variables that are returned, and the solution modifiers.
    Select(Box<Algebra>, Vec<usize>, Modifiers),
    /// A pattern, the variables of `GROUP BY`, and the aggregates.
    Group(Box<Algebra>, Vec<usize>, Vec<Aggregate>),
}

/// What stands at one position of a pattern, or at a leaf of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Const(Const),
    Var(usize),
}

impl Operand {
    pub(super) fn var(self) -> Option<usize> {
        match self {
            Operand::Var(var) => Some(var),
            Operand::Const(_) => None,
        }
    }

    /// Returns whether this is one of the variables.
    pub(super) fn is_in(self, vars: &Vars) -> bool {
        self.var().is_some_and(|var| vars.contains(&var))
    }
}

/// `ORDER BY`, `DISTINCT`, `OFFSET` and `LIMIT`.
#[derive(Clone, Debug, Default)]
pub(super) struct Modifiers {
    pub(super) order: Vec<SortKey>,
    pub(super) distinct: bool,
    pub(super) offset: usize,
    pub(super) limit: Option<usize>,
}

impl Modifiers {
    /// Returns whether `OFFSET` or `LIMIT` can drop solutions.
    pub(super) fn is_sliced(&self) -> bool {
        self.offset > 0 || self.limit.is_some()
    }

    pub(super) fn sort_expressions(&self) -> impl Iterator<Item = &Expr> {
        self.order.iter().map(|key| &key.value)
    }
}

#[derive(Clone, Debug)]
pub(super) struct SortKey {
    pub(super) value: Expr,
    pub(super) is_descending: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Aggregate {
    /// The variable that receives the result.
    pub(super) var: usize,
    pub(super) function: AggregateFunction,
    /// The argument is `None` in `COUNT(*)`.
    pub(super) argument: Option<Expr>,
    pub(super) distinct: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Expr {
    Term(Operand),
    /// An `EXISTS`, by its index in the query's list of them.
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
    /// `<`, `<=`, `>` or `>=`: true if the operands have this order or, if inclusive, are equal.
    Compare {
        order: Ordering,
        inclusive: bool,
    },
    If,
    Coalesce,
    /// Gives its first operand, which differs on every call, as `UUID()` does. The second operand
    /// is `$this`, so that no plan caches the value for another focus node.
    Volatile,
    Call(Callee),
}

impl Expr {
    /// Returns the variables that the expression reads.
    pub(super) fn used_vars(&self, exists: &[Algebra]) -> Vars {
        match self {
            Expr::Term(operand) => operand.var().into_iter().collect(),
            Expr::Exists(index) => exists[*index].used_vars(exists),
            Expr::Apply(_, arguments) => vars_used_by(arguments, exists),
        }
    }

    /// Returns the index of each `EXISTS` in the expression, but not of those nested in them.
    pub(super) fn exists_indexes(&self) -> Vec<usize> {
        match self {
            Expr::Term(_) => Vec::new(),
            Expr::Exists(index) => vec![*index],
            Expr::Apply(_, arguments) => arguments.iter().flat_map(Expr::exists_indexes).collect(),
        }
    }
}

/// Returns the variables that any of the expressions reads.
pub(super) fn vars_used_by<'e>(
    expressions: impl IntoIterator<Item = &'e Expr>,
    exists: &[Algebra],
) -> Vars {
    expressions
        .into_iter()
        .flat_map(|expression| expression.used_vars(exists))
        .collect()
}

/// Returns the arguments of those aggregates that have one.
pub(super) fn aggregate_arguments(aggregates: &[Aggregate]) -> impl Iterator<Item = &Expr> {
    aggregates
        .iter()
        .filter_map(|aggregate| aggregate.argument.as_ref())
}

/// Returns the variables that a grouping gives: its keys, and then its aggregates.
pub(super) fn group_columns(keys: &[usize], aggregates: &[Aggregate]) -> Vec<usize> {
    let mut columns = keys.to_vec();
    columns.extend(aggregates.iter().map(|aggregate| aggregate.var));
    columns
}

impl Algebra {
    /// Returns the variables that every solution binds.
    pub(super) fn certain_vars(&self) -> Vars {
        match self {
            Algebra::Triple(_) | Algebra::Path(..) => self.possible_vars(),
            Algebra::Join(parts) => parts.iter().flat_map(Algebra::certain_vars).collect(),
            Algebra::Union(branches) => branches
                .iter()
                .map(Algebra::certain_vars)
                .reduce(|common, branch| &common & &branch)
                .unwrap_or_default(),
            Algebra::Optional(inner, ..)
            | Algebra::Filter(inner, _)
            | Algebra::Extend(inner, ..)
            | Algebra::Minus(inner, _)
            | Algebra::InShapes(inner) => inner.certain_vars(),
            Algebra::Values(vars, rows) => (0..vars.len())
                .filter(|&column| rows.iter().all(|row| row[column].is_some()))
                .map(|column| vars[column])
                .collect(),
            Algebra::Select(inner, kept, _) | Algebra::Group(inner, kept, _) => {
                let mut vars = inner.certain_vars();
                vars.retain(|var| kept.contains(var));
                vars
            }
        }
    }

    /// Returns the variables that some solution may bind.
    pub(super) fn possible_vars(&self) -> Vars {
        match self {
            Algebra::Triple(terms) => terms.iter().filter_map(|term| term.var()).collect(),
            Algebra::Path(ends, _) => ends.iter().filter_map(|end| end.var()).collect(),
            Algebra::Join(parts) | Algebra::Union(parts) => {
                parts.iter().flat_map(Algebra::possible_vars).collect()
            }
            Algebra::Optional(left, right, _) => &left.possible_vars() | &right.possible_vars(),
            Algebra::Filter(inner, _) | Algebra::Minus(inner, _) | Algebra::InShapes(inner) => {
                inner.possible_vars()
            }
            Algebra::Extend(inner, var, _) => {
                let mut vars = inner.possible_vars();
                vars.insert(*var);
                vars
            }
            Algebra::Values(vars, _) | Algebra::Select(_, vars, _) => {
                vars.iter().copied().collect()
            }
            Algebra::Group(_, keys, aggregates) => {
                group_columns(keys, aggregates).into_iter().collect()
            }
        }
    }

    /// Returns the variables that the pattern reads or sets. One that it only returns, or only
    /// groups by, is not among them.
    pub(super) fn used_vars(&self, exists: &[Algebra]) -> Vars {
        match self {
            Algebra::Triple(_) | Algebra::Path(..) | Algebra::Values(..) => self.possible_vars(),
            Algebra::Join(parts) | Algebra::Union(parts) => parts
                .iter()
                .flat_map(|part| part.used_vars(exists))
                .collect(),
            Algebra::Optional(left, right, filters) => {
                let mut vars = left.used_vars(exists);
                vars.extend(right.used_vars(exists));
                vars.extend(vars_used_by(filters, exists));
                vars
            }
            Algebra::Filter(inner, filters) => {
                &inner.used_vars(exists) | &vars_used_by(filters, exists)
            }
            Algebra::Extend(inner, var, value) => {
                let mut vars = inner.used_vars(exists);
                vars.extend(value.used_vars(exists));
                vars.insert(*var);
                vars
            }
            Algebra::Minus(left, right) => &left.used_vars(exists) | &right.used_vars(exists),
            Algebra::InShapes(inner) => inner.used_vars(exists),
            Algebra::Select(inner, _, modifiers) => {
                &inner.used_vars(exists) | &vars_used_by(modifiers.sort_expressions(), exists)
            }
            Algebra::Group(inner, _, aggregates) => {
                let mut vars = inner.used_vars(exists);
                vars.extend(vars_used_by(aggregate_arguments(aggregates), exists));
                vars.extend(aggregates.iter().map(|aggregate| aggregate.var));
                vars
            }
        }
    }
}
