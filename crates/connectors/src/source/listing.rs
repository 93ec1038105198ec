//! A source's files at one moment, and which of them are ready to be loaded.
//!
//! A file is *unfinished* while someone is still writing it, and *applied* once its rows have been
//! loaded. The *ledger* is the source's cursor, which lists the applied files.

use plimsoll_contract::{Digest, JobError, Timestamp};
use plimsoll_cursor::files::{AppliedFile, AppliedFiles, FileName, digest_of_files};

use super::unfinished::first_unfinished;
use super::{FileSource, Ledger, tagged};

/// The files that a source has. Both lists are in the order in which files apply.
pub(super) struct FileListing {
    /// The names of all the files.
    pub(super) names: Vec<FileName>,
    /// The files that can be loaded, each with the digest of its content. A file that comes after
    /// an unfinished one is here only if it has already been applied with this content.
    pub(super) ready: Vec<(FileName, Digest)>,
    /// A message about the first file that someone is still writing, if there is one.
    pub(super) unfinished: Option<String>,
}

impl FileListing {
    /// Digests the named files, and finds out whether a new or edited one is still being written.
    pub(super) fn inspect(
        source: &FileSource,
        ledger: &Ledger,
        names: Vec<FileName>,
        now: Timestamp,
    ) -> Result<Self, JobError> {
        let files = &source.files;
        files.retain_cached_digests(&names);

        let mut ready = Vec::new();
        let mut changed_paths = Vec::new();
        for name in &names {
            let digest = files.digest(name, ledger, now)?;
            if !ledger.has(name, &digest) {
                changed_paths.push(files.path(name));
            }
            ready.push((name.clone(), digest));
        }

        let unfinished = first_unfinished(&changed_paths, source.spec.options.settle, now);
        if let Some(unfinished) = &unfinished {
            let mut has_reached_unfinished = false;
            ready.retain(|(name, digest)| {
                has_reached_unfinished |= files.path(name) == unfinished.path;
                !has_reached_unfinished || ledger.has(name, digest)
            });
        }
        Ok(Self {
            names,
            ready,
            unfinished: unfinished.map(|file| file.to_string()),
        })
    }

    /// Returns the ready files as the ledger of a snapshot records them.
    pub(super) fn as_snapshot(&self) -> AppliedFiles {
        self.ready
            .iter()
            .map(|(name, digest)| (name.clone(), AppliedFile::new(digest.clone())))
            .collect()
    }

    /// Returns the digest of the files' state that a job records if it ends with these files
    /// applied. The node is due when a later poll gives another digest.
    pub(super) fn digest_after(&self, applied: &AppliedFiles) -> Digest {
        let digest = digest_of_files(applied);
        if self.unfinished.is_some() {
            return tagged(&digest, "unfinished");
        }
        digest
    }
}
