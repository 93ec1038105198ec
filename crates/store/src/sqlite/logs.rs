//! Jobs' logs.

use plimsoll_contract::{JobId, Timestamp};
use rusqlite::params;

use super::{Result, Transaction};
use crate::{LOG_LINES, LogLine};

const LINE_BYTES: usize = 2000;

impl Transaction<'_> {
    pub(super) fn log(&self, job: JobId, lines: &[String]) -> Result<()> {
        self.job(job)?;
        let mut last = self.db.prepare_cached("SELECT coalesce(max(line), 0) FROM logs WHERE job = ?")?;
        let (last, now): (i64, _) =
            (last.query_row([job.0], |row| row.get(0))?, self.store.clock.now().as_millisecond());
        for (number, line) in (last + 1..).zip(lines).skip(lines.len().saturating_sub(LOG_LINES)) {
            let text = if line.len() > LINE_BYTES {
                format!("{}…", &line[..line.floor_char_boundary(LINE_BYTES)])
            } else {
                line.clone()
            };
            self.execute(
                "INSERT INTO logs (job, line, at, text) VALUES (?, ?, ?, ?)",
                params![job.0, number, now, text],
            )?;
        }
        self.execute(
            "DELETE FROM logs WHERE job = ? AND line <= ?",
            [job.0, last + lines.len() as i64 - LOG_LINES as i64],
        )
    }

    pub(super) fn logs(&self, job: JobId) -> Result<Vec<LogLine>> {
        self.job(job)?;
        let mut query =
            self.db.prepare_cached("SELECT line, at, text FROM logs WHERE job = ? ORDER BY line")?;
        let lines = query.query_map([job.0], |row| {
            let at = Timestamp::from_millisecond(row.get(1)?).unwrap_or_default();
            Ok(LogLine { number: row.get::<_, i64>(0)?.unsigned_abs(), at, text: row.get(2)? })
        })?;
        Ok(lines.collect::<Result<_, _>>()?)
    }
}
