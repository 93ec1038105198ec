//! Holds the crates to what ARCHITECTURE.md says of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// All that a package needs to be built, itself included.
fn needs(package: &str) -> Vec<String> {
    let args = [
        "tree",
        "--offline",
        "--edges",
        "normal,build",
        "--prefix",
        "none",
        "--package",
        package,
    ];
    let output = Command::new(env!("CARGO"))
        .args(args)
        .current_dir(root())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter_map(|line| line.split(' ').next())
        .map(String::from)
        .collect()
}

fn package(name: &str) -> String {
    if name == "plimsoll" {
        name.into()
    } else {
        format!("plimsoll-{name}")
    }
}

#[test]
fn each_crate_is_described_and_depends_only_on_those_above_it() {
    let text = fs::read_to_string(root().join("ARCHITECTURE.md")).unwrap();
    let rows = text
        .lines()
        .skip_while(|line| !line.starts_with("| Crate"))
        .skip(2)
        .map_while(|line| line.strip_prefix("| `"));
    let names = Vec::from_iter(rows.filter_map(|row| row.split('`').next()));
    for folder in fs::read_dir(root().join("crates"))
        .unwrap()
        .flatten()
        .filter(|own| own.file_name() != "standin" && own.file_name() != "simulation")
    {
        assert!(
            names.contains(&folder.file_name().to_str().unwrap()),
            "{folder:?}"
        );
    }
    for (at, name) in names.iter().enumerate() {
        let above = Vec::from_iter(names[..=at].iter().map(|own| package(own)));
        let below = needs(&package(name))
            .into_iter()
            .find(|own| own.starts_with("plimsoll") && !above.contains(own));
        assert_eq!(below, None, "{name}");
    }
}

#[test]
fn a_crate_needs_nothing_that_it_must_never_know() {
    let pure = [
        "contract",
        "rdf",
        "shacl",
        "invalidation",
        "graph",
        "cursor",
        "records",
    ]
    .map(|name| (name, &["tokio", "libsqlite3-sys", "postgres"][..]));
    let others: [(&str, &[&str]); 5] = [
        ("cdf", &["plimsoll-connectors", "plimsoll-sql"]),
        ("store", &["plimsoll-shacl"]),
        ("runtime", &["plimsoll-shacl"]),
        ("connectors", &["plimsoll-quality", "plimsoll-shacl"]),
        ("sql", &["plimsoll-quality", "plimsoll-connectors"]),
    ];
    for (name, banned) in pure.into_iter().chain(others) {
        assert_eq!(
            needs(&package(name))
                .into_iter()
                .find(|own| banned.contains(&own.as_str())),
            None,
            "{name}"
        );
    }
}
