//! Lists the tables of a PostgreSQL database, with a sample of each, so that `plimsoll init` can
//! write a first project for it.

use plimsoll_contract::{Column, JobError, Row, Schema};
use plimsoll_formats::Cells;
use plimsoll_store::PostgresUrl;
use postgres::Client;

use super::catalog::Relation;
use super::connection::{connect, job_error, query, read_transaction};
use super::copy;

const SAMPLE_SIZE: usize = 10_000;

/// Lists the tables that the role may read, other than partitions and those of the system.
const TABLE_NAMES_SQL: &str = "
    SELECT format('%s.%I', relnamespace::regnamespace, relname)
    FROM pg_class
    WHERE relkind IN ('r', 'p')
        AND NOT relispartition
        AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'
        AND has_schema_privilege(relnamespace, 'USAGE')
        AND has_any_column_privilege(oid, 'SELECT')
    ORDER BY 1";

/// One table of a PostgreSQL database, as [`survey_database`] finds it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DatabaseTable {
    /// The table's name with its schema, as SQL writes it.
    pub name: String,
    /// The table's columns, and its primary key.
    pub schema: Schema,
    /// The foreign keys that have one column, each as `[column, target_table, target_column]`.
    pub references: Vec<[String; 3]>,
    /// The table's first 10,000 rows.
    pub sample: Vec<Row>,
}

/// Returns the tables that the URL's role may read. It changes nothing in the database.
///
/// # Errors
/// Fails if the URL is invalid, if the server cannot be reached, or if it refuses a query.
pub fn survey_database(url: &str, password: Option<&str>) -> Result<Vec<DatabaseTable>, JobError> {
    let database =
        PostgresUrl::new(url, password, |file| file.into()).map_err(JobError::permanent)?;
    let client = &mut connect(&database)?;

    let mut relations = Vec::new();
    for row in query(client, TABLE_NAMES_SQL, &[])? {
        let name: &str = row.get(0);
        let relation =
            read_transaction(client, |transaction| Relation::require(transaction, name))?;
        relations.push(relation);
    }

    let mut tables = Vec::new();
    for relation in &relations {
        tables.push(DatabaseTable {
            name: relation.name.clone(),
            schema: dataset_schema(relation),
            references: references(relation, &relations),
            sample: read_sample(client, relation)?,
        });
    }
    Ok(tables)
}

fn dataset_schema(relation: &Relation) -> Schema {
    let columns = relation
        .columns
        .iter()
        .map(|column| Column::new(&column.name, Some(column.column_type())))
        .collect();
    let mut schema = Schema::new(None, columns);
    schema.key.clone_from(&relation.primary_key);
    schema
}

/// Returns the relation's foreign keys whose targets are among `all_relations`.
fn references(relation: &Relation, all_relations: &[Relation]) -> Vec<[String; 3]> {
    let mut references = Vec::new();
    for column in &relation.columns {
        if let Some(key) = &column.foreign_key
            && let Some(target) = all_relations.iter().find(|other| other.oid == key.table)
        {
            references.push([column.name.clone(), target.name.clone(), key.column.clone()]);
        }
    }
    references
}

fn read_sample(client: &mut Client, relation: &Relation) -> Result<Vec<Row>, JobError> {
    let columns = relation.select_list();
    let table = &relation.name;
    let sql = format!("COPY (SELECT {columns} FROM {table} LIMIT {SAMPLE_SIZE}) TO STDOUT");
    let text = read_transaction(client, |transaction| {
        let output = transaction.copy_out(&sql).map_err(job_error)?;
        std::io::read_to_string(output).map_err(JobError::temporary)
    })?;

    let column_types = relation.column_types();
    let mut cells = Cells::default();
    let mut rows = Vec::new();
    for line in text.lines() {
        copy::read_row(line, &column_types, &mut cells);
        let row: Row = (0..cells.width()).map(|index| cells.text(index)).collect();
        rows.push(row);
    }
    Ok(rows)
}
