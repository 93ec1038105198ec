//! Values of XML Schema, stored terms, lengths of time, shares and partitions.
#![no_main]

use plimsoll::contract::{ColumnType, JobRunId, Period};
use plimsoll::invalidation::{Calendar, Grain, Step, Zone};
use plimsoll::rdf::{Term, xsd::Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    for name in [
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
    ] {
        Value::of(Term::typed(
            &ColumnType::common_form(text),
            &format!("http://www.w3.org/2001/XMLSchema#{name}"),
        ));
    }
    Term::from_ntriples(text);
    assert_eq!(
        Term::from_ntriples(&Term::string(text).to_string()),
        Some(Term::string(text).into_owned())
    );
    drop((
        text.parse::<Period>(),
        text.parse::<Step>(),
        text.parse::<plimsoll::graph::Tolerance>(),
        text.parse::<JobRunId>(),
    ));
    let calendar = Calendar::new(Grain::Hour, Zone::default());
    drop((calendar.parse(text), calendar.of_cell(text)));
});
