//! Which files a source has, and which of them it has applied.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use glob::{MatchOptions, Pattern};
use plimsoll_contract::{Digest, JobError, Timestamp};
use plimsoll_runtime::{Stamp, resolve};
use serde::{Deserialize, Serialize};

use crate::digests::{about, digest_of};

/// Hidden files are editors' and uploaders' drafts.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

const DRAFT_ENDINGS: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".crdownload", "~"];

pub(super) struct Files {
    /// The folder above the pattern's first wildcard. Names are relative to it, so a project can be moved.
    folder: PathBuf,
    pattern: String,
    is_glob: bool,
    /// What this process has read since, so that a server does not read a file at every look.
    known: Mutex<BTreeMap<String, (Stamp, Digest)>>,
}

impl Files {
    pub(super) fn new(project: PathBuf, file: &str) -> Result<Self, String> {
        if file.contains("://") {
            return Err("a source's file must be a path".into());
        }
        // A file may really have brackets in its name.
        let wildcard = file.find(['*', '?', '[']).filter(|_| !project.join(file).exists());
        let split = file[..wildcard.unwrap_or(file.len())].rfind('/').map_or(0, |slash| slash + 1);
        let (folder, pattern) = file.split_at(split);
        if wildcard.is_some() {
            Pattern::new(pattern).map_err(|error| format!("the pattern is not valid: {}", error.msg))?;
        }
        Ok(Self {
            folder: project.join(folder),
            pattern: pattern.into(),
            is_glob: wildcard.is_some(),
            known: Mutex::default(),
        })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// It is not read if the file system vouches that it is as it was when last read.
    pub(super) fn digest(&self, name: &str, applied: &Applied, now: Timestamp) -> Result<Digest, JobError> {
        let (path, known) = (self.path(name), self.known().get(name).cloned());
        let Some(stamp) = Stamp::of(&path) else { return digest_of(&path) };
        let stored =
            applied.stamps.get(name).copied().zip(applied.files.get(name).map(|(_, digest)| digest.clone()));
        if let Some((_, digest)) = stored.into_iter().chain(known).find(|(own, _)| *own == stamp) {
            return Ok(digest);
        }
        let digest = digest_of(&path)?;
        self.known().extend(stamp.is_settled(now).then(|| (name.into(), (stamp, digest.clone()))));
        Ok(digest)
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, (Stamp, Digest)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The names are in order.
    pub(super) fn forget_all_but(&self, names: &[String]) {
        self.known().retain(|name, _| names.binary_search(name).is_ok());
    }

    /// The stamps of the files that last changed well before `now`. A later write could share a newer stamp.
    pub(super) fn settled_stamps(&self, names: &[String], now: Timestamp) -> BTreeMap<String, Stamp> {
        let stamps = names.iter().filter_map(|name| Some((name.clone(), Stamp::of(&self.path(name))?)));
        stamps.filter(|(_, stamp)| stamp.is_settled(now)).collect()
    }

    /// `path` is resolved.
    pub(super) fn would_match(&self, path: &Path) -> bool {
        if !self.is_glob {
            return resolve(&self.path(&self.pattern)) == path;
        }
        let name = path.strip_prefix(resolve(&self.folder.join(".")));
        name.is_ok_and(|name| {
            Pattern::new(&self.pattern).is_ok_and(|pattern| pattern.matches_path_with(name, MATCHING))
        })
    }

    /// Whether it is named as an uploader or an editor names its own, and the pattern does not ask for that.
    fn is_draft(&self, path: &Path) -> bool {
        let is_draft = |name: &str| {
            name.starts_with("~$") || DRAFT_ENDINGS.iter().any(|end| name.to_lowercase().ends_with(end))
        };
        is_draft(&path.file_name().unwrap_or_default().to_string_lossy()) && !is_draft(&self.pattern)
    }

    /// The names, in byte order.
    pub(super) fn list(&self, may_be_none: bool) -> Result<Vec<String>, JobError> {
        if !self.is_glob {
            return Ok(vec![self.pattern.clone()]);
        }
        let (whole, folder) = (self.path(&self.pattern), resolve(&self.folder.join(".")));
        // A folder that has gone is not a folder with nothing new.
        std::fs::read_dir(&folder).map_err(about(&whole))?;
        let pattern = format!("{}/{}", Pattern::escape(&folder.to_string_lossy()), self.pattern);
        let mut names = Vec::new();
        for path in glob::glob_with(&pattern, MATCHING).map_err(about(&whole))? {
            let path = path.map_err(about(&whole))?;
            if !path.is_dir() && !self.is_draft(&path) {
                names.push(path.strip_prefix(&folder).unwrap_or(&path).to_string_lossy().into_owned());
            }
        }
        names.sort_unstable();
        if names.is_empty() && !may_be_none { Err(about(&whole)("no file matches")) } else { Ok(names) }
    }
}

/// A source's cursor.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Applied {
    /// The options that decide what a file's rows become.
    pub(super) reading: Digest,
    /// Those that settle how a file is written.
    pub(super) dialect: Digest,
    /// Of the option `file`.
    pub(super) pattern: Digest,
    /// By name: its turn, and its content then.
    pub(super) files: BTreeMap<String, (u64, Digest)>,
    /// A file whose applied content was replaced, so that the files no longer add up to the dataset.
    pub(super) overwritten: Option<String>,
    /// Taken before the files were read.
    pub(super) stamps: BTreeMap<String, Stamp>,
    turns: u64,
}

impl Applied {
    /// Another handler's cursor counts as none.
    pub(super) fn from_cursor(cursor: Option<&serde_json::Value>) -> Self {
        cursor.and_then(|cursor| Self::deserialize(cursor).ok()).unwrap_or_default()
    }

    pub(super) fn has(&self, name: &str, digest: &Digest) -> bool {
        self.files.get(name).is_some_and(|(_, own)| own == digest)
    }

    /// Whether a file of changes that is new is to be applied, and what to say about it.
    pub(super) fn judge(&self, name: &str, digest: &Digest) -> (bool, Option<String>) {
        if self.files.get(name).is_some_and(|(turn, _)| *turn < self.turns) {
            return (
                true,
                Some(format!("{name} was edited, so it is applied again, over the files that came after it")),
            );
        }
        let mut twins = self.files.iter().filter(|(_, (_, own))| own == digest);
        match twins.clone().find(|(own, _)| is_copy(own, name) || is_copy(name, own)) {
            Some((own, _)) => (false, Some(format!("{name} is a copy of {own}, so it is not applied again"))),
            // Under a name of its own it may be a true change back.
            None => (true, twins.find(|(_, (turn, _))| *turn < self.turns).map(|(own, _)| format!("{name} has the content of {own}, and is applied over the files that came between them"))),
        }
    }

    pub(super) fn note_if_new(&mut self, name: &str, digest: Digest) {
        if !self.has(name, &digest) {
            self.turns += 1;
            if self.files.insert(name.into(), (self.turns, digest)).is_some() {
                self.overwritten = Some(name.into());
            }
        }
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of(self.files.iter().flat_map(|(name, (_, digest))| [name.as_str(), digest.as_str()]))
    }
}

/// Whether a name is that of the other with something added: `a (1).csv` or `a.resent.csv` for `a.csv`.
fn is_copy(copy: &str, original: &str) -> bool {
    let [copy, original] = [copy, original]
        .map(|name| name.trim_end_matches(".gz"))
        .map(|name| name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    copy.strip_prefix(original)
        .is_some_and(|more| more.ends_with(')') || more.contains(char::is_alphabetic) || more.is_empty())
}
