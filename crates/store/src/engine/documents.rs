//! Reads documents, which are small JSON values such as tokens, and changes them by
//! compare-and-swap.

use plimsoll_contract::Timestamp;

use super::SqlStore;
use super::transaction::Transaction;
use crate::db::{Result, ResultRow, Value, values};
use crate::sql::documents as sql;
use crate::{DocumentEdit, DocumentStore, StoreError};

impl DocumentStore for SqlStore {
    fn documents(
        &self,
        collection: &str,
        from: &str,
        limit: u32,
    ) -> Result<Vec<(String, serde_json::Value)>, StoreError> {
        self.read(|tx| tx.documents(collection, from, limit))
    }

    fn edit_documents(&self, edits: &[DocumentEdit]) -> Result<bool, StoreError> {
        self.change_durably(|tx| tx.edit_documents(edits))
    }
}

impl Transaction<'_> {
    fn documents(
        &self,
        collection: &str,
        from: &str,
        limit: u32,
    ) -> Result<Vec<(String, serde_json::Value)>> {
        let from = Value::key(from);
        let values = values![self.account, collection, from, self.now_ms(), limit];
        self.query_all::<ResultRow>(sql::SELECT_PAGE, values)?
            .into_iter()
            .map(|mut row| Ok((row.read()?, row.read_json()?)))
            .collect()
    }

    /// Makes all of the edits if each finds the value that it expects, and returns whether it did.
    /// It also deletes the account's expired documents.
    pub(super) fn edit_documents(&self, edits: &[DocumentEdit]) -> Result<bool> {
        for edit in edits {
            if self.current_value(edit)? != edit.expected {
                return Ok(false);
            }
        }

        self.execute(sql::DELETE_EXPIRED, values![self.account, self.now_ms()])?;
        for edit in edits {
            self.apply_edit(edit)?;
        }
        Ok(true)
    }

    fn current_value(&self, edit: &DocumentEdit) -> Result<Option<serde_json::Value>> {
        match self.documents(&edit.collection, &edit.key, 1)?.pop() {
            Some((key, value)) if key == edit.key => Ok(Some(value)),
            _ => Ok(None),
        }
    }

    fn apply_edit(&self, edit: &DocumentEdit) -> Result<()> {
        let document = values![self.account, &edit.collection, Value::key(&edit.key)];
        self.execute(sql::DELETE, document)?;

        let Some(value) = &edit.value else {
            return Ok(());
        };
        let row = values![
            self.account,
            &edit.collection,
            Value::key(&edit.key),
            value.to_string(),
            edit.expires_at.map(Timestamp::as_millisecond),
        ];
        self.execute(sql::INSERT, row)
    }
}
