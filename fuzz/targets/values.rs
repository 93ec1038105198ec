//! Fuzzes the parsers of single values: XML Schema literals, stored RDF terms, lengths of time,
//! tolerances, run ids and partitions.
//!
//! Their results are ignored. Only a panic or a hang is a failure.
#![no_main]

use plimsoll::contract::{ColumnType, JobRunId, Period};
use plimsoll::graph::Tolerance;
use plimsoll::invalidation::{Calendar, CalendarStep, Grain, Zone};
use plimsoll::rdf::Term;
use plimsoll::rdf::xsd::Value;

const DATATYPES: [&str; 12] = [
    "integer",
    "decimal",
    "double",
    "dateTime",
    "date",
    "time",
    "gYear",
    "gMonthDay",
    "duration",
    "hexBinary",
    "base64Binary",
    "language",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        parse_as_rdf(text);
        parse_as_settings(text);
    }
});

fn parse_as_rdf(text: &str) {
    let lexical_form = ColumnType::comparison_form(text);
    for name in DATATYPES {
        let datatype = format!("http://www.w3.org/2001/XMLSchema#{name}");
        let _ = Value::of(Term::typed(&lexical_form, &datatype));
    }
    let _ = Term::from_ntriples(text);

    // Any string must read back the same from N-Triples.
    let written = Term::string(text).to_string();
    let expected = Term::string(text).into_owned();
    assert_eq!(Term::from_ntriples(&written), Some(expected));
}

fn parse_as_settings(text: &str) {
    let _ = text.parse::<Period>();
    let _ = text.parse::<CalendarStep>();
    let _ = text.parse::<Tolerance>();
    let _ = text.parse::<JobRunId>();

    let calendar = Calendar::new(Grain::Hour, Zone::default());
    let _ = calendar.parse_partition(text);
    let _ = calendar.partition_of_cell(text);
}
