//! Paged JSON APIs, and the client that webhooks share with them.

mod client;
pub(crate) mod links;
mod paging;
mod source;

pub(crate) use client::{Client, Endpoint, root_cause};
pub(crate) use source::{Source, SourceOptions};
