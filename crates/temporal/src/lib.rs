#![doc = include_str!("../README.md")]

mod activities;
mod settings;

use std::sync::Arc;

use plimsoll_handler::Registry;
use plimsoll_runtime::dispatch;

use crate::activities::TemporalDispatcher;
use crate::settings::Settings;

const SECTION: &str = "temporal";

/// Registers the project file's section `temporal`. The servers of a project that has this section
/// send their work through Temporal.
pub fn register(registry: &mut Registry) {
    registry.register_section::<Settings>(SECTION);
    registry.register_section_schema::<Settings>(SECTION);
    dispatch::register(registry, |project| {
        let settings = project.section::<Settings>(SECTION)?;
        let dispatcher = TemporalDispatcher::new(settings.clone(), project.account());
        Some(Arc::new(dispatcher))
    });
}
