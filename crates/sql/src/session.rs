//! A private database, in which a query can only read.

use std::cmp::Ordering;

use plimsoll_invalidation::Zone;
use plimsoll_runtime::JobContext;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{Connection, Error, Result};

use crate::exact;
use crate::numbers::Numbers;

/// The collation of dates and timestamps.
pub(crate) const INSTANT: &str = "instant";
const MAX_VALUE_BYTES: i32 = 16 << 20;
/// Past so many KiB the tables go to a temporary file.
const CACHE_KIB: u32 = 64 << 10;
/// How many of SQLite's steps pass between looks at whether the job is to stop.
const STEPS: i32 = 100_000;

pub(crate) struct Session {
    pub(crate) db: Connection,
    pub(crate) numbers: Numbers,
}

impl Session {
    /// A time without an offset is in `zone`.
    pub(crate) fn open(zone: &Zone, job: Option<&JobContext>) -> Result<Self> {
        let (mut db, numbers, zone) = (Connection::open("")?, Numbers::default(), zone.clone());
        db.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -{CACHE_KIB}"
        ))?;
        // Otherwise a misspelt "column" is text.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        db.set_limit(Limit::SQLITE_LIMIT_LENGTH, 2 * MAX_VALUE_BYTES)?;
        db.create_collation(INSTANT, move |a, b| compare_times(&zone, a, b))?;
        exact::register(&db, &numbers)?;
        for arity in [1, 2] {
            let job = job.cloned();
            db.create_scalar_function(
                "completeness",
                arity,
                FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC,
                move |call| {
                    let (dataset, upstream) = (
                        call.get::<String>(0)?,
                        (arity == 2).then(|| call.get::<String>(1)).transpose()?,
                    );
                    let time = job.as_ref().map_or(Ok(None), |job| {
                        job.completeness(&dataset, upstream.as_deref())
                    });
                    Ok(time
                        .map_err(|error| Error::UserFunctionError(error.into()))?
                        .map(|time| time.to_string()))
                },
            )?;
        }
        // A query at work is no sign of life: it may never end.
        db.progress_handler(STEPS, job.cloned().map(|job| move || job.must_stop()))?;
        Ok(Self { db, numbers })
    }

    /// From now on, statements can only read.
    pub(crate) fn seal(&mut self) -> Result<()> {
        self.db
            .authorizer(Some(|context: AuthContext<'_>| match context.action {
                AuthAction::Select
                | AuthAction::Read { .. }
                | AuthAction::Function { .. }
                | AuthAction::Recursive => Authorization::Allow,
                _ => Authorization::Deny,
            }))
    }

    pub(crate) fn unseal(&mut self) -> Result<()> {
        self.db
            .authorizer(None::<fn(AuthContext<'_>) -> Authorization>)
    }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Times compare as instants, and a year or a month as its start. Other text goes before or after them all.
fn compare_times(zone: &Zone, a: &str, b: &str) -> Ordering {
    let rank = |text| {
        let padding = "-01-01"
            .get(str::len(text).saturating_sub(4)..)
            .filter(|_| matches!(str::len(text), 4 | 7));
        let time = padding.map_or_else(
            || zone.instant(text),
            |padding| zone.instant(&format!("{text}{padding}")),
        );
        time.map_or((text.cmp("0").then(Ordering::Less), None, text), |time| {
            (Ordering::Equal, Some(time), "")
        })
    };
    if a == b {
        Ordering::Equal
    } else {
        rank(a).cmp(&rank(b))
    }
}
