use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io;
use std::path::{Path, PathBuf};

/// A hidden file that takes the target's place, or else is removed.
pub(super) struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    pub(super) fn beside(target: &Path) -> io::Result<(Self, File)> {
        const SUFFIX: &str = ".plimsoll-draft";
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // A node has one job at a time, so other drafts of this file are those of jobs that were killed.
        let prefix = format!(
            ".{}~",
            target.file_name().unwrap_or_default().to_string_lossy()
        );
        for entry in fs::read_dir(folder)?.flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(&prefix) && name.ends_with(SUFFIX))
            {
                fs::remove_file(entry.path())?;
            }
        }
        let path = folder.join(format!(
            "{prefix}{:x}{SUFFIX}",
            std::hash::RandomState::new().hash_one(())
        ));
        let file = File::create_new(&path)?;
        let draft = Self {
            path,
            target: target.into(),
        };
        if let Ok(existing) = fs::metadata(target) {
            file.set_permissions(existing.permissions())?;
        }
        Ok((draft, file))
    }

    pub(super) fn publish(self) -> io::Result<()> {
        fs::rename(&self.path, &self.target)?;
        match self.target.parent() {
            Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // It is gone already if it was published, and the next job sweeps up one that stays.
        let _ = fs::remove_file(&self.path);
    }
}
