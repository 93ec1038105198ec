#![doc = include_str!("../README.md")]

// What Cognite Data Fusion has: views, instances and rule sets.
mod catalog;
mod identifier;
mod instances;
mod rules;
mod selection;
mod view;

// The nodes that check a view, and their handlers.
mod nodes;
mod read_set;
mod records;
mod source;

// The two ways in: the project file's `cdf` section, which turns a team's `cognite-data-quality`
// set-up (its *estate*) into nodes, and the JSON requests that `invoke` takes.
mod estate;
mod invoke;

use std::thread::ScopedJoinHandle;

use plimsoll_handler::Registry;

pub use estate::refresh;
pub use invoke::{InvokeError, invoke};

/// Lets a project file have the section `cdf`.
///
/// If that section declares listeners, the project also needs the kind `listener`, which
/// `plimsoll-quality` registers.
pub fn register(registry: &mut Registry) {
    registry
        .register_expansion(estate::SECTION, estate::expand)
        .register_section_schema::<estate::Options>(estate::SECTION);
}

/// Waits for a thread and returns its result. If the thread panicked, so does the caller.
fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    match thread.join() {
        Ok(value) => value,
        Err(panic) => std::panic::resume_unwind(panic),
    }
}
