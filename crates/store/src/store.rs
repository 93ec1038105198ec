//! The interface of a store: one small trait for each role, and [`Store`] as their union.

pub(crate) mod dataset_reader;
pub(crate) mod dataset_writer;
pub(crate) mod dependencies;
pub(crate) mod documents;
pub(crate) mod monitor;
pub(crate) mod nodes;
pub(crate) mod pushes;
pub(crate) mod queue;
pub(crate) mod records;
pub(crate) mod scans;

use crate::{
    DatasetReader, DatasetWriter, DependencyStore, DocumentStore, JobMonitor, JobQueue, NodeStore,
    PushInbox, RecordStore, ScanQueue,
};

/// All the state of one account.
///
/// | Role | What it covers |
/// |---|---|
/// | [`NodeStore`] | Each node's state and cursor; pausing, renaming and dropping nodes |
/// | [`JobQueue`] | A job's life, from `enqueue` to `commit`, under a lease |
/// | [`JobMonitor`] | Listing jobs, and their logs and progress |
/// | [`DatasetReader`] | Reading a published version of a dataset, and its changes |
/// | [`DatasetWriter`] | Writing the next version from within a job |
/// | [`DependencyStore`] | Which rows must be computed again when something changes |
/// | [`ScanQueue`] | Historic scans and the rows that they stage |
/// | [`RecordStore`] | Streams of records |
/// | [`DocumentStore`] | Small JSON values, such as tokens and notifications |
/// | [`PushInbox`] | Pushed data that waits for a node's next job |
///
/// Any type that implements every role is a `Store`. A `dyn Store` offers the methods of all the
/// roles without any of them being imported. A function that needs just one role can take that
/// alone, as in `&dyn DocumentStore`.
///
/// Every method blocks, and fails with a [`StoreError`](crate::StoreError).
pub trait Store:
    NodeStore
    + JobQueue
    + JobMonitor
    + DatasetReader
    + DatasetWriter
    + DependencyStore
    + ScanQueue
    + RecordStore
    + DocumentStore
    + PushInbox
{
}

impl<T> Store for T where
    T: NodeStore
        + JobQueue
        + JobMonitor
        + DatasetReader
        + DatasetWriter
        + DependencyStore
        + ScanQueue
        + RecordStore
        + DocumentStore
        + PushInbox
{
}
