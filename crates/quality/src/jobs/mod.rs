//! The three kinds of job that a check runs.
//!
//! - A historic [`scan`] validates every row, once for each version of the rules.
//! - The [`sync`] goes on from there, and validates only what each change affects.
//! - [`orders`] are what an operator asks for, such as accepting violations.
//!
//! All of them first [`lint`] the shapes against the inputs' columns.

pub(crate) mod lint;
pub(crate) mod orders;
mod revalidate;
pub(crate) mod scan;
pub(crate) mod sync;
mod vanished;

use std::panic;
use std::thread::ScopedJoinHandle;

pub(crate) use self::vanished::refuse_vanished_columns;

/// Waits for a thread, and passes on its panic if it had one.
fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|payload| panic::resume_unwind(payload))
}
