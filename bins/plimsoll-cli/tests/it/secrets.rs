//! Secrets and the store stay private.
