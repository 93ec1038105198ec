#![doc = include_str!("../README.md")]

mod destination;
mod source;
mod streams;

use plimsoll_runtime::Registry;

pub use destination::spreadsheet_text;

/// Registers the handlers `source` and `destination`.
pub fn register(registry: &mut Registry) {
    registry
        .register("source", source::CsvSource::new)
        .register("destination", destination::CsvDestination::new);
}
