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
