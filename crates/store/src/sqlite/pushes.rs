//! What has been pushed to a node, on its way to the node's next job.

use plimsoll_contract::{Timestamp, Version};
use rusqlite::{OptionalExtension, params};

use super::partitions::time;
use super::{Result, Transaction};
use crate::{Edit, INBOX_BYTES, Push, StoreError};

impl Transaction<'_> {
    pub(super) fn push(&self, name: &str, push: &Push, edits: &[Edit]) -> Result<bool> {
        if !self.edit(edits)? {
            return Ok(false);
        }
        let (node, now) = (self.node_named(name)?.id, self.store.clock.now());
        let sql = "SELECT (SELECT coalesce(min(place), 0) FROM pushes WHERE node = ?1), (SELECT coalesce(max(place), 0) FROM pushes WHERE node = ?1)";
        let (first, last): (i64, i64) =
            self.db.prepare_cached(sql)?.query_row([node], |row| row.try_into())?;
        if last.abs_diff(first) >= INBOX_BYTES {
            return Err(StoreError::InboxFull(name.into()).into());
        }
        let place = last + push.body.len().max(1) as i64;
        self.execute(
            "INSERT INTO pushes VALUES (?, ?, ?, ?, ?)",
            params![node, place, now.as_millisecond(), push.complete_through.as_microsecond(), push.body],
        )?;
        if last == 0 {
            self.note_oldest_push(node)?;
            self.touch(node)?;
        }
        Ok(true)
    }

    pub(super) fn pushed(&self, name: &str, after: u64) -> Result<Option<(u64, Timestamp, Push)>> {
        let mut query = self.db.prepare_cached("SELECT place, at, complete, body FROM pushes WHERE node = ? AND place > ? ORDER BY place LIMIT 1")?;
        let found = query.query_row([self.published(name, Version(0))?, after.cast_signed()], |row| {
            <(i64, _, _, _)>::try_from(row)
        });
        Ok(found.optional()?.map(|(place, at, complete, body)| {
            (
                place.unsigned_abs(),
                time(at),
                Push::new(body, Timestamp::from_microsecond(complete).unwrap_or_default()),
            )
        }))
    }

    pub(super) fn take_pushes(&self, node: i64, through: u64) -> Result<()> {
        self.execute("DELETE FROM pushes WHERE node = ? AND place <= ?", [node, through.cast_signed()])?;
        self.note_oldest_push(node)
    }

    fn note_oldest_push(&self, node: i64) -> Result<()> {
        let mut query =
            self.db.prepare_cached("SELECT at FROM pushes WHERE node = ? ORDER BY place LIMIT 1")?;
        let oldest = query.query_row([node], |row| row.get(0)).optional()?.map(time);
        self.amend_agenda(node, |agenda| agenda.pushed = oldest)
    }
}
