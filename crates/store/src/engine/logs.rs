//! Jobs' logs.

use plimsoll_contract::JobId;

use super::{Fault, Result, Transaction, time, values};
use crate::{LOG_LINES, LogLine};

const LINE_BYTES: usize = 2000;

impl Transaction<'_> {
    pub(super) fn log(&self, job: JobId, lines: &[String]) -> Result<()> {
        self.lock_job(job)?
            .ok_or_else(|| Fault::Other(format!("there is no job {job}")))?;
        let (last, now): (i64, _) = (
            self.one(
                "SELECT coalesce(max(line), 0) FROM logs WHERE job = ?",
                values![job.0],
            )?,
            self.now(),
        );
        let mut rows = (last + 1..)
            .zip(lines)
            .skip(lines.len().saturating_sub(LOG_LINES))
            .map(|(number, line)| {
                let kept = line[..line.floor_char_boundary(LINE_BYTES)].replace('\0', "\u{fffd}");
                values![
                    job.0,
                    number,
                    now,
                    kept + if line.len() > LINE_BYTES { "…" } else { "" }
                ]
            });
        self.db
            .insert("logs (job, line, at, text)", "", &mut rows)?;
        self.execute(
            "DELETE FROM logs WHERE job = ? AND line <= ?",
            values![job.0, last + lines.len() as i64 - LOG_LINES as i64],
        )
    }

    pub(super) fn logs(&self, job: JobId) -> Result<Vec<LogLine>> {
        self.job(job)?;
        let lines = self.all::<(i64, _, _)>(
            "SELECT line, at, text FROM logs WHERE job = ? ORDER BY line",
            values![job.0],
        )?;
        Ok(lines
            .into_iter()
            .map(|(number, at, text)| LogLine {
                number: number.unsigned_abs(),
                at: time(at),
                text,
            })
            .collect())
    }
}
