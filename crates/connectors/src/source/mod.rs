//! Loads CSV files into a dataset.

mod files;
mod load;

use std::path::Path;
use std::sync::Arc;

use files::{Applied, Files};
use plimsoll_contract::{Digest, JobError, Outcome, Timestamp};
use plimsoll_runtime::{Description, Handler, JobContext, Look, ProjectError, Setup, async_trait};

use crate::tables::{Layout, Mode};

pub(crate) struct CsvSource {
    layout: Layout,
    files: Files,
}

impl CsvSource {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let layout = Layout::new(setup.options()?, Mode::Snapshot)
            .map_err(|(option, cause)| setup.error(option, cause))?;
        let file =
            layout.options.file.as_deref().ok_or_else(|| setup.error("file", "the key `file` is missing"))?;
        Ok(Self {
            files: Files::new(setup.path(""), file).map_err(|cause| setup.error("file", cause))?,
            layout,
        })
    }

    /// What a job would observe now.
    fn look(&self, mut applied: Applied, now: Timestamp) -> Result<Digest, JobError> {
        let may_be_none = self.layout.mode == Mode::Changes;
        let present = self.files.list(may_be_none)?;
        self.files.forget_all_but(&present);
        applied.files.retain(|name, _| may_be_none || present.binary_search(name).is_ok());
        for name in present {
            applied.note_if_new(&name, self.files.digest(&name, &applied, now)?);
        }
        Ok(applied.digest())
    }
}

#[async_trait]
impl Handler for CsvSource {
    fn describe(&self) -> Description {
        Description::new().as_source().makes(self.layout.product())
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.files.would_match(path)
    }

    async fn observe(self: Arc<Self>, look: Look) -> Result<Option<Digest>, JobError> {
        let look = move || self.look(Applied::from_cursor(Option::as_ref(&look.cursor)), look.now).map(Some);
        tokio::task::spawn_blocking(look).await.map_err(JobError::permanent)?
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| load::load(&self, job)).await
    }
}
