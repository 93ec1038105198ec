//! Fuzzes the compiling of shapes. The first byte of the input chooses whether the rest is a
//! regular expression, a SPARQL query, or whole shapes in Turtle.
#![no_main]

use plimsoll::rdf::{Source, Term};
use plimsoll::shacl::Shapes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((&choice, rest)) = bytes.split_first()
        && let Ok(text) = str::from_utf8(rest)
    {
        compile_shapes(choice, text);
    }
});

fn compile_shapes(choice: u8, text: &str) {
    let literal = Term::string(text);
    let shapes = match choice % 3 {
        0 => format!("[] sh:targetNode 1 ; sh:pattern {literal} ."),
        1 => format!("[] sh:targetNode 1 ; sh:sparql [ sh:select {literal} ] ."),
        _ => text.into(),
    };
    let turtle = format!("@prefix sh: <http://www.w3.org/ns/shacl#> . {shapes}");
    // An error is a fine outcome. Only a panic or a hang is a failure.
    let _ = Shapes::read(Source::turtle("fuzz", &turtle));
}
