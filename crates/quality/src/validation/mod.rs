//! Validates rows, and works out which rows a change affects.

mod affected;
mod record_ids;
mod rule_results;
mod validator;

pub(crate) use self::affected::{Affected, batch_of, find_affected};
pub use self::rule_results::is_retraction;
pub(crate) use self::rule_results::{
    ResultBuilder, channel, external_id, present, result_key, retraction, shortened, text_property,
    topic,
};
pub(crate) use self::validator::{Batch, Judged, RowValidator};
