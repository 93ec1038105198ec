//! The `check` handler: its options, and which datasets its shapes can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_rdf::Source;
use plimsoll_runtime::{
    Description, Handler, JobContext, OneOrMany, Product, ProjectError, Setup, Table, async_trait,
};
use plimsoll_shacl::{Shapes, ShapesBuilder};
use serde::Deserialize;

use crate::scan;
use crate::tables::Namespace;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    dataset: String,
    shapes: OneOrMany<PathBuf>,
}

pub(crate) struct Check {
    pub(crate) dataset: String,
    pub(crate) namespace: Namespace,
    pub(crate) shapes: Shapes,
}

impl Check {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        let mut builder = ShapesBuilder::new();
        let read = options
            .shapes
            .0
            .iter()
            .try_for_each(|file| builder.read(Source::file(setup.path(file))).map(drop));
        let shapes = read.and_then(|()| builder.build()).map_err(|error| setup.error("shapes", error))?;
        Ok(Self { dataset: options.dataset, namespace: Namespace(setup.namespace().into()), shapes })
    }

    /// Of the shapes as parsed, so that editing a comment reruns nothing. Another release may judge differently.
    fn logic(&self) -> Digest {
        let graph = self.shapes.graph();
        let terms =
            graph.triples([None; 3]).into_iter().flatten().map(|id| graph.dictionary().term(id).to_string());
        let prefixes =
            self.shapes.prefixes().iter().map(|(prefix, namespace)| format!("{prefix}: {namespace}"));
        Digest::of(terms.chain(prefixes).chain([env!("CARGO_PKG_VERSION").into()]))
    }
}

#[async_trait]
impl Handler for Check {
    fn describe(&self) -> Description {
        Description::new()
            .reads(&self.dataset)
            .makes(Product::Verdicts(self.dataset.clone()))
            .with_logic(self.logic())
    }

    fn context(&self, tables: &BTreeMap<String, Table>) -> Vec<String> {
        let class = tables
            .get(&self.dataset)
            .and_then(|table| table.class.as_deref())
            .map(|class| self.namespace.iri(class));
        let reach = self.shapes.reach(class.as_deref());
        let references = tables
            .iter()
            .flat_map(|(from, table)| table.references.iter().map(move |(column, to)| (from, column, to)));
        let references: Vec<_> =
            references.map(|(from, column, to)| (from, self.namespace.iri(column), to)).collect();
        if reach.anything {
            return tables.keys().cloned().collect();
        }
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![&self.dataset]);
        while let Some(dataset) = waiting.pop() {
            for (from, column, to) in if reached.insert(dataset) { &references[..] } else { &[] } {
                waiting.extend((*from == dataset && reach.forward.contains(column)).then_some(*to));
                waiting.extend((*to == dataset && reach.backward.contains(column)).then_some(*from));
            }
        }
        reached.into_iter().cloned().collect()
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.shapes.files().any(|file| file == path)
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| scan::scan(&self, job)).await
    }
}
