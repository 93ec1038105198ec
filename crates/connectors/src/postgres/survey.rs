//! Looks over a database, for those who write its first project.

use plimsoll_contract::{Column, JobError, Row, Schema};
use plimsoll_formats::Cells;

use super::catalog::Relation;
use super::connection::{Database, connect, failed, read, read_rows};
use super::{copy, identifier, list};

const SAMPLE: usize = 10_000;

/// One table of a database.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DatabaseTable {
    /// As SQL writes it, with its schema.
    pub name: String,
    /// Its columns, and its primary key.
    pub schema: Schema,
    /// Each column that has a foreign key, with the table and the column that it refers to.
    pub references: Vec<[String; 3]>,
    /// Its first 10,000 rows.
    pub sample: Vec<Row>,
}

/// The tables that the role may read. It changes nothing.
///
/// # Errors
/// If the URL is wrong, or the server refuses.
pub fn survey_database(url: &str, password: Option<&str>) -> Result<Vec<DatabaseTable>, JobError> {
    let client = &mut connect(
        &Database::new(url, password, |file| file.into()).map_err(JobError::permanent)?,
    )?;
    let sql = "SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
        WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'
        AND has_schema_privilege(relnamespace, 'USAGE') AND has_any_column_privilege(oid, 'SELECT') ORDER BY 1";
    let names: Vec<String> = read_rows(client, sql, &[])?
        .iter()
        .map(|row| row.get(0))
        .collect();
    let describe = |name: &String| read(client, |transaction| Relation::require(transaction, name));
    let all = names.iter().map(describe).collect::<Result<Vec<_>, _>>()?;
    let survey = |table: &Relation| {
        let kinds = Vec::from_iter(table.columns.iter().map(|own| own.kind()));
        let sql = format!(
            "COPY (SELECT {} FROM {} LIMIT {SAMPLE}) TO STDOUT",
            list(table.columns.iter().map(|own| identifier(&own.name))),
            table.name
        );
        let text = read(client, |transaction| {
            std::io::read_to_string(transaction.copy_out(&sql).map_err(failed)?)
                .map_err(JobError::temporary)
        })?;
        let mut cells = Cells::default();
        let row = |line| {
            copy::read_row(line, &kinds, &mut cells);
            (0..cells.width()).map(|at| cells.text(at)).collect()
        };
        let mut schema = Schema::new(
            None,
            table
                .columns
                .iter()
                .map(|own| Column::new(&own.name, Some(own.kind())))
                .collect(),
        );
        schema.key.clone_from(&table.primary_key);
        let references = table.columns.iter().filter_map(|own| {
            let (oid, column) = own.target.as_ref()?;
            Some(
                [
                    &own.name,
                    &all.iter().find(|other| other.oid == *oid)?.name,
                    column,
                ]
                .map(String::clone),
            )
        });
        Ok(DatabaseTable {
            name: table.name.clone(),
            schema,
            references: references.collect(),
            sample: text.lines().map(row).collect(),
        })
    };
    all.iter().map(survey).collect()
}
