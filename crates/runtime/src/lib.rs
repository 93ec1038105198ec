#![doc = include_str!("../README.md")]

mod context;
mod handler;
mod input;
mod launcher;
mod output;
mod project;
mod registry;
mod runner;
mod scanning;
mod wiring;
mod yaml;

pub use async_trait::async_trait;
pub use context::JobContext;
pub use handler::{Description, Handler, Product, Table};
pub use input::InputReader;
pub use launcher::{InProcess, Launcher, Observer, Silent};
pub use output::Output;
pub use project::{Project, ProjectError};
pub use registry::{Registry, Setup};
pub use runner::{RunError, RunReport, Runner};
pub use wiring::resolve;
pub use yaml::{OneOrMany, suggestion};
