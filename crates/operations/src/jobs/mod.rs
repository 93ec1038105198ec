//! Jobs: listing them, describing one, and canceling one.

pub(crate) mod detail;
pub(crate) mod history;
pub(crate) mod report;
