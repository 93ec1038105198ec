//! Follows a column that grows with each change.
//!
//! A job reads the highest value, then which transactions are open, and then the rows. A transaction that is not among
//! those takes its values later, so none is below that highest. One that is among them has no value below the highest of
//! the last job that did not see it. So the next job reads from the least of these floors, equal values included.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_contract::{ColumnType, Digest, JobError, Outcome, Timestamp};
use postgres::Client;
use postgres::types::Type;
use serde::{Deserialize, Serialize};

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

/// The highest value that one job saw.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Floor {
    /// When that job started. `None` for what is below everything.
    at: Option<Timestamp>,
    value: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cursor {
    shape: Digest,
    high: Floor,
    open: BTreeMap<String, Floor>,
}

impl Cursor {
    fn floor(&self) -> &Floor {
        self.open.values().fold(&self.high, Ord::min)
    }
}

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
    // That of another mode or handler counts as none.
    let stored = job.cursor()?.filter(|cursor| cursor.get("high").is_some());
    let before = stored.map(serde_json::from_value::<Cursor>).transpose();
    let before =
        before.map_err(|error| JobError::permanent(format!("its cursor is damaged: {error}")))?;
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
        .map(|own| match (&own.floor().value, lookback) {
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
    let before = before.unwrap_or_default();
    // A clock that is set back must not reorder the floors.
    let high = Floor {
        at: before
            .high
            .at
            .max(Some(job.started_at()))
            .and_then(|at| at.checked_add(Duration::from_nanos(1)).ok()),
        value,
    };
    let floor_of = |id: &String| {
        if id == "prepared" {
            before.floor()
        } else {
            before.open.get(id).unwrap_or(&before.high)
        }
        .clone()
    };
    let cursor = Cursor {
        shape,
        open: open
            .into_iter()
            .map(|id| (id.clone(), floor_of(&id)))
            .collect(),
        high,
    };
    // Rows may yet come with times as early as an open transaction's.
    outcome.as_of =
        (!cursor.open.is_empty()).then(|| cursor.floor().at.unwrap_or(Timestamp::UNIX_EPOCH));
    outcome.cursor = Some(serde_json::to_value(cursor).map_err(JobError::permanent)?);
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
        open.extend(now.get("prepared").cloned());
    }
    Ok(open)
}
