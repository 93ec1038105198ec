//! Sources, destinations and commands, tested through whole projects.
//!
//! Each test runs a [`plimsoll_harness::Scratch`] project on real files and a real store.
#![cfg(test)]

mod commands;
mod cursors;
mod deliveries;
mod destinations;
mod drops;
mod formats;
mod held_deliveries;
mod http;
mod keys;
mod listings;
mod sources;
mod spelling;
mod types;
mod upgraded_files;
mod windows;
