//! Writes the text of the project file: a source and a check for each table.

use super::checks::starter_checks;
use super::names::{check_name, class_name};
use super::profile::TableProfile;
use super::yaml;

const INTRODUCTION: &str = "\
# The checks below are guesses from the data: keep those that are true, and change the others.
# `plimsoll run` loads and checks, and `plimsoll lint` looks this file over.";

/// Returns the whole project file.
pub(super) fn render(project_name: &str, tables: &[TableProfile]) -> String {
    let mut lines = vec![
        INTRODUCTION.to_owned(),
        format!("name: {}", yaml::scalar(project_name)),
        String::new(),
        "nodes:".to_owned(),
    ];
    for table in tables {
        lines.extend(source_node(table));
        lines.push(String::new());
        lines.extend(check_node(table, tables));
        lines.push(String::new());
    }

    // The table with the most references is probably the one that is passed on.
    if let Some(table) = tables.iter().max_by_key(|table| table.references.len()) {
        lines.extend(example_destination(&table.node));
        lines.push(String::new());
    }
    lines.join("\n")
}

fn source_node(table: &TableProfile) -> Vec<String> {
    let mut lines = vec![format!("  {}:", table.node), "    source:".to_owned()];
    for option in &table.source_options {
        lines.push(format!("      {option}"));
    }

    let key = table.key_names();
    if !key.is_empty() {
        lines.push(format!("      key: {}", yaml::scalar_or_list(&key)));
    } else if !table.is_from_database() {
        lines.push("      key: _line    # No columns identify a row, so its line does.".into());
    }
    let class = yaml::scalar(&class_name(&table.node));
    lines.push(format!("      class: {class}"));

    if key.is_empty() && table.is_from_database() {
        lines.push("    paused: true    # It needs a `key`.".into());
    }
    lines
}

fn check_node(table: &TableProfile, tables: &[TableProfile]) -> Vec<String> {
    let mut lines = vec![
        format!("  {}:", check_name(&table.node)),
        "    check:".to_owned(),
        format!("      dataset: {}", yaml::scalar(&table.node)),
        "      checks:".to_owned(),
    ];
    let starters = starter_checks(table, tables);
    for check in starters.iter().chain(&table.imported_checks) {
        lines.push(format!("        {check}"));
    }
    lines
}

/// Returns a gated destination as comments, for the user to enable.
fn example_destination(source: &str) -> Vec<String> {
    let check = check_name(source);
    vec![
        "  # To pass on only the rows that have no violation:".to_owned(),
        format!("  # clean_{source}:"),
        format!("  #   destination: {{ dataset: {source}, file: out/{source}.csv }}"),
        "  #   inputs:".to_owned(),
        format!("  #     {source}: {{ gate: {{ check: {check}, on_failure: quarantine }} }}"),
    ]
}
