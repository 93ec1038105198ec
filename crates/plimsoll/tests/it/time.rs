//! Checks that read the time.
