//! The keys of the project file: what each may hold, and how it is read.
//!
//! The types here that derive `JsonSchema` make up the file's [JSON Schema](project_schema). Their
//! doc comments are what an editor shows to the file's author.

mod folders;
mod header;
mod inputs;
mod json_schema;
mod limits;
mod node;
mod node_options;
mod trigger;

pub(super) use folders::read_folders;
pub(super) use header::{Header, read_sections};
pub use json_schema::project_schema;
pub(crate) use limits::{Limits, Workers};
pub(super) use node::DeclaredNode;
