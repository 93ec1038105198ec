//! Loads CSV files into a dataset.

mod columns;
mod files;
mod load;
mod quoting;
mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use plimsoll_contract::{ColumnType, Digest, EdgeType, Edges, JobError, Outcome};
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
    space_column: Option<String>,
    edge: Option<EdgeOptions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EdgeOptions {
    r#type: Option<String>,
    type_column: Option<String>,
    start: String,
    end: String,
}

impl EdgeOptions {
    fn resolve(&self, columns: &BTreeMap<String, ColumnType>) -> Result<Edges, String> {
        if let Some(column) = [&self.start, &self.end]
            .into_iter()
            .find(|&name| !matches!(columns.get(name), Some(ColumnType::Ref(_))))
        {
            return Err(format!(
                "an edge joins two rows, so `columns` must declare `{column}` as `{{ ref: DATASET }}`"
            ));
        }
        let kind = match (&self.r#type, &self.type_column) {
            (Some(name), None) if name.contains('/') => EdgeType::Fixed(name.clone()),
            (Some(name), None) => {
                return Err(format!("the type `{name}` must be written `space/externalId`"));
            }
            (None, Some(column)) => EdgeType::Column(column.clone()),
            _ => return Err("an edge needs either `type` or `type_column`".into()),
        };
        Ok(Edges::new(kind, self.start.clone(), self.end.clone()))
    }
}

impl Options {
    /// The columns that options other than the key name.
    fn named_columns(&self) -> impl Iterator<Item = &String> {
        self.columns
            .keys()
            .chain(&self.space_column)
            .chain(self.edge.iter().flat_map(|edge| &edge.type_column))
    }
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
    edges: Option<Edges>,
}

impl CsvSource {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        if options.key.0.is_empty() || options.key.0.contains(&String::new()) {
            return Err(setup.error("key", "the key must name at least one column"));
        }
        let files = Files::new(setup.path(""), &options.file).map_err(|cause| setup.error("file", cause))?;
        let edges = options.edge.as_ref().map(|edge| edge.resolve(&options.columns)).transpose();
        Ok(Self { edges: edges.map_err(|cause| setup.error("edge", cause))?, options, files })
    }
}

#[async_trait]
impl Handler for CsvSource {
    fn describe(&self) -> Description {
        let references = self.options.columns.iter().filter_map(|(column, kind)| match kind {
            ColumnType::Ref(dataset) => Some((column.clone(), dataset.clone())),
            _ => None,
        });
        let mut table = Table::new(self.options.class.clone(), references.collect());
        table.edges.clone_from(&self.edges);
        Description::new().makes(Product::Table(table))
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
