#![doc = include_str!("../README.md")]

pub mod dispatch;
mod error;
mod job;
mod plan;
mod project;
mod runner;
pub mod service;
pub mod testing;

pub use error::RunError;
pub use job::{InProcessLauncher, Launcher, RunObserver, SilentObserver};
pub use plan::{DepartedNode, Plan, RowStatus, TraceStep};
#[doc(no_inline)]
pub use plimsoll_handler::{
    Description, Handler, JobContext, OneOrMany, Product, ProjectError, Registry, Review, Setup,
    Table, async_trait, suggestion,
};
pub use project::{
    LiveProject, Project, PushError, PushReceipt, ReleaseReport, ReloadError, StoreLocation,
    StoreLocationError, is_node_name, project_schema, read_yaml,
};
pub use runner::{RunReport, Runner};
