//! A replication slot.

use std::time::Duration;

use plimsoll_contract::JobError;
use postgres::Client;
use postgres::error::SqlState;
use postgres::types::PgLsn;

use super::connection::{failed, read, read_rows};

/// The session of a job that was killed keeps the slot until it notices.
const PATIENCE: (u32, Duration) = (100, Duration::from_millis(100));

pub(super) struct Slot {
    /// Up to where its changes have been given up.
    pub(super) confirmed: u64,
    pub(super) is_lost: bool,
    /// Whether it is of another database or plugin.
    pub(super) is_foreign: bool,
}

impl Slot {
    /// It waits for any other session to let go of it.
    pub(super) fn find(client: &mut Client, name: &str) -> Result<Option<Self>, JobError> {
        let sql = "SELECT confirmed_flush_lsn, coalesce(wal_status, 'lost') = 'lost' AS is_lost, active,
                     NOT coalesce(plugin = 'pgoutput' AND database = current_database(), false) AS is_foreign
                   FROM pg_replication_slots WHERE slot_name::text = $1";
        for _ in 0..PATIENCE.0 {
            let Some(row) = read_rows(client, sql, &[&name])?.pop() else {
                return Ok(None);
            };
            let is_foreign = row.get("is_foreign");
            if is_foreign || !row.get::<_, bool>("active") {
                let confirmed = row
                    .get::<_, Option<PgLsn>>("confirmed_flush_lsn")
                    .map_or(0, u64::from);
                return Ok(Some(Self {
                    confirmed,
                    is_lost: row.get("is_lost"),
                    is_foreign,
                }));
            }
            std::thread::sleep(PATIENCE.1);
        }
        Err(JobError::temporary(format!(
            "the slot `{name}` is in use by another session"
        )))
    }

    /// Returns where its changes start. Whatever was committed before that is seen by any later statement.
    pub(super) fn create(client: &mut Client, name: &str) -> Result<u64, JobError> {
        let sql = "SELECT lsn FROM pg_create_logical_replication_slot($1::text::name, 'pgoutput')";
        read(client, |transaction| {
            match transaction.query_one(sql, &[&name]) {
                Ok(row) => Ok(row.get::<_, PgLsn>(0).into()),
                Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                    Err(failed(error)
                        .reworded(|cause| format!("{cause}; run `ALTER ROLE ROLE REPLICATION`")))
                }
                Err(error) => Err(failed(error)),
            }
        })
    }

    /// Gives up the changes before a position.
    pub(super) fn advance(client: &mut Client, name: &str, position: u64) -> Result<(), JobError> {
        let sql = "SELECT FROM pg_replication_slot_advance($1::text::name, $2)";
        read_rows(client, sql, &[&name, &PgLsn::from(position)]).map(drop)
    }

    pub(super) fn remove(client: &mut Client, name: &str) -> Result<(), JobError> {
        read_rows(
            client,
            "SELECT FROM pg_drop_replication_slot($1::text::name)",
            &[&name],
        )
        .map(drop)
    }
}
