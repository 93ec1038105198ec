//! Checks the rules of CONTRIBUTING.md that rustfmt and clippy do not.

use std::fs;
use std::path::PathBuf;

use crate::workspace;

/// rustfmt's default width. It leaves a whole statement unformatted if one line cannot fit.
const MAX_COLUMNS: usize = 100;
const SOURCE_FOLDERS: [&str; 6] = [
    "bins",
    "crates",
    "examples",
    "fuzz/targets",
    "testing",
    "xtask",
];

/// Returns the path and the text of every Rust file.
fn sources() -> Vec<(PathBuf, String)> {
    let mut sources = Vec::new();
    for folder in SOURCE_FOLDERS {
        for path in workspace::find_files(&workspace::root().join(folder), "rs").unwrap() {
            // Some of the console's npm packages have Rust files.
            if path.iter().any(|folder| folder == "node_modules") {
                continue;
            }
            let text = fs::read_to_string(&path).unwrap();
            sources.push((path, text));
        }
    }
    sources
}

#[test]
fn no_line_is_too_long_for_rustfmt() {
    let mut long_lines = Vec::new();
    for (path, text) in sources() {
        for (index, line) in text.lines().enumerate() {
            if line.chars().count() > MAX_COLUMNS {
                long_lines.push(format!("{}:{}", path.display(), index + 1));
            }
        }
    }
    assert!(
        long_lines.is_empty(),
        "over {MAX_COLUMNS} columns: {long_lines:#?}"
    );
}

#[test]
fn every_file_starts_by_saying_what_it_is_for() {
    let mut unexplained = Vec::new();
    for (path, text) in sources() {
        if !text.starts_with("//!") && !text.starts_with("#![doc") {
            unexplained.push(path);
        }
    }
    assert!(unexplained.is_empty(), "no `//!` comment: {unexplained:#?}");
}
