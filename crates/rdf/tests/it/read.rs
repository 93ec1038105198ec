use std::io::Write;

use flate2::write::GzEncoder;
use plimsoll_rdf::{Format, GraphBuilder, MemoryGraph, Source};

fn triples(graph: &MemoryGraph) -> Vec<String> {
    let show = |triple: [_; 3]| {
        triple
            .map(|id| graph.dictionary().term(id).to_string())
            .join(" ")
    };
    graph.triples([None; 3]).into_iter().map(show).collect()
}

fn read(bytes: &[u8]) -> Result<Vec<String>, String> {
    MemoryGraph::read(Source::reader("in", bytes))
        .map(|graph| triples(&graph))
        .map_err(|error| error.to_string())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

const XML: &str = r#"<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="urn:">
<rdf:Description rdf:about="urn:a"><e:p>é</e:p></rdf:Description>
</rdf:RDF>"#;

#[test]
fn every_format_and_encoding_gives_the_same_triple() {
    let documents = [
        "@prefix e: <urn:> .\r\ne:a e:p 'é' .",
        "<urn:g> { <urn:a> <urn:p> \"\\u00e9\" }",
        "<urn:a> <urn:p> \"é\" .\n<urn:a> <urn:p> \"é\" <urn:g> .",
        XML,
        &format!("<!-- like <a xmlns='x'> -->{XML}"),
        r#"{"@context": {"p": "urn:p"}, "@id": "urn:a", "p": "é"}"#,
    ];
    for text in documents {
        let marked = format!("\u{feff}{text}");
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [
            text.as_bytes(),
            marked.as_bytes(),
            &utf16,
            &gzip(marked.as_bytes()),
        ] {
            assert_eq!(read(bytes).unwrap(), ["<urn:a> <urn:p> \"é\""], "{text}");
        }
    }
}

#[test]
fn carriage_returns_alone_end_lines() {
    let text = "<urn:a> <urn:p> \"\\U000000e9\" .\r# note\r<urn:b> <urn:p> \"x\" .\r";
    let graph =
        MemoryGraph::read(Source::reader("in", text.as_bytes()).with_format(Format::NTriples))
            .unwrap();
    assert_eq!(graph.len(), 2);
}

#[test]
fn an_error_deep_in_a_large_file_has_its_own_line() {
    let mut text = "@prefix e: <urn:> .\n".to_owned()
        + &"e:a e:p \"some text to fill the blocks\" .\n".repeat(70_000);
    text += "e:a no:p 1 .\n";
    assert_eq!(
        read(text.as_bytes()).unwrap_err(),
        "in:70002: unknown prefix 'no' (column 8)"
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let whole = gzip("<urn:a> <urn:p> 1 .\n".repeat(1000).as_bytes());
    let deep = format!("<urn:a> <urn:p> {} .", "[ <urn:p> ".repeat(10_000));
    let deep_json = "{\"urn:p\":".repeat(10_000);
    let entities: String = (1..12)
        .map(|n| format!("<!ENTITY e{n} \"{}\">", format!("&e{};", n - 1).repeat(9)))
        .collect();
    let bomb = format!("<!DOCTYPE x [<!ENTITY e0 \"ha\">{entities}]>{XML}");
    let crowded = XML.replace(
        "rdf:about",
        &((0..2000)
            .map(|n| format!("e:a{n}='1' "))
            .collect::<String>()
            + "rdf:about"),
    );
    let chain: String = (0..30_000)
        .map(|n| format!("\"t{n}\": \"t{}:x\", ", n + 1))
        .collect();
    let chain = format!(r#"{{"@context": {{ {chain} "z": "urn:z" }} }}"#);
    let (marked_bomb, commented) = (
        bomb.replace("ENTITY", "ENTITY %"),
        format!("<!-- <a xmlns='x'></a> -->{}", &XML[..XML.len() - 10]),
    );
    let cases: &[(&[u8], &str)] = &[
        (chain.as_bytes(), "a context has more than 20000 keys"),
        (marked_bomb.as_bytes(), "expands to more than 4096 bytes"),
        (commented.as_bytes(), "<rdf:RDF> is never closed"),
        (
            br#"{"@id": "http://e.org/a b", "urn:p": 1}"#,
            "is not a valid IRI",
        ),
        (
            br#"{"urn:p": {"@value": "x", "@language": "en_US"}}"#,
            "is not a valid language tag",
        ),
        (
            &whole[..whole.len() - 4],
            "in: the compressed file is cut off",
        ),
        (
            b"<urn:a> <urn:p> 1 .\n<urn:a> <urn:p>",
            "in:2: premature end of file",
        ),
        (b"<urn:a> <urn:p> \"\xe9t\" .", "in:1: "),
        (
            deep.as_bytes(),
            "in:1: brackets are nested more than 128 deep",
        ),
        (
            deep_json.as_bytes(),
            "in:1: JSON is nested more than 128 deep",
        ),
        (bomb.as_bytes(), "expands to more than 4096 bytes"),
        (
            crowded.as_bytes(),
            "in:2: an element has more than 1000 attributes",
        ),
        (
            XML.strip_suffix("</rdf:RDF>").unwrap().as_bytes(),
            "in:3: the file is cut off",
        ),
        (
            br#"{"@context": "https://context.invalid/c", "@id": "urn:a"}"#,
            "contexts are never fetched",
        ),
    ];
    for (bytes, expected) in cases {
        let error = read(bytes).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_json_ld_context_may_be_a_local_file() {
    let dir = tempfile::Builder::new()
        .prefix("with space")
        .tempdir()
        .unwrap();
    std::fs::write(
        dir.path().join("context.json"),
        r#"{"@context": {"p": "urn:p"}}"#,
    )
    .unwrap();
    std::fs::write(
        dir.path().join("a.jsonld"),
        r#"{"@context": "context.json", "@id": "urn:a", "p": "x"}"#,
    )
    .unwrap();
    assert_eq!(
        triples(&MemoryGraph::read(Source::file(dir.path().join("a.jsonld"))).unwrap()),
        ["<urn:a> <urn:p> \"x\""]
    );

    std::fs::write(
        dir.path().join("context.json"),
        r#"{"@context": [{}, "context.json"]}"#,
    )
    .unwrap();
    let error = MemoryGraph::read(Source::file(dir.path().join("a.jsonld"))).unwrap_err();
    assert!(
        error.cause.contains("a context file may not name another"),
        "{error}"
    );
}

#[test]
fn documents_do_not_share_blank_nodes() {
    let mut builder = GraphBuilder::new();
    for text in [
        "_:b <urn:p> [] . _:d2-b <urn:p> 1 .",
        "_:b <urn:p> [] . _:b <urn:p> 1 .",
    ] {
        builder.read(Source::turtle("in", text)).unwrap();
    }
    assert_eq!(builder.build().len(), 4);
}

#[test]
fn lines_are_those_of_each_object() {
    let text =
        "<urn:a>\n  <urn:p> \"x\" ;\n  <urn:q> [\n    <urn:r> \"y\"\n  ] .\n\n<urn:b> <urn:p> 1 .";
    let document = GraphBuilder::new()
        .read(Source::turtle("in", text).with_lines())
        .unwrap();
    assert_eq!(document.lines, [2, 4, 5, 7]);
}
