//! Tests of the crate's public interface.
#![cfg(test)]

mod decoding;
mod properties;
mod stored_json;
