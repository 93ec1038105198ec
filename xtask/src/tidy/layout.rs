//! Holds the crates to what ARCHITECTURE.md says of them.

use std::collections::BTreeSet;
use std::fs;

use crate::{process, workspace};

const HANDLER_CRATES: [&str; 4] = ["quality", "connectors", "sql", "cdf"];

/// Lists the packages that a crate needs to be built, itself included.
fn dependencies(name: &str, tree_options: &[&str]) -> BTreeSet<String> {
    let mut tree = workspace::cargo("tree --offline --edges normal,build --prefix none");
    tree.args(["--package", &package(name)]).args(tree_options);
    let output = process::capture(&mut tree).unwrap();
    let names = output.lines().filter_map(|line| line.split(' ').next());
    names.map(String::from).collect()
}

fn package(name: &str) -> String {
    if name == "plimsoll" {
        name.into()
    } else {
        format!("plimsoll-{name}")
    }
}

/// Reads the names in ARCHITECTURE.md's table of crates, from the top.
fn described_crates() -> Vec<String> {
    let text = fs::read_to_string(workspace::root().join("ARCHITECTURE.md")).unwrap();
    let table = text.lines().skip_while(|line| !line.starts_with("| Crate"));
    let rows = table.skip(2).map_while(|line| line.strip_prefix("| `"));
    let names = rows.filter_map(|row| row.split('`').next());
    names.map(String::from).collect()
}

#[track_caller]
fn assert_needs_none(name: &str, tree_options: &[&str], banned: &[&str]) {
    let needed = dependencies(name, tree_options);
    for package in banned {
        assert!(!needed.contains(*package), "{name} depends on {package}");
    }
}

#[test]
fn each_crate_is_described() {
    let described = described_crates();
    for folder in fs::read_dir(workspace::root().join("crates")).unwrap() {
        let name = folder.unwrap().file_name().into_string().unwrap();
        assert!(described.contains(&name), "ARCHITECTURE.md lacks {name}");
    }
}

#[test]
fn each_crate_depends_only_on_those_above_it() {
    let mut above = BTreeSet::new();
    for name in described_crates() {
        above.insert(package(&name));
        for needed in dependencies(&name, &["--all-features"]) {
            let is_allowed = !needed.starts_with("plimsoll") || above.contains(&needed);
            assert!(is_allowed, "{name} depends on {needed}");
        }
    }
}

#[test]
fn the_logic_crates_need_no_async_runtime_and_no_database() {
    let names = "contract rdf shacl invalidation graph cursor formats records";
    for name in names.split(' ') {
        assert_needs_none(name, &[], &["tokio", "libsqlite3-sys", "postgres"]);
    }
}

#[test]
fn a_crate_needs_nothing_that_it_must_never_know() {
    assert_needs_none("store", &[], &["plimsoll-shacl"]);
    assert_needs_none("runtime", &[], &["plimsoll-shacl"]);
    assert_needs_none("quality", &[], &["plimsoll-connectors", "plimsoll-sql"]);
    assert_needs_none("connectors", &[], &["plimsoll-quality", "plimsoll-shacl"]);
    assert_needs_none("sql", &[], &["plimsoll-quality", "plimsoll-connectors"]);
    assert_needs_none("cdf", &[], &["plimsoll-connectors", "plimsoll-sql"]);
    assert_needs_none("server", &[], &["plimsoll-connectors", "plimsoll-cdf"]);
}

#[test]
fn the_runtime_and_the_edges_name_no_handler() {
    for name in ["handler", "runtime", "server", "temporal"] {
        let direct = dependencies(name, &["--depth", "1"]);
        for handlers in HANDLER_CRATES {
            assert!(
                !direct.contains(&package(handlers)),
                "{name} names {handlers}"
            );
        }
    }
}

#[test]
fn embedding_checks_pulls_in_no_server_spreadsheets_or_cdf() {
    let only_checks = ["--no-default-features", "--features", "connectors"];
    assert_needs_none(
        "plimsoll",
        &only_checks,
        &["axum", "calamine", "parquet", "plimsoll-cdf"],
    );
    assert!(dependencies("plimsoll", &only_checks).contains("plimsoll-quality"));
}

#[test]
fn only_one_crate_makes_http_requests() {
    for name in described_crates() {
        let direct = dependencies(&name, &["--depth", "1", "--all-features"]);
        assert_eq!(direct.contains("reqwest"), name == "net", "{name}");
    }
}
