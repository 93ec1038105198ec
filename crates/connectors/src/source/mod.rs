//! Loads files into a dataset.

mod files;
mod load;
mod plan;
mod replay;
mod walk;
mod writing;

use std::path::Path;
use std::sync::Arc;

use files::Files;
use plimsoll_contract::{Digest, JobError, Outcome, Timestamp};
use plimsoll_cursor::decode;
use plimsoll_cursor::files::{
    AppliedFile, AppliedFiles, Arrivals, FileLedger, FileName, digest_of_files,
};
use plimsoll_formats::Format;
use plimsoll_runtime::{
    Description, Handler, JobContext, Look, Product, ProjectError, Review, Setup, Stamp,
    async_trait,
};

use crate::tables::{Census, Layout, Mode, Options};

/// The cursor of a source of files.
type Ledger = FileLedger<Stamp, Census>;

pub(crate) struct FileSource {
    layout: Layout,
    files: Files,
    is_graph: bool,
    /// What relative IRIs are resolved against.
    base: String,
}

/// The files as they are now.
struct Delivery {
    /// All of them, in order.
    listed: Vec<FileName>,
    /// Those that are whole, in order, each with its digest.
    ready: Vec<(FileName, Digest)>,
    /// The first that is not, and how that shows. No later one is ready, unless it has been applied as it is.
    unfinished: Option<String>,
}

impl Delivery {
    /// The ready files, as a snapshot's cursor has them.
    fn as_snapshot(&self) -> AppliedFiles {
        self.ready
            .iter()
            .map(|(name, digest)| (name.clone(), AppliedFile::new(digest.clone())))
            .collect()
    }

    /// What a job observes, if these are the applied files once it has ended.
    fn observed(&self, applied: &AppliedFiles) -> Digest {
        let digest = digest_of_files(applied);
        if self.unfinished.is_some() {
            Digest::of([digest.as_str(), "unfinished"])
        } else {
            digest
        }
    }
}

impl FileSource {
    pub(crate) fn new(setup: &Setup<'_>, options: Options) -> Result<Self, ProjectError> {
        let refuse = |(option, cause)| setup.error(option, cause);
        let file = options.file.clone().ok_or_else(|| {
            setup.error(
                "file",
                "a source needs one of `file`, `postgres`, `http` and `push`",
            )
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

    fn delivery(
        &self,
        ledger: &Ledger,
        listed: Vec<FileName>,
        now: Timestamp,
    ) -> Result<Delivery, JobError> {
        self.files.forget_all_but(&listed);
        let mut ready = Vec::new();
        for name in &listed {
            ready.push((name.clone(), self.files.digest(name, ledger, now)?));
        }
        let changed = ready
            .iter()
            .filter(|(name, digest)| !ledger.has(name, digest));
        let changed = Vec::from_iter(changed.map(|(name, _)| self.files.path(name)));
        let Some((path, sign)) =
            writing::first_unfinished(&changed, self.layout.options.settle, now)
        else {
            return Ok(Delivery {
                listed,
                ready,
                unfinished: None,
            });
        };
        let mut is_reached = false;
        ready.retain(|(name, digest)| {
            is_reached |= self.files.path(name) == *path;
            !is_reached || ledger.has(name, digest)
        });
        let unfinished = Some(format!("{} {sign}, so it is not taken yet", path.display()));
        Ok(Delivery {
            listed,
            ready,
            unfinished,
        })
    }

    /// What a job would observe of the files.
    fn observed(&self, ledger: &Ledger, delivery: &Delivery, reports_flaws: bool) -> Digest {
        let marked = |digest: Digest, mark: &str| Digest::of([digest.as_str(), mark]);
        let is_outdated = ledger.is_outdated(reports_flaws) && delivery.unfinished.is_none();
        if self.layout.mode == Mode::Snapshot {
            let digest = match delivery.unfinished {
                Some(_) => delivery.observed(&ledger.applied),
                None => delivery.observed(&delivery.as_snapshot()),
            };
            return if is_outdated {
                marked(digest, "outdated")
            } else {
                digest
            };
        }
        let arrivals = Arrivals::find(&ledger.applied, &delivery.listed, &delivery.ready);
        let digest = delivery.observed(&arrivals.applied);
        let lost = arrivals
            .gone
            .last()
            .or(ledger.forgotten.as_ref())
            .or(ledger.overwritten.as_ref());
        match lost {
            None if is_outdated => marked(digest, "outdated"),
            // A job that is held for a file that is gone is due again once that is back.
            Some(name) if arrivals.first_changed().is_some() => marked(digest, &name.0),
            Some(name) if is_outdated && ledger.newly_found_overwritten().is_some() => {
                marked(digest, &name.0)
            }
            _ => digest,
        }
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
        let Some(path) = names.last().map(|name| self.files.path(name)) else {
            return Ok(());
        };
        if self.is_graph {
            plimsoll_rdf::GraphBuilder::new()
                .read(plimsoll_rdf::Source::file(path))
                .map_err(JobError::permanent)?;
            review.makes(load::graph_schema());
            return Ok(());
        }
        let before = review.schema(review.node()).cloned().unwrap_or_default();
        let mut outcome = self.layout.sample(
            &path,
            &before,
            names.len() == 1 && self.layout.mode == Mode::Snapshot,
        )?;
        outcome
            .warnings
            .drain(..)
            .for_each(|warning| review.warn(warning));
        review.makes(outcome.schema.unwrap_or_default());
        Ok(())
    }

    async fn observe(self: Arc<Self>, look: Look) -> Result<Option<Digest>, JobError> {
        let look = move || {
            let stored = Option::clone(&look.cursor);
            let ledger = decode(stored)?.unwrap_or_else(Ledger::empty);
            let listed = self.files.list(self.layout.mode == Mode::Changes)?;
            let delivery = self.delivery(&ledger, listed, look.now)?;
            Ok(Some(self.observed(
                &ledger,
                &delivery,
                self.layout.reports_flaws(look.is_checked),
            )))
        };
        tokio::task::spawn_blocking(look)
            .await
            .map_err(JobError::permanent)?
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| load::load(&self, job)).await
    }
}
