//! Takes the tests of a dbt `schema.yml` as lines of checks. One that has no counterpart is named, and left as a comment.

use std::path::Path;

use anyhow::Result;
use plimsoll::contract::fold_name;
use serde_json::Value;

use super::profile::Table;
use super::starter::{list, scalar};
use crate::output::say;

/// One test, with its options wherever a version of dbt has put them.
struct Test<'a> {
    kind: &'a str,
    options: &'a Value,
    column: Option<&'a str>,
}

fn items<'a>(value: &'a Value, names: &[&str]) -> Vec<&'a Value> {
    names
        .iter()
        .filter_map(|&name| value[name].as_array())
        .flatten()
        .collect()
}

fn find(tables: &[Table], name: &str) -> Option<usize> {
    let is_it = |own: &str| fold_name(own.trim_matches('"')) == fold_name(name);
    tables.iter().position(|own| is_it(&own.name)).or_else(|| {
        tables.iter().position(|own| {
            own.table
                .as_ref()
                .and_then(|own| own.rsplit('.').next())
                .is_some_and(is_it)
        })
    })
}

pub(super) fn take(path: &Path, tables: &mut [Table]) -> Result<()> {
    let file: Value = plimsoll::runtime::read_yaml(path)?;
    let sources = items(&file, &["sources"]).into_iter().flat_map(|source| {
        items(source, &["tables"])
            .into_iter()
            .map(move |table| (table, source))
    });
    for (model, parent) in items(&file, &["models", "seeds", "snapshots"])
        .into_iter()
        .map(|own| (own, own))
        .chain(sources)
    {
        let name = model["name"].as_str().unwrap_or_default();
        let Some(at) = find(tables, name).or_else(|| find(tables, model["identifier"].as_str()?))
        else {
            say(format_args!(
                "warning: {}: there is no table for `{name}`, so its tests are left out",
                path.display()
            ));
            continue;
        };
        let columns = items(model, &["columns"])
            .into_iter()
            .map(|column| (column, column["name"].as_str()));
        let mut lines = vec![format!(
            "# From {}:",
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .escape_debug()
        )];
        for (test, column) in
            [(model, None)]
                .into_iter()
                .chain(columns)
                .flat_map(|(holder, column)| {
                    items(holder, &["tests", "data_tests"])
                        .into_iter()
                        .map(move |test| (test, column))
                })
        {
            let (kind, options) = match (
                test.as_str().or(test["test_name"].as_str()),
                test.as_object().and_then(|own| own.iter().next()),
            ) {
                (Some(kind), _) => (kind, test),
                (_, named) => named.map_or(("", test), |(kind, options)| (kind.as_str(), options)),
            };
            let test = Test {
                kind: kind.rsplit('.').next().unwrap_or(kind),
                options,
                column: column.or(options["column_name"].as_str()),
            };
            let left_out = format!(
                "dbt's `{}`{} is not taken over",
                kind.escape_debug(),
                test.column
                    .map(|own| format!(" on `{}`", own.escape_debug()))
                    .unwrap_or_default()
            );
            let line = test.line(&tables[at], tables);
            tables[at]
                .notes
                .extend(line.is_none().then(|| left_out.clone()));
            lines.push(line.unwrap_or(format!("# {left_out}; write it with `sql`.")));
        }
        lines.extend(freshness([
            model,
            &model["config"],
            parent,
            &parent["config"],
        ]));
        tables[at].imported.extend(lines);
    }
    Ok(())
}

