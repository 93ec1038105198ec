#![doc = include_str!("../README.md")]

mod context;
mod handler;
mod launcher;
mod project;
mod registry;
mod runner;
mod wiring;
mod yaml;

pub use async_trait::async_trait;
pub use context::{InputReader, JobContext, Output};
pub use handler::{Description, Handler, Product, Table};
pub use launcher::{InProcess, Launcher, Observer, Silent};
pub use project::{Project, ProjectError};
pub use registry::{Registry, Setup};
pub use runner::{RunError, RunReport, Runner};
pub use wiring::resolve;
pub use yaml::{OneOrMany, suggestion};
