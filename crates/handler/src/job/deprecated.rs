//! Forwarders for the methods of [`JobContext`] that belong to one of its groups of services.
#![allow(missing_docs, reason = "each note names the documented method")]

use std::collections::BTreeMap;

use plimsoll_contract::{
    ClockReading, DependencyKey, Digest, JobError, JobId, NodeState, Outcome, Period, Row,
    SyncPayload, Task, Timestamp, Version,
};
use plimsoll_graph::Tolerance;
use plimsoll_store::{RecordPosition, StoredRecord};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{JobContext, Output, Publisher, Stream, Table, Topic};

#[doc(hidden)]
impl JobContext {
    #[deprecated(note = "use `job.details().id()`")]
    pub fn id(&self) -> JobId {
        self.details().id()
    }

    #[deprecated(note = "use `job.details().task()`")]
    pub fn task(&self) -> &Task {
        self.details().task()
    }

    #[deprecated(note = "use `job.details().input_versions()`")]
    pub fn versions(&self) -> &BTreeMap<String, Version> {
        self.details().input_versions()
    }

    #[deprecated(note = "use `job.details().started_at()`")]
    pub fn started_at(&self) -> Timestamp {
        self.details().started_at()
    }

    #[deprecated(note = "use `job.details().logic()`")]
    pub fn logic(&self) -> &Digest {
        self.details().logic()
    }

    #[deprecated(note = "use `job.details().views()`")]
    pub fn views(&self) -> impl Iterator<Item = &str> {
        self.details().views()
    }

    #[deprecated(note = "use `job.details().node_state()`")]
    pub fn state(&self) -> Result<NodeState, JobError> {
        self.details().node_state()
    }

    #[deprecated(note = "use `job.details().former_names(..)`")]
    pub fn former_names(&self, node: &str) -> Result<Vec<String>, JobError> {
        self.details().former_names(node)
    }

    #[deprecated(note = "use `job.details().completeness(..)`")]
    pub fn completeness(
        &self,
        dataset: &str,
        upstream: Option<&str>,
    ) -> Result<Option<Timestamp>, JobError> {
        self.details().completeness(dataset, upstream)
    }

