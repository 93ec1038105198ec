//! `rename` and `drop`.

use std::fs;

use crate::{assert_has, edit, plimsoll, project};

#[test]
fn a_held_run_names_the_command_that_lets_it_go_on() {
    let folder = project(
        "",
        "events: { source: { file: 'in*.csv', key: id, mode: changes } }
         out: { destination: { dataset: events, file: out.csv } }",
    );
    let folder = folder.path();
    fs::write(folder.join("in.csv"), "id\n1\n").unwrap();
    assert_eq!(plimsoll(folder, "run").status, 0);
    fs::remove_file(folder.join("in.csv")).unwrap();
    edit(&folder.join("plimsoll.yaml"), "events", "sales");

    let held = plimsoll(folder, "run");
    assert_eq!(held.status, 1);
    assert_has(&held.err, "`plimsoll rename events sales`");
    assert_has(
        &plimsoll(folder, "why out").out,
        "plimsoll rename events sales",
    );
    assert_eq!(
        plimsoll(folder, "rename events sales --format json").json()["new"],
        "sales"
    );
    assert_eq!(plimsoll(folder, "run").status, 0);
    assert_eq!(
        fs::read_to_string(folder.join("out.csv")).unwrap(),
        "id\n1\n"
    );
    assert_eq!(plimsoll(folder, "store check").status, 0);
}

#[test]
fn a_removed_node_is_named_until_drop_takes_its_rows_out_of_backups() {
    let patients = "patients: { source: { file: patients.csv, key: id } }";
    let folder = project(
        "",
        &format!("orders: {{ source: {{ file: orders.csv, key: id }} }}\n{patients}"),
    );
    let folder = folder.path();
    fs::write(folder.join("orders.csv"), "id\n1\n").unwrap();
    fs::write(
        folder.join("patients.csv"),
        "id,diagnosis\n1,CONFIDENTIAL\n",
    )
    .unwrap();
    assert_eq!(plimsoll(folder, "run").status, 0);
    edit(&folder.join("plimsoll.yaml"), patients, "");

    let names_it = |command| {
        let ran = plimsoll(folder, command);
        assert_eq!(ran.status, 0, "{}", ran.err);
        (ran.out + &ran.err).contains("plimsoll drop patients")
    };
    assert!(names_it("run"));
    assert!(names_it("status"));
    assert_eq!(
        plimsoll(folder, "drop patients").out,
        "Dropped patients, with 1 stored row.\n"
    );
    assert!(!names_it("run"));
    assert!(!names_it("status"));
    assert_eq!(plimsoll(folder, "store backup copy.db").status, 0);
    assert!(
        !String::from_utf8_lossy(&fs::read(folder.join("copy.db")).unwrap())
            .contains("CONFIDENTIAL")
    );
}
