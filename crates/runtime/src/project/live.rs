use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::snapshot::{Gatherer, Stamps};
use crate::{Project, ProjectError, Registry, Stamp};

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
        let current = RwLock::new(Arc::new(Project::gather(path.as_ref(), &registry, &gatherer)?));
        let watch = Watch { loaded: gatherer.stamps.take(), seen: Stamps::new(), fault: None };
        Ok(Self { path: path.as_ref().into(), registry, current, watch: Mutex::new(watch) })
    }

    /// The last version that was sound.
    pub fn current(&self) -> Arc<Project> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn dispatcher(&self) -> Option<Arc<dyn crate::dispatch::Dispatcher>> {
        self.registry.dispatcher.as_ref()?(&self.current())
    }

    /// What is wrong with the files as they now are, if anything is.
    pub fn fault(&self) -> Option<String> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner).fault.clone()
    }

    /// Loads it again if its files have changed, and have stayed so since the call before: half a file may parse, and
    /// lack its gates. It blocks.
    pub fn refresh(&self) {
        let mut watch = self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        let look =
            |stamps: &Stamps| Stamps::from_iter(stamps.keys().map(|path| (path.clone(), Stamp::of(path))));
        let now = look(&watch.loaded);
        if now == watch.loaded || now != std::mem::replace(&mut watch.seen, now.clone()) {
            return;
        }
        let (gatherer, before) = (Gatherer::default(), self.current());
        let loaded = Project::gather(&self.path, &self.registry, &gatherer)
            .map_err(|error| error.to_string())
            .and_then(|project| {
                let is_home = project.home() == before.home();
                is_home.then_some(project).ok_or_else(|| "a new `store` or `account` needs a restart".into())
            });
        if look(&now) != now {
            return;
        }
        watch.loaded = gatherer.stamps.take();
        match loaded {
            Ok(project) => {
                tracing::info!(project = project.name(), "the project was edited, and its graph is rebuilt");
                *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(project);
                watch.fault = None;
            }
            Err(fault) => {
                tracing::error!(
                    project = before.name(),
                    fault,
                    "the edit is broken, so the last good graph stays"
                );
                // The attempt may have stopped short of the file that will be mended.
                for (path, stamp) in now {
                    watch.loaded.entry(path).or_insert(stamp);
                }
                watch.fault = Some(fault);
            }
        }
    }
}
