//! Every route that needs a token, grouped by subject.
//!
//! The doc comments on the types of queries, bodies and replies are also their descriptions in
//! the OpenAPI document.

mod commands;
mod findings;
mod invoke;
mod jobs;
mod metrics;
mod nodes;
mod push;
mod ready;
mod records;
mod stream_filter;
mod stream_reads;
mod streams;

use crate::api::Routes;
use crate::notify;

pub(crate) fn declare(routes: &mut Routes) {
    nodes::declare(routes);
    commands::declare(routes);
    ready::declare(routes);
    push::declare(routes);
    findings::declare(routes);
    jobs::declare(routes);
    records::declare(routes);
    streams::declare(routes);
    stream_reads::declare(routes);
    invoke::declare(routes);
    metrics::declare(routes);
    notify::declare(routes);
}
