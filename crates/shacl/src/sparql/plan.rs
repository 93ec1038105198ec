//! The operators that a query is compiled into.
//!
//! A *row* holds the current value of each variable, and a variable is its index in the row. Every
//! operator takes a row, and passes it on once for each match, with more variables bound. That is
//! the same as a SPARQL join with the row, except that SPARQL's scoping forbids some operators to
//! see some variables. `Op::Hide` unbinds those first.

use std::sync::Arc;

use super::algebra::{Aggregate, Expr, Modifiers, Operand};
use crate::compiled_path::CompiledPath;
use crate::model::Const;

/// The operators of one query.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) root: Op,
    /// The operator of each `EXISTS`, by the index that expressions know it by.
    pub(super) exists: Vec<Op>,
}

#[derive(Debug)]
pub(super) enum Op {
    Triple([Operand; 3]),
    /// Triple patterns that each lead back from a bound object to the same new subject. They are
    /// ordered as the query runs, so that the one with the fewest matches goes first.
    Star(Vec<[Operand; 3]>),
    /// A subject and an object, and the path compiled for following it from each of them.
    Path([Operand; 2], Arc<[CompiledPath; 2]>),
    /// Operators that each take the rows of the one before.
    Sequence(Vec<Op>),
    Union(Vec<Op>),
    /// Passes on the operator's rows or, if it has none, the row itself.
    Optional(Box<Op>),
    Filter(Expr),
    /// Sets a variable to the value of an expression.
    Extend(usize, Expr),
    /// Runs the operator without these variables, and keeps the solutions that agree with them.
    Hide(Vec<usize>, Box<Op>),
    /// Runs the operator on the shapes graph rather than on the data.
    InShapes(Box<Op>),
    /// Passes on the row merged with each row of the table that agrees with it.
    Join(Box<Table>),
    /// Passes on the row, unless some row of the table shares a variable with it and agrees with
    /// it.
    Minus {
        table: Box<Table>,
        /// Whether both sides have a variable that acts as a constant, such as `$this`. It counts
        /// as shared, though it need not be among the table's columns.
        shares_input: bool,
    },
}

/// Solutions that are collected before they are used.
#[derive(Debug)]
pub(super) struct Table {
    pub(super) source: Source,
    /// The variable of each column.
    pub(super) columns: Vec<usize>,
    /// The variables that the source takes from the row.
    pub(super) inputs: Vec<usize>,
    /// A table without inputs is the same for every row, so it is cached under this number.
    pub(super) cache_id: Option<usize>,
    pub(super) keys: Vec<JoinKey>,
}

/// Two expressions that a later filter requires to be equal, which allows a lookup by hash.
#[derive(Debug)]
pub(super) struct JoinKey {
    pub(super) on_row: Expr,
    pub(super) on_table: Expr,
}

/// Where a table's rows come from.
#[derive(Debug)]
pub(super) enum Source {
    Values(Vec<Vec<Option<Const>>>),
    Select(Op, Modifiers),
    /// The table's columns are the keys, and then the aggregates.
    Group(Grouping),
}

#[derive(Debug)]
pub(super) struct Grouping {
    pub(super) input: Op,
    /// The variables of `GROUP BY`.
    pub(super) keys: Vec<usize>,
    pub(super) aggregates: Vec<Aggregate>,
    /// All variables of the input, which are what `COUNT(DISTINCT *)` compares.
    pub(super) input_vars: Vec<usize>,
}
