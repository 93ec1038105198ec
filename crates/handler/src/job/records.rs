//! A job's access to records: the results that checks and listeners write to streams.
//!
//! A *channel* is a place that records go to, such as one container in one stream.

use std::sync::Arc;

use plimsoll_contract::JobError;
use plimsoll_store::{RecordPosition, RecordQuery, StoreRecords, StoredRecord};

use crate::{JobContext, RecordPublisher, RecordTopic};

/// The records of a job's account, from [`JobContext::records`].
///
/// A job writes its records with [`Output::append_record`](crate::Output::append_record).
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub(super) job: &'a JobContext,
}

impl Records<'_> {
    /// Returns a client for the streams of records in the store.
    pub fn client(self) -> StoreRecords {
        let host = &self.job.shared.host;
        StoreRecords::new(Arc::clone(host.store()), Arc::clone(host.clock()))
    }

    /// Returns up to `limit` of the records that a node has written after a position, in order.
    /// Those that it has since replaced are included.
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn written_by(
        self,
        node: &str,
        after: RecordPosition,
        limit: u32,
    ) -> Result<Vec<StoredRecord>, JobError> {
        let mut query = RecordQuery::default();
        query.node = Some(node.into());
        query.after = after;
        query.limit = limit;
        query.history = true;
        Ok(self.job.store().records(&query)?)
    }

    /// Returns the rules whose records other nodes publish on the channel that this node
    /// [subscribes](crate::Description::subscribes) to, or `None` if none publishes there.
    pub fn published(self) -> Option<RecordTopic> {
        self.job.project().published(self.job.node())
    }

    /// Returns the other nodes that could give a record the same id as this node does, each with
    /// its name.
    pub fn rival_publishers(self) -> Vec<(String, RecordPublisher)> {
        let Some(this) = self.publisher(self.job.node()) else {
            return Vec::new();
        };
        let mut rivals = Vec::new();
        for node in self.job.project().dag().nodes() {
            if node.name != self.job.node()
                && let Some(other) = self.publisher(&node.name)
                && this.may_share_ids_with(&other)
            {
                rivals.push((node.name.clone(), other));
            }
        }
        rivals
    }

    fn publisher(self, node: &str) -> Option<RecordPublisher> {
        let project = self.job.project();
        project.handler(node)?.publisher(node, project.tables())
    }
}
