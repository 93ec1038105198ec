//! Paged JSON APIs, and the client that webhooks share with them.

mod client;
pub(crate) mod links;
mod listing;
mod page;
mod pager;
mod paging;
mod source;
mod walk;

pub(crate) use client::{Client, Endpoint, is_credential};
pub(crate) use source::{Source, SourceOptions};
