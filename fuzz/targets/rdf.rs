//! The scanner of plain Turtle, the guards before the other parsers, and cutting a graph into entities.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| plimsoll::connectors::fuzzing::entities(bytes));
