//! Validation records and rule results: searching them, and tracing what caused one.

pub(crate) mod report;
pub(crate) mod search;
