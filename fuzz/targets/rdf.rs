//! Fuzzes the scanner of plain Turtle, the limits that guard the other RDF parsers, and the cutting
//! of a graph into entities.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| plimsoll::connectors::fuzzing::entities(bytes));
