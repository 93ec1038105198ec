//! Compares JSON with a golden file, or rewrites that file if `UPDATE_GOLDEN` is set.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

const LINE_WIDTH: usize = 100;
/// A repeated object of at least this many bytes is written as a reference to the first one.
const MIN_REFERENCED_BYTES: usize = 200;
const MAX_DIFFERENCES_SHOWN: usize = 40;

/// Returns a description of how `actual` differs from the golden file, if it does.
pub(super) fn compare(file: &Path, mut actual: Value) -> Option<String> {
    actual.sort_all_objects();
    if env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
        refer_to_repeats("", &mut actual, &mut HashMap::new());
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, pretty(&actual, 0, 0) + "\n").unwrap();
        return None;
    }

    let name = file.display();
    let Ok(text) = fs::read_to_string(file) else {
        return Some(format!(
            "{name} is missing. Set UPDATE_GOLDEN=1 to write it."
        ));
    };
    let written: Value = serde_json::from_str(&text).unwrap();
    let mut expected = written.clone();
    resolve_references(&mut expected, &written);

    let mut differences = Vec::new();
    find_differences("", Some(&expected), Some(&actual), &mut differences);
    if differences.is_empty() {
        return None;
    }
    let count = differences.len();
    differences.truncate(MAX_DIFFERENCES_SHOWN);
    Some(format!(
        "{name} (-) differs from this run (+) in {count} places. \
         If that is meant, set UPDATE_GOLDEN=1.\n{}",
        differences.join("\n")
    ))
}

/// Extends a JSON pointer by one key.
fn child_pointer(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Replaces each large object that has come before with `<same as POINTER>`, to keep files short.
///
/// `seen` has the pointer of the first place of each object, keyed by the object's text.
fn refer_to_repeats(pointer: &str, value: &mut Value, seen: &mut HashMap<String, String>) {
    let text = value.to_string();
    if value.is_object() && text.len() >= MIN_REFERENCED_BYTES {
        if let Some(first) = seen.get(&text) {
            *value = format!("<same as {first}>").into();
            return;
        }
        seen.insert(text, pointer.to_owned());
    }
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                refer_to_repeats(&format!("{pointer}/{index}"), item, seen);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                refer_to_repeats(&child_pointer(pointer, key), member, seen);
            }
        }
        _ => {}
    }
}

/// Undoes [`refer_to_repeats`]. `document` is the whole golden file.
fn resolve_references(value: &mut Value, document: &Value) {
    let pointer = value
        .as_str()
        .and_then(|text| text.strip_prefix("<same as ")?.strip_suffix('>'));
    if let Some(pointer) = pointer {
        *value = document.pointer(pointer).unwrap().clone();
    }
    match value {
        Value::Array(items) => {
            for item in items {
                resolve_references(item, document);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                resolve_references(member, document);
            }
        }
        _ => {}
    }
}

/// Adds an entry to `differences` for each smallest part in which the two values differ.
fn find_differences(
    path: &str,
    expected: Option<&Value>,
    actual: Option<&Value>,
    differences: &mut Vec<String>,
) {
    match (expected, actual) {
        (Some(Value::Object(expected)), Some(Value::Object(actual))) => {
            let keys: BTreeSet<&String> = expected.keys().chain(actual.keys()).collect();
            for key in keys {
                let path = format!("{path}/{key}");
                find_differences(&path, expected.get(key), actual.get(key), differences);
            }
        }
        (Some(Value::Array(expected)), Some(Value::Array(actual))) => {
            for index in 0..expected.len().max(actual.len()) {
                let path = format!("{path}/{index}");
                find_differences(&path, expected.get(index), actual.get(index), differences);
            }
        }
        _ if expected == actual => {}
        _ => {
            let show = |value: Option<&Value>| value.map_or("(absent)".into(), Value::to_string);
            differences.push(format!(
                "{path}\n  - {:.400}\n  + {:.400}",
                show(expected),
                show(actual)
            ));
        }
    }
}

/// Prints a value that starts `column` characters into a line whose indentation is `indent`.
///
/// What fits on the line stays on it. Otherwise members are set like words in a paragraph, and one
/// that needs several lines gets lines of its own.
fn pretty(value: &Value, indent: usize, column: usize) -> String {
    let (open, close) = match value {
        Value::Array(_) => ('[', ']'),
        Value::Object(_) => ('{', '}'),
        scalar => return scalar.to_string(),
    };
    let inner_indent = indent + 2;
    let members: Vec<String> = labelled_members(value)
        .into_iter()
        .map(|(label, member)| {
            let printed = pretty(member, inner_indent, inner_indent + label.len());
            label + &printed
        })
        .collect();

    let one_line = format!("{open}{}{close}", members.join(", "));
    let fits = !one_line.contains('\n') && column + one_line.len() < LINE_WIDTH;
    if fits || members.is_empty() {
        return one_line;
    }

    let mut lines: Vec<String> = Vec::new();
    for member in members {
        let has_room = |line: &&mut String| {
            let is_single_line = !line.contains('\n') && !member.contains('\n');
            is_single_line && inner_indent + line.len() + ", ".len() + member.len() < LINE_WIDTH
        };
        match lines.last_mut().filter(has_room) {
            Some(line) => *line += &format!(", {member}"),
            None => lines.push(member),
        }
    }
    let margin = " ".repeat(inner_indent);
    let body = lines.join(&format!(",\n{margin}"));
    format!("{open}\n{margin}{body}\n{}{close}", " ".repeat(indent))
}

/// Returns the members of an object or an array, each after the text that introduces it.
fn labelled_members(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Array(items) => items.iter().map(|item| (String::new(), item)).collect(),
        Value::Object(members) => {
            let sorted: BTreeMap<&String, &Value> = members.iter().collect();
            sorted
                .into_iter()
                .map(|(key, member)| (format!("{}: ", Value::from(key.as_str())), member))
                .collect()
        }
        _ => Vec::new(),
    }
}
