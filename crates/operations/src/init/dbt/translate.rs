//! Translates one dbt test into a one-line check.
//!
//! It knows dbt's four built-in tests, and the common ones of `dbt_utils` and `dbt_expectations`.
//! A test becomes a built-in check where one fits. A test that is limited to some rows, or that
//! has an SQL expression, becomes a query for the rows that fail it.

use plimsoll_contract::fold_name;
use serde_json::Value;

use super::find_table;
use crate::init::profile::TableProfile;
use crate::init::yaml;

/// The options that change a test's meaning in a way that no check can express.
const UNSUPPORTED_OPTIONS: [&str; 4] = ["error_if", "warn_if", "group_by", "group_by_columns"];

/// One test from a dbt file.
pub(super) struct DbtTest<'a> {
    /// The test's name with its package, such as `dbt_utils.accepted_range`.
    full_name: &'a str,
    options: &'a Value,
    /// The column that is tested, as dbt spells it.
    column: Option<&'a str>,
}

/// The ways in which a test can be written as a check.
struct Translation {
    /// The keys of a built-in check, as YAML.
    built_in: Option<String>,
    /// An SQL condition that is true for the rows that fail the test.
    failure_condition: Option<String>,
}

impl Translation {
    fn both(built_in: String, failure_condition: String) -> Self {
        Self {
            built_in: Some(built_in),
            failure_condition: Some(failure_condition),
        }
    }

    fn built_in(keys: String) -> Self {
        Self {
            built_in: Some(keys),
            failure_condition: None,
        }
    }
}

/// The name of a column, quoted for each of the two languages.
struct QuotedColumn {
    yaml: String,
    sql: String,
}

impl<'a> DbtTest<'a> {
    /// Reads an entry of a `tests` list: `NAME`, `{ NAME: OPTIONS }`, or options with a
    /// `test_name`. `column` is the column under which the list stands, if any.
    pub(super) fn parse(entry: &'a Value, column: Option<&'a str>) -> Self {
        let mut full_name = "";
        let mut options = entry;
        if let Some(name) = entry.as_str().or(entry["test_name"].as_str()) {
            full_name = name;
        } else if let Some((name, value)) = entry.as_object().and_then(|map| map.iter().next()) {
            full_name = name;
            options = value;
        }
        Self {
            full_name,
            options,
            column: column.or(options["column_name"].as_str()),
        }
    }

    /// Names the test in a message, on one line.
    pub(super) fn description(&self) -> String {
        let name = self.full_name.escape_debug();
        match self.column {
            Some(column) => format!("dbt's `{name}` on `{}`", column.escape_debug()),
            None => format!("dbt's `{name}`"),
        }
    }

    /// Returns the test as a line of YAML, or `None` if no check means the same. A test that is
    /// disabled becomes a comment.
    pub(super) fn to_check(&self, table: &TableProfile, tables: &[TableProfile]) -> Option<String> {
        if !self.has_only_supported_options() {
            return None;
        }
        let translation = self.translate(table, tables)?;
        let mut name = self.text("name").map(String::from);

        let mut keys = match translation.built_in {
            Some(keys) if self.row_filter().is_none() => keys,
            _ => {
                // Only a built-in check has a default name, so a query needs one.
                let subject = self.column.unwrap_or(&table.node);
                name.get_or_insert_with(|| format!("{subject} {}", self.short_name()));
                self.query_check(table, &translation.failure_condition?)
            }
        };
        if let Some(name) = name {
            keys += &format!(", name: {}", yaml::scalar(&name));
        }
        if self.option_is("severity", "warn") {
            keys += ", severity: warning";
        }

        if self.option_is("enabled", "false") {
            return Some(format!("# - {{ {keys} }}"));
        }
        Some(format!("- {{ {keys} }}"))
    }

    /// Returns the test's name without its package.
    fn short_name(&self) -> &str {
        self.full_name.rsplit('.').next().unwrap_or(self.full_name)
    }

