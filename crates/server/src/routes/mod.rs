//! Every route that needs a token.

mod filter;
mod findings;
mod invoke;
mod jobs;
mod metrics;
mod nodes;
mod push;
mod ready;
mod records;
mod streams;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::{Limit, Routes};

pub(crate) fn declare(routes: &mut Routes) {
    for declare in [
        nodes::declare,
        ready::declare,
        push::declare,
        findings::declare,
        jobs::declare,
        records::declare,
        streams::declare,
        invoke::declare,
        metrics::declare,
        crate::notify::declare,
    ] {
        declare(routes);
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paging {
    /// The `next` of the page before.
    pub(crate) cursor: Option<String>,
    #[serde(default)]
    pub(crate) limit: Limit,
}
