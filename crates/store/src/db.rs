//! What the engine asks of a database.
//!
//! Its statements are in SQLite's spelling of the SQL that both have. Only entities, where speed is all, have their own.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plimsoll_contract::{Change, Entity, Lease, Row, Version, Window};

use crate::{Location, Position, StoreError};

/// A [`StoreError`] that may not name its store yet.
pub(crate) enum Fault {
    Named(StoreError),
    Other(String),
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Named(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(format!("a record is damaged: {error}"))
    }
}

impl Fault {
    pub(crate) fn in_store(self, label: &str) -> StoreError {
        match self {
            Self::Named(error) => error,
            Self::Other(cause) => {
                StoreError::Database(crate::DatabaseError::from(cause).in_store(label))
            }
        }
    }
}

/// What a transaction keeps others from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access<'a> {
    /// Nothing. It sees one moment.
    Read,
    /// Only the rows that it locks, such as its job's.
    Rows,
    /// Any other change to the account's state. So those are committed in the order of their revisions.
    Account(&'a str),
    /// Every other change.
    Everything,
}

pub(crate) type Work<'a> = &'a mut dyn FnMut(&dyn Db) -> Result<()>;

pub(crate) trait Backend: Send + Sync {
    /// Only a `durable` change must wait for the disk, which makes all before it durable too.
    fn transact(&self, access: Access<'_>, durable: bool, work: Work<'_>) -> Result<()>;

    /// Whether writers wait for each other, so that a bulk writer should leave gaps.
    fn has_one_writer(&self) -> bool;

    /// Shows that this process has a lease, from before anyone can see its claim. Returns what the job's row keeps of that.
    fn hold(&self, db: &dyn Db, lease: Lease) -> Result<Option<i64>>;

    fn release(&self, _lease: Lease) {}

    /// Gives the space of deleted rows back to the file system, where the database does not see to that itself.
    fn reclaim_space(&self) -> Result<()> {
        Ok(())
    }

    /// Whether a lease's process has ended, where the SQL function `is_gone` cannot tell. When in doubt it has not.
    fn is_gone(&self, _lease: Lease) -> bool {
        false
    }
}

/// One transaction. A statement's error may come with a later one, or with the commit.
pub(crate) trait Db: Entities {
    fn execute(&self, sql: &str, values: Vec<Value<'_>>) -> Result<()>;

    /// Gives each row to `take`, without holding them all.
    fn each(&self, sql: &str, take: &mut dyn FnMut(Vec<Cell>) -> Result<()>) -> Result<()>;

    fn query(&self, sql: &str, values: Vec<Value<'_>>) -> Result<Vec<Vec<Cell>>>;

    /// `table` has its columns in brackets. No two of the rows may conflict.
    fn insert<'v>(
        &self,
        table: &str,
        on_conflict: &str,
        rows: &mut dyn Iterator<Item = Vec<Value<'v>>>,
    ) -> Result<()>;

    /// Ends a query of jobs that must keep them from changing.
    fn locking(&self) -> &'static str;

    /// Has all transactions that call it commit in the order of their calls.
    fn take_turn(&self) -> Result<()>;

    /// Has a table's new ids be above those that it has, and those that it has had.
    fn skip_ids(&self, table: &str) -> Result<()>;

    /// What is wrong with the database itself.
    fn damage(&self) -> Result<Vec<String>>;
}

/// A dataset's node, and one of its versions.
pub(crate) type At = (i64, Version);

/// The rows of datasets. A key's state at a version is its row of the highest version up to that.
pub(crate) trait Entities {
    fn scan(&self, at: At, after: Option<String>, limit: u32) -> Result<Vec<Entity>>;

