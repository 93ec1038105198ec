//! Lists jobs, and stores their logs, progress and health.

use plimsoll_contract::{Job, JobId, JobStatus, Lease, StreamHealth};

use super::SqlStore;
use super::jobs::no_such_job;
use super::transaction::Transaction;
use crate::db::{FromRow, Result, ResultRow, values};
use crate::sql::jobs as sql;
use crate::{JobMonitor, JobQuery, LogLine, MAX_LOG_LINES, StoreError};

/// A longer line of a log is cut off.
const MAX_LINE_BYTES: usize = 2000;

/// How many jobs are fetched at a time for a listing.
const JOBS_PER_PAGE: u32 = 200;

impl JobMonitor for SqlStore {
    fn job(&self, job: JobId) -> Result<Option<Job>, StoreError> {
        self.read_with_liveness(|tx| Ok(tx.find_job(job)?.map(|row| tx.job_as_shown(row))))
    }

    fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>, StoreError> {
        self.read_with_liveness(|tx| tx.list_jobs(query))
    }

    fn logs(&self, job: JobId) -> Result<Vec<LogLine>, StoreError> {
        self.read(|tx| {
            // This fails for a job of another account.
            tx.job_row(job)?;
            tx.query_all(sql::SELECT_LOG, values![job])
        })
    }

    fn append_log(&self, job: JobId, lines: &[String]) -> Result<(), StoreError> {
        self.change_rows(|tx| tx.append_log(job, lines))
    }

    fn set_progress(&self, lease: Lease, done: u64, total: u64) -> Result<(), StoreError> {
        self.change_rows(|tx| {
            tx.renew_lease(lease)?;
            let json = format!("[{done},{total}]");
            tx.execute(sql::SET_PROGRESS, values![json, lease.job])
        })
    }

    fn set_stream_health(
        &self,
        lease: Lease,
        stream: &str,
        health: Option<StreamHealth>,
    ) -> Result<(), StoreError> {
        self.change(|tx| {
            let node = tx.renew_lease(lease)?.node;
            tx.update_agenda(node, |agenda| {
                match health {
                    Some(health) => agenda.failing_streams.insert(stream.into(), health),
                    None => agenda.failing_streams.remove(stream),
                };
            })
        })
    }
}

impl Transaction<'_> {
    /// Returns the jobs that match a query, newest first.
    ///
    /// A job that is lost, because its lease has lapsed or its process has died, is shown as ended
    /// before that is stored. So the database can only narrow the jobs down, and pages are fetched
    /// until enough of them really match.
    pub(super) fn list_jobs(&self, query: &JobQuery) -> Result<Vec<Job>> {
        let node = match &query.node {
            Some(name) => Some(self.node_id(name)?),
            None => None,
        };
        let statuses: String = query.statuses.iter().map(JobStatus::to_string).collect();
        let limit = query.limit.unwrap_or(u32::MAX);
        let after = query.after.unwrap_or(JobId(0));
        let mut before = query.before.unwrap_or(JobId(i64::MAX));

        let mut jobs = Vec::new();
        loop {
            let page_size = JOBS_PER_PAGE.min(limit - jobs.len() as u32);
            let mut values = values![after, before, self.account, &statuses, page_size];
            let page: Vec<ResultRow> = match node {
                Some(node) => {
                    values.push(node.into());
                    self.query_all(self.dialect().list_jobs_of_node, values)?
                }
                None => self.query_all(self.dialect().list_jobs, values)?,
            };
            let is_last_page = page.is_empty() || page.len() < page_size as usize;

            for row in page {
                let job = self.job_as_shown(self.read_job_row(row)?);
                before = job.id;
                if query.statuses.is_empty() || query.statuses.contains(&job.status) {
                    jobs.push(job);
                }
            }
            if is_last_page {
                return Ok(jobs);
            }
        }
    }

    /// Adds lines to a job's log, and deletes those that are then too old to keep.
    pub(super) fn append_log(&self, job: JobId, lines: &[String]) -> Result<()> {
        // The lock keeps two writers from giving their lines the same numbers.
        self.lock_job(job)?.ok_or_else(|| no_such_job(job))?;
        let last_number: i64 = self.query_one(sql::SELECT_LAST_LINE_NUMBER, values![job])?;
        let now = self.now_ms();

        let surplus = lines.len().saturating_sub(MAX_LOG_LINES);
        let rows = (last_number + 1..)
            .zip(lines)
            .skip(surplus)
            .map(|(number, line)| values![job, number, now, storable_line(line)]);
        self.insert_rows(self.dialect().insert_log_lines, rows)?;

        let last_dropped = last_number + lines.len() as i64 - MAX_LOG_LINES as i64;
        self.execute(sql::DELETE_LOG_THROUGH_LINE, values![job, last_dropped])
    }
}

/// Shortens a long line, and replaces the null character, which PostgreSQL's `text` cannot hold.
fn storable_line(line: &str) -> String {
    let end = line.floor_char_boundary(MAX_LINE_BYTES);
    let mut text = line[..end].replace('\0', "\u{fffd}");
    if end < line.len() {
        text.push('…');
    }
    text
}

impl FromRow for LogLine {
    fn from_row(mut row: ResultRow) -> Result<Self> {
        Ok(Self {
            number: row.read::<i64>()?.unsigned_abs(),
            at: row.read()?,
            text: row.read()?,
        })
    }
}
