//! Works out from the text of a rule how strict it is, and which rows it may read.
//!
//! An acceptance is a user's decision to tolerate a finding. These analyses help to decide whether
//! it still holds after the rule or the data has changed. Their results are stored with
//! acceptances, so a change to what they compute would invalidate the stored ones.

pub(crate) mod reach;
pub(crate) mod strictness;
pub(crate) mod tokens;
