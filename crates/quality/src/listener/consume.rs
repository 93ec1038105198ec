//! Applies newly read records to the results that a listener keeps for each focus node.
//!
//! A listener *consumes* the rule results that pass its filter: it stores the latest version of
//! each under the focus node that the result is about, for its own rules to read.

use std::collections::BTreeMap;

use plimsoll_contract::{JobError, Record};
use plimsoll_handler::JobContext;
use plimsoll_records::Item;

use super::Listener;
use super::job::Cursor;
use super::state::{FocusState, FocusStates, consumed_record_key};
use crate::validation::{is_retraction, text_property};

/// This limit ends a chain of listeners that feeds itself through other projects.
const MAX_RESULTS_PER_FOCUS: usize = 10_000;

/// A record's space and external id.
type RecordId = (String, String);

/// The new version of each changed result of one focus node, or `None` for one that is gone.
type Updates = BTreeMap<RecordId, Option<Record>>;

/// Applies `items` to `states` in order. Returns a warning if some of them are not rule results.
pub(super) fn consume(
    job: &JobContext,
    items: Vec<Item>,
    states: &mut FocusStates<'_>,
) -> Result<Option<String>, JobError> {
    let changes = Changes::group(job, items, states)?;

    let focus_nodes: Vec<String> = changes.by_focus.keys().cloned().collect();
    let stored_rows = states.stored.get(&focus_nodes)?;
    for ((focus, updates), row) in changes.by_focus.into_iter().zip(stored_rows) {
        let mut state = match states.changed.remove(&focus) {
            Some(state) => state,
            None => FocusState::from_row(row.as_ref())?,
        };
        state
            .consumed
            .retain(|record| !updates.contains_key(&record_id(record)));
        state.consumed.extend(updates.into_values().flatten());
        if state.consumed.len() > MAX_RESULTS_PER_FOCUS {
            return Err(JobError::permanent(format!(
                "{focus} has more than {MAX_RESULTS_PER_FOCUS} results; if the chain feeds \
                 itself, narrow the `filter`"
            )));
        }
        states.changed.insert(focus, state);
    }

    let Some(first_id) = changes.unusable_ids.first() else {
        return Ok(None);
    };
    Ok(Some(format!(
        "no rule sees {} of the records, such as `{first_id}`, for lack of a `ruleId` or a \
         `focusNode`; fix the program that writes them, or narrow the `filter`",
        changes.unusable_ids.len()
    )))
}

/// After a change of options, drops the consumed results that the new options do not select.
pub(super) fn drop_unselected(
    listener: &Listener,
    previous: Option<&Cursor>,
    states: &mut FocusStates<'_>,
) -> Result<(), JobError> {
    let origin = listener.options.digests().origin;
    let is_same_origin = previous.is_some_and(|previous| previous.digests.origin == origin);
    let may_keep_any = is_same_origin && listener.has_rules();
    let passes_filter = listener.options.filter.matcher();

    for page in states.stored.pages() {
        for entity in page? {
            let mut state = FocusState::from_row(Some(&entity.row))?;
            let count_before = state.consumed.len();
            state
                .consumed
                .retain(|record| may_keep_any && passes_filter(record));
            if state.consumed.len() < count_before {
                states.changed.insert(entity.key, state);
            }
        }
    }
    Ok(())
}

/// The net effect of a job's records.
#[derive(Default)]
struct Changes {
    /// The updates, keyed by the focus node's IRI.
    by_focus: BTreeMap<String, Updates>,
    /// The external ids of the records that lack a rule or a focus node.
    unusable_ids: Vec<String>,
}

impl Changes {
    fn group(
        job: &JobContext,
        items: Vec<Item>,
        states: &FocusStates<'_>,
    ) -> Result<Self, JobError> {
        let mut record_keys = Vec::new();
        if states.stored.size() > 0 {
            record_keys.extend(items.iter().map(|item| consumed_record_key(&item.record)));
        }
        let stored_focus_nodes = job.dependencies().dependents_of_each(&record_keys)?;
        let mut latest_focus_nodes = BTreeMap::<RecordId, String>::new();

        let mut changes = Self::default();
        for item in items {
            let record = item.record;
            let id = record_id(&record);

            // Remove the record from wherever an earlier job, or an earlier item, has put it.
            let stored = stored_focus_nodes.get(&consumed_record_key(&record));
            for focus in stored
                .into_iter()
                .flatten()
                .chain(latest_focus_nodes.get(&id))
            {
                changes.set(focus.clone(), id.clone(), None);
            }
            if item.is_deleted {
                continue;
            }

            let Some(focus) = focus_node(&record) else {
                changes.unusable_ids.push(record.external_id);
                continue;
            };
            latest_focus_nodes.insert(id.clone(), focus.clone());
            let result = (!is_retraction(&record)).then_some(record);
            changes.set(focus, id, result);
        }
        Ok(changes)
    }

    fn set(&mut self, focus: String, id: RecordId, result: Option<Record>) {
        self.by_focus.entry(focus).or_default().insert(id, result);
    }
}

fn record_id(record: &Record) -> RecordId {
    (record.space.clone(), record.external_id.clone())
}

/// Returns the IRI of the record's focus node, if the record is the result of a rule.
fn focus_node(record: &Record) -> Option<String> {
    text_property(record, "ruleId")?;
    text_property(record, "focusNode").map(String::from)
}
