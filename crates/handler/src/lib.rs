#![doc = include_str!("../README.md")]

mod cell;
mod description;
mod document;
mod exit_status;
mod expansion;
mod files;
mod handler;
pub mod host;
mod input;
pub mod job;
mod namespace;
mod one_or_many;
mod output;
mod product;
mod project_error;
mod publisher;
mod registry;
mod resource;
mod review;
mod setup;
mod topic;

pub use async_trait::async_trait;
pub use cell::{FromCell, ToCell};
pub use description::Description;
pub use document::Document;
pub use exit_status::describe_exit;
pub use expansion::Expansion;
pub use files::{Stamp, decode, resolve};
pub use handler::{Handler, Look};
pub use input::{InputReader, InputRow, Withheld};
#[doc(no_inline)]
pub use jiff::civil::Date;
#[doc(inline)]
pub use job::context::JobContext;
pub use job::cursors::WithCursor;
pub use job::deletions::exceeds_limit;
pub use job::streams::Stream;
pub use namespace::Namespace;
pub use one_or_many::OneOrMany;
pub use output::{Columns, Output, OutputRow, TableWriter};
#[doc(no_inline)]
pub use plimsoll_contract::{
    Column, ColumnType, Digest, Entity, JobError, Outcome, Row, Schema, Timestamp, join_key,
    suggestion,
};
#[doc(no_inline)]
pub use plimsoll_cursor::Cursor;
#[doc(no_inline)]
pub use plimsoll_formats::{datatype, fits, is_code};
pub use product::{Origin, Product, Table};
pub use project_error::ProjectError;
pub use publisher::{Publisher, RecordIds};
pub use registry::Registry;
pub use resource::{ReleaseContext, Resource};
pub use review::{Remark, Review};
pub use setup::Setup;
pub use topic::Topic;
