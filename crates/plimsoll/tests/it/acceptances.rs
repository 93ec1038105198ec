//! What an acceptance covers.
