//! Documents, which change only by compare and swap.

use plimsoll_contract::Timestamp;

use super::{Result, Transaction, Value, values};
use crate::Edit;

impl Transaction<'_> {
    pub(super) fn documents(
        &self,
        shelf: &str,
        from: &str,
        limit: u32,
    ) -> Result<Vec<(String, serde_json::Value)>> {
        let sql = "SELECT key, value FROM documents WHERE account = ? AND shelf = ? AND key >= ? AND (expires IS NULL OR expires > ?) ORDER BY key LIMIT ?";
        let found = self.all::<(String, String)>(
            sql,
            values![self.account, shelf, Value::key(from), self.now(), limit],
        )?;
        found
            .into_iter()
            .map(|(key, value)| Ok((key, serde_json::from_str(&value)?)))
            .collect()
    }

    pub(super) fn edit(&self, edits: &[Edit]) -> Result<bool> {
        for Edit {
            collection: shelf,
            key,
            expected: seen,
            ..
        } in edits
        {
            if self
                .documents(shelf, key, 1)?
                .pop()
                .filter(|(own, _)| own == key)
                .map(|(_, value)| value)
                != *seen
            {
                return Ok(false);
            }
        }
        self.execute(
            "DELETE FROM documents WHERE account = ? AND expires <= ?",
            values![self.account, self.now()],
        )?;
        for Edit {
            collection: shelf,
            key,
            value,
            expires_at,
            ..
        } in edits
        {
            self.execute(
                "DELETE FROM documents WHERE account = ? AND shelf = ? AND key = ?",
                values![self.account, shelf, Value::key(key)],
            )?;
            if let Some(value) = value {
                let row = values![
                    self.account,
                    shelf,
                    Value::key(key),
                    value.to_string(),
                    expires_at.map(Timestamp::as_millisecond)
                ];
                self.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?)", row)?;
            }
        }
        Ok(true)
    }
}
