//! Tests of the public API.
#![cfg(test)]

mod graph;
mod read;
mod xsd;
