//! Brings a PostgreSQL table up to date with a dataset, in one transaction.
//!
//! 1. [`ddl`] creates the table, or adapts the columns of one that Plimsoll has created.
//! 2. [`mapping`] matches the dataset's columns and key with the table's.
//! 3. [`staging`] copies the changed rows into temporary tables, and merges them into the table.
//!    On the way, [`keys`] checks that no two rows of the dataset would become one.

mod ddl;
mod keys;
mod mapping;
mod staging;

use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_handler::{OneOrMany, ProjectError, Setup};
use plimsoll_store::PostgresUrl;
use postgres::Transaction;
use schemars::JsonSchema;
use serde::Deserialize;

use self::mapping::Mapping;
use super::catalog::Relation;
use super::connection::{begin_write, connect, job_error, parse_url_option};
use crate::destination::{ChangeSender, OutgoingRows};

/// The name of a text column that holds the dataset's key, where no columns of the dataset do.
const KEY_COLUMN: &str = "_key";

/// The table that a destination writes to.
pub(crate) struct TableTarget {
    database: PostgresUrl,
    /// The table's name as SQL would write it.
    table: String,
    /// The columns that the option `key` names, if any.
    key: Vec<String>,
}

/// Keeps a PostgreSQL table up to date with the dataset.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PostgresDestination")]
pub(crate) struct TableOptions {
    /// The database, such as `postgres://writer@db.example.org/warehouse`.
    url: String,
    /// The password, in place of one in the `url`. It needs no percent-encoding.
    password: Option<String>,
    /// The table as SQL writes it, such as `reports.orders`. It is created if it is missing.
    table: String,
    /// The unique columns that identify a row in the table. The default is the table's primary key,
    /// or else the dataset's key.
    #[serde(default)]
    key: OneOrMany<String>,
}

impl TableTarget {
    pub(crate) fn new(setup: &Setup<'_>, options: TableOptions) -> Result<Self, ProjectError> {
        Ok(Self {
            database: parse_url_option(setup, &options.url, options.password.as_deref())?,
            table: options.table,
            key: options.key.0,
        })
    }

    /// Returns the server's name, for messages.
    pub(crate) fn host(&self) -> String {
        self.database.host()
    }

    /// Sends the changes since the last delivery. The table gets all of them or none.
    pub(crate) fn update(&self, outgoing: &OutgoingRows<'_>) -> Result<Outcome, JobError> {
        let mut client = connect(&self.database)?;
        let mut transaction = begin_write(&mut client)?;
        self.lock_table(&mut transaction)?;

        let prepared = ddl::prepare_table(&mut transaction, self, outgoing)?;
        let table = &prepared.relation;
        let mapping = Mapping::new(outgoing, table, &self.key)?;

        let target = target_digest(&mut transaction, &mapping)?;
        let mut changes = ChangeSender::new(outgoing, target, self.database.identity())?;
        // An empty table gets every row again, since someone may have truncated it.
        if is_empty(&mut transaction, table)? {
            changes.resends_all = true;
        }

        staging::create_tables(&mut transaction, &mapping)?;
        let outcome = changes.deliver(|page| staging::stage(&mut transaction, &mapping, page))?;

        // Two keys can be the same value only if a staged key equals an existing or another staged
        // one. So rows that are merely added cost no pass over the dataset.
        if keys::can_differ_only_in_text(&mapping)
            && staging::has_key_collision(&mut transaction, &mapping)?
        {
            keys::ensure_distinct_values(outgoing, &mapping)?;
        }

        let mut sql = staging::merge_sql(&mapping);
        sql.push_str(&prepared.deferred_sql);
        transaction.batch_execute(&sql).map_err(job_error)?;

        outgoing.job.lease().confirm()?;
        transaction.commit().map_err(job_error)?;
        Ok(outcome)
    }

    /// Waits for any other job that writes to the table. A job that has lost its lease therefore
    /// cannot commit after the job that replaced it.
    fn lock_table(&self, transaction: &mut Transaction<'_>) -> Result<(), JobError> {
        let sql = "SELECT pg_advisory_xact_lock(hashtext('plimsoll'), hashtext($1))";
        transaction
            .execute(sql, &[&self.table])
            .map_err(job_error)?;
        Ok(())
    }
}

/// Returns a digest of the table and its key. The cursor stores it, and a different one means that
/// no row has been sent to this table yet.
fn target_digest(
    transaction: &mut Transaction<'_>,
    mapping: &Mapping<'_>,
) -> Result<Digest, JobError> {
    let row = transaction
        .query_one("SELECT current_database()", &[])
        .map_err(job_error)?;
    let database_name: &str = row.get(0);
    let table_oid = mapping.table.oid.to_string();

    let mut parts = vec![database_name, &mapping.table.name, &table_oid];
    parts.extend(mapping.key.iter().map(|column| column.name()));
    Ok(Digest::from_parts(parts))
}

fn is_empty(transaction: &mut Transaction<'_>, table: &Relation) -> Result<bool, JobError> {
    let sql = format!("SELECT FROM {} LIMIT 1", table.name);
    let first_row = transaction.query_opt(&sql, &[]).map_err(job_error)?;
    Ok(first_row.is_none())
}
