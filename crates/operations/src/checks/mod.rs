//! Checks: their findings, baselines, historic scans, pass rates and quarantined rows.

pub(crate) mod baseline;
pub(crate) mod compare;
pub(crate) mod findings;
pub(crate) mod historic;
pub(crate) mod quarantine;
pub(crate) mod quarantined_rows;
pub(crate) mod rates;
pub(crate) mod violations;
