//! Fuzzes the parsers of PostgreSQL's `COPY` text and replication messages, and of the `Link`
//! header.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| plimsoll::connectors::fuzzing::wire(bytes));
