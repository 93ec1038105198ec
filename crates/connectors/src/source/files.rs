//! Which files a source has, and what they hold.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use glob::Pattern;
use plimsoll_contract::{Digest, JobError, Timestamp};
use plimsoll_cursor::files::FileName;
use plimsoll_runtime::{Stamp, resolve};

use super::Ledger;
use super::walk::{MATCHING, matching_files};
use crate::digests::{about, digest_of};

const DRAFT_ENDINGS: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".crdownload", "~"];

pub(super) struct Files {
    /// The folder above the pattern's first wildcard. Names are relative to it, so a project can be moved.
    folder: PathBuf,
    /// The same folder as the project writes it.
    pub(super) written_folder: String,
    pub(super) project: PathBuf,
    pattern: String,
    is_glob: bool,
    /// What this process has read since, so that a server does not read a file at every look.
    known: Mutex<BTreeMap<FileName, (Stamp, Digest)>>,
}

impl Files {
    pub(super) fn new(project: PathBuf, file: &str) -> Result<Self, String> {
        if file.contains("://") {
            return Err("a source's file must be a path".into());
        }
        // A file may really have brackets in its name.
        let wildcard = file
            .find(['*', '?', '['])
            .filter(|_| !project.join(file).exists());
        let split = file[..wildcard.unwrap_or(file.len())]
            .rfind('/')
            .map_or(0, |slash| slash + 1);
        let (folder, pattern) = file.split_at(split);
        if wildcard.is_some() {
            Pattern::new(pattern)
                .map_err(|error| format!("the pattern is not valid: {}", error.msg))?;
        }
        Ok(Self {
            folder: project.join(folder),
            written_folder: folder.into(),
            project,
            pattern: pattern.into(),
            is_glob: wildcard.is_some(),
            known: Mutex::default(),
        })
    }

    pub(super) fn path(&self, name: &FileName) -> PathBuf {
        self.folder.join(&name.0)
    }

    /// It is not read if the file system vouches that it is as it was when last read.
    pub(super) fn digest(
        &self,
        name: &FileName,
        ledger: &Ledger,
        now: Timestamp,
    ) -> Result<Digest, JobError> {
        let path = self.path(name);
        let Some(stamp) = Stamp::of(&path) else {
            return digest_of(&path);
        };
        let known = self.known().get(name).cloned();
        let applied = ledger.applied.get(name).map(|file| file.digest.clone());
        let stored = ledger.stamps.get(&name.0).copied().zip(applied);
        if let Some((_, digest)) = stored
            .into_iter()
            .chain(known)
            .find(|(earlier, _)| *earlier == stamp)
        {
            return Ok(digest);
        }
        let digest = digest_of(&path)?;
        self.known().extend(
            stamp
                .is_settled(now)
                .then(|| (name.clone(), (stamp, digest.clone()))),
        );
        Ok(digest)
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<FileName, (Stamp, Digest)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The names are in order.
    pub(super) fn forget_all_but(&self, names: &[FileName]) {
        self.known()
            .retain(|name, _| names.binary_search(name).is_ok());
    }

    /// The stamps of the files that last changed well before `now`. A later write could share a newer stamp.
    pub(super) fn settled_stamps(
        &self,
        names: &[FileName],
        now: Timestamp,
    ) -> BTreeMap<String, Stamp> {
        let stamps = names
            .iter()
            .filter_map(|name| Some((name.0.clone(), Stamp::of(&self.path(name))?)));
        stamps.filter(|(_, stamp)| stamp.is_settled(now)).collect()
    }

    /// Whether a file of this name would be one of the source's.
    pub(super) fn matches(&self, name: &FileName) -> bool {
        if !self.is_glob {
            return name.0 == self.pattern;
        }
        Pattern::new(&self.pattern).is_ok_and(|pattern| pattern.matches_with(&name.0, MATCHING))
    }

    /// `path` is resolved.
    pub(super) fn would_match(&self, path: &Path) -> bool {
        if !self.is_glob {
            return resolve(&self.folder.join(&self.pattern)) == path;
        }
        let name = path.strip_prefix(resolve(&self.folder.join(".")));
        name.is_ok_and(|name| self.matches(&FileName(name.to_string_lossy().into())))
    }

    /// Whether it is named as an uploader or an editor names its own, and the pattern does not ask for that.
    fn is_draft(&self, path: &Path) -> bool {
        let is_draft = |name: &str| {
            name.starts_with("~$")
                || DRAFT_ENDINGS
                    .iter()
                    .any(|end| name.to_lowercase().ends_with(end))
        };
        is_draft(&path.file_name().unwrap_or_default().to_string_lossy())
            && !is_draft(&self.pattern)
    }

    /// The names, in order.
    pub(super) fn list(&self, may_be_none: bool) -> Result<Vec<FileName>, JobError> {
        if !self.is_glob {
            return Ok(vec![FileName(self.pattern.clone())]);
        }
        let whole = self.folder.join(&self.pattern);
        let folder = resolve(&self.folder.join("."));
        // A folder that has gone is not a folder with nothing new.
        std::fs::read_dir(&folder).map_err(about(&whole))?;
        let mut names = Vec::new();
        for path in matching_files(&folder, &self.pattern, &|path| self.is_draft(path))? {
            let name = path.strip_prefix(&folder).unwrap_or(&path).to_str();
            names.push(FileName(
                name.ok_or_else(|| about(&path)("its name is not UTF-8; rename it"))?
                    .into(),
            ));
        }
        names.sort_unstable();
        names.dedup();
        if names.is_empty() && !may_be_none {
            Err(about(&whole)("no file matches"))
        } else {
            Ok(names)
        }
    }
}
