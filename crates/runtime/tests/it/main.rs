//! The project file, planning, gates and the services, tested through whole projects.
//!
//! Each test runs a [`plimsoll_harness::Scratch`] project on real files and a real store.
#![cfg(test)]

mod completeness;
mod faults;
mod gates;
mod kit;
mod partitions;
mod project_file;
mod serving;

use proptest::test_runner::{Config, RngSeed};

/// Returns the settings for a property test whose every case runs a whole project many times.
fn slow_property_config() -> Config {
    Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    }
}
