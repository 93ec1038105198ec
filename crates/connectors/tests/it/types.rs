//! A column's inferred type follows today's rows, and does not depend on earlier loads.

use plimsoll_harness::{Scratch, copying};

use crate::support::CHANGES;

#[test]
fn codes_and_fractions_in_a_later_load_mean_what_they_would_in_the_first() {
    for (mode, later_file, earlier_row) in [
        ("snapshot", "in1.csv", "a,12345,91234567,1\n"),
        ("changes", "in2.csv", ""),
    ] {
        let scratch = Scratch::new(&format!(
            "rows: {{ source: {{ file: 'in*.csv', mode: {mode}, key: id }} }}
             same: {{ model: {{ key: id, sql: 'SELECT * FROM rows' }} }}
             as_json: {{ destination: {{ dataset: rows, file: out.jsonl }} }}
             as_csv: {{ destination: {{ dataset: same, file: out/copy.csv }} }}"
        ));
        scratch
            .write("in1.csv", "id,zip,phone,n\na,12345,91234567,1\n")
            .settled_copy();
        scratch.write(
            later_file,
            format!("id,zip,phone,n\n{earlier_row}b,01234,+4791234567,0.5\n"),
        );
        assert_eq!(
            scratch.settled_copy(),
            "id,zip,phone,n\na,12345,91234567,1\nb,01234,+4791234567,0.5\n"
        );
        assert_eq!(
            scratch.columns("rows"),
            "id text, zip text, phone text, n decimal"
        );
        assert_eq!(
            scratch.read("out.jsonl").lines().collect::<Vec<_>>(),
            [
                r#"{"id":"a","zip":"12345","phone":"91234567","n":1}"#,
                r#"{"id":"b","zip":"01234","phone":"+4791234567","n":0.5}"#,
            ]
        );
    }
}

#[test]
fn a_type_narrows_again_once_the_cell_that_widened_it_is_mended() {
    for options in ["file: in.csv, key: id", CHANGES] {
        let scratch = copying(options);
        scratch.write("in.csv", "id,n\na,1\nb,two\n").report();
        let warnings = scratch.write("in.csv", "id,n\na,1\nb,2\n").warnings();
        assert_eq!(
            warnings,
            "the column `n` has changed type, from text to integer"
        );
    }
}

#[test]
fn an_ambiguous_number_is_refused_whatever_an_earlier_load_held() {
    for (options, later_file) in [("file: in1.csv, key: id", "in1.csv"), (CHANGES, "in2.csv")] {
        let scratch = copying(options);
        scratch
            .write("in1.csv", "id;amount\na;pending\nb;pending\n")
            .settled_copy();
        let error = scratch
            .write(later_file, "id;amount\na;1.500\nb;300\n")
            .error();
        assert!(
            error.contains("in `amount`, `1.500` is ambiguous"),
            "{error}"
        );
        scratch.edit("plimsoll.yaml", "key: id", "key: id, decimal_mark: comma");
        assert_eq!(scratch.settled_copy(), "id,amount\na,1500\nb,300\n");
    }
}

#[test]
fn a_column_from_a_mended_header_goes_away() {
    let scratch = copying(CHANGES);
    scratch.write("in1.csv", "id,amount\n1,10\n").settled_copy();
    scratch.write("in2.csv", "id,amt\n2,10\n").settled_copy();
    assert_eq!(
        scratch.write("in2.csv", "id,amount\n2,10\n").settled_copy(),
        "id,amount\n1,10\n2,10\n"
    );
    assert_eq!(scratch.write("in3.csv", "id,amount\n3,10\n").warnings(), "");
}

#[test]
fn columns_are_in_the_order_of_todays_header() {
    let scratch = copying("file: in.csv, key: id");
    scratch.edit("plimsoll.yaml", "copy.csv", "copy.csv, max_deletions: 100%");
    for text in [
        "id,amt,note\n1,10,x\n",
        "id,amount,note\n1,10,x\n",
        "note,id,amt,amount\nx,1,5,10\n",
    ] {
        assert_eq!(scratch.write("in.csv", text).settled_copy(), text);
    }
}

#[test]
fn a_type_holds_the_last_good_state_of_a_malformed_row() {
    let scratch = copying("file: in.csv, key: id, on_malformed: report");
    scratch
        .write("in.csv", "id,zip\na,01234\nb,5000\n")
        .settled_copy();
    scratch
        .write("in.csv", "id,zip\na,01234,x\nb,5000\nc,5001\nd,5002\n")
        .settled_copy();
    assert_eq!(scratch.columns("rows"), "id text, zip text");
}

#[test]
fn a_computed_column_has_the_type_of_todays_values() {
    let scratch = Scratch::new(
        "rows: { source: { file: in.csv, key: id } }
         zips: { model: { key: id, sql: 'SELECT id, coalesce(zip, 0) AS zip FROM rows' } }
         out: { destination: { dataset: zips, file: out.jsonl } }",
    );
    for (zip, expected) in [("5000", "5000"), ("01234", "\"01234\""), ("5000", "5000")] {
        scratch.write("in.csv", format!("id,zip\na,{zip}\n"));
        assert!(scratch.report().is_success());
        assert_eq!(
            scratch.read("out.jsonl"),
            format!("{{\"id\":\"a\",\"zip\":{expected}}}\n")
        );
    }
}