/// The nearest setting of each counts.
fn freshness(holders: [&Value; 4]) -> Vec<String> {
    let setting = |name: &str| holders.iter().find_map(|own| own.get(name));
    let line = |(option, severity): (&str, &str)| {
        let (column, limit) = (
            setting("loaded_at_field")?.as_str()?,
            &setting("freshness")?[option],
        );
        Some(format!(
            "- {{ freshness: {}, within: {} {}s{severity} }}",
            scalar(column),
            limit["count"].as_str()?,
            limit["period"].as_str()?
        ))
    };
    [("warn_after", ", severity: warning"), ("error_after", "")]
        .into_iter()
        .filter_map(line)
        .collect()
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Test<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        [
            &self.options["arguments"],
            &self.options["config"],
            self.options,
        ]
        .into_iter()
        .find_map(|own| own.get(name))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    fn texts(&self, name: &str) -> Option<Vec<&str>> {
        self.get(name)?
            .as_array()?
            .iter()
            .map(Value::as_str)
            .collect()
    }

    fn line(&self, table: &Table, tables: &[Table]) -> Option<String> {
        if self.options.to_string().contains("{{") && self.kind != "relationships"
            || ["error_if", "warn_if", "group_by", "group_by_columns"]
                .iter()
                .any(|name| self.get(name).is_some())
        {
            return None;
        }
        let (test, bad_rows) = self.translate(table, tables)?;
        let query = |rows: String| {
            format!(
                "sql: {}",
                scalar(&format!(
                    "SELECT * FROM {} WHERE {rows}",
                    quoted(&table.name)
                ))
            )
        };
        let test = match (self.text("where").or(self.text("row_condition")), test) {
            (None, Some(test)) => test,
            (None, None) => query(bad_rows?),
            (Some(condition), _) => query(format!("({condition}) AND {}", bad_rows?)),
        };
        let name = self.text("name").map(String::from).or_else(|| {
            test.starts_with("sql")
                .then(|| format!("{} {}", self.column.unwrap_or(&table.name), self.kind))
        });
        let severity = if self
            .text("severity")
            .is_some_and(|own| own.eq_ignore_ascii_case("warn"))
        {
            ", severity: warning"
        } else {
            ""
        };
        let is_off = self
            .text("enabled")
            .is_some_and(|own| own.eq_ignore_ascii_case("false"));
        Some(format!(
            "{}- {{ {test}{}{severity} }}",
            if is_off { "# " } else { "" },
            name.map(|name| format!(", name: {}", scalar(&name)))
                .unwrap_or_default()
        ))
    }

    /// As the keys of a line, and as a condition for the bad rows in SQL, as far as there are such.
    fn translate(
        &self,
        table: &Table,
        tables: &[Table],
    ) -> Option<(Option<String>, Option<String>)> {
        let known = |name: &str| {
            table
                .columns
                .iter()
                .find(|own| fold_name(&own.name) == fold_name(name))
                .map(|own| own.name.as_str())
        };
        let column = || known(self.column?).map(|own| (scalar(own), quoted(own)));
        let bounds = |[min, max]: [&str; 2]| {
            let is_strict =
                self.text("inclusive") == Some("false") || self.text("strictly") == Some("true");
            let given = [(min, "min_value"), (max, "max_value")]
                .into_iter()
                .filter_map(|(own, theirs)| Some((own, self.text(theirs)?.trim_matches('\''))));
            let given = given.map(|(own, value)| {
                value
                    .starts_with(|c: char| c.is_ascii_digit() || c == '-')
                    .then(|| format!("{own}: {}", scalar(value)))
            });
            given
                .collect::<Option<Vec<_>>>()
                .filter(|all| !is_strict && !all.is_empty())
                .map(|all| all.join(", "))
        };
        Some(match self.kind {
            "not_null" | "expect_column_values_to_not_be_null" => column().map(|(own, sql)| {
                (
                    Some(format!("required: {own}")),
                    Some(format!("{sql} IS NULL")),
                )
            })?,
            "unique" | "expect_column_values_to_be_unique" => {
                let ((own, sql), rows) = (
                    column()?,
                    self.text("where")
                        .or(self.text("row_condition"))
                        .unwrap_or("true"),
                );
                (
                    Some(format!("unique: {own}")),
                    Some(format!(
                        "{sql} IN (SELECT {sql} FROM {} WHERE {rows} GROUP BY 1 HAVING count(*) > 1)",
                        quoted(&table.name)
                    )),
                )
            }
            "accepted_values" | "expect_column_values_to_be_in_set" => {
                let ((own, sql), values) =
                    (column()?, self.texts("values").or(self.texts("value_set"))?);
                let literals = Vec::from_iter(values.iter().map(|&value| {
                    match self.text("quote").or(self.text("quote_values")) {
                        Some("false") => value.into(),
                        _ => format!("'{}'", value.replace('\'', "''")),
                    }
                }));
                (
                    Some(format!("column: {own}, values: {}", list(&values))),
                    Some(format!("{sql} NOT IN ({})", literals.join(", "))),
                )
            }
            "relationships" => {
                let ((own, sql), target) = (
                    column()?,
                    &tables[find(tables, self.text("to")?.rsplit(['\'', '"']).nth(1)?)?],
                );
                let field = &target
                    .columns
                    .iter()
                    .find(|own| Some(fold_name(&own.name)) == self.text("field").map(fold_name))?
                    .name;
                let missing = format!(
                    "{sql} NOT IN (SELECT {0} FROM {1} WHERE {0} IS NOT NULL)",
                    quoted(field),
                    quoted(&target.name)
                );
                (
                    Some(format!(
                        "column: {own}, references: {}",
                        scalar(&format!("{}.{field}", target.name))
                    )),
                    Some(missing),
                )
            }
            "unique_combination_of_columns" | "expect_compound_columns_to_be_unique" => {
                let columns = self
                    .texts("combination_of_columns")
                    .or(self.texts("column_list"))?
                    .into_iter()
                    .map(known)
                    .collect::<Option<Vec<_>>>()?;
                (Some(format!("unique: {}", list(&columns))), None)
            }
            "accepted_range" | "expect_column_values_to_be_between" => (
                Some(format!(
                    "column: {}, {}",
                    column()?.0,
                    bounds(["min", "max"])?
                )),
                None,
            ),
            "expect_column_value_lengths_to_be_between" => (
                Some(format!(
                    "column: {}, {}",
                    column()?.0,
                    bounds(["min_length", "max_length"])?
                )),
                None,
            ),
            "expect_table_row_count_to_be_between" => (
                Some(format!("row_count: {{ {} }}", bounds(["min", "max"])?)),
                None,
            ),
            "expect_column_values_to_match_regex" => (
                Some(format!(
                    "column: {}, pattern: {}",
                    column()?.0,
                    scalar(self.text("regex")?)
                )),
                None,
            ),
            "expression_is_true" => (
                None,
                Some(format!(
                    "NOT ({}{})",
                    column().map(|(_, sql)| sql + " ").unwrap_or_default(),
                    self.text("expression")?
                )),
            ),
            _ => return None,
        })
    }
}
