//! Connects, and explains what goes wrong. No error has the URL.

use plimsoll_contract::{ErrorCode, JobError};
pub(super) use plimsoll_store::PostgresUrl as Database;
use postgres::{Client, Config};

use crate::http::root_cause;

/// They make each value's text the same on any server.
const SETTINGS: &str = "SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = iso_8601; SET extra_float_digits = 3; SET bytea_output = hex";

pub(super) fn connect(database: &Database) -> Result<Client, JobError> {
    let (config, tls) = database.parts().map_err(JobError::permanent)?;
    let mut client = Config::from(config).connect(tls).map_err(failed)?;
    client.batch_execute(SETTINGS).map(|()| client).map_err(failed)
}

pub(super) fn failed(error: postgres::Error) -> JobError {
    explain(&error)
}

/// For an error from within a `COPY`.
pub(super) fn copy_failed(error: std::io::Error) -> JobError {
    error
        .get_ref()
        .and_then(|inner| inner.downcast_ref())
        .map_or_else(|| JobError::temporary(format!("PostgreSQL: {error}")), explain)
}

fn explain(error: &postgres::Error) -> JobError {
    let Some(said) = error.as_db_error() else {
        return match root_cause(error) {
            cause if cause.contains("password missing") => {
                JobError::permanent("PostgreSQL asks for a password, and none is given")
                    .with_code(ErrorCode::Credentials)
            }
            cause if cause.contains("certificate") || cause.contains("TLS") => JobError::permanent(format!(
                "PostgreSQL: {cause}; in the `url`, name its authority with `sslrootcert`, or choose another `sslmode`"
            )),
            cause => JobError::temporary(format!("PostgreSQL: {cause}")),
        };
    };
    let (code, more) = (said.code().code(), [said.detail(), said.where_(), said.hint()]);
    let cause = more
        .into_iter()
        .flatten()
        .fold(format!("PostgreSQL: {}", said.message()), |text, more| format!("{text}; {more:.300}"));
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
