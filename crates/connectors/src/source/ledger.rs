//! The cursor of a source of files: which files its rows came from, and under which options.

use std::collections::{BTreeMap, HashMap};

use plimsoll_contract::{ColumnType, Digest, JobError};
use plimsoll_runtime::Stamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::order::FileName;
use crate::tables::Census;

pub(super) type AppliedFiles = BTreeMap<FileName, AppliedFile>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct AppliedFile {
    pub(super) digest: Digest,
    /// Its length in bytes, by which a file that has only grown is told from one that was edited.
    pub(super) size: Option<u64>,
    /// Whether it is left out, as a second delivery of an earlier file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_copy: bool,
}

impl AppliedFile {
    pub(super) fn new(digest: Digest) -> Self {
        Self {
            digest,
            size: None,
            is_copy: false,
        }
    }
}

/// The options that a cursor of store format 1 does not record.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Settings {
    /// The folder above the pattern's first wildcard, as the project writes it.
    pub(super) folder: String,
    pub(super) is_snapshot: bool,
    pub(super) declared: BTreeMap<String, ColumnType>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Of the options that decide what a file's rows become.
    pub(super) reading: Digest,
    /// Of those that settle how a file is written.
    pub(super) dialect: Digest,
    /// Of the option `file`.
    pub(super) pattern: Digest,
    pub(super) settings: Option<Settings>,
    /// Files of changes stay here after they have been removed.
    pub(super) applied: AppliedFiles,
    /// A file that has left rows in the dataset, and has no place in the order of today's files.
    pub(super) forgotten: Option<FileName>,
    /// A file that was edited under store format 1, which kept the rows of its earlier content.
    pub(super) overwritten: Option<FileName>,
    /// Taken before the files were read.
    pub(super) stamps: BTreeMap<String, Stamp>,
    /// By column, of all the files together.
    pub(super) censuses: BTreeMap<String, Census>,
    /// By column, the first file that had it.
    pub(super) introduced_by: BTreeMap<String, FileName>,
    /// Whether the rows may not be those of the files in order, so that all are to be read again once none is
    /// gone.
    pub(super) awaits_rebuild: bool,
    /// Whether some rows were left out as findings.
    pub(super) has_flaws: bool,
}

#[derive(Deserialize)]
struct Format1Cursor {
    reading: Digest,
    dialect: Digest,
    pattern: Digest,
    /// By name: its turn, and its content then.
    files: BTreeMap<FileName, (u64, Digest)>,
    overwritten: Option<FileName>,
    stamps: BTreeMap<String, Stamp>,
}

impl From<Format1Cursor> for Ledger {
    fn from(cursor: Format1Cursor) -> Self {
        let files = cursor
            .files
            .into_iter()
            .map(|(name, (_, digest))| (name, AppliedFile::new(digest)));
        let mut applied = files.collect();
        mark_copies(&mut applied);
        Self {
            reading: cursor.reading,
            dialect: cursor.dialect,
            pattern: cursor.pattern,
            applied,
            overwritten: cursor.overwritten,
            stamps: cursor.stamps,
            // Format 1 applied files as they arrived, and bent each cell to its column's first type.
            awaits_rebuild: true,
            ..Self::default()
        }
    }
}

impl Ledger {
    /// The cursor of another kind of source counts as none.
    pub(super) fn from_cursor(cursor: Option<&Value>) -> Result<Self, JobError> {
        let has = |cursor: &Value, field: &str| cursor.get(field).is_some();
        let decoded = match cursor.filter(|cursor| has(cursor, "dialect") && has(cursor, "stamps"))
        {
            None => Ok(Self::default()),
            Some(cursor) if has(cursor, "turns") => {
                Format1Cursor::deserialize(cursor).map(Self::from)
            }
            Some(cursor) => Self::deserialize(cursor),
        };
        decoded.map_err(|error| {
            JobError::permanent(format!(
                "the stored list of the source's files cannot be read: {error}"
            ))
        })
    }

    /// Whether files that have not changed should be read again. Flaws fail the job once nothing
    /// `reports_flaws`.
    pub(super) fn is_outdated(&self, reports_flaws: bool) -> bool {
        self.awaits_rebuild || self.has_flaws && !reports_flaws
    }

    /// The file that was [overwritten](Self::overwritten), if no job has succeeded since the upgrade.
    pub(super) fn newly_found_overwritten(&self) -> Option<&FileName> {
        self.overwritten
            .as_ref()
            .filter(|_| self.settings.is_none())
    }

    pub(super) fn has(&self, name: &FileName, digest: &Digest) -> bool {
        self.applied
            .get(name)
            .is_some_and(|file| file.digest == *digest)
    }
}

/// Stands for the files' names and contents. The names are in byte order, as in the digests that stores
/// already hold.
pub(super) fn digest_of_files(files: &AppliedFiles) -> Digest {
    let mut parts = Vec::from_iter(
        files
            .iter()
            .map(|(name, file)| [name.0.as_str(), file.digest.as_str()]),
    );
    parts.sort_unstable();
    Digest::of(parts.into_iter().flatten())
}

/// Marks each file that has the content of an earlier one and nearly its name, and returns those pairs.
///
/// The same content under a name of its own may be a true change back, so that is no copy.
pub(super) fn mark_copies(files: &mut AppliedFiles) -> HashMap<FileName, FileName> {
    let mut copies = HashMap::new();
    let mut latest_originals: HashMap<Digest, &FileName> = HashMap::new();
    for (name, file) in files {
        let original = latest_originals
            .get(&file.digest)
            .filter(|original| original.is_named_like(name));
        file.is_copy = original.is_some();
        match original {
            Some(&original) => drop(copies.insert(name.clone(), original.clone())),
            None => drop(latest_originals.insert(file.digest.clone(), name)),
        }
    }
    copies
}
