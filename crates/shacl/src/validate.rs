//! Validation of a whole graph, on every core.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use plimsoll_rdf::{Graph, MemoryGraph, Term, TermId};

use crate::error::Result;
use crate::eval::{Evaluator, Settings, sorted};
use crate::model::ShapeId;
use crate::{Diagnostic, Error, Report, Shapes, ValidationResult};

/// Focus nodes are handed out this many at a time. Fewer in all are not worth a second thread.
pub(crate) const CHUNK: usize = 1024;
/// A thread with this much stack has room for the deepest shapes and queries within the limits.
pub const STACK_BYTES: usize = 64 << 20;

/// How to validate or infer.
#[derive(Clone, Debug, Default)]
pub struct Options {
    focus_nodes: Vec<Term>,
    shapes: Vec<Term>,
    threads: Option<NonZeroUsize>,
    now: Option<String>,
    pub(crate) passes: Option<NonZeroUsize>,
}

impl Options {
    /// Every target of every shape, on every core.
    pub fn new() -> Self {
        Self::default()
    }

    /// Validates only the nodes named so. If shapes are named too, each node is validated against each of them,
    /// whatever they target.
    pub fn focus_node(mut self, node: Term) -> Self {
        self.focus_nodes.push(node);
        self
    }

    /// Validates against only the shapes named so.
    pub fn shape(mut self, shape: Term) -> Self {
        self.shapes.push(shape);
        self
    }

    /// Uses at most this many threads, the caller's included.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self {
            threads: Some(threads),
            ..self
        }
    }

    /// Gives `NOW()` this `xsd:dateTime`. Without one, a query that asks the time is an error.
    pub fn now(self, now: impl ToString) -> Self {
        Self {
            now: Some(now.to_string()),
            ..self
        }
    }

    /// Runs the rules again until they infer nothing new. If that takes more than `passes`, it is an error.
    pub fn iterate(self, passes: NonZeroUsize) -> Self {
        Self {
            passes: Some(passes),
            ..self
        }
    }

    pub(crate) fn time(&self) -> Option<&str> {
        self.now.as_deref()
    }

    pub(crate) fn thread_count(&self) -> usize {
        // Asking reads several files, which would outweigh a small validation.
        static CORES: LazyLock<Option<NonZeroUsize>> =
            LazyLock::new(|| thread::available_parallelism().ok());
        self.threads.or_else(|| *CORES).map_or(1, usize::from)
    }
}

impl Shapes {
    /// Validates a graph.
    ///
    /// # Errors
    /// If a constraint cannot be evaluated.
    pub fn validate(&self, data: &MemoryGraph) -> Result<Report, Error> {
        self.validate_with(data, &Options::new())
    }

    /// Validates part of a graph, or against some of the shapes.
    ///
    /// # Errors
    /// If a constraint cannot be evaluated, or the options name a shape that does not exist.
    pub fn validate_with(&self, data: &MemoryGraph, options: &Options) -> Result<Report, Error> {
        let view = data.view();
        let mut evaluator = Evaluator::new(
            self,
            &view,
            Settings {
                now: options.time(),
                ..Settings::default()
            },
        );
        let chosen = sorted(
            options
                .focus_nodes
                .iter()
                .map(|node| view.terms().intern(node.as_ref()))
                .collect(),
        );
        let (mut report, mut work) = (Report::default(), Vec::new());
        for shape in self.chosen_shapes(options)? {
            let forced = !chosen.is_empty() && !options.shapes.is_empty();
            let mut nodes = if forced {
                chosen.clone()
            } else {
                evaluator.focus_nodes(shape)?
            };
            nodes.retain(|node| chosen.is_empty() || chosen.binary_search(node).is_ok());
            report
                .checked
                .push((Term::clone(&self.shape(shape).node), nodes.len()));
            // A node that is not in the data has an id on this thread only.
            for node in nodes
                .split_off(nodes.partition_point(|node| node.index() < data.dictionary().len()))
            {
                evaluator.validate(shape, node, &mut report.results)?;
            }
            work.push((shape, nodes));
        }
        let chunks: Vec<(ShapeId, &[TermId])> = work
            .iter()
            .flat_map(|(shape, nodes)| nodes.chunks(CHUNK).map(|chunk| (*shape, chunk)))
            .collect();
        let total: usize = work.iter().map(|(_, nodes)| nodes.len()).sum();
        let threads = if total > CHUNK {
            options.thread_count()
        } else {
            1
        };
        let found = self.in_parallel(
            data,
            &mut evaluator,
            &chunks,
            threads,
            |evaluator, &(shape, nodes)| {
                let mut results = Vec::new();
                nodes
                    .iter()
                    .try_for_each(|&node| evaluator.validate(shape, node, &mut results))
                    .map(|()| results)
            },
        )?;
        report.results.extend(found.into_iter().flatten());
        report.results.sort_unstable_by(ValidationResult::order);
        Ok(report)
    }

    fn chosen_shapes(&self, options: &Options) -> Result<Vec<ShapeId>> {
        if options.shapes.is_empty() {
            return Ok(self.roots.clone());
        }
        if let Some(unknown) = options
            .shapes
            .iter()
            .find(|&name| !self.shapes.iter().any(|shape| *shape.node == *name))
        {
            let message = format!(
                "there is no shape {}",
                self.prefixes().shorten(unknown.as_ref())
            );
            return Err(Error::Shapes(Box::new(Diagnostic {
                file: String::new(),
                line: None,
                message,
            })));
        }
        Ok((0..self.shapes.len())
            .map(ShapeId)
            .filter(|&id| options.shapes.contains(&self.shape(id).node))
            .collect())
    }

    /// Maps the tasks in order. Of several errors it returns the first task's, whichever thread met it.
    pub(crate) fn in_parallel<T: Sync, R: Send>(
        &self,
        data: &MemoryGraph,
        own: &mut Evaluator<'_>,
        tasks: &[T],
        threads: usize,
        run: impl for<'e> Fn(&mut Evaluator<'e>, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (next, settings) = (AtomicUsize::new(0), own.settings);
        let work = |evaluator: &mut Evaluator<'_>| {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(task) = tasks.get(index) else {
                    return done;
                };
                let outcome = run(evaluator, task);
                if outcome.is_err() {
                    next.store(tasks.len(), Ordering::Relaxed);
                }
                done.push((index, outcome));
            }
        };
        let mut done = thread::scope(|scope| {
            let helper = || work(&mut Evaluator::new(self, &data.view(), settings));
            // If no thread can be had, the others do its share.
            let spawn = |_| {
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, helper)
                    .ok()
            };
            let helpers: Vec<_> = (1..threads.min(tasks.len())).filter_map(spawn).collect();
            let mut done = work(own);
            for helper in helpers {
                done.extend(
                    helper
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            done
        });
        done.sort_unstable_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, outcome)| outcome).collect()
    }
}
