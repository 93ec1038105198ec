//! Spreads evaluation over threads.
//!
//! Each thread has an [`Evaluator`] and a view of the data to itself, so the threads share nothing
//! that changes except the index of the next task.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use plimsoll_rdf::{MemoryGraph, TermId};

use crate::Shapes;
use crate::error::Result;
use crate::eval::Evaluator;

/// The stack size that a thread needs for the deepest shapes and queries that the engine accepts.
pub const STACK_BYTES: usize = 64 << 20;

/// The number of focus nodes in one task. Fewer nodes than this are not worth a second thread.
pub(crate) const CHUNK_SIZE: usize = 1024;

impl Shapes {
    /// Runs every task on up to `thread_count` threads, and returns the outputs in task order.
    ///
    /// The calling thread takes part, using `evaluator`. If several tasks fail, the error is that
    /// of the earliest task, whichever thread ran it.
    pub(crate) fn map_in_parallel<T: Sync, R: Send>(
        &self,
        data: &MemoryGraph,
        evaluator: &mut Evaluator<'_>,
        tasks: &[T],
        thread_count: usize,
        run: impl for<'e> Fn(&mut Evaluator<'e>, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let queue = TaskQueue {
            tasks,
            next_index: AtomicUsize::new(0),
        };
        let settings = evaluator.settings;
        let run_worker = || {
            let view = data.view();
            let mut evaluator = Evaluator::new(self, &view, settings);
            queue.drain(|task| run(&mut evaluator, task))
        };

        let mut outcomes = thread::scope(|scope| {
            let mut workers = Vec::new();
            for _ in 1..thread_count.min(tasks.len()) {
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                // If a thread cannot be started, the other threads do its share.
                if let Ok(worker) = builder.spawn_scoped(scope, run_worker) {
                    workers.push(worker);
                }
            }

            let mut outcomes = queue.drain(|task| run(evaluator, task));
            for worker in workers {
                match worker.join() {
                    Ok(worker_outcomes) => outcomes.extend(worker_outcomes),
                    Err(payload) => panic::resume_unwind(payload),
                }
            }
            outcomes
        });

        outcomes.sort_unstable_by_key(|(index, _)| *index);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

/// Tasks that several threads take in order.
struct TaskQueue<'a, T> {
    tasks: &'a [T],
    next_index: AtomicUsize,
}

impl<T> TaskQueue<'_, T> {
    /// Runs tasks until none is left, and returns the index and outcome of each one that it ran.
    fn drain<R>(&self, mut run: impl FnMut(&T) -> Result<R>) -> Vec<(usize, Result<R>)> {
        let mut outcomes = Vec::new();
        loop {
            let index = self.next_index.fetch_add(1, Ordering::Relaxed);
            let Some(task) = self.tasks.get(index) else {
                return outcomes;
            };
            let outcome = run(task);
            if outcome.is_err() {
                // Every earlier task has been taken, so no later one can change the error.
                self.next_index.store(self.tasks.len(), Ordering::Relaxed);
            }
            outcomes.push((index, outcome));
        }
    }
}

/// Removes from the sorted `nodes` those that are not in `data`, and returns them.
///
/// Such a node, for instance a `sh:targetNode` that the data never mentions, has an id only in the
/// evaluator that found it. It cannot be handed to another thread.
pub(crate) fn split_off_thread_local(nodes: &mut Vec<TermId>, data: &MemoryGraph) -> Vec<TermId> {
    debug_assert!(nodes.is_sorted(), "focus nodes are sorted by id");
    let term_count = data.dictionary().len();
    let shared_count = nodes.partition_point(|node| node.index() < term_count);
    nodes.split_off(shared_count)
}
