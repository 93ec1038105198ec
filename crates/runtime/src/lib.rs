#![doc = include_str!("../README.md")]

mod departures;
pub mod dispatch;
mod job;
mod launcher;
mod os;
mod planner;
mod project;
mod push;
mod resources;
mod runner;
pub mod service;
mod supervisor;
pub mod testing;
mod trace;

pub use departures::Departure;
pub use launcher::{InProcess, Launcher, Observer, Silent};
pub use planner::{Plan, RunError};
#[doc(no_inline)]
pub use plimsoll_handler::{
    Description, Handler, JobContext, OneOrMany, Product, ProjectError, Registry, Review, Setup,
    Table, async_trait, suggestion,
};
pub use project::{Home, LiveProject, Project, is_node_name, read_yaml};
pub use push::{PushError, Receipt};
pub use resources::Releases;
pub use runner::{RunReport, Runner};
pub use trace::{Fate, Passage};

// TEMPORARY: import these from `plimsoll_handler` or `plimsoll_contract`.
#[doc(hidden)]
pub use {
    plimsoll_contract::{CredentialName, mask_secret},
    plimsoll_handler::{
        Document, Expansion, InputReader, Look, Namespace, Origin, Output, Publisher, RecordIds,
        Remark, Resource, Stamp, Stream, Topic, Withheld, datatype, decode, describe_exit,
        exceeds_limit, fits, is_code, resolve,
    },
};
