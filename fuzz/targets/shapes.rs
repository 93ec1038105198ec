//! Shapes, with the text of their queries and patterns.
#![no_main]

use plimsoll::rdf::{Source, Term};
use plimsoll::shacl::Shapes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, Ok(text))) = bytes
        .split_first()
        .map(|(choice, rest)| (choice, str::from_utf8(rest)))
    else {
        return;
    };
    let shape = match choice % 3 {
        0 => format!("[] sh:targetNode 1 ; sh:pattern {} .", Term::string(text)),
        1 => format!(
            "[] sh:targetNode 1 ; sh:sparql [ sh:select {} ] .",
            Term::string(text)
        ),
        _ => text.into(),
    };
    drop(Shapes::read(Source::turtle(
        "fuzz",
        &format!("@prefix sh: <http://www.w3.org/ns/shacl#> . {shape}"),
    )));
});