    fn scan_partition(
        &self,
        at: At,
        part: i64,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>>;

    fn skip(&self, at: At, after: Option<String>, count: u32) -> Result<Option<String>>;

    fn get(&self, at: At, keys: &[String]) -> Result<Vec<Option<Row>>>;

    fn locate(&self, at: At, keys: &[String]) -> Result<Vec<Option<Location>>>;

    fn changes(&self, at: At, after: Position, limit: u32) -> Result<Vec<(Position, Change)>>;

    /// Returns by how much that changes the version's count of changes, and of entities.
    fn write(
        &self,
        pending: At,
        changes: &[Change],
        parts: &BTreeMap<Window, i64>,
    ) -> Result<(i64, i64)>;

    /// Returns how many keys that adds to the version.
    fn assign(&self, pending: At, keys: &[(&str, Option<i64>)]) -> Result<i64>;

    /// By how much a version changes the size of each partition that it touches.
    fn growth(&self, pending: At) -> Result<BTreeMap<i64, i64>>;

    fn discard(&self, pending: At) -> Result<()>;

    /// Drops what a version replaces, and its tombstones. If asked, it returns the id and row of each.
    fn prune(&self, at: At, returns: bool) -> Result<Vec<(i64, Row)>>;

    /// For each hash, up to `limit` of the entities that an index has under it.
    fn posted(&self, at: At, index: i64, hashes: &[i64], limit: usize) -> Result<Vec<Vec<Entity>>>;
}

pub(crate) fn decode(bytes: Option<Vec<u8>>) -> Result<Option<Row>> {
    bytes
        .map(|bytes| Row::from_bytes(bytes).ok_or_else(|| Fault::Other("a row is damaged".into())))
        .transpose()
}

/// A statement's parameter. Even without a value it has a type.
#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Int(Option<i64>),
    Bool(bool),
    Text(Option<Cow<'a, str>>),
    /// Users' text that may have any character, and sorts by its bytes.
    Key(Cow<'a, str>),
    Blob(Option<Cow<'a, [u8]>>),
    /// For `IN (SELECT value FROM json_each(?))`.
    Ints(Vec<i64>),
    Keys(Vec<String>),
}

impl<'a> Value<'a> {
    pub(crate) fn key(text: &'a str) -> Self {
        Self::Key(text.into())
    }

    pub(crate) fn json(value: &impl serde::Serialize) -> Result<Self> {
        Ok(serde_json::to_string(value)?.into())
    }
}

macro_rules! conversions {
    ($($from:ty: |$own:ident| $to:expr;)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from($own: $from) -> Self {
                $to
            }
        }
    )*};
}

conversions! {
    i64: |own| Self::Int(Some(own));
    Option<i64>: |own| Self::Int(own);
    u32: |own| Self::Int(Some(own.into()));
    Version: |own| own.0.into();
    bool: |own| Self::Bool(own);
    &'a str: |own| Self::Text(Some(own.into()));
    &'a String: |own| own.as_str().into();
    String: |own| Some(own).into();
    Option<String>: |own| Self::Text(own.map(Into::into));
    &'a [u8]: |own| Self::Blob(Some(own.into()));
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::db::Value::from($value)),*] };
}
pub(crate) use values;

/// A value in a result.
pub(crate) enum Cell {
    Null,
    Int(i64),
    Bytes(Vec<u8>),
}

pub(crate) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

macro_rules! cells {
    ($($to:ty: $pattern:pat => $value:expr;)*) => {$(
        impl FromCell for $to {
            fn from_cell(cell: Cell) -> Option<Self> {
                if let $pattern = cell { $value } else { None }
            }
        }
    )*};
}

cells! {
    i64: Cell::Int(own) => Some(own);
    Version: Cell::Int(own) => own.try_into().ok().map(Version);
    bool: Cell::Int(own) => Some(own != 0);
    Vec<u8>: Cell::Bytes(own) => Some(own);
    String: Cell::Bytes(own) => String::from_utf8(own).ok();
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Null = cell {
            Some(None)
        } else {
            T::from_cell(cell).map(Some)
        }
    }
}

/// A row's cells, read in turn.
pub(crate) struct Cells(pub(crate) std::vec::IntoIter<Cell>);

impl Cells {
    pub(crate) fn take<T: FromCell>(&mut self) -> Result<T> {
        self.0
            .next()
            .and_then(T::from_cell)
            .ok_or_else(|| Fault::Other("a value is damaged".into()))
    }
}

pub(crate) trait FromRow: Sized {
    fn from_row(cells: Cells) -> Result<Self>;
}

impl FromRow for Cells {
    fn from_row(cells: Cells) -> Result<Self> {
        Ok(cells)
    }
}

impl<T: FromCell> FromRow for T {
    fn from_row(mut cells: Cells) -> Result<Self> {
        cells.take()
    }
}

macro_rules! tuples {
    ($(($($name:ident)*))*) => {$(
        impl<$($name: FromCell),*> FromRow for ($($name,)*) {
            fn from_row(mut cells: Cells) -> Result<Self> {
                Ok(($(cells.take::<$name>()?,)*))
            }
        }
    )*};
}

tuples! { (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) (A B C D E F G) }
