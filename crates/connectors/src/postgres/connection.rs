//! Connects, and explains what goes wrong. No error has the URL.

use plimsoll_contract::{ErrorCode, JobError};
pub(super) use plimsoll_store::PostgresUrl as Database;
use postgres::types::ToSql;
use postgres::{Client, Config, IsolationLevel, Row, Transaction};

/// They make each value's text the same on any server.
///
/// They end with their transaction, since a pooler may give the connection to the user's own application
/// next.
const SETTINGS: &str =
    "SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC; SET LOCAL IntervalStyle = iso_8601;
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex";

/// Every statement on the connection belongs in [`read`] or [`write()`]. A pooler keeps only a transaction
/// together, and the driver prepares a statement in one exchange and runs it in the next.
pub(super) fn connect(database: &Database) -> Result<Client, JobError> {
    let (config, tls) = database.parts().map_err(JobError::permanent)?;
    Config::from(config).connect(tls).map_err(failed)
}

/// Does `work` in a transaction that can change no table. Each statement sees what was committed before it.
pub(super) fn read<T>(
    client: &mut Client,
    work: impl FnOnce(&mut Transaction<'_>) -> Result<T, JobError>,
) -> Result<T, JobError> {
    let builder = client
        .build_transaction()
        .isolation_level(IsolationLevel::ReadCommitted);
    let mut transaction = builder.read_only(true).start().map_err(failed)?;
    transaction.batch_execute(SETTINGS).map_err(failed)?;
    let value = work(&mut transaction)?;
    transaction.commit().map_err(failed)?;
    Ok(value)
}

/// Begins a transaction that may change tables.
pub(super) fn write(client: &mut Client) -> Result<Transaction<'_>, JobError> {
    let mut transaction = client.transaction().map_err(failed)?;
    transaction.batch_execute(SETTINGS).map_err(failed)?;
    Ok(transaction)
}

/// The one row of a query, which is [read] in a transaction of its own.
pub(super) fn read_row(
    client: &mut Client,
    sql: &str,
    parameters: &[&(dyn ToSql + Sync)],
) -> Result<Row, JobError> {
    read(client, |transaction| {
        transaction.query_one(sql, parameters).map_err(failed)
    })
}

/// The rows of a query, which is [read] in a transaction of its own.
pub(super) fn read_rows(
    client: &mut Client,
    sql: &str,
    parameters: &[&(dyn ToSql + Sync)],
) -> Result<Vec<Row>, JobError> {
    read(client, |transaction| {
        transaction.query(sql, parameters).map_err(failed)
    })
}

pub(super) fn failed(error: postgres::Error) -> JobError {
    explain(&error)
}

/// For an error from within a `COPY`.
pub(super) fn copy_failed(error: std::io::Error) -> JobError {
    error
        .get_ref()
        .and_then(|inner| inner.downcast_ref())
        .map_or_else(
            || JobError::temporary(format!("PostgreSQL: {error}")),
            explain,
        )
}

/// Returns the message of the innermost cause of an error.
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

fn explain(error: &postgres::Error) -> JobError {
    let Some(said) = error.as_db_error() else {
        return match root_cause(error) {
            cause if cause.contains("password missing") => {
                JobError::permanent("PostgreSQL asks for a password, and none is given")
                    .with_code(ErrorCode::Credentials)
            }
            cause if cause.contains("certificate") || cause.contains("TLS") => {
                JobError::permanent(format!(
                    "PostgreSQL: {cause}; in the `url`, name its authority with `sslrootcert`, or choose another `sslmode`"
                ))
            }
            cause => JobError::temporary(format!("PostgreSQL: {cause}")),
        };
    };
    let (code, more) = (
        said.code().code(),
        [said.detail(), said.where_(), said.hint()],
    );
    let cause = more
        .into_iter()
        .flatten()
        .fold(format!("PostgreSQL: {}", said.message()), |text, more| {
            format!("{text}; {more:.300}")
        });
    match &code[..2] {
        "28" => JobError::permanent(format!(
            "the credentials have expired, or are not accepted; renew them: {cause}"
        ))
        .with_code(ErrorCode::Credentials),
        "08" | "40" | "53" | "57" | "58" => JobError::temporary(cause),
        _ if matches!(code, "55006" | "55P03") => JobError::temporary(cause),
        _ => JobError::permanent(cause),
    }
}
