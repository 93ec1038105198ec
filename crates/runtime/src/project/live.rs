use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use plimsoll_handler::Stamp;

use super::snapshot::{Gatherer, Stamps};
use crate::{Project, ProjectError, Registry};

/// A project that follows the edits to its file, and to the files that it names.
pub struct LiveProject {
    path: PathBuf,
    registry: Registry,
    current: RwLock<Arc<Project>>,
    watch: Mutex<Watch>,
}

struct Watch {
    /// At the last attempt to load.
    loaded: Stamps,
    /// At the last look.
    seen: Stamps,
    fault: Option<String>,
}

impl LiveProject {
    /// Loads it for the first time.
    ///
    /// # Errors
    /// As [`Project::load`].
    pub fn load(path: impl AsRef<Path>, registry: Registry) -> Result<Self, ProjectError> {
        let gatherer = Gatherer::default();
        let current = RwLock::new(Arc::new(Project::gather(
            path.as_ref(),
            &registry,
            &gatherer,
        )?));
        let watch = Watch {
            loaded: gatherer.stamps.take(),
            seen: Stamps::new(),
            fault: None,
        };
        Ok(Self {
            path: path.as_ref().into(),
            registry,
            current,
            watch: Mutex::new(watch),
        })
    }

    /// The last version that was sound.
    pub fn current(&self) -> Arc<Project> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn dispatcher(&self) -> Option<Arc<dyn crate::dispatch::Dispatcher>> {
        crate::dispatch::connect(&self.registry, &self.current())
    }

    /// Returns the registry that the project is loaded with.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// What is wrong with the files as they now are, if anything is.
    // RENAME: load_error
    pub fn fault(&self) -> Option<String> {
        self.watch
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .fault
            .clone()
    }

    /// Loads it again if its files have changed, and have stayed so since the call before: half a file may parse, and
    /// lack its gates. It blocks.
    pub fn refresh(&self) {
        let mut watch = self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        let look = |stamps: &Stamps| {
            Stamps::from_iter(stamps.keys().map(|path| (path.clone(), Stamp::of(path))))
        };
        let now = look(&watch.loaded);
        if now == watch.loaded || now != std::mem::replace(&mut watch.seen, now.clone()) {
            return;
        }
        let gatherer = Gatherer::default();
        let loaded = self.load_again(&gatherer);
        if look(&now) != now {
            return;
        }
        watch.loaded = gatherer.stamps.take();
        watch.fault = loaded.map(|project| self.take_up(project)).err();
        if let Some(fault) = &watch.fault {
            tracing::error!(
                project = self.current().name(),
                fault,
                "the edit is broken, so the last good graph stays"
            );
            // The attempt may have stopped short of the file that will be mended.
            for (path, stamp) in now {
                watch.loaded.entry(path).or_insert(stamp);
            }
        }
    }

    /// Loads it again at once, for a caller who has finished changing its files. It blocks.
    ///
    /// # Errors
    /// If it is now broken. The last sound version stays.
    pub fn reload(&self) -> Result<(), String> {
        let (mut watch, gatherer) = (
            self.watch.lock().unwrap_or_else(PoisonError::into_inner),
            Gatherer::default(),
        );
        self.take_up(self.load_again(&gatherer)?);
        (watch.loaded, watch.fault) = (gatherer.stamps.take(), None);
        Ok(())
    }

    fn load_again(&self, gatherer: &Gatherer) -> Result<Project, String> {
        let project = Project::gather(&self.path, &self.registry, gatherer)
            .map_err(|error| error.to_string())?;
        let is_home = project.home() == self.current().home();
        is_home
            .then_some(project)
            .ok_or_else(|| "a new `store` or `account` needs a restart".into())
    }

    fn take_up(&self, project: Project) {
        tracing::info!(
            project = project.name(),
            "the project was edited, and its graph is rebuilt"
        );
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(project);
    }
}
