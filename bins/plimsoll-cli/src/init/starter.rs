//! Writes the project file.

use plimsoll::contract::ColumnType;

use super::keys::{identifier, singular};
use super::profile::{Profile, Table};

/// A column is taken for a list of choices if it has at most so many, each in so many rows on average.
const CHOICES: (usize, usize) = (6, 20);
/// One that lacks a value in fewer than one row of so many is taken to need one.
const RARELY: usize = 100;

/// Plain where YAML allows that.
pub(super) fn scalar(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "_./-".contains(c))
        && !["", "-", "null"].contains(&text);
    // Without its escape, `${` would start a variable.
    if is_plain {
        text.into()
    } else {
        serde_json::Value::from(text)
            .to_string()
            .replace("${", "$\\u007b")
    }
}

pub(super) fn list(items: &[impl AsRef<str>]) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.iter().map(|item| scalar(item.as_ref()))).join(", ")
    )
}

fn one_or_many(items: &[&str]) -> String {
    if let [only] = items {
        scalar(only)
    } else {
        list(items)
    }
}

pub(super) fn project(name: &str, tables: &[Table]) -> String {
    let mut lines = vec![
        "# The checks below are guesses from the data: keep those that are true, and change the others."
            .into(),
        "# `plimsoll run` loads and checks, and `plimsoll lint` looks this file over.".into(),
        format!("name: {}\n\nnodes:", scalar(name)),
    ];
    for table in tables {
        let (name, key) = (
            &table.name,
            Vec::from_iter(table.key.iter().map(|&at| table.columns[at].name.as_str())),
        );
        let class = String::from_iter(singular(name).split('_').flat_map(|word| {
            word.chars()
                .take(1)
                .flat_map(char::to_uppercase)
                .chain(word.chars().skip(1))
        }));
        lines.push(format!("  {name}:\n    source:"));
        lines.extend(table.options.iter().map(|option| format!("      {option}")));
        lines.extend(match (&key[..], &table.table) {
            ([], None) => {
                Some("      key: _line    # No columns identify a row, so its line does.".into())
            }
            ([], Some(_)) => None,
            _ => Some(format!("      key: {}", one_or_many(&key))),
        });
        lines.push(format!("      class: {}", scalar(&class)));
        lines.extend(
            (key.is_empty() && table.table.is_some())
                .then(|| "    paused: true    # It needs a `key`.".into()),
        );
        lines.push(format!(
            "\n  {name}_quality:\n    check:\n      dataset: {}\n      checks:",
            scalar(name)
        ));
        lines.extend(
            checks(table, tables)
                .iter()
                .chain(&table.imported)
                .map(|line| format!("        {line}")),
        );
        lines.push(String::new());
    }
    if let Some(name) = tables
        .iter()
        .max_by_key(|table| table.references.len())
        .map(|table| &table.name)
    {
        lines.push(format!(
            "  # To pass on only the rows that have no violation:\n  # clean_{name}:\n  #   destination: {{ dataset: {name}, file: out/{name}.csv }}\n  #   inputs:\n  #     {name}: {{ gate: {{ check: {name}_quality, on_failure: quarantine }} }}\n"
        ));
    }
    lines.join("\n")
}

/// Less what the imported lines say already.
fn checks(table: &Table, tables: &[Table]) -> Vec<String> {
    let named = |wanted: &dyn Fn(usize, &Profile) -> bool| {
        Vec::from_iter(
            table
                .columns
                .iter()
                .enumerate()
                .filter(|(at, own)| wanted(*at, own))
                .map(|(_, own)| own.name.as_str()),
        )
    };
    let is_imported = |own: &Profile, test: &str| {
        table.imported.iter().any(|line| {
            line.starts_with(&format!("- {{ {}", test.replace('?', &scalar(&own.name))))
        })
    };
    let is_reference = |at: usize| table.references.iter().any(|own| own.column == at);
    let mut lines = Vec::from_iter((table.rows > 0).then(|| "- row_count: { min: 1 }".to_owned()));
    let mut add = |columns: Vec<&str>, line: &str| {
        lines.extend((!columns.is_empty()).then(|| line.replacen('?', &one_or_many(&columns), 1)))
    };
    let is_needed =
        |own: &Profile| !is_imported(own, "required: ? ") && !is_imported(own, "required: ?,");
    add(
        named(&|at, own| {
            table.rows > 0 && own.missing == 0 && !table.key.contains(&at) && is_needed(own)
        }),
        "- required: ?",
    );
    add(
        named(&|_, own| own.missing > 0 && own.missing * RARELY < table.rows && is_needed(own)),
        "- { required: ?, severity: warning }    # Nearly always there.",
    );
    add(
        named(&|at, own| {
            table.key.is_empty() && identifier(table) == Some(at) && !is_imported(own, "unique: ?")
        }),
        "- unique: ?    # It looks like the key, and is not.",
    );
    for kind in [
        ColumnType::Integer,
        ColumnType::Decimal,
        ColumnType::Float,
        ColumnType::Boolean,
        ColumnType::Date,
        ColumnType::Timestamp,
    ] {
        let has_it = |own: &Profile| {
            own.kind == kind && own.present() > 0
                || own
                    .hidden_kind(&[])
                    .is_some_and(|(own, slips)| own == kind && slips > 0)
        };
        add(
            named(&|at, own| table.table.is_none() && !is_reference(at) && has_it(own)),
            &format!("- {{ column: ?, type: {kind} }}"),
        );
    }
    let is_amount = |own: &Profile| {
        let negative: usize = own
            .values
            .iter()
            .filter(|(value, _)| value.starts_with('-'))
            .map(|(_, (_, count))| count)
            .sum();
        matches!(own.kind, ColumnType::Integer | ColumnType::Decimal)
            && negative * RARELY < own.present()
    };
    add(
        named(&|at, own| is_amount(own) && !is_reference(at) && !table.key.contains(&at)),
        "- { column: ?, min: 0, severity: warning }",
    );
    for (_, own) in table.columns.iter().enumerate().filter(|(at, own)| {
        own.kind == ColumnType::Text && !is_reference(*at) && !is_imported(own, "column: ?, values")
    }) {
        let mut values = Vec::from_iter(own.values.keys());
        if (2..=CHOICES.0).contains(&values.len())
            && own.present() >= values.len() * CHOICES.1
            && values.iter().all(|value| value.len() <= 40)
        {
            values.sort_unstable();
            lines.push(format!(
                "- {{ column: {}, values: {}, severity: warning }}",
                scalar(&own.name),
                list(&values)
            ));
        }
    }
    let references = table
        .references
        .iter()
        .map(|own| (own, &table.columns[own.column]))
        .filter(|(_, column)| !is_imported(column, "column: ?, references"));
    lines.extend(references.map(|(own, column)| {
        format!(
            "- {{ column: {}, references: {} }}    # {}",
            scalar(&column.name),
            scalar(&own.target(tables)),
            own.reason
        )
    }));
    if lines.is_empty() {
        vec!["- row_count: { min: 0 }".into()]
    } else {
        lines
    }
}
