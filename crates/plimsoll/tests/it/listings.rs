//! Listings that are whole, or fail.
