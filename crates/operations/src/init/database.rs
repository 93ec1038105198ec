//! Profiles the tables of a PostgreSQL database, from its catalog and a sample of each table.

use plimsoll_connectors::{DatabaseTable, survey_database};

use super::profile::{ColumnId, Reference, TableProfile, profile_columns};
use super::{InitError, names, yaml};
use crate::Host;

/// Adds a profile for each table that the role in `url` may read.
pub(super) fn add_tables(
    url: &str,
    tables: &mut Vec<TableProfile>,
    host: &dyn Host,
) -> Result<(), InitError> {
    let public_url = remove_password(url);
    let url_has_password = public_url.len() < url.trim_end_matches('?').len();
    let password = if url_has_password {
        None
    } else {
        // The variable is optional, since the server may not ask for a password.
        std::env::var("PGPASSWORD").ok()
    };

    let database_tables = survey_database(url, password.as_deref())?;
    if url_has_password {
        host.warn("the password is not written to the project; set PGPASSWORD before you run it");
    }

    let first_index = tables.len();
    for table in &database_tables {
        let short_name = table.name.strip_prefix("public.").unwrap_or(&table.name);
        let primary_key = table.schema.key.iter();
        tables.push(TableProfile {
            node: names::unused_node_name(short_name, tables),
            database_table: Some(table.name.clone()),
            source_options: vec![source_option(&public_url, &table.name)],
            row_count: table.sample.len(),
            columns: profile_columns(&table.schema, table.sample.iter()),
            key: primary_key
                .filter_map(|column| table.schema.place(column))
                .collect(),
            references: foreign_keys(table, &database_tables, first_index),
            ..TableProfile::default()
        });
    }
    Ok(())
}

fn source_option(url: &str, table: &str) -> String {
    let url = yaml::scalar(url);
    let table = yaml::scalar(table);
    let password = r#""${PGPASSWORD:-}""#;
    format!("postgres: {{ url: {url}, password: {password}, table: {table} }}")
}

/// Returns the foreign keys of `table` that lead to a table which the role may read.
///
/// `first_index` is the index that the first of `database_tables` has among all profiles.
fn foreign_keys(
    table: &DatabaseTable,
    database_tables: &[DatabaseTable],
    first_index: usize,
) -> Vec<Reference> {
    let mut references = Vec::new();
    for [column, target_table, target_column] in &table.references {
        let mut candidates = database_tables.iter();
        if let Some(target_index) = candidates.position(|other| other.name == *target_table)
            && let Some(target_column) = database_tables[target_index].schema.place(target_column)
            && let Some(column) = table.schema.place(column)
        {
            references.push(Reference {
                column,
                target: ColumnId {
                    table: first_index + target_index,
                    column: target_column,
                },
                evidence: "a foreign key".into(),
            });
        }
    }
    references
}

/// Removes the password from a URL, whether it follows the user or is a query parameter.
fn remove_password(url: &str) -> String {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = address.split_once("://").unwrap_or_default();
    let address = match rest.rsplit_once('@') {
        Some((credentials, host)) => {
            let user = credentials.split(':').next().unwrap_or_default();
            format!("{scheme}://{user}@{host}")
        }
        None => address.to_owned(),
    };

    let parameters: Vec<&str> = query
        .split('&')
        .filter(|parameter| !parameter.is_empty() && !parameter.starts_with("password="))
        .collect();
    if parameters.is_empty() {
        return address;
    }
    format!("{address}?{}", parameters.join("&"))
}
