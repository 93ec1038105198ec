//! Documents, which change only by compare and swap.

use plimsoll_contract::Timestamp;
use rusqlite::params;
use serde_json::Value;

use super::{Result, Transaction};
use crate::Edit;

impl Transaction<'_> {
    pub(super) fn documents(&self, shelf: &str, from: &str, limit: u32) -> Result<Vec<(String, Value)>> {
        let mut query = self.db.prepare_cached(
            "SELECT key, value FROM documents WHERE account = ? AND shelf = ? AND key >= ?
             AND (expires IS NULL OR expires > ?) ORDER BY key LIMIT ?",
        )?;
        let values = params![self.store.account, shelf, from, self.store.clock.now().as_millisecond(), limit];
        query
            .query_and_then(values, |row| {
                Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
            })?
            .collect()
    }

    pub(super) fn edit(&self, edits: &[Edit]) -> Result<bool> {
        for Edit { shelf, key, seen, .. } in edits {
            if self.documents(shelf, key, 1)?.pop().filter(|(own, _)| own == key).map(|(_, value)| value)
                != *seen
            {
                return Ok(false);
            }
        }
        self.execute("DELETE FROM documents WHERE expires <= ?", [self.store.clock.now().as_millisecond()])?;
        for Edit { shelf, key, value, expires_at, .. } in edits {
            let (account, expires) = (&self.store.account, expires_at.map(Timestamp::as_millisecond));
            match value {
                Some(value) => self.execute(
                    "INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?)",
                    params![account, shelf, key, value.to_string(), expires],
                ),
                None => self.execute(
                    "DELETE FROM documents WHERE account = ? AND shelf = ? AND key = ?",
                    [account, shelf, key],
                ),
            }?;
        }
        Ok(true)
    }
}
