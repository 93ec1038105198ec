#![doc = include_str!("../README.md")]

// The crate is built in layers. Each imports only from those before it, which a test enforces.
//
// 1. `spec`: what a check is. Its options, shapes and expectations, as plain data.
// 2. `row_graph`: stored rows, shown to the SHACL engine as a graph.
// 3. `validation`: the verdicts of rows, and which rows a change affects.
// 4. `acceptance`: which accepted violations stay accepted when a row is validated again.
// 5. `output`: writing verdicts, their tally and their records.
// 6. `jobs`: the sync, historic scans and orders.
// 7. `handler`: the `check` handler, which the runtime calls.
// 8. `listener`, `historic`, `products` and `status`: what is built on checks.

mod acceptance;
mod handler;
pub mod historic;
mod jobs;
#[cfg(test)]
mod layers;
pub mod listener;
mod output;
pub mod products;
mod row_graph;
mod spec;
pub mod status;
mod validation;

use plimsoll_runtime::Registry;

pub use handler::generated_shapes;
pub use jobs::orders::{Order, Selection};
pub use output::{VALIDATION_CONTAINER, retractions};
pub use spec::{RESULTS, binding};
pub use validation::is_retraction;

/// Registers the handlers `check` and `listener`, the section `data_products`, and the folder
/// `listeners`.
pub fn register(registry: &mut Registry) {
    registry
        .register("check", spec::Check::new)
        .register_options_schema::<spec::Options>("check")
        .register("listener", listener::Listener::new)
        .register_options_schema::<listener::Options>("listener")
        .register_folder("listeners", "listener")
        .register_section::<spec::DataProducts>(spec::SECTION)
        .register_section_schema::<spec::DataProducts>(spec::SECTION);
}
