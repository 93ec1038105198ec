//! Works out from the text of a rule how strict it is, and which rows it may read.

pub(crate) mod reach;
pub(crate) mod strictness;
pub(crate) mod tokens;
