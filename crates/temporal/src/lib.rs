#![doc = include_str!("../README.md")]

mod activities;
mod settings;

use std::sync::Arc;

use plimsoll_runtime::{Registry, dispatch};

const SECTION: &str = "temporal";

/// Registers the section `temporal`, and has the servers of a project that has it work through Temporal.
pub fn register(registry: &mut Registry) {
    registry.register_section::<settings::Settings>(SECTION);
    dispatch::register(registry, |project| {
        let settings = project.section::<settings::Settings>(SECTION)?;
        let activities = activities::Activities::new(settings.clone(), project.account());
        Some(Arc::new(activities))
    });
}
