//! Entry points for the fuzzers in `fuzz/` to this crate's private parsers. Each panics if a
//! property of its parser does not hold.
#![allow(
    clippy::unwrap_used,
    clippy::missing_panics_doc,
    reason = "a panic is how a fuzz target fails"
)]

use plimsoll_contract::ColumnType;
use plimsoll_formats::Cells;
use plimsoll_rdf::{GraphBuilder, Source, Term};

use crate::graph_entities::for_each_entity;
use crate::postgres::{copy, pgoutput};

/// Parses the bytes as a replication message, a `Link` header and a row of `COPY`. Also checks that
/// any text reads back the same after it has been written as a cell of `COPY`.
pub fn wire(bytes: &[u8]) {
    pgoutput::parse(bytes);
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    crate::http::links::next(text);

    let mut cells = Cells::default();
    let mixed_types = [ColumnType::Timestamp, ColumnType::Boolean, ColumnType::Text];
    copy::read_row(text, &mixed_types, &mut cells);

    let mut line = String::new();
    copy::write_row([Some(text), None].into_iter(), &mut line);
    let written = line.strip_suffix('\n').unwrap();
    copy::read_row(written, &[ColumnType::Text, ColumnType::Text], &mut cells);
    assert_eq!(cells.text(0), Some(text));
    assert_eq!(cells.text(1), None);
}

/// Parses the bytes as RDF. Checks that each triple is in exactly one entity, and that each term
/// of an entity reads back the same.
pub fn entities(bytes: &[u8]) {
    let mut graph = GraphBuilder::new();
    if graph.read(Source::reader("fuzz", bytes)).is_err() {
        return;
    }

    let mut triple_count = 0;
    let result = for_each_entity(&graph, "fuzz", |_, row| {
        for term in row.triples().flatten() {
            assert_eq!(Term::from_ntriples(term).unwrap().to_string(), term);
        }
        triple_count += row.triples().count();
        Ok(())
    });
    assert_eq!(result, Ok(()));
    assert_eq!(triple_count, graph.build().len());
}
