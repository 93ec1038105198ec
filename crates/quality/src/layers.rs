//! Tests that each layer of the crate imports only from itself and from the layers before it.

use std::fs;
use std::path::{Path, PathBuf};

/// The top-level modules, the lowest first.
const LAYERS: [&str; 11] = [
    "spec",
    "row_graph",
    "validation",
    "acceptance",
    "output",
    "jobs",
    "handler",
    "listener",
    "historic",
    "products",
    "status",
];

#[test]
fn no_layer_imports_from_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (index, layer) in LAYERS.iter().enumerate() {
        let allowed = &LAYERS[..=index];
        for file in module_files(&source.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            for module in imported_modules(&text) {
                assert!(
                    allowed.contains(&module),
                    "{} uses `crate::{module}`, which is not one of {allowed:?}",
                    file.display()
                );
            }
        }
    }
}

/// Returns the files of a module, whether it is one file or a folder.
fn module_files(module: &Path) -> Vec<PathBuf> {
    if !module.is_dir() {
        return vec![module.with_extension("rs")];
    }
    let entries = fs::read_dir(module).unwrap();
    entries
        .flat_map(|entry| module_files(&entry.unwrap().path()))
        .collect()
}

/// Returns the first segment of each `crate::` path outside comments.
fn imported_modules(text: &str) -> Vec<&str> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    text.lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .flat_map(|line| line.split("crate::").skip(1))
        .filter_map(|path| path.split(is_separator).next())
        .collect()
}
