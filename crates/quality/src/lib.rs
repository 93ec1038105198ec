#![doc = include_str!("../README.md")]

mod check;
mod doubts;
mod findings;
mod reads;
mod scan;
mod sync;
mod tables;
mod window;

use plimsoll_runtime::Registry;

/// Registers the handler `check`.
pub fn register(registry: &mut Registry) {
    registry.register("check", check::Check::new);
}
