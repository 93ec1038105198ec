//! Loads CSV files into a dataset.

mod columns;
mod files;
mod load;
mod quoting;
mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use plimsoll_contract::{ColumnType, Digest, JobError, Outcome};
use plimsoll_runtime::{
    Description, Handler, JobContext, OneOrMany, Product, ProjectError, Setup, Table, async_trait,
};
use serde::Deserialize;

use files::{Applied, Files};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    file: String,
    key: OneOrMany<String>,
    class: Option<String>,
    #[serde(default)]
    mode: Mode,
    #[serde(default)]
    nulls: OneOrMany<String>,
    #[serde(default)]
    columns: BTreeMap<String, ColumnType>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// The files together are the whole dataset.
    #[default]
    Snapshot,
    /// Each new file sets or deletes the rows that it names.
    Changes,
}

pub(crate) struct CsvSource {
    options: Options,
    files: Files,
}

impl CsvSource {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        if options.key.0.is_empty() || options.key.0.contains(&String::new()) {
            return Err(setup.error("key", "the key must name at least one column"));
        }
        let files = Files::new(setup.path(""), &options.file).map_err(|cause| setup.error("file", cause))?;
        Ok(Self { options, files })
    }
}

#[async_trait]
impl Handler for CsvSource {
    fn describe(&self) -> Description {
        let references = self.options.columns.iter().filter_map(|(column, kind)| match kind {
            ColumnType::Ref(dataset) => Some((column.clone(), dataset.clone())),
            _ => None,
        });
        Description::new().makes(Product::Table(Table::new(self.options.class.clone(), references.collect())))
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.files.would_match(path)
    }

    async fn observe(self: Arc<Self>, cursor: Option<serde_json::Value>) -> Result<Option<Digest>, JobError> {
        let look = move || {
            let mut applied = Applied::from_cursor(cursor);
            let may_be_none = self.options.mode == Mode::Changes;
            let present = self.files.list(may_be_none)?;
            applied.files.retain(|name, _| may_be_none || present.binary_search(name).is_ok());
            for name in present {
                applied.note_if_new(&name, self.files.digest(&name, &applied)?);
            }
            Ok(Some(applied.digest()))
        };
        tokio::task::spawn_blocking(look).await.map_err(JobError::permanent)?
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| load::load(&self, job)).await
    }
}
