//! Destinations that are files.

use plimsoll_harness::{GOOD_ORDERS, Scratch, copying, shop};

/// A file with a column of each type, and a cell of `odd` that does not fit its type.
const TYPED: &str = "id,n,big,price,x,ok,day,at,local,doc,odd\n\
    a,-1,99999999999999999999,1.50,1.5e-7,true,1969-12-31,\
    2026-03-01T10:00:00.5Z,2026-03-01T10:00:00,\"{\"\"a\"\":[1]}\",1\n\
    b,,1,-20.25,,false,,,,,n/a\n";

fn exporting(file: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "rows: {{ source: {{ file: in.csv, key: id, class: Row, \
           columns: {{ doc: json, odd: integer }} }} }}
         export: {{ destination: {{ dataset: rows, file: {file} }} }}"
    ));
    scratch.write("in.csv", TYPED);
    scratch
}

#[test]
fn each_format_reads_back_as_the_values_that_went_in() {
    for file in ["out.tsv", "out.jsonl.gz", "out.parquet"] {
        let scratch = exporting(file);
        let reimport = Scratch::new(&format!("rows: {{ source: {{ file: {file}, key: id }} }}"));
        let warnings = scratch.warnings();
        assert_eq!(
            warnings
                .starts_with("`odd` is written as text, since no integer of Parquet's holds `n/a`"),
            file == "out.parquet",
            "{warnings}"
        );
        reimport
            .write(file, std::fs::read(scratch.path(file)).unwrap())
            .report();
        assert_eq!(reimport.rows("rows"), scratch.rows("rows"), "{file}");
        if file == "out.parquet" {
            assert_eq!(
                reimport.columns("rows"),
                "id text, n integer, big decimal, price decimal, x float, ok boolean, day date, \
                 at timestamp, local timestamp, doc json, odd text"
            );
        }
    }
}

#[test]
fn rdf_has_the_triples_that_a_check_sees() {
    let scratch = shop("quarantine");
    scratch.edit("plimsoll.yaml", "out.csv", "out.nt").report();
    let expected = "\
        <urn:t:orders/o1> <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <urn:t:Order> .\n\
        <urn:t:orders/o1> <urn:t:id> \"o1\" .\n\
        <urn:t:orders/o1> <urn:t:customer> <urn:t:customers/c1> .\n\
        <urn:t:orders/o1> <urn:t:total> \"1.50\"^^<http://www.w3.org/2001/XMLSchema#decimal> .\n\
        <urn:t:orders/o3>";
    assert!(scratch.read("out.nt").starts_with(expected));
}

#[test]
fn quarantined_rows_go_to_a_destination_of_their_own_with_their_reasons() {
    let scratch = shop("quarantine");
    scratch.append(
        "plimsoll.yaml",
        "  rejects: { destination: { dataset: orders, rows: quarantined, file: bad.csv } }",
    );
    let error = scratch.load_error();
    assert!(
        error.contains("reads quarantined rows, so under `inputs` it needs"),
        "{error}"
    );
    scratch.edit(
        "plimsoll.yaml",
        "bad.csv }",
        "bad.csv }, inputs: { orders: { gate: { check: quality, on_failure: quarantine } } }",
    );
    scratch
        .edit("orders.csv", "c2,2", "=c2,-2")
        .append("orders.csv", "o4")
        .report();
    let bad = scratch.read("bad.csv");
    let lines: Vec<&str> = bad.lines().collect();
    assert_eq!(lines.len(), 3);
    assert_eq!(lines[0], "_key,_reasons,id,customer,total");
    assert_eq!(scratch.read("out.csv"), GOOD_ORDERS);
    assert!(
        lines[1].starts_with("o2,customer Class: ") && lines[1].ends_with(",o2,'=c2,-2"),
        "{bad}"
    );
    assert_eq!(
        lines[2],
        "orders.csv:5,\"malformed row: orders.csv:5: \
         the header has 3 cells, and this row has 1 (found o4)\",,,"
    );
}

#[test]
fn a_file_keeps_the_last_good_state_of_a_row_until_that_is_mended_or_deleted() {
    let scratch = shop("quarantine, keep_last_good: true");
    scratch.report();
    for (from, to, expected) in [
        ("o1,c1,1.50", "o1,c9,7", GOOD_ORDERS),
        ("o3,c1,999", "o3,c9,8", GOOD_ORDERS),
        (
            "o2,c2",
            "o2,c1",
            "id,customer,total\no1,c1,1.50\no2,c1,2\no3,c1,999\n",
        ),
        ("o1,c9,7\n", "", "id,customer,total\no2,c1,2\no3,c1,999\n"),
        ("o3,c9", "o3,c1", "id,customer,total\no2,c1,2\no3,c1,8\n"),
    ] {
        scratch.edit("orders.csv", from, to).report();
        assert_eq!(scratch.read("out.csv"), expected);
    }
    scratch.edit(
        "plimsoll.yaml",
        "destination: { dataset: orders, file: out.csv }",
        "model: { key: id, sql: SELECT * FROM orders }",
    );
    let error = scratch.load_error();
    assert!(
        error.ends_with("so it has no last good ones to keep"),
        "{error}"
    );
}

#[test]
fn parquet_has_a_value_exactly_or_as_text() {
    for (cells, kind) in [
        (["12E345", "1"], "text"),
        (["9007199254740993", "1e3"], "text"),
        (
            ["9999-01-01T00:00:00Z", "2026-01-01T00:00:00.0000001Z"],
            "text",
        ),
        (
            ["9999-12-31T23:59:59Z", "2026-01-01T00:00:00Z"],
            "timestamp",
        ),
    ] {
        let scratch = copying("file: in.csv, key: id");
        let reimport = copying("file: in.parquet, key: id");
        scratch
            .edit("plimsoll.yaml", "out/copy.csv", "out.parquet")
            .write("in.csv", format!("id,v\na,{}\nb,{}\n", cells[0], cells[1]));
        assert_eq!(
            scratch.warnings().contains("`v` is written as text"),
            kind == "text"
        );
        reimport
            .write(
                "in.parquet",
                std::fs::read(scratch.path("out.parquet")).unwrap(),
            )
            .report();
        assert_eq!(reimport.rows("rows"), scratch.rows("rows"));
    }
}
