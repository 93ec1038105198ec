#![doc = include_str!("../README.md")]

mod handler;
mod job;
mod launcher;
mod os;
mod planner;
mod project;
mod registry;
mod runner;
pub mod service;
mod supervisor;
mod trace;
mod yaml;

pub use async_trait::async_trait;
pub use handler::{Description, Handler, Look, Product, Table};
pub use job::{InputReader, JobContext, Output, Stream};
pub use launcher::{InProcess, Launcher, Observer, Silent};
pub use os::{Stamp, describe_exit};
pub use planner::{Plan, RunError};
pub use project::{LiveProject, Project, ProjectError, Topic, resolve};
pub use registry::{Registry, Setup};
pub use runner::{RunReport, Runner};
pub use trace::{Fate, Passage};
pub use yaml::{OneOrMany, suggestion};
