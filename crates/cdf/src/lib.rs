#![doc = include_str!("../README.md")]

mod catalog;
mod estate;
mod instances;
mod invoke;
mod needs;
mod nodes;
mod records;
mod source;
mod view;

pub use estate::refresh;
pub use invoke::{InvokeError, invoke};

/// Registers the section `cdf`. Its listeners need the handler `listener`.
pub fn register(registry: &mut plimsoll_runtime::Registry) {
    registry.register_expansion(estate::SECTION, estate::expand);
}
