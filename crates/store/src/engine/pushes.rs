//! What has been pushed to a node, on its way to the node's next job.

use plimsoll_contract::Timestamp;

use super::{Result, Transaction, time, values};
use crate::{Edit, MAX_INBOX_BYTES, Push, StoreError};

impl Transaction<'_> {
    pub(super) fn push(&self, name: &str, push: &Push, edits: &[Edit]) -> Result<bool> {
        if !self.edit(edits)? {
            return Ok(false);
        }
        let (node, now) = (self.node_named(name)?, self.now());
        let sql = "SELECT (SELECT coalesce(min(place), 0) FROM pushes WHERE node = ?1), (SELECT coalesce(max(place), 0) FROM pushes WHERE node = ?1)";
        let (first, last): (i64, i64) = self.one(sql, values![node.id])?;
        if last.abs_diff(first) >= MAX_INBOX_BYTES {
            return Err(StoreError::InboxFull(name.into()).into());
        }
        let place = last + push.body.len().max(1) as i64;
        self.execute(
            "INSERT INTO pushes VALUES (?, ?, ?, ?, ?)",
            values![
                node.id,
                place,
                now,
                push.complete_through.as_microsecond(),
                &push.body[..]
            ],
        )?;
        let is_again = node.last_job != node.last_success;
        if last == 0 || is_again {
            self.amend_agenda(node.id, |agenda| {
                (agenda.pushed, agenda.pushed_again) = (
                    agenda.pushed.or(Some(time(now))),
                    is_again.then(|| time(now)),
                )
            })?;
            self.touch(node.id)?;
        }
        Ok(true)
    }

    pub(super) fn pushed(&self, name: &str, after: u64) -> Result<Option<(u64, Timestamp, Push)>> {
        let sql = "SELECT place, at, complete, body FROM pushes WHERE node = ? AND place > ? ORDER BY place LIMIT 1";
        Ok(self
            .first::<(i64, _, _, _)>(sql, values![self.id_of(name)?, after.cast_signed()])?
            .map(|(place, at, complete, body)| {
                (
                    place.unsigned_abs(),
                    time(at),
                    Push::new(
                        body,
                        Timestamp::from_microsecond(complete).unwrap_or_default(),
                    ),
                )
            }))
    }

    pub(super) fn take_pushes(&self, node: i64, through: u64) -> Result<()> {
        self.execute(
            "DELETE FROM pushes WHERE node = ? AND place <= ?",
            values![node, through.cast_signed()],
        )?;
        let oldest = self
            .first(
                "SELECT at FROM pushes WHERE node = ? ORDER BY place LIMIT 1",
                values![node],
            )?
            .map(time);
        self.amend_agenda(node, |agenda| agenda.pushed = oldest)
    }
}