    fn has_only_supported_options(&self) -> bool {
        // Jinja cannot be evaluated here. In `relationships` it only names the other table.
        let uses_jinja = self.options.to_string().contains("{{");
        if uses_jinja && self.short_name() != "relationships" {
            return false;
        }
        let mut unsupported = UNSUPPORTED_OPTIONS.iter();
        unsupported.all(|name| self.option(name).is_none())
    }

    fn query_check(&self, table: &TableProfile, failure_condition: &str) -> String {
        let condition = match self.row_filter() {
            Some(filter) => format!("({filter}) AND {failure_condition}"),
            None => failure_condition.to_owned(),
        };
        let table = quote_identifier(&table.node);
        let query = format!("SELECT * FROM {table} WHERE {condition}");
        format!("sql: {}", yaml::scalar(&query))
    }

    fn translate(&self, table: &TableProfile, tables: &[TableProfile]) -> Option<Translation> {
        match self.short_name() {
            "not_null" | "expect_column_values_to_not_be_null" => self.not_null(table),
            "unique" | "expect_column_values_to_be_unique" => self.unique(table),
            "accepted_values" | "expect_column_values_to_be_in_set" => self.accepted_values(table),
            "relationships" => self.relationships(table, tables),
            "unique_combination_of_columns" | "expect_compound_columns_to_be_unique" => {
                self.unique_combination(table)
            }
            "accepted_range" | "expect_column_values_to_be_between" => {
                self.column_check(table, &self.bounds("min", "max")?)
            }
            "expect_column_value_lengths_to_be_between" => {
                self.column_check(table, &self.bounds("min_length", "max_length")?)
            }
            "expect_table_row_count_to_be_between" => {
                let bounds = self.bounds("min", "max")?;
                Some(Translation::built_in(format!("row_count: {{ {bounds} }}")))
            }
            "expect_column_values_to_match_regex" => {
                let pattern = yaml::scalar(self.text("regex")?);
                self.column_check(table, &format!("pattern: {pattern}"))
            }
            "expression_is_true" => self.expression_is_true(table),
            _ => None,
        }
    }

    fn not_null(&self, table: &TableProfile) -> Option<Translation> {
        let column = self.tested_column(table)?;
        Some(Translation::both(
            format!("required: {}", column.yaml),
            format!("{} IS NULL", column.sql),
        ))
    }

    fn unique(&self, table: &TableProfile) -> Option<Translation> {
        let column = self.tested_column(table)?;
        let repeated_values = format!(
            "SELECT {} FROM {} WHERE {} GROUP BY 1 HAVING count(*) > 1",
            column.sql,
            quote_identifier(&table.node),
            self.row_filter().unwrap_or("true")
        );
        Some(Translation::both(
            format!("unique: {}", column.yaml),
            format!("{} IN ({repeated_values})", column.sql),
        ))
    }

    fn accepted_values(&self, table: &TableProfile) -> Option<Translation> {
        let column = self.tested_column(table)?;
        let values = self.text_list("values").or(self.text_list("value_set"))?;
        let are_strings = self.text("quote").or(self.text("quote_values")) != Some("false");

        let mut literals = Vec::new();
        for &value in &values {
            if are_strings {
                literals.push(format!("'{}'", value.replace('\'', "''")));
            } else {
                literals.push(value.to_owned());
            }
        }
        Some(Translation::both(
            format!("column: {}, values: {}", column.yaml, yaml::list(&values)),
            format!("{} NOT IN ({})", column.sql, literals.join(", ")),
        ))
    }

    fn relationships(&self, table: &TableProfile, tables: &[TableProfile]) -> Option<Translation> {
        let column = self.tested_column(table)?;
        // The table is the last quoted word of `ref('customers')` or `source('shop', 'customers')`.
        let target_name = self.text("to")?.rsplit(['\'', '"']).nth(1)?;
        let target = &tables[find_table(tables, target_name)?];
        let field = find_column(target, self.text("field")?)?;

        let reference = yaml::scalar(&format!("{}.{field}", target.node));
        let field = quote_identifier(field);
        let target = quote_identifier(&target.node);
        let target_values = format!("SELECT {field} FROM {target} WHERE {field} IS NOT NULL");
        Some(Translation::both(
            format!("column: {}, references: {reference}", column.yaml),
            format!("{} NOT IN ({target_values})", column.sql),
        ))
    }

