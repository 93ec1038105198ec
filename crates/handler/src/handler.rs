//! The [`Handler`] trait, which every kind of node implements.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_contract::{Digest, JobError, Outcome, Row, Schema, Timestamp};
use plimsoll_cursor::Cursor;
use serde_json::Value;

use crate::{Description, JobContext, RecordPublisher, Review, Table};

/// What a node does when it runs: a source, a check, a destination, or anything that you write.
///
/// Most handlers implement two methods, [`describe`](Self::describe) and
/// [`run_blocking`](Self::run_blocking). A handler that awaits implements [`run`](Self::run)
/// in place of the second, under [`async_trait`](macro@async_trait). The rest are optional:
///
/// | To | Implement |
/// |---|---|
/// | Run when something outside changes | [`observe_blocking`](Self::observe_blocking) |
/// | Take part in `plimsoll lint` | [`review`](Self::review) |
/// | Check options against other nodes | [`validate_options`](Self::validate_options) |
/// | Read datasets if the project has them | [`optional_inputs`](Self::optional_inputs) |
/// | Keep input files from being overwritten | [`reads_file`](Self::reads_file) |
/// | Write records | [`publisher`](Self::publisher) |
/// | Be a view | [`compute_view`](Self::compute_view) |
/// | Accept rows over HTTP | [`validate_push`](Self::validate_push) |
/// | Spread a job over workers | [`run_part`](Self::run_part) |
#[async_trait]
pub trait Handler: Any + Send + Sync {
    /// Declares what the node reads and makes. The graph's edges follow from this.
    fn describe(&self) -> Description;

    /// Does one job, on a thread where it may block.
    ///
    /// Whatever the job writes is committed if it succeeds, and dropped if it fails.
    ///
    /// # Errors
    /// An error fails the job. The default always fails.
    fn run_blocking(&self, _job: &JobContext) -> Result<Outcome, JobError> {
        Err(JobError::permanent(
            "its handler cannot run; implement `Handler::run_blocking` or `Handler::run`",
        ))
    }

    /// Does one job on the async runtime. The default calls
    /// [`run_blocking`](Self::run_blocking) on a blocking thread.
    ///
    /// The methods of `job` block, so call them inside [`JobContext::blocking`].
    ///
    /// # Errors
    /// An error fails the job.
    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.run_blocking(job)).await
    }

    /// Returns a digest of the outside world's state, and changes nothing. It may block.
    ///
    /// The node is due if the digest differs from `observed` in the [`Outcome::validity`] of its
    /// last success.
    ///
    /// # Errors
    /// An error makes the node due, so that a job reports what is wrong.
    fn observe_blocking(&self, _context: &ObserveContext) -> Result<Option<Digest>, JobError> {
        Ok(None)
    }

    /// Observes the outside world on the async runtime. The default calls
    /// [`observe_blocking`](Self::observe_blocking) on a blocking thread.
    ///
    /// # Errors
    /// An error makes the node due, so that a job reports what is wrong.
    async fn observe(self: Arc<Self>, context: ObserveContext) -> Result<Option<Digest>, JobError> {
        tokio::task::spawn_blocking(move || self.observe_blocking(&context))
            .await
            .map_err(JobError::permanent)?
    }

    /// Tells `plimsoll lint` which columns the node's dataset would have, and warns of what looks
    /// wrong. It may block, and must change nothing.
    ///
    /// # Errors
    /// Returns the error that the node's job would fail with.
    fn review(&self, _review: &mut Review<'_>) -> Result<(), JobError> {
        Ok(())
    }

    /// Validates the node's options against the project's tables, once all nodes are known.
    ///
    /// Returns the name of an invalid option and what is wrong with it. The project is then
    /// refused.
    fn validate_options(&self, _tables: &BTreeMap<String, Table>) -> Option<(&str, String)> {
        None
    }

    /// Chooses further datasets to read from among the project's tables.
    ///
    /// Each becomes an input, unless it is a view or lies downstream of this node.
    fn optional_inputs(&self, _tables: &BTreeMap<String, Table>) -> Vec<String> {
        Vec::new()
    }

    /// Returns whether the node would read this file if it existed.
    ///
    /// A project in which another node writes such a file is refused.
    fn reads_file(&self, _path: &Path) -> bool {
        false
    }

    /// Returns the rule set and ids of the records that the handler writes as the node `node`.
    fn publisher(&self, _node: &str, _tables: &BTreeMap<String, Table>) -> Option<RecordPublisher> {
        None
    }

    /// Computes the schema and the keyed rows of a [view](Description::as_view). It may block.
    ///
    /// `job` is the job of the node that reads the view, and has the view's inputs too.
    ///
    /// # Errors
    /// An error fails the reader's job.
    fn compute_view(&self, _job: &JobContext) -> Result<(Schema, Vec<(String, Row)>), JobError> {
        Err(JobError::permanent(
            "the node is not a view; its handler does not implement `compute_view`",
        ))
    }

    /// Validates the body of a [push](Description::takes_pushes) against the schema of the node's
    /// dataset, and returns how many rows it has. It may block.
    ///
    /// # Errors
    /// Fails if a job could not load all of the rows. The push is then refused.
    fn validate_push(&self, _body: &[u8], _schema: &Schema) -> Result<u64, JobError> {
        Err(JobError::permanent("it takes no pushes"))
    }

    /// Does a part that a job of this node has [dispatched](crate::job::Parts::dispatch) from
    /// another worker, and returns the answer to `request`. It may block.
    ///
    /// # Errors
    /// An error is passed to the job that dispatched the part.
    fn run_part(&self, _job: &JobContext, _request: Value) -> Result<Value, JobError> {
        Err(JobError::permanent(
            "its handler does not split jobs into parts",
        ))
    }
}

/// What a handler is told when it [observes](Handler::observe_blocking) the outside world.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ObserveContext {
    /// The cursor that the node last committed.
    pub cursor: Arc<Option<Value>>,
    /// The current time.
    pub now: Timestamp,
    /// Whether any check validates the node's dataset.
    pub is_checked: bool,
}

impl ObserveContext {
    /// Creates the context for one observation.
    pub fn new(cursor: Arc<Option<Value>>, now: Timestamp, is_checked: bool) -> Self {
        Self {
            cursor,
            now,
            is_checked,
        }
    }

    /// Decodes the cursor that the node last committed. Returns `None` if it has none of this kind.
    ///
    /// # Errors
    /// Fails if the stored cursor cannot be decoded.
    pub fn load_cursor<C: Cursor>(&self) -> Result<Option<C>, JobError> {
        Ok(plimsoll_cursor::decode(Option::clone(&self.cursor))?)
    }
}
