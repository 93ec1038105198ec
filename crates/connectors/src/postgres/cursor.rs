//! Follows a column that grows with each change.
//!
//! [`ColumnCursor`] explains how no row is lost to a transaction that commits late.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_contract::{ColumnType, Digest, JobError, Outcome};
use plimsoll_cursor::postgres::{ColumnCursor, PREPARED_TRANSACTIONS};
use plimsoll_cursor::{decode_for_node, encode};
use postgres::Client;
use postgres::types::Type;

use super::connection::{read_row, read_rows};
use super::source::Reading;
use super::{identifier, literal};

/// Most transactions end within this, and then cost no second reading.
const PATIENCE: (u32, Duration) = (10, Duration::from_millis(25));

/// Any role sees these. A transaction that has only read so far has no other id.
const OPEN: &str = "
    SELECT pid || '/' || virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND mode = 'ExclusiveLock' AND datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
    UNION ALL SELECT 'prepared' FROM pg_prepared_xacts WHERE database = current_database()";

pub(super) fn load(reading: &Reading<'_>, client: &mut Client) -> Result<Outcome, JobError> {
    let (job, table, lookback) = (
        reading.job,
        &reading.relation.name,
        reading.options.lookback,
    );
    let column = reading
        .relation
        .column(reading.options.cursor.as_deref().unwrap_or_default())?;
    let (name, is_time) = (
        identifier(&column.name),
        matches!(column.kind(), ColumnType::Date | ColumnType::Timestamp),
    );
    if !is_time && (column.kind() != ColumnType::Integer || lookback.is_some()) {
        return Err(JobError::permanent(format!(
            "a cursor is a timestamp, a date or, without `lookback`, an integer, and {name} is {}",
            column.sql_type
        )));
    }
    if lookback.is_none() && read_row(client, "SELECT pg_is_in_recovery()", &[])?.get(0) {
        return Err(JobError::permanent(
            "a standby cannot see which transactions are open; read from the primary, or set `lookback` to the longest that one takes",
        ));
    }
    let shape = Digest::of([reading.shape.as_str(), &column.name]);
    let before: Option<ColumnCursor> = decode_for_node(job.cursor()?, job.logic(), || job.state())?;
    let before = before.filter(|cursor| cursor.shape == shape);
    // A value in the future says nothing of those to come. One without a zone may be of any.
    let limit = match column.base {
        base if base == Type::TIMESTAMPTZ.oid() => format!("{name} <= now()"),
        _ if is_time => format!("{name} <= now() - '12 hours'::interval"),
        _ => "true".into(),
    };
    let value = read_row(
        client,
        &format!("SELECT max({name})::text FROM {table} WHERE {limit}"),
        &[],
    )?
    .get(0);
    let open = open_transactions(client)?;
    let from = before
        .as_ref()
        .map(|cursor| match (cursor.read_from(), lookback) {
            (None, _) => "true".into(),
            (Some(floor), None) => format!("{name} >= {} OR {name} IS NULL", literal(floor)),
            (Some(floor), Some(back)) => format!(
                "{name} >= {}::{} - '{} seconds'::interval OR {name} IS NULL",
                literal(floor),
                column.sql_type,
                back.duration().as_secs()
            ),
        });
    // A bad key may be mended by deleting a row, which only reading the whole table shows.
    let from = from.filter(|_| job.previous().schema().flaws.is_empty());
    let condition = from
        .map(|from: String| reading.with_same_keys(client, &from))
        .transpose()?;
    let mut outcome = reading.select(client, condition.as_deref())?;
    let before = before.unwrap_or_else(|| ColumnCursor::new(shape));
    let cursor = before.advance(value, open, job.started_at());
    outcome.as_of = cursor.complete_through();
    outcome.cursor = Some(encode(&cursor)?);
    Ok(outcome)
}

/// Those that are open now, and still are after a short wait.
fn open_transactions(client: &mut Client) -> Result<BTreeSet<String>, JobError> {
    let mut list = || {
        Ok::<BTreeSet<String>, JobError>(
            read_rows(client, OPEN, &[])?
                .iter()
                .map(|row| row.get(0))
                .collect(),
        )
    };
    let mut open = list()?;
    for _ in 0..PATIENCE.0 {
        if open.is_empty() {
            break;
        }
        std::thread::sleep(PATIENCE.1);
        let now = list()?;
        // One that has gone may have been prepared.
        open.retain(|id| now.contains(id));
        open.extend(now.get(PREPARED_TRANSACTIONS).cloned());
    }
    Ok(open)
}
