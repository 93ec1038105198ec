#![doc = include_str!("../README.md")]

mod access;
mod account;
mod api;
mod console;
mod invoker;
mod listen;
mod notify;
mod problem;
mod process;
mod routes;

pub use account::Account;
pub use invoker::{InvokeError, register_invoker};
pub use listen::Api;
pub use notify::{notify, notify_once};
pub use process::{DEFAULT_ADDRESS, Listen, serve};

/// Registers the section `notifications`.
pub fn register(registry: &mut plimsoll_runtime::Registry) {
    registry.register_section::<notify::Settings>(notify::SECTION);
}
