#![doc = include_str!("../README.md")]

mod departures;
pub mod dispatch;
mod handler;
mod job;
mod launcher;
mod os;
mod planner;
mod project;
mod publishers;
mod push;
mod registry;
mod resources;
mod review;
mod runner;
pub mod service;
mod supervisor;
mod terms;
pub mod testing;
mod trace;
mod yaml;

pub use async_trait::async_trait;
pub use departures::Departure;
pub use handler::{Description, Handler, Look, Origin, Product, Table};
pub use job::{InputReader, JobContext, Output, Stream, Withheld, exceeds_limit};
pub use launcher::{InProcess, Launcher, Observer, Silent};
pub use os::{Stamp, describe_exit};
pub use planner::{Plan, RunError};
pub use plimsoll_contract::{CredentialName, mask_secret, suggestion};
pub use project::{
    Document, Expansion, Home, LiveProject, Project, ProjectError, Topic, decode, is_node_name,
    resolve,
};
pub use publishers::{Publisher, RecordIds};
pub use push::{PushError, Receipt};
pub use registry::{Registry, Setup};
pub use resources::{Releases, Resource};
pub use review::{Remark, Review};
pub use runner::{RunReport, Runner};
pub use terms::{Namespace, datatype, fits, is_code};
pub use trace::{Fate, Passage};
pub use yaml::{OneOrMany, read_yaml};
