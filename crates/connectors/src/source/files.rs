//! Resolves a source's option `file` to a list of files, and digests their content.
//!
//! A file's *stamp* is what the file system says of it, such as its size and when it changed. A
//! file whose stamp is unchanged is not read again. A stamp is trusted only once it is *settled*,
//! which means old enough that a later write could not get the same time.
//!
//! The *ledger* is the source's cursor. It has the digests and stamps of the files that are loaded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use glob::{Pattern, PatternError};
use plimsoll_contract::{Digest, JobError, Timestamp};
use plimsoll_cursor::files::FileName;
use plimsoll_handler::{FileStamp, resolve_path};

use super::Ledger;
use super::walk::{MATCH_OPTIONS, WILDCARDS, matching_files};
use crate::digests::{file_digest, file_error};

/// How uploaders, browsers and editors end the names of files that they have not finished.
const DRAFT_SUFFIXES: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".crdownload", "~"];
/// How Microsoft Office starts the name of the lock file of an open document.
const DRAFT_PREFIX: &str = "~$";

/// The files that a source's option `file` stands for: one path, or the matches of a glob.
pub(super) struct SourceFiles {
    /// The folder above the pattern's first wildcard. The names of files are relative to it, so
    /// that a project can be moved.
    folder: PathBuf,
    /// The same folder, as the project file writes it.
    pub(super) written_folder: String,
    pub(super) project_folder: PathBuf,
    /// The rest of the option: a glob, or the name of the one file.
    pattern: String,
    is_glob: bool,
    /// The digests that this process has computed, so that a server which polls the source does not
    /// read a new file each time.
    digest_cache: Mutex<BTreeMap<FileName, (FileStamp, Digest)>>,
}

/// What is wrong with a source's option `file`.
#[derive(Debug, thiserror::Error)]
pub(super) enum FileOptionError {
    #[error("a source's file must be a path; to load from a URL, use `http`")]
    Url,
    #[error("the pattern is not valid: {}", .0.msg)]
    InvalidPattern(#[from] PatternError),
}

impl SourceFiles {
    pub(super) fn new(project_folder: PathBuf, file: &str) -> Result<Self, FileOptionError> {
        if file.contains("://") {
            return Err(FileOptionError::Url);
        }

        // A file may really have brackets in its name, so a path that exists is never a glob.
        let first_wildcard = file.find(WILDCARDS);
        let is_glob = first_wildcard.is_some() && !project_folder.join(file).exists();
        let literal_part = match first_wildcard {
            Some(index) if is_glob => &file[..index],
            _ => file,
        };
        let folder_length = literal_part.rfind('/').map_or(0, |slash| slash + 1);
        let (folder, pattern) = file.split_at(folder_length);
        if is_glob {
            Pattern::new(pattern)?;
        }

        Ok(Self {
            folder: project_folder.join(folder),
            written_folder: folder.into(),
            project_folder,
            pattern: pattern.into(),
            is_glob,
            digest_cache: Mutex::default(),
        })
    }

    /// Returns the names of the files, in the order in which they apply.
    ///
    /// A glob that matches nothing is an error, unless the list `may_be_empty`.
    pub(super) fn list(&self, may_be_empty: bool) -> Result<Vec<FileName>, JobError> {
        if !self.is_glob {
            return Ok(vec![FileName(self.pattern.clone())]);
        }
        let full_pattern = self.folder.join(&self.pattern);
        let folder = self.resolved_folder();
        // A missing folder must fail, and not pass for a folder with nothing new in it.
        if let Err(error) = std::fs::read_dir(&folder) {
            let cause = format!("no file matches, because the folder cannot be read: {error}");
            return Err(file_error(&full_pattern)(cause));
        }

        let mut names = Vec::new();
        for path in matching_files(&folder, &self.pattern, &|path| self.is_draft(path))? {
            let relative = path.strip_prefix(&folder).unwrap_or(&path);
            let Some(name) = relative.to_str() else {
                return Err(file_error(&path)("its name is not UTF-8; rename it"));
            };
            names.push(FileName(name.into()));
        }
        names.sort_unstable();
        names.dedup();

        if names.is_empty() && !may_be_empty {
            return Err(file_error(&full_pattern)("no file matches"));
        }
        Ok(names)
    }

