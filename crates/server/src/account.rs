//! One project that a server serves, with a short-lived cache of the state of its nodes.
//!
//! What is cached is a *survey*: a snapshot of the nodes' stored state, with the plan for them. The
//! store's *revision* is a counter that rises whenever that state changes.

use std::sync::{Arc, Mutex, PoisonError};

use plimsoll_contract::{Clock, Period, Revision, Timestamp};
use plimsoll_operations::Survey;
use plimsoll_runtime::{LiveProject, Project, RunError, Runner};
use plimsoll_store::Store;
use tokio::runtime::Handle;

/// How long a survey is reused while the store does not change. Time alone can change what it says.
const SURVEY_LIFETIME: Period = Period::seconds(1);

/// A project that is served, with its store and its clock.
pub struct Account {
    pub(crate) name: String,
    pub(crate) project: Arc<LiveProject>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    cached_survey: Mutex<Option<CachedSurvey>>,
}

struct CachedSurvey {
    survey: Arc<Survey>,
    /// The store's revision just before the survey was made.
    revision: Revision,
}

impl Account {
    /// Creates the account, under the name that the project gives it.
    pub fn new(project: Arc<LiveProject>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self {
            name: project.current().account().into(),
            project,
            store,
            clock,
            cached_survey: Mutex::default(),
        }
    }

    /// Returns the current state of the account's nodes. It must be called on a blocking thread of
    /// the async runtime.
    pub(crate) fn survey(&self) -> Result<Arc<Survey>, RunError> {
        // The lock is held throughout, so that concurrent requests share one new survey.
        let cache = self.cached_survey.lock();
        let mut cache = cache.unwrap_or_else(PoisonError::into_inner);
        let project = self.project.current();
        let revision = self.store.revision()?;
        let now = self.clock.now();
        if let Some(cached) = &*cache
            && cached.is_current(&project, revision, now)
        {
            return Ok(Arc::clone(&cached.survey));
        }

        let survey = survey_stored_state(project, &self.store, &self.clock, || now)?;
        *cache = Some(CachedSurvey {
            survey: Arc::clone(&survey),
            revision,
        });
        Ok(survey)
    }
}

impl CachedSurvey {
    fn is_current(&self, project: &Arc<Project>, revision: Revision, now: Timestamp) -> bool {
        let made_at = self.survey.now;
        self.revision == revision
            && Arc::ptr_eq(&self.survey.project, project)
            && (made_at..SURVEY_LIFETIME.after(made_at)).contains(&now)
    }
}

/// Surveys a project from its store alone, since polling sources is the orchestrator's work. It
/// must be called on a blocking thread of the async runtime. `surveyed_at` is called after the
/// store has been read.
pub(crate) fn survey_stored_state(
    project: Arc<Project>,
    store: &Arc<dyn Store>,
    clock: &Arc<dyn Clock>,
    surveyed_at: impl FnOnce() -> Timestamp,
) -> Result<Arc<Survey>, RunError> {
    let runner = Runner::new(Arc::clone(&project), Arc::clone(store), Arc::clone(clock));
    let plan = Handle::current().block_on(runner.without_observing().survey())?;
    let survey = Survey::new(project, Some(Arc::clone(store)), plan, surveyed_at());
    Ok(Arc::new(survey))
}
