#![doc = include_str!("../README.md")]

mod activities;
mod settings;

use std::sync::Arc;

use plimsoll_runtime::Registry;

const SECTION: &str = "temporal";

/// Registers the section `temporal`, and has the servers of a project that has it work through Temporal.
pub fn register(registry: &mut Registry) {
    registry
        .register_section::<settings::Settings>(SECTION)
        .register_dispatcher(|project| {
            Some(Arc::new(activities::Activities::new(
                project.section::<settings::Settings>(SECTION)?.clone(),
                project.account(),
            )))
        });
}
