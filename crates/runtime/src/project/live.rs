//! The [`LiveProject`], with which a server follows edits to a project's files.
//!
//! Edits are found by polling each file's *stamp*, which is the metadata that changes when the
//! file does.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use plimsoll_handler::{FileStamp, ProjectError, Registry};

use super::Project;
use super::snapshot::{RecordingReader, Stamps};

/// A project that follows the edits to its file, and to the files that it names.
///
/// A broken edit leaves the last valid version in place.
pub struct LiveProject {
    path: PathBuf,
    registry: Registry,
    current: RwLock<Arc<Project>>,
    watch: Mutex<WatchState>,
}

struct WatchState {
    /// The files' stamps at the last attempt to load them.
    loaded: Stamps,
    /// The files' stamps at the last poll that found them changed.
    polled: Stamps,
    /// Why the last attempt to load the files failed, if it did.
    load_error: Option<String>,
}

/// Why a [`LiveProject`] keeps its last version after an edit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReloadError {
    /// The edited files cannot be loaded.
    #[error(transparent)]
    Invalid(#[from] ProjectError),
    /// The edit names another store or account.
    #[error("a new `store` or `account` needs a restart")]
    NeedsRestart,
}

impl LiveProject {
    /// Loads the project for the first time.
    ///
    /// # Errors
    /// Fails as [`Project::load`] does.
    pub fn load(path: impl AsRef<Path>, registry: Registry) -> Result<Self, ProjectError> {
        let reader = RecordingReader::default();
        let project = Project::load_through(path.as_ref(), &registry, &reader)?;
        let watch = WatchState {
            loaded: reader.into_stamps(),
            polled: Stamps::new(),
            load_error: None,
        };
        Ok(Self {
            path: path.as_ref().into(),
            registry,
            current: RwLock::new(Arc::new(project)),
            watch: Mutex::new(watch),
        })
    }

    /// Returns the last version of the project that was valid.
    pub fn current(&self) -> Arc<Project> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns the registry that the project is loaded with.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Returns what is wrong with the files as they were last edited, if anything is.
    pub fn load_error(&self) -> Option<String> {
        self.lock_watch().load_error.clone()
    }

    /// Loads the project again if its files have changed. It blocks.
    ///
    /// An edit counts only once two calls in a row have found the files the same, since a file
    /// that is half written may parse and yet lack its gates.
    pub fn refresh(&self) {
        let mut watch = self.lock_watch();
        let stamps = read_stamps_again(&watch.loaded);
        if stamps == watch.loaded {
            return;
        }
        if stamps != watch.polled {
            watch.polled = stamps;
            return;
        }

        let reader = RecordingReader::default();
        let loaded = self.load_again(&reader);
        let has_changed_meanwhile = read_stamps_again(&stamps) != stamps;
        if has_changed_meanwhile {
            return;
        }

        watch.loaded = reader.into_stamps();
        match loaded {
            Ok(project) => {
                self.set_current(project);
                watch.load_error = None;
            }
            Err(error) => {
                let message = error.to_string();
                tracing::error!(
                    project = self.current().name(),
                    fault = message,
                    "the edited project does not load, so its last valid version keeps running"
                );
                watch.load_error = Some(message);
                // The attempt may have stopped before it read the file that will be mended.
                for (path, stamp) in stamps {
                    watch.loaded.entry(path).or_insert(stamp);
                }
            }
        }
    }

    /// Loads the project again at once, for a caller who has finished changing its files. It
    /// blocks.
    ///
    /// # Errors
    /// Fails if the files are broken. The last valid version then stays.
    pub fn reload(&self) -> Result<(), ReloadError> {
        let mut watch = self.lock_watch();
        let reader = RecordingReader::default();
        self.set_current(self.load_again(&reader)?);
        watch.loaded = reader.into_stamps();
        watch.load_error = None;
        Ok(())
    }

    fn load_again(&self, reader: &RecordingReader) -> Result<Project, ReloadError> {
        let project = Project::load_through(&self.path, &self.registry, reader)?;
        if project.account_identity() != self.current().account_identity() {
            return Err(ReloadError::NeedsRestart);
        }
        Ok(project)
    }

    fn set_current(&self, project: Project) {
        tracing::info!(
            project = project.name(),
            "the project was edited, and its graph is rebuilt"
        );
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(project);
    }

    fn lock_watch(&self) -> MutexGuard<'_, WatchState> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the present stamps of the same files.
fn read_stamps_again(stamps: &Stamps) -> Stamps {
    let paths = stamps.keys();
    paths
        .map(|path| (path.clone(), FileStamp::read(path)))
        .collect()
}
