#![doc = include_str!("../README.md")]

mod access;
mod account;
mod api;
mod console;
mod error;
mod invoker;
mod listen;
mod notify;
mod process;
mod routes;

use plimsoll_handler::Registry;

pub use account::Account;
pub use invoker::{InvokeError, register_invoker};
pub use listen::Api;
pub use notify::{notify, notify_once};
pub use process::{DEFAULT_ADDRESS, Listen, serve};

/// Lets a project file have the section `notifications`.
pub fn register(registry: &mut Registry) {
    registry.register_section::<notify::Settings>(notify::SECTION);
    registry.register_section_schema::<notify::Settings>(notify::SECTION);
}
