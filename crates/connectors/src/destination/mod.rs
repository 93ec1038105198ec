//! Delivers a dataset, or what its gate holds back: to a file, a PostgreSQL table or a webhook.

mod breaker;
mod changes;
mod draft;
mod feed;
mod file;
mod parquet;
mod text;
#[cfg(feature = "http")]
mod webhook;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use changes::Changes;
pub(crate) use feed::Feed;
use file::FileTarget;
use plimsoll_contract::{Digest, JobError, Outcome, Parsed};
use plimsoll_graph::Tolerance;
use plimsoll_runtime::{Description, Handler, JobContext, Look, ProjectError, Setup, async_trait};
use serde::Deserialize;
pub(crate) use text::write_csv;
use webhook::Webhook;

use crate::digests::digest_of;
#[cfg(not(feature = "http"))]
use crate::disabled::webhook;
use crate::postgres::{TableOptions, TableTarget};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    dataset: String,
    #[serde(default)]
    rows: Selection,
    file: Option<PathBuf>,
    spreadsheet: Option<bool>,
    max_deletions: Option<Parsed<Tolerance>>,
    postgres: Option<TableOptions>,
    webhook: Option<webhook::Options>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Selection {
    #[default]
    Passed,
    Quarantined,
}

enum Target {
    File(FileTarget),
    Table(Box<TableTarget>),
    Webhook(Webhook),
}

pub(crate) struct Destination {
    dataset: String,
    rows: Selection,
    target: Target,
    max_deletions: Option<Tolerance>,
    /// Its folder or its host.
    place: String,
}

impl Destination {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let Options {
            dataset,
            rows,
            file,
            spreadsheet,
            max_deletions,
            postgres,
            webhook,
        } = setup.options()?;
        let folder = file
            .as_ref()
            .and_then(|file| file.parent())
            .map(|own| own.to_string_lossy().into_owned())
            .filter(|own| !own.is_empty());
        let target = match (file, postgres, webhook) {
            // Those who read a quarantine are people.
            (Some(file), None, None) => Target::File(FileTarget::new(
                setup,
                &file,
                spreadsheet.unwrap_or(rows == Selection::Quarantined),
            )?),
            (None, Some(options), None) => {
                Target::Table(Box::new(TableTarget::new(setup, options)?))
            }
            (None, None, Some(options)) => Target::Webhook(Webhook::new(setup, options)?),
            _ => {
                return Err(setup.error(
                    "file",
                    "a destination needs exactly one of `file`, `postgres` and `webhook`",
                ));
            }
        };
        if spreadsheet.is_some() && !matches!(&target, Target::File(file) if file.is_csv()) {
            return Err(setup.error(
                "spreadsheet",
                "only a CSV or TSV file is opened as a spreadsheet",
            ));
        }
        if max_deletions.is_some() && rows == Selection::Quarantined {
            let cause =
                "rows leave a quarantine when they are mended, so its delivery is never held";
            return Err(setup.error("max_deletions", cause));
        }
        let place = match &target {
            Target::File(_) => folder.unwrap_or_else(|| ".".into()) + "/",
            Target::Table(table) => table.host(),
            Target::Webhook(webhook) => webhook.host(),
        };
        Ok(Self {
            dataset,
            rows,
            target,
            max_deletions: max_deletions.map(|limit| limit.0),
            place,
        })
    }

    fn deliver(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let input = job.input(&self.dataset)?;
        let mut feed = if self.rows == Selection::Passed {
            Feed::with_last_good(job, input)?
        } else {
            Feed::quarantine(job, input)
        };
        feed.max_deletions = self.max_deletions;
        match &self.target {
            Target::File(file) => file.replace(&feed),
            Target::Table(table) => table.update(&feed),
            Target::Webhook(webhook) => webhook.send(&feed),
        }
    }
}

#[async_trait]
impl Handler for Destination {
    fn describe(&self) -> Description {
        let description = match self.rows {
            Selection::Passed => Description::new().reads(&self.dataset).keeps_last_good(),
            Selection::Quarantined => Description::new().reads_quarantine(&self.dataset),
        };
        let description = description
            .delivers_to(&self.place)
            .tuned_by(&["max_deletions"]);
        if let Target::File(file) = &self.target {
            description
                .writes_file(file.path.clone())
                .reproducible(true)
        } else {
            description
        }
    }

    async fn observe(self: Arc<Self>, _look: Look) -> Result<Option<Digest>, JobError> {
        let look = move || {
            if let Target::File(file) = &self.target {
                digest_of(&file.path).map(Some)
            } else {
                Ok(None)
            }
        };
        tokio::task::spawn_blocking(look)
            .await
            .map_err(JobError::permanent)?
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.deliver(job)).await
    }
}
