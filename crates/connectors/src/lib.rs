#![doc = include_str!("../README.md")]

mod command;
mod destination;
mod digests;
mod source;
mod tables;

use plimsoll_runtime::Registry;
pub use tables::spreadsheet_text;

/// Registers the handlers `source`, `destination` and `command`.
pub fn register(registry: &mut Registry) {
    registry
        .register("source", source::CsvSource::new)
        .register("destination", destination::CsvDestination::new)
        .register("command", command::Command::new);
}
