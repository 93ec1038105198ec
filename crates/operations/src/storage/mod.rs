//! The store itself: backing it up, restoring it, checking it, and the API tokens that it holds.

mod backup;
pub(crate) mod error;
pub(crate) mod restore;
pub mod tokens;