    #[deprecated(note = "use `job.env().tables()`")]
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        self.env().tables()
    }

    #[deprecated(note = "use `job.env().redact(..)`")]
    pub fn redact(&self, text: &str) -> String {
        self.env().redact(text)
    }

    #[deprecated(note = "use `job.env().scratch_folder()`")]
    pub fn scratch(&self) -> Result<tempfile::TempDir, JobError> {
        self.env().scratch_folder()
    }

    #[deprecated(note = "use `job.lease().confirm()`")]
    pub fn confirm_lease(&self) -> Result<(), JobError> {
        self.lease().confirm()
    }

    #[deprecated(note = "use `job.lease().must_stop()`")]
    pub fn must_stop(&self) -> bool {
        self.lease().must_stop()
    }

    #[deprecated(note = "use `job.lease().stall_timeout()`")]
    pub fn stall_timeout(&self) -> Period {
        self.lease().stall_timeout()
    }

    #[deprecated(note = "use `job.deletions().are_tracked()`")]
    pub fn tracks_deletions(&self) -> bool {
        self.deletions().are_tracked()
    }

    #[deprecated(note = "use `job.deletions().delete_missing(..)`")]
    pub fn sweep(
        &self,
        limit: Option<Tolerance>,
        prefix: &str,
        found: u64,
        keep: impl Fn(&str) -> bool,
        put: impl FnMut(String, Option<Row>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        self.deletions()
            .delete_missing(limit, prefix, found, keep, put)
    }

    #[deprecated(note = "use `job.deletions().is_confirmed(..)`")]
    pub fn is_confirmed(&self, lost: u64) -> Result<bool, JobError> {
        self.deletions().is_confirmed(lost)
    }

    #[deprecated(note = "use `job.deletions().is_hold_confirmed(..)`")]
    pub fn is_hold_confirmed(&self, hold: &JobError) -> Result<bool, JobError> {
        self.deletions().is_hold_confirmed(hold)
    }

    #[deprecated(note = "use `job.deletions().approved_upstream()`")]
    pub fn deletions_approved_upstream(&self) -> Result<u64, JobError> {
        self.deletions().approved_upstream()
    }

    #[deprecated(note = "use `job.dependencies().dependents(..)`")]
    pub fn readers(&self, keys: &[DependencyKey]) -> Result<Vec<String>, JobError> {
        self.dependencies().dependents(keys)
    }

    #[deprecated(note = "use `job.dependencies().dependents_of_each(..)`")]
    pub fn readers_of_each(
        &self,
        keys: &[DependencyKey],
    ) -> Result<BTreeMap<DependencyKey, Vec<String>>, JobError> {
        self.dependencies().dependents_of_each(keys)
    }

    #[deprecated(note = "use `job.dependencies().note_clock(..)`")]
    pub fn depends_on_clock(&self, reading: ClockReading) {
        self.dependencies().note_clock(reading)
    }

    #[deprecated(note = "use `job.records().written_by(..)`")]
    pub fn records_of(
        &self,
        node: &str,
        after: RecordPosition,
        limit: u32,
    ) -> Result<Vec<StoredRecord>, JobError> {
        self.records().written_by(node, after, limit)
    }

    #[deprecated(note = "use `job.records().published()`")]
    pub fn published(&self) -> Option<Topic> {
        self.records().published()
    }

    #[deprecated(note = "use `job.records().rival_publishers()`")]
    pub fn rival_publishers(&self) -> Vec<(String, Publisher)> {
        self.records().rival_publishers()
    }

    #[deprecated(note = "use `job.resources().keep(..)`")]
    pub fn keep_resource(
        &self,
        kind: &str,
        name: &str,
        system: &str,
        address: Value,
    ) -> Result<(), JobError> {
        self.resources().keep(kind, name, system, address)
    }

    #[deprecated(note = "use `job.streams().load(..)`")]
    pub fn load_streams(
        &self,
        names: &[String],
        load: impl FnMut(&mut Stream<'_>) -> Result<(), JobError>,
    ) -> Result<Outcome, JobError> {
        self.streams().load(names, load)
    }

    #[deprecated(note = "use `job.scan().set_up_sync(..)`")]
    pub fn set_up_sync(&self, payload: &SyncPayload) -> Result<(), JobError> {
        self.scan().set_up_sync(payload)
    }

    #[deprecated(note = "use `job.scan().stage(..)`")]
    pub fn stage(
        &self,
        rows: Vec<(String, Row)>,
        reads: Vec<(DependencyKey, String)>,
        checkpoint: &Value,
    ) -> Result<(), JobError> {
        self.scan().stage(rows, reads, checkpoint)
    }

    #[deprecated(note = "use `job.scan().staged(..)`")]
    pub fn staged(&self, after: Option<String>) -> Result<Vec<(String, Row)>, JobError> {
        self.scan().staged(after)
    }

    #[deprecated(note = "use `job.scan().take_lock()`")]
    pub fn take_lock(&self) -> Result<Self, JobError> {
        self.scan().take_lock()
    }

    #[deprecated(note = "use `job.parts().can_dispatch()`")]
    pub fn can_dispatch(&self) -> bool {
        self.parts().can_dispatch()
    }

    #[deprecated(note = "use `job.parts().dispatch(..)`")]
    pub fn dispatch<T: DeserializeOwned>(
        &self,
        number: u64,
        request: &impl Serialize,
    ) -> Result<T, JobError> {
        self.parts().dispatch(number, request)
    }

    #[deprecated(note = "use `output.stored_key(..)`")]
    pub fn stored_key(&self, key: String) -> String {
        Output::new(self).stored_key(key)
    }
}
