//! Which versions may be read, and what a job writes.

use plimsoll_contract::{Change, Version};

use super::jobs::Stored;
use super::{Result, Transaction, values};
use crate::db::At;
use crate::{Dataset, StoreError};

impl Transaction<'_> {
    /// The node's id, if it has published that version and not pruned it. No read may see further.
    pub(super) fn published(&self, name: &str, version: Version) -> Result<At> {
        self.kept(name, version, 0)
    }

    /// As [`published`](Self::published), if the version's changes are whole too.
    pub(super) fn with_feed(&self, name: &str, version: Version) -> Result<At> {
        self.kept(name, version, 1)
    }

    fn kept(&self, name: &str, version: Version, margin: u32) -> Result<At> {
        let found = self.first(
            "SELECT id, oldest, version FROM nodes WHERE account = ? AND name = ?",
            values![self.account, name],
        )?;
        // No node has the id 0, and every dataset is empty at version 0.
        let (id, Version(oldest), Version(newest)) = found.unwrap_or_default();
        let is_kept = version.0 == 0 || (oldest + margin..=newest).contains(&version.0);
        Ok(is_kept
            .then_some((id, version))
            .ok_or_else(|| StoreError::NoSuchVersion(name.into(), version))?)
    }

    pub(super) fn id_of(&self, name: &str) -> Result<i64> {
        Ok(self.published(name, Version(0))?.0)
    }

    pub(super) fn dataset(&self, (node, version): At) -> Result<Dataset> {
        if version == Version(0) {
            return Ok(Dataset::default());
        }
        let (schema, len): (String, i64) = self.one(
            "SELECT schema, len FROM versions WHERE node = ? AND version = ?",
            values![node, version],
        )?;
        Ok(Dataset {
            schema: serde_json::from_str(&schema)?,
            len: len.unsigned_abs(),
        })
    }

    pub(super) fn write(&self, stored: &Stored, changes: &[Change]) -> Result<()> {
        let parts = self.part_ids(
            stored.node,
            changes
                .iter()
                .filter(|own| own.row.is_some())
                .filter_map(|own| own.partition),
        )?;
        let (changed, growth) = self.db.write(stored.pending(), changes, &parts)?;
        self.execute(
            "UPDATE jobs SET changed = changed + ?, growth = growth + ? WHERE id = ?",
            values![changed, growth, stored.job.id.0],
        )
    }
}
