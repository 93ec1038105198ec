#![doc = include_str!("../README.md")]

mod command;
mod destination;
mod digests;
mod formats;
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
mod postgres;
mod push;
mod source;
mod spelling;
mod tables;

use std::sync::Arc;

use plimsoll_runtime::{Handler, ProjectError, Registry, Setup};
pub use postgres::{DatabaseTable, survey_database};
pub use tables::{FileTable, TableRequest, is_table};

/// Registers the handlers `source`, `destination` and `command`.
pub fn register(registry: &mut Registry) {
    registry
        .register_any("source", source)
        .register_release(postgres::SLOT_KIND, postgres::release_slot)
        .register("destination", destination::Destination::new)
        .register("command", command::Command::new);
}

fn source(setup: &Setup<'_>) -> Result<Arc<dyn Handler>, ProjectError> {
    let options: tables::Options = setup.options()?;
    Ok(match (options.postgres.clone(), options.http.clone()) {
        _ if options.push => Arc::new(push::PushSource::new(setup, options)?),
        (Some(own), _) => Arc::new(postgres::Source::new(setup, own, options)?),
        (_, Some(own)) => Arc::new(http::Source::new(setup, own, options)?),
        _ => Arc::new(source::FileSource::new(setup, options)?),
    })
}
