//! Scratch projects and servers for Plimsoll's tests.
//!
//! A [`Scratch`] is a project in a temporary folder. It runs in the test's process, on real files
//! and a real SQLite store, with a clock that only the test moves:
//!
//! ```
//! use plimsoll_harness::Scratch;
//!
//! let scratch = Scratch::new("orders: { source: { file: orders.csv, key: id } }");
//! scratch.write("orders.csv", "id,total\no1,5\n");
//! assert_eq!(scratch.run(), ["orders completed"]);
//! assert_eq!(scratch.rows("orders"), ["o1,5"]);
//! ```
//!
//! [`shop`], [`copying`] and [`example`] make projects that many tests start from. [`http`] has a
//! server for HTTP sources and webhooks, and [`watched`] injects faults into a store. Everything
//! here panics when it fails.
//!
//! Use this crate from a crate's `tests/` folder only. A crate's unit tests are compiled into a
//! second copy of that crate, whose types differ from those that the harness was built with.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a panic is how a test fails"
)]

mod clock;
mod cursors;
pub mod http;
mod inspect;
mod projects;
mod run;
mod scratch;
mod watched_store;

pub use projects::{ALL_ORDERS, GOOD_ORDERS, SHOP_RULES, copying, example, shop};
pub use run::{block_on, start_job};
pub use scratch::{Opened, PREFIXES, Scratch, registry};
pub use watched_store::watched;
