//! Decides which focus nodes a job must run the rules for, and writes what they derive.
//!
//! A listener *consumes* rule results, and its own rules *derive* further ones. Each focus node's
//! *dependencies*, which say what the rules read for it, are stored with its results. So a job runs
//! the rules only for the nodes whose consumed results or data have changed, unless those
//! dependencies are incomplete.
//!
//! Results for a server are sent before the job commits, so a job may fail after sending some. Each
//! is therefore first noted in the store as *unconfirmed*, and the job that is tried next sends it
//! again or retracts it.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;

use plimsoll_contract::{
    DependencyKey, JobError, ObsoleteDependencies, Outcome, Record, Timestamp,
};
use plimsoll_handler::{JobContext, Output};
use plimsoll_records::{MAX_PAGE, Records};
use serde_json::json;

use super::Listener;
use super::job::Cursor;
use super::materialize::Materializer;
use super::state::{FocusStates, consumed_results_key};
use crate::output::ResultChangelog;
use crate::row_graph::Tables;
use crate::validation::{Affected, find_affected};

/// How many records are sent to a server between two confirmations of the job's lease.
const RECORDS_PER_LEASE_CHECK: usize = 10 * MAX_PAGE as usize;

/// The part of a job that runs the listener's rules.
pub(super) struct Derivation<'a> {
    pub(super) listener: &'a Listener,
    pub(super) job: &'a JobContext,
    pub(super) client: &'a dyn Records,
    pub(super) states: &'a FocusStates<'a>,
}

impl Derivation<'_> {
    /// Derives and writes the results, and fills in the rest of the job's `cursor` and `outcome`.
    ///
    /// The thread needs a stack of [`plimsoll_shacl::STACK_BYTES`].
    pub(super) fn run(
        &self,
        previous: Option<&Cursor>,
        cursor: &mut Cursor,
        outcome: &mut Outcome,
    ) -> Result<(), JobError> {
        let Self {
            listener,
            job,
            states,
            ..
        } = *self;
        let heartbeat = AtomicU64::new(0);
        let tables = Tables::for_listener(&listener.namespace, &listener.shapes, job, &heartbeat);

        let affected = self.affected_focus_nodes(&tables, previous)?;
        let focus_nodes = match &affected {
            Some(affected) => &affected.keys,
            None => &states.all_focus_nodes()?,
        };

        let mut materializer = Materializer::new(listener, job, self.open_changelog(cursor)?);
        let mut sink = ResultSink {
            run: cursor.runs,
            outbox: listener.is_remote().then(Vec::new),
            count: 0,
        };
        job.write(|output| materializer.run(&tables, states, focus_nodes, output, &mut sink))?;
        self.send_to_server(&sink.outbox.unwrap_or_default())?;

        cursor.is_tracked = materializer.is_tracked;
        outcome.written = sink.count;
        outcome.commit.obsolete_dependencies = self.obsolete_dependencies(affected, cursor);
        outcome.warnings.extend(materializer.untargeted_warning());
        Ok(())
    }

    /// Returns the focus nodes whose results may have changed, or `None` to derive all again.
    fn affected_focus_nodes(
        &self,
        tables: &Tables<'_>,
        previous: Option<&Cursor>,
    ) -> Result<Option<Affected>, JobError> {
        let Some(previous) = previous else {
            return Ok(None);
        };
        if !previous.is_tracked || previous.logic != *self.job.details().logic() {
            return Ok(None);
        }
        let Some(mut affected) = find_affected(self.job, tables, &previous.inputs)? else {
            return Ok(None);
        };

        // So far these are the nodes whose data has changed. Add those with new consumed results,
        // and those whose rules have read such a node's results.
        let changed = &self.states.changed;
        let result_keys: Vec<_> = changed
            .keys()
            .map(|focus| consumed_results_key(focus))
            .collect();
        let mut focus_nodes: BTreeSet<String> = affected.keys.into_iter().collect();
        focus_nodes.extend(self.job.dependencies().dependents(&result_keys)?);
        focus_nodes.extend(changed.keys().cloned());
        affected.keys = focus_nodes.into_iter().collect();

        // The commit confirms all that was sent, so it also deletes the notes of unconfirmed
        // records.
        affected.dependencies.push(unconfirmed_key());
        Ok(Some(affected))
    }

    /// Returns a changelog that knows what failed attempts at this run may have sent.
    fn open_changelog(&self, cursor: &Cursor) -> Result<ResultChangelog, JobError> {
        let listener = self.listener;
        let run_id = format!("job_{}_{}", listener.id.to_lowercase(), cursor.runs);
        let produced_at = self.produced_at(cursor);
        let mut changelog = ResultChangelog::new(run_id, produced_at, listener.rules.may_share);

        for note in self.job.dependencies().dependents(&[unconfirmed_key()])? {
            // A note that cannot be decoded names no record that could be put right.
            if let Ok((run, record)) = serde_json::from_str::<(u64, Record)>(&note)
                && run == cursor.runs
            {
                changelog.mark_unconfirmed(record);
            }
        }
        Ok(changelog)
    }

    /// Returns the `producedAt` of the job's results.
    fn produced_at(&self, cursor: &Cursor) -> Timestamp {
        // A server drops a repeated record only if it is identical. So this uses the time of the
        // newest consumed record, which stays the same when a job is tried again.
        if self.listener.is_remote()
            && let Some(newest_ms) = cursor.newest_ms
            && let Ok(time) = Timestamp::from_millisecond(newest_ms)
        {
            return time;
        }
        self.job.details().started_at()
    }

    fn send_to_server(&self, records: &[Record]) -> Result<(), JobError> {
        for batch in records.chunks(RECORDS_PER_LEASE_CHECK) {
            self.job.carry_on()?;
            self.job.lease().confirm()?;
            self.client
                .write(&self.listener.result_builder.target, batch)?;
        }
        Ok(())
    }

    /// Returns the stored dependencies that this job has replaced, for the commit to delete.
    fn obsolete_dependencies(
        &self,
        affected: Option<Affected>,
        cursor: &mut Cursor,
    ) -> ObsoleteDependencies {
        let Some(mut affected) = affected else {
            return ObsoleteDependencies::RecordedBefore(self.job.details().id());
        };
        let changed = &self.states.changed;
        affected
            .keys
            .retain(|focus| !changed.get(focus).is_some_and(|state| state.is_new));
        affected.into_obsolete(&mut cursor.unswept, self.job.previous().size())
    }
}

/// Takes the records of derived results, for the store and for the listener's server.
pub(super) struct ResultSink {
    /// The number of this run of the listener. A job that is tried again has the same number.
    run: u64,
    /// The records to send to the server. It is `None` if the listener has no server.
    outbox: Option<Vec<Record>>,
    count: u64,
}

impl ResultSink {
    pub(super) fn push(&mut self, output: &mut Output<'_>, record: Record) -> Result<(), JobError> {
        if let Some(outbox) = &mut self.outbox {
            let note = json!([self.run, record]).to_string();
            output.note_dependencies(vec![(unconfirmed_key(), note)])?;
            outbox.push(record.clone());
        }
        self.count += 1;
        output.append_record(record)
    }
}

/// Returns the dependency key under which unconfirmed records are noted.
///
/// The notes are stored as dependencies because, unlike rows, they outlast a job that fails.
fn unconfirmed_key() -> DependencyKey {
    DependencyKey::from_parts(&["unconfirmed"])
}
