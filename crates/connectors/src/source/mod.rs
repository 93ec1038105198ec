//! Loads files into a dataset.

mod files;
mod load;
mod writing;

use std::path::Path;
use std::sync::Arc;

use files::{Applied, Files};
use plimsoll_contract::{Digest, JobError, Outcome, Timestamp};
use plimsoll_runtime::{
    Description, Handler, JobContext, Look, Product, ProjectError, Review, Setup, async_trait,
};

use crate::formats::Format;
use crate::tables::{Layout, Mode, Options};

pub(crate) struct FileSource {
    layout: Layout,
    files: Files,
    is_graph: bool,
    /// What relative IRIs are resolved against.
    base: String,
}

/// The files as they are now.
struct Delivery {
    /// Those that are whole, in order, each with its digest.
    ready: Vec<(String, Digest)>,
    /// The first that is not, and how that shows. No later one is ready.
    unfinished: Option<String>,
}

impl FileSource {
    pub(crate) fn new(setup: &Setup<'_>, options: Options) -> Result<Self, ProjectError> {
        let refuse = |(option, cause)| setup.error(option, cause);
        let file = options.file.clone().ok_or_else(|| {
            setup.error("file", "a source needs one of `file`, `postgres`, `http` and `push`")
        })?;
        let is_graph = options.format.or(Format::from_path(Path::new(&file))) == Some(Format::Rdf);
        let layout = match is_graph {
            true => options
                .only("an RDF source", &["file", "format", "settle"])
                .and_then(|()| Layout::keyless(options, Mode::Snapshot)),
            false => options
                .only("a source of files", &["file", "key", "sheet", "settle"])
                .and_then(|()| Layout::new(options, Mode::Snapshot)),
        };
        Ok(Self {
            files: Files::new(setup.path(""), &file).map_err(|cause| setup.error("file", cause))?,
            layout: layout.map_err(refuse)?,
            is_graph,
            base: setup.namespace().into(),
        })
    }

    fn delivery(&self, applied: &Applied, may_be_none: bool, now: Timestamp) -> Result<Delivery, JobError> {
        let present = self.files.list(may_be_none)?;
        self.files.forget_all_but(&present);
        let mut ready = Vec::new();
        for name in present {
            let digest = self.files.digest(&name, applied, now)?;
            ready.push((name, digest));
        }
        let new = Vec::from_iter(
            ready
                .iter()
                .filter(|(name, digest)| !applied.has(name, digest))
                .map(|(name, _)| self.files.path(name)),
        );
        let unfinished = writing::first_unfinished(&new, self.layout.options.settle, now);
        if let Some((path, _)) = &unfinished {
            ready.retain(|(name, digest)| {
                applied.has(name, digest)
                    || new.iter().take_while(|own| own != path).any(|own| *own == self.files.path(name))
            });
        }
        Ok(Delivery {
            ready,
            unfinished: unfinished
                .map(|(path, sign)| format!("{} {sign}, so it is not taken yet", path.display())),
        })
    }

    /// What a job would observe of it.
    fn observed(&self, mut applied: Applied, delivery: &Delivery) -> Digest {
        if self.layout.mode == Mode::Changes || delivery.unfinished.is_none() {
            applied.files.retain(|name, _| {
                self.layout.mode == Mode::Changes
                    || delivery.ready.binary_search_by(|(own, _)| own.cmp(name)).is_ok()
            });
            delivery.ready.iter().for_each(|(name, digest)| applied.note_if_new(name, digest.clone()));
        }
        delivery
            .unfinished
            .iter()
            .fold(applied.digest(), |digest, _| Digest::of([digest.as_str(), "unfinished"]))
    }
}

#[async_trait]
impl Handler for FileSource {
    fn describe(&self) -> Description {
        let mut product = self.layout.product();
        if let Product::Table(table) = &mut product {
            table.is_graph = self.is_graph;
        }
        Description::new()
            .as_source()
            .makes(product)
            .tuned_by(&["max_deletions", "settle"])
            .reproducible(self.layout.mode == Mode::Snapshot)
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.files.would_match(path)
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        let names = self.files.list(self.layout.mode == Mode::Changes)?;
        let Some(path) = names.last().map(|name| self.files.path(name)) else { return Ok(()) };
        if self.is_graph {
            plimsoll_rdf::GraphBuilder::new()
                .read(plimsoll_rdf::Source::file(path))
                .map_err(JobError::permanent)?;
            review.makes(load::graph_schema());
            return Ok(());
        }
        let before = review.schema(review.node()).cloned().unwrap_or_default();
        let mut outcome =
            self.layout.sample(&path, &before, names.len() == 1 && self.layout.mode == Mode::Snapshot)?;
        outcome.warnings.drain(..).for_each(|warning| review.warn(warning));
        review.makes(outcome.schema.unwrap_or_default());
        Ok(())
    }

    async fn observe(self: Arc<Self>, look: Look) -> Result<Option<Digest>, JobError> {
        let look = move || {
            let applied = Applied::from_cursor(Option::as_ref(&look.cursor));
            let delivery = self.delivery(&applied, self.layout.mode == Mode::Changes, look.now)?;
            Ok(Some(self.observed(applied, &delivery)))
        };
        tokio::task::spawn_blocking(look).await.map_err(JobError::permanent)?
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| load::load(&self, job)).await
    }
}
