#![doc = include_str!("../README.md")]

mod acceptance;
pub mod binding;
mod check;
mod doubts;
mod findings;
pub mod historic;
mod journal;
mod judge;
mod ledger;
mod lines;
pub mod listener;
mod orders;
pub mod products;
mod reads;
mod records;
mod results;
mod retract;
mod revalidate;
pub mod status;
mod sync;
mod tables;
mod vanished;
mod window;

use plimsoll_runtime::Registry;

pub use check::generated_shapes;
pub use orders::{Order, Selection};
pub use records::CONTAINER;
pub use results::{RESULTS, is_retraction};
pub use retract::retractions;

/// Registers the handlers `check` and `listener`, the section `data_products`, and the folder `listeners`.
pub fn register(registry: &mut Registry) {
    registry
        .register("check", check::Check::new)
        .register("listener", listener::Listener::new)
        .register_folder("listeners", "listener")
        .register_section::<products::DataProducts>(products::SECTION);
}
