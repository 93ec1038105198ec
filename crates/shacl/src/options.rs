//! The options for validating, or inferring from, a graph in memory.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::thread;

use plimsoll_rdf::Term;

/// Options for [`Shapes::validate_with`](crate::Shapes::validate_with) and
/// [`Shapes::infer`](crate::Shapes::infer).
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The only nodes to validate. If this is empty, all targets are validated.
    pub(crate) focus_nodes: Vec<Term>,
    /// The only shapes to validate against. If this is empty, all shapes with targets are used.
    pub(crate) shapes: Vec<Term>,
    /// The limit on passes over the inference rules, or `None` to run each rule once.
    pub(crate) max_passes: Option<NonZeroUsize>,
    threads: Option<NonZeroUsize>,
    now: Option<String>,
}

impl Options {
    /// Creates the default options, which validate every target of every shape on every core.
    pub fn new() -> Self {
        Self::default()
    }

    /// Restricts validation to this node, and to any others that are added the same way.
    ///
    /// If [shapes](Self::shape) are chosen too, each chosen node is validated against each chosen
    /// shape, whatever the shape's targets are.
    pub fn focus_node(mut self, node: Term) -> Self {
        self.focus_nodes.push(node);
        self
    }

    /// Restricts validation to this shape, and to any others that are added the same way.
    pub fn shape(mut self, shape: Term) -> Self {
        self.shapes.push(shape);
        self
    }

    /// Uses at most this many threads, including the calling thread.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Sets the `xsd:dateTime` that `NOW()` returns. Without one, calling `NOW()` is an error.
    pub fn now(mut self, now: impl ToString) -> Self {
        self.now = Some(now.to_string());
        self
    }

    /// Repeats the inference rules until they infer nothing new. Inference fails if that takes
    /// more than `max_passes` passes.
    pub fn iterate(mut self, max_passes: NonZeroUsize) -> Self {
        self.max_passes = Some(max_passes);
        self
    }

    /// Returns the value of `NOW()`, if one was set.
    pub(crate) fn time(&self) -> Option<&str> {
        self.now.as_deref()
    }

    pub(crate) fn thread_count(&self) -> usize {
        // Counting the cores reads several files, which takes longer than a small validation. So
        // it is done once. If it fails, one thread is used.
        static CORE_COUNT: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));

        match self.threads {
            Some(threads) => threads.get(),
            None => *CORE_COUNT,
        }
    }
}
