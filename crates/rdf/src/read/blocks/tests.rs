//! Checks that reading in blocks, with the fast scanner, gives what the complete parser gives.
//!
//! Random documents are put together from the fragments below, and cut into tiny blocks.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Source, Term};

const SUBJECTS: &[&str] = &[
    "<http://e.org/a>",
    "<urn:x:é>",
    "_:b1",
    "_:b-2",
    "_:riog00000001",
    "<http://e.org/%41#f>",
];
const OBJECTS: &[&str] = &[
    r#""x""#,
    r#""""#,
    r#""é . #""#,
    r#""a\n\"b\"\\""#,
    r#""\u00e9""#,
    r#""x"@en-GB"#,
    r#""1"^^<http://e.org/t>"#,
    r#""x"^^<http://www.w3.org/2001/XMLSchema#string>"#,
    "<http://e.org/a/../b>",
    "<http://e.org:80/?q#>",
    "_:b1",
];
/// Objects that only Turtle and TriG allow.
const TURTLE_OBJECTS: &[&str] = &[
    "ex:a",
    "ex:",
    ":a.b",
    "ex:a:b",
    "ex:é",
    r"ex:a\-b",
    "ex:%41",
    "<rel>",
    "<#f>",
    "1",
    "-1.50",
    "+.5",
    "1e3",
    "true",
    "'x'",
    "\"\"\"a .\nb .\n\"\"\"",
    r#""1"^^ex:t"#,
    "[ ex:p [] ]",
    "(1 2)",
    "a:a",
    "true:x",
    "ex:a {| ex:p 1 |}",
    "ex:a-",
];
const DIRECTIVES: &[&str] = &[
    "@prefix ex: <http://other.org/#> .\n",
    "BASE <http://b.org/x/>\n",
    "# only .\n",
];
const TRIG_GRAPH: &str = "<g> { <a> <b> 1 .\n }\n";
const PREFIXES: &str = "@prefix ex: <http://e.org/> . @prefix : <urn:> .\n\
    PREFIX a: <urn:a#> PREFIX true: <urn:t:>\n";
/// Objects that are invalid, or nearly so.
const BROKEN_OBJECTS: &[&str] = &[
    "<a b>",
    "<http://e.org/#a#b>",
    "<http://e.org:x/>",
    "<http://e.org/%4>",
    "no:a",
    "\"a\nb\"",
    r#""\q""#,
    r#""x"@"#,
    r#""x"@a"#,
    r#""x"@en-"#,
    "ex:-a",
    "ex:a#",
    "1.",
    "_:",
    "_:-",
    "a",
    ";",
    ",",
    ".",
    "",
    "\"x\" ^^ex:t",
    "\"x\"\n@en",
    "_:a:b",
    "1a",
    "truex",
];

/// Selects from `common`, and from `turtle_only` too if the format allows.
fn fragment(
    format: Format,
    common: &[&'static str],
    turtle_only: &[&'static str],
) -> impl Strategy<Value = &'static str> + use<> {
    let mut fragments = common.to_vec();
    if !format.is_line_based() {
        fragments.extend(turtle_only);
    }
    select(fragments)
}

fn statement(format: Format) -> impl Strategy<Value = String> {
    let subject = fragment(format, SUBJECTS, &["ex:s", "[]"]);
    let predicate = fragment(format, &["<http://e.org/p>"], &["a", "ex:p", "a:p"]);
    let object = prop_oneof![
        80 => fragment(format, OBJECTS, TURTLE_OBJECTS),
        1 => select([BROKEN_OBJECTS, TURTLE_OBJECTS].concat()),
    ];
    let mut ends = vec![" .\n", ".\n", " .\r\n", " .\r", " . # c\n", "\t.\n\n"];
    if format == Format::NQuads {
        ends.extend([" <urn:g> .\n", " _:g .\n"]);
    }
    let end = fragment(format, &ends, &[" ; .\n", " ;\n ex:q 2, ex:r .\n", " . "]);
    (subject, predicate, object, end).prop_map(|(subject, predicate, object, end)| {
        format!("{subject} {predicate} {object}{end}")
    })
}

fn document(format: Format) -> impl Strategy<Value = String> {
    let mut directives = DIRECTIVES.to_vec();
    if format == Format::TriG {
        directives.push(TRIG_GRAPH);
    }
    let directive = fragment(format, &["\n"], &directives).prop_map(String::from);
    let item = prop_oneof![12 => statement(format), 1 => directive];
    let head = if format.is_line_based() { "" } else { PREFIXES };
    prop::collection::vec(item, 0..24).prop_map(move |items| format!("{head}{}", items.concat()))
}

fn format_and_document() -> impl Strategy<Value = (Format, String)> {
    let formats = vec![
        Format::Turtle,
        Format::NTriples,
        Format::TriG,
        Format::NQuads,
    ];
    select(formats).prop_flat_map(|format| (Just(format), document(format)))
}

/// Reads a document in blocks of the given size, or else as one stream. Returns the terms of its
/// triples, with anonymous nodes numbered as they appear, or the line of its error.
fn read_terms(
    text: &str,
    format: Format,
    block_size: Option<usize>,
) -> Result<Vec<String>, Option<u64>> {
    let source = Source::reader("test", text.as_bytes())
        .with_format(format)
        .open(1)
        .unwrap();
    let mut batch = Batch::default();
    let result = match block_size {
        Some(size) => read_in_blocks(
            source,
            BlockSizes {
                first: size,
                later: size,
            },
            &mut batch,
        ),
        None => read_with_lines(source, &mut batch),
    };
    result.map_err(|error| error.line)?;

    let mut anonymous = Vec::new();
    let mut terms = Vec::new();
    for &id in batch.triples.iter().flatten() {
        match batch.dictionary.term(id) {
            Term::Blank(label) if label.starts_with("d1a") || label.starts_with("quoted") => {
                anonymous.push(id);
                let first_seen = anonymous.iter().position(|&seen| seen == id);
                terms.push(format!("{first_seen:?}"));
            }
            term => terms.push(term.to_string()),
        }
    }
    Ok(terms)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn blocks_and_the_plain_scanner_agree_with_one_stream(
        (format, text) in format_and_document(),
        block_size in 8_usize..200,
    ) {
        let in_blocks = read_terms(&text, format, Some(block_size));
        let as_one_stream = read_terms(&text, format, None);
        prop_assert_eq!(in_blocks, as_one_stream);
    }
}
