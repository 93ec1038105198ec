#![doc = include_str!("../README.md")]

mod check;
mod doubts;
mod findings;
pub mod historic;
mod judge;
mod ledger;
mod orders;
pub mod products;
mod reads;
mod records;
mod revalidate;
pub mod status;
mod sync;
mod tables;
mod window;

use plimsoll_runtime::Registry;

pub use orders::{Order, Selection};
pub use records::CONTAINER;

/// Registers the handler `check`, and the section `data_products`.
pub fn register(registry: &mut Registry) {
    registry
        .register("check", check::Check::new)
        .register_section::<products::DataProducts>(products::SECTION);
}
