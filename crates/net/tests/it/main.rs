//! Tests of the client against real servers on the loopback interface.
#![allow(clippy::unwrap_used, reason = "a helper of a test fails by panicking")]

mod auth;
mod client;
mod retry;
mod server;
