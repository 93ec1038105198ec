//! Derives the names of nodes and classes from the names of tables.

use super::profile::TableProfile;

/// The English plural endings that add `es` to the singular.
const PLURALS_IN_ES: [&str; 4] = ["sses", "xes", "ches", "shes"];

/// Returns a name for a table's source node, in lower case with `_` between words.
///
/// It adds a number if the name, or that of its check, would clash with a node of `tables`.
pub(super) fn unused_node_name(table_name: &str, tables: &[TableProfile]) -> String {
    let words: Vec<&str> = table_name
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let stem = if words.is_empty() {
        "table".to_owned()
    } else {
        words.join("_").to_lowercase()
    };

    let mut name = stem.clone();
    let mut number = 1;
    while tables.iter().any(|table| names_clash(&table.node, &name)) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}

fn names_clash(source: &str, other_source: &str) -> bool {
    source == other_source
        || check_name(source) == other_source
        || check_name(other_source) == source
}

/// Returns the name of the check that `init` writes for a source.
pub(super) fn check_name(source: &str) -> String {
    format!("{source}_quality")
}

/// Returns the class of a source's rows: `work_orders` becomes `WorkOrder`.
pub(super) fn class_name(source: &str) -> String {
    let mut class = String::new();
    for word in singular(source).split('_') {
        let mut characters = word.chars();
        if let Some(first) = characters.next() {
            class.extend(first.to_uppercase());
            class.extend(characters);
        }
    }
    class
}

/// Returns the singular of a regular English plural, and any other name as it is.
pub(super) fn singular(name: &str) -> String {
    if let Some(stem) = name.strip_suffix("ies") {
        return format!("{stem}y");
    }
    let stem = if PLURALS_IN_ES.iter().any(|ending| name.ends_with(ending)) {
        name.strip_suffix("es")
    } else if name.ends_with("ss") {
        None
    } else {
        name.strip_suffix('s')
    };
    stem.unwrap_or(name).into()
}
