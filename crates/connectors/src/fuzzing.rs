//! Ways in to the parsers that are private, for fuzzers. Each panics if a property does not hold.
#![allow(
    missing_docs,
    clippy::unwrap_used,
    clippy::missing_panics_doc,
    reason = "it is built only for fuzzing"
)]

use plimsoll_contract::ColumnType;
use plimsoll_rdf::{GraphBuilder, Source, Term};

use crate::formats::{Cells, rdf};
use crate::postgres::{copy, pgoutput};

pub fn wire(bytes: &[u8]) {
    pgoutput::parse(bytes);
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    crate::http::links::next(text);
    let (mut cells, mut line) = (Cells::default(), String::new());
    copy::read_row(
        text,
        &[ColumnType::Timestamp, ColumnType::Boolean, ColumnType::Text],
        &mut cells,
    );
    copy::write_row([Some(text), None].into_iter(), &mut line);
    copy::read_row(
        line.strip_suffix('\n').unwrap(),
        &[ColumnType::Text, ColumnType::Text],
        &mut cells,
    );
    assert_eq!((cells.text(0), cells.text(1)), (Some(text), None));
}

/// Each triple is in exactly one entity, and reads back.
pub fn entities(bytes: &[u8]) {
    let (mut graph, mut count) = (GraphBuilder::new(), 0);
    if graph.read(Source::reader("fuzz", bytes)).is_ok() {
        let counted = rdf::entities(&graph, "fuzz", |_, row| {
            row.triples()
                .flatten()
                .for_each(|term| assert_eq!(Term::from_ntriples(term).unwrap().to_string(), term));
            count += row.triples().count();
            Ok(())
        });
        assert_eq!((counted, count), (Ok(()), graph.build().len()));
    }
}
