//! The jobs of a check.

pub(crate) mod lint;
pub(crate) mod orders;
mod revalidate;
pub(crate) mod scan;
pub(crate) mod sync;
mod vanished;

pub(crate) use self::vanished::refuse_vanished_columns;
