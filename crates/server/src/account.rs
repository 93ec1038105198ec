use std::sync::{Arc, Mutex, PoisonError};

use plimsoll_contract::{Clock, Period, Revision};
use plimsoll_operations::Survey;
use plimsoll_runtime::{LiveProject, RunError, Runner};
use plimsoll_store::Store;

/// Time alone can change a survey, so it is used for no longer.
const FRESH: Period = Period::seconds(1);

/// A project that is served, with its store.
pub struct Account {
    pub(crate) name: String,
    pub(crate) project: Arc<LiveProject>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    latest: Mutex<Option<(Revision, Arc<Survey>)>>,
}

impl Account {
    /// An account.
    pub fn new(project: Arc<LiveProject>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self {
            name: project.current().account().into(),
            project,
            store,
            clock,
            latest: Mutex::default(),
        }
    }

    /// How it stands. It blocks, on a blocking thread of the runtime. Looking at the sources is the orchestrator's work.
    pub(crate) fn survey(&self) -> Result<Arc<Survey>, RunError> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (project, revision, now) = (
            self.project.current(),
            self.store.revision()?,
            self.clock.now(),
        );
        if let Some((seen, survey)) = &*latest
            && *seen == revision
            && Arc::ptr_eq(&survey.project, &project)
            && (survey.now..FRESH.after(survey.now)).contains(&now)
        {
            return Ok(Arc::clone(survey));
        }
        let runner = Runner::new(
            Arc::clone(&project),
            Arc::clone(&self.store),
            Arc::clone(&self.clock),
        )
        .without_looking();
        let plan = tokio::runtime::Handle::current().block_on(runner.survey())?;
        let survey = Arc::new(Survey::new(
            project,
            Some(Arc::clone(&self.store)),
            plan,
            now,
        ));
        *latest = Some((revision, Arc::clone(&survey)));
        Ok(survey)
    }
}
