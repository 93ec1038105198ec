//! Paged JSON APIs, and the client that webhooks share with them.

mod client;
mod endpoint;
pub(crate) mod links;
mod listing;
mod page;
mod pager;
mod paging;
mod source;
mod walk;

pub(crate) use client::Client;
pub(crate) use endpoint::{Endpoint, EndpointOptions, is_credential};
pub(crate) use source::{Source, SourceOptions};
