//! A listener's dataset, which holds the results that it has consumed and derived.
//!
//! The *consumed* results are those that it has read from its stream, and the *derived* ones are
//! those that its rules have produced. There is one row for each focus node with consumed results,
//! keyed by the node's IRI. Both of the row's cells are JSON lists of records.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plimsoll_contract::{DependencyKey, JobError, Record, Row};
use plimsoll_handler::InputReader;

const CONSUMED_COLUMN: usize = 0;
const DERIVED_COLUMN: usize = 1;

/// What a listener knows of one focus node.
#[derive(Clone, Default)]
pub(super) struct FocusState {
    pub(super) consumed: Vec<Record>,
    pub(super) derived: Vec<Record>,
    /// Whether the node has no row yet, and so no dependencies from an earlier job.
    pub(super) is_new: bool,
}

impl FocusState {
    /// Decodes a stored row, or returns the state of a new focus node.
    pub(super) fn from_row(row: Option<&Row>) -> Result<Self, JobError> {
        let Some(row) = row else {
            return Ok(Self {
                is_new: true,
                ..Self::default()
            });
        };
        Ok(Self {
            consumed: decode_records(row, CONSUMED_COLUMN)?,
            derived: decode_records(row, DERIVED_COLUMN)?,
            is_new: false,
        })
    }

    /// Returns the row with these derived results, or `None` if the node has nothing consumed.
    pub(super) fn to_row(&self, derived: &[Record]) -> Result<Option<Row>, JobError> {
        if self.consumed.is_empty() {
            return Ok(None);
        }
        let consumed = serde_json::to_string(&self.consumed).map_err(JobError::permanent)?;
        let derived = serde_json::to_string(derived).map_err(JobError::permanent)?;
        let cells = [Some(consumed.as_str()), Some(derived.as_str())];
        Ok(Some(cells.into_iter().collect()))
    }
}

fn decode_records(row: &Row, column: usize) -> Result<Vec<Record>, JobError> {
    let Some(json) = row.cell(column) else {
        return Ok(Vec::new());
    };
    serde_json::from_str(json)
        .map_err(|error| JobError::permanent(format!("its stored results are damaged: {error}")))
}

/// The states of all focus nodes during a job: its changes, laid over the stored dataset.
pub(super) struct FocusStates<'a> {
    /// The states whose consumed results this job has changed, keyed by the focus node's IRI.
    pub(super) changed: BTreeMap<String, FocusState>,
    pub(super) stored: &'a InputReader,
}

impl<'a> FocusStates<'a> {
    pub(super) fn new(stored: &'a InputReader) -> Self {
        Self {
            changed: BTreeMap::new(),
            stored,
        }
    }

    /// Returns the state of each of these focus nodes, in the same order.
    pub(super) fn get(&self, focus_nodes: &[String]) -> Result<Vec<Cow<'_, FocusState>>, JobError> {
        let unchanged: Vec<String> = focus_nodes
            .iter()
            .filter(|focus| !self.changed.contains_key(*focus))
            .cloned()
            .collect();
        let mut stored_rows = self.stored.get(&unchanged)?.into_iter();

        let mut states = Vec::with_capacity(focus_nodes.len());
        for focus in focus_nodes {
            if let Some(state) = self.changed.get(focus) {
                states.push(Cow::Borrowed(state));
            } else {
                let row = stored_rows.next().flatten();
                states.push(Cow::Owned(FocusState::from_row(row.as_ref())?));
            }
        }
        Ok(states)
    }

    /// Returns the IRIs of all focus nodes, the changed ones first.
    pub(super) fn all_focus_nodes(&self) -> Result<Vec<String>, JobError> {
        let mut focus_nodes: Vec<String> = self.changed.keys().cloned().collect();
        for page in self.stored.pages() {
            for entity in page? {
                if !self.changed.contains_key(&entity.key) {
                    focus_nodes.push(entity.key);
                }
            }
        }
        Ok(focus_nodes)
    }
}

/// Returns the dependency key that is stored for each focus node whose rules read the consumed
/// results of `focus`.
pub(super) fn consumed_results_key(focus: &str) -> DependencyKey {
    DependencyKey::from_parts(&["results", focus, ""])
}

/// Returns the dependency key under which the store finds a consumed record's focus node.
///
/// It is needed since a deleted record has no focus node, and a new version may have another.
pub(super) fn consumed_record_key(record: &Record) -> DependencyKey {
    DependencyKey::from_parts(&["record", &record.space, &record.external_id])
}
