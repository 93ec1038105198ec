//! A job's surroundings: scratch folders, redaction of secrets, and the project's tables.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use plimsoll_contract::JobError;
use tempfile::TempDir;

use crate::{JobContext, Table};

/// A job's surroundings, from [`JobContext::env`].
#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub(super) job: &'a JobContext,
}

impl<'a> Env<'a> {
    /// Makes an empty folder for this job alone.
    ///
    /// The folder is removed when it is dropped. If the job is killed first, the node's next job
    /// that asks for a folder removes it.
    ///
    /// # Errors
    /// Fails if the folder cannot be made.
    pub fn scratch_folder(self) -> Result<TempDir, JobError> {
        let root = self.job.project().scratch_root(self.job.node());
        let job = &self.job.shared.job;
        let prefix = format!("{}-{}-", job.id, job.attempt);
        remove_leftovers(&root, &prefix);

        plimsoll_store::create_private_folder(&root)
            .and_then(|()| tempfile::Builder::new().prefix(&prefix).tempdir_in(&root))
            .map_err(|error| JobError::temporary(format!("{}: {error}", root.display())))
    }

    /// Returns the text with `${NAME}` in place of the value of each of the project's variables.
    ///
    /// Errors, warnings and the log are redacted anyway. Call this on text that is about to be cut
    /// short, since half of a secret may not be recognised.
    pub fn redact(self, text: &str) -> String {
        self.job.project().redact(text)
    }

    /// Returns every table of the project by name, whether or not it is an input.
    pub fn tables(self) -> &'a BTreeMap<String, Table> {
        self.job.project().tables()
    }
}

/// Removes the scratch folders of other attempts, whose names do not start with `prefix`.
///
/// Failures are ignored, since the node's next job tries again.
fn remove_leftovers(root: &Path, prefix: &str) {
    let Ok(entries) = fs::read_dir(root) else {
        return;
    };
    for entry in entries.flatten() {
        if !entry.file_name().to_string_lossy().starts_with(prefix) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
