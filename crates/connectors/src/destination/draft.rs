//! Replaces a file atomically, by writing a hidden draft beside it and then renaming the draft.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

/// The draft of `NAME` is called `.NAME~RANDOM.plimsoll-draft`.
const DRAFT_SUFFIX: &str = ".plimsoll-draft";

/// A hidden file that replaces its target if it is published, and is removed if it is dropped.
pub(super) struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    /// Creates an empty draft in the target's folder, with the target's permissions.
    pub(super) fn create_beside(target: &Path) -> io::Result<(Self, File)> {
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let target_name = target.file_name().unwrap_or_default().to_string_lossy();
        let prefix = format!(".{target_name}~");
        remove_abandoned_drafts(folder, &prefix)?;

        let random = RandomState::new().hash_one(());
        let path = folder.join(format!("{prefix}{random:x}{DRAFT_SUFFIX}"));
        let file = File::create_new(&path)?;
        let draft = Self {
            path,
            target: target.into(),
        };

        // A target that does not exist yet gets the default permissions.
        if let Ok(existing) = fs::metadata(target) {
            file.set_permissions(existing.permissions())?;
        }
        Ok((draft, file))
    }

    /// Renames the draft to the target, and makes the rename durable.
    pub(super) fn publish(self) -> io::Result<()> {
        fs::rename(&self.path, &self.target)?;
        // Only Unix can open a folder in order to sync it.
        if cfg!(unix)
            && let Some(folder) = self.target.parent()
        {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // A published draft is already gone, and the next job removes any that is left behind.
        let _ = fs::remove_file(&self.path);
    }
}

/// Removes a target's other drafts. A node runs one job at a time, so their jobs were killed.
fn remove_abandoned_drafts(folder: &Path, prefix: &str) -> io::Result<()> {
    // An entry that cannot be read is left for a later job.
    for entry in fs::read_dir(folder)?.flatten() {
        if let Some(name) = entry.file_name().to_str()
            && name.starts_with(prefix)
            && name.ends_with(DRAFT_SUFFIX)
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
