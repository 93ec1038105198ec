//! Imports the tests of a dbt `schema.yml` as checks.
//!
//! This file finds the tests, and the table that each belongs to. A test that has no counterpart
//! gets a warning, and a comment in the project file.

mod translate;

use std::path::Path;

use plimsoll_contract::fold_name;
use plimsoll_handler::ProjectError;
use plimsoll_runtime::read_yaml;
use serde_json::Value;

use self::translate::DbtTest;
use super::profile::TableProfile;
use super::yaml;
use crate::Host;

/// Adds the tests in the dbt file at `path` to the tables that they are about.
pub(super) fn import(
    path: &Path,
    tables: &mut [TableProfile],
    host: &dyn Host,
) -> Result<(), ProjectError> {
    // Every scalar in the document is read as a string.
    let document: Value = read_yaml(path)?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();

    for model in DbtModel::list(&document) {
        let Some(index) = model.find_profile(tables) else {
            host.warn(&format!(
                "{}: there is no table for `{}`, so its tests are left out",
                path.display(),
                model.name()
            ));
            continue;
        };

        let mut lines = vec![format!("# From {}:", file_name.escape_debug())];
        for test in model.tests() {
            if let Some(check) = test.to_check(&tables[index], tables) {
                lines.push(check);
                continue;
            }
            let warning = format!("{} is not taken over", test.description());
            lines.push(format!("# {warning}; write it with `sql`."));
            tables[index].warnings.push(warning);
        }
        lines.extend(model.freshness_check("warn_after", ", severity: warning"));
        lines.extend(model.freshness_check("error_after", ""));
        tables[index].imported_checks.extend(lines);
    }
    Ok(())
}

/// A model, seed or snapshot, or one table of a source.
struct DbtModel<'a> {
    definition: &'a Value,
    /// The source whose settings a table inherits. For all else it is the definition itself.
    parent: &'a Value,
}

impl<'a> DbtModel<'a> {
    fn list(document: &'a Value) -> Vec<Self> {
        let mut models = Vec::new();
        for definition in list_items(document, &["models", "seeds", "snapshots"]) {
            let parent = definition;
            models.push(Self { definition, parent });
        }
        for parent in list_items(document, &["sources"]) {
            for definition in list_items(parent, &["tables"]) {
                models.push(Self { definition, parent });
            }
        }
        models
    }

    fn name(&self) -> &str {
        self.definition["name"].as_str().unwrap_or_default()
    }

    /// Returns the index of the table that this model describes.
    fn find_profile(&self, tables: &[TableProfile]) -> Option<usize> {
        if let Some(index) = find_table(tables, self.name()) {
            return Some(index);
        }
        find_table(tables, self.definition["identifier"].as_str()?)
    }

    /// Returns the tests of the model itself, and then those of each column.
    fn tests(&self) -> Vec<DbtTest<'a>> {
        const TEST_KEYS: [&str; 2] = ["tests", "data_tests"];

        let mut tests = Vec::new();
        for test in list_items(self.definition, &TEST_KEYS) {
            tests.push(DbtTest::parse(test, None));
        }
        for column in list_items(self.definition, &["columns"]) {
            for test in list_items(column, &TEST_KEYS) {
                tests.push(DbtTest::parse(test, column["name"].as_str()));
            }
        }
        tests
    }

    /// Translates one of the model's freshness limits, `warn_after` or `error_after`. The check
    /// ends with `extra_keys`.
    fn freshness_check(&self, limit_name: &str, extra_keys: &str) -> Option<String> {
        let column = yaml::scalar(self.setting("loaded_at_field")?.as_str()?);
        let limit = &self.setting("freshness")?[limit_name];
        let count = limit["count"].as_str()?;
        let unit = limit["period"].as_str()?;
        Some(format!(
            "- {{ freshness: {column}, within: {count} {unit}s{extra_keys} }}"
        ))
    }

    /// Returns a setting from the nearest place that has it.
    fn setting(&self, name: &str) -> Option<&'a Value> {
        let scopes = [
            self.definition,
            &self.definition["config"],
            self.parent,
            &self.parent["config"],
        ];
        scopes.into_iter().find_map(|scope| scope.get(name))
    }
}

/// Returns the items of the lists that `mapping` has under any of `keys`.
fn list_items<'a>(mapping: &'a Value, keys: &[&str]) -> Vec<&'a Value> {
    let lists = keys.iter().filter_map(|&key| mapping[key].as_array());
    lists.flatten().collect()
}

/// Returns the index of the table that dbt calls `name`: by its node's name, or else by its name
/// in the database.
fn find_table(tables: &[TableProfile], name: &str) -> Option<usize> {
    let wanted = fold_name(name);
    let is_wanted = |candidate: &str| fold_name(candidate.trim_matches('"')) == wanted;
    if let Some(index) = tables.iter().position(|table| is_wanted(&table.node)) {
        return Some(index);
    }
    tables.iter().position(|table| {
        let qualified_name = table.database_table.as_deref();
        let name_in_schema = qualified_name.and_then(|name| name.rsplit('.').next());
        name_in_schema.is_some_and(is_wanted)
    })
}