    fn unique_combination(&self, table: &TableProfile) -> Option<Translation> {
        let names = self
            .text_list("combination_of_columns")
            .or(self.text_list("column_list"))?;
        let mut columns = Vec::new();
        for name in names {
            columns.push(find_column(table, name)?);
        }
        let columns = yaml::list(&columns);
        Some(Translation::built_in(format!("unique: {columns}")))
    }

    /// Translates `expression_is_true`. Under a column, dbt puts the column's name before the
    /// expression, as in `>= 0`.
    fn expression_is_true(&self, table: &TableProfile) -> Option<Translation> {
        let expression = self.text("expression")?;
        let failure_condition = match self.tested_column(table) {
            Some(column) => format!("NOT ({} {expression})", column.sql),
            None => format!("NOT ({expression})"),
        };
        Some(Translation {
            built_in: None,
            failure_condition: Some(failure_condition),
        })
    }

    /// Returns the built-in check that applies `keys` to the tested column.
    fn column_check(&self, table: &TableProfile, keys: &str) -> Option<Translation> {
        let column = self.tested_column(table)?.yaml;
        Some(Translation::built_in(format!("column: {column}, {keys}")))
    }

    /// Writes the test's `min_value` and `max_value` under the given keys.
    ///
    /// It returns `None` if there is no bound, or if one is exclusive or an SQL expression.
    fn bounds(&self, min_key: &str, max_key: &str) -> Option<String> {
        if self.text("inclusive") == Some("false") || self.text("strictly") == Some("true") {
            return None;
        }

        let mut bounds = Vec::new();
        for (key, option) in [(min_key, "min_value"), (max_key, "max_value")] {
            let Some(value) = self.text(option) else {
                continue;
            };
            let value = value.trim_matches('\'');
            let is_literal =
                value.starts_with(|first: char| first.is_ascii_digit() || first == '-');
            if !is_literal {
                return None;
            }
            bounds.push(format!("{key}: {}", yaml::scalar(value)));
        }

        if bounds.is_empty() {
            return None;
        }
        Some(bounds.join(", "))
    }

    fn tested_column(&self, table: &TableProfile) -> Option<QuotedColumn> {
        let name = find_column(table, self.column?)?;
        Some(QuotedColumn {
            yaml: yaml::scalar(name),
            sql: quote_identifier(name),
        })
    }

    /// Returns the SQL condition that limits the test to some rows.
    fn row_filter(&self) -> Option<&str> {
        self.text("where").or(self.text("row_condition"))
    }

    /// Returns an option from any of the places where the versions of dbt put it.
    fn option(&self, name: &str) -> Option<&Value> {
        let scopes = [
            &self.options["arguments"],
            &self.options["config"],
            self.options,
        ];
        scopes.into_iter().find_map(|scope| scope.get(name))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.option(name)?.as_str()
    }

    fn text_list(&self, name: &str) -> Option<Vec<&str>> {
        let items = self.option(name)?.as_array()?;
        items.iter().map(Value::as_str).collect()
    }

    /// Whether an option has this value, in any letter case.
    fn option_is(&self, name: &str, value: &str) -> bool {
        let text = self.text(name);
        text.is_some_and(|text| text.eq_ignore_ascii_case(value))
    }
}

/// Returns the table's spelling of a column that dbt calls `name`.
fn find_column<'a>(table: &'a TableProfile, name: &str) -> Option<&'a str> {
    let wanted = fold_name(name);
    let mut names = table.columns.iter().map(|column| column.name.as_str());
    names.find(|candidate| fold_name(candidate) == wanted)
}

fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
