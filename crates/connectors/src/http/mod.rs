//! The source of a paged JSON API, and the HTTP client that webhooks share with it.
//!
//! A *record* is one JSON object that the API returns. A *listing* is all the records that one
//! request matches, over however many pages. A *pass* reads each page once. No record is loaded
//! until the listing is known to be whole, because a snapshot deletes the rows that it lacks.
//!
//! | Module | Its job |
//! |---|---|
//! | `source`, `options`, `paging` | The handler, its options, and the URLs that they make |
//! | `pager` | Makes passes until the listing is whole |
//! | `forward_pass` | Finds the pages, from first to last |
//! | `probes` | Extra requests that test the `paging` options |
//! | `page_reader`, `page`, `links` | Fetch and interpret one page |
//! | `listing` | Gathers the records of all passes |
//! | `client`, `endpoint` | Send requests, with credentials and retries |

mod client;
mod endpoint;
mod forward_pass;
pub(crate) mod links;
mod listing;
mod options;
mod page;
mod page_reader;
mod pager;
mod paging;
mod probes;
mod source;

pub(crate) use client::Client;
pub(crate) use endpoint::{Endpoint, EndpointOptions, is_credential};
pub(crate) use options::SourceOptions;
pub(crate) use source::Source;