    pub(super) fn path(&self, name: &FileName) -> PathBuf {
        self.folder.join(&name.0)
    }

    /// Returns a file's length in bytes, or `None` if the file system cannot tell it.
    pub(super) fn size(&self, name: &FileName) -> Option<u64> {
        // A file that cannot be inspected is reported when it is read.
        let metadata = self.path(name).metadata().ok()?;
        Some(metadata.len())
    }

    /// Returns the digest of a file's content. The file is read only if neither the ledger nor
    /// the cache has a digest under its current stamp.
    pub(super) fn digest(
        &self,
        name: &FileName,
        ledger: &Ledger,
        now: Timestamp,
    ) -> Result<Digest, JobError> {
        let path = self.path(name);
        let Some(stamp) = FileStamp::read(&path) else {
            return file_digest(&path);
        };
        if ledger.stamps.get(&name.0) == Some(&stamp)
            && let Some(applied) = ledger.applied.get(name)
        {
            return Ok(applied.digest.clone());
        }
        let cached = self.lock_cache().get(name).cloned();
        if let Some((cached_stamp, digest)) = cached
            && cached_stamp == stamp
        {
            return Ok(digest);
        }

        let digest = file_digest(&path)?;
        if stamp.is_settled(now) {
            let entry = (stamp, digest.clone());
            self.lock_cache().insert(name.clone(), entry);
        }
        Ok(digest)
    }

    /// Drops the cached digests of all files but these.
    pub(super) fn retain_cached_digests(&self, names: &[FileName]) {
        debug_assert!(names.is_sorted(), "the names are searched by bisection");
        self.lock_cache()
            .retain(|name, _| names.binary_search(name).is_ok());
    }

    /// Returns the stamps of those of the named files that are settled at `now`.
    pub(super) fn settled_stamps(
        &self,
        names: &[FileName],
        now: Timestamp,
    ) -> BTreeMap<String, FileStamp> {
        let mut stamps = BTreeMap::new();
        for name in names {
            if let Some(stamp) = FileStamp::read(&self.path(name))
                && stamp.is_settled(now)
            {
                stamps.insert(name.0.clone(), stamp);
            }
        }
        stamps
    }

    /// Returns whether a file of this name would be one of the source's.
    pub(super) fn matches(&self, name: &FileName) -> bool {
        if !self.is_glob {
            return name.0 == self.pattern;
        }
        Pattern::new(&self.pattern)
            .is_ok_and(|pattern| pattern.matches_with(&name.0, MATCH_OPTIONS))
    }

    /// Like [`matches`](Self::matches), for an absolute path whose links have been resolved.
    pub(super) fn would_match(&self, path: &Path) -> bool {
        if !self.is_glob {
            return resolve_path(&self.folder.join(&self.pattern)) == path;
        }
        let Ok(relative) = path.strip_prefix(self.resolved_folder()) else {
            return false;
        };
        self.matches(&FileName(relative.to_string_lossy().into()))
    }

    /// Returns whether a file is named like an unfinished one, such as `a.csv.part`. If the pattern
    /// asks for such names, no file is a draft.
    fn is_draft(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        is_draft_name(&name) && !is_draft_name(&self.pattern)
    }

    fn resolved_folder(&self) -> PathBuf {
        // The `.` makes an empty path stand for the working directory.
        resolve_path(&self.folder.join("."))
    }

    fn lock_cache(&self) -> MutexGuard<'_, BTreeMap<FileName, (FileStamp, Digest)>> {
        self.digest_cache
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_draft_name(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with(DRAFT_PREFIX) || DRAFT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}
