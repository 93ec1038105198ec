//! What the author of a Plimsoll handler needs.
