//! Groups the records that share identifiers, and keeps the groups' ids stable from job to job.
//!
//! Sharing is transitive: if A shares an email with B, and B a device with C, all three are one
//! group. Records are known here only by their index, in the order in which they were added.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::unionfind::UnionFind;

/// The id of a group. Ids are given in order, so the lower of two is the older.
pub(crate) type Id = u64;

/// A group, as the index of the record that represents it.
type Group = usize;

/// A value that identifies someone, such as an email address.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Identifier {
    /// What the value is, such as `email`. Equal values of different kinds do not match.
    pub(crate) kind: String,
    pub(crate) value: String,
}

/// Records, in groups that share identifiers.
pub(crate) struct Groups {
    sets: UnionFind<usize>,
    /// The index of the first record that had each identifier.
    first_records: HashMap<Identifier, usize>,
}

impl Groups {
    pub(crate) fn new() -> Self {
        Self {
            sets: UnionFind::new_empty(),
            first_records: HashMap::new(),
        }
    }

    /// Adds the next record, and merges it with every group that has one of its identifiers.
    pub(crate) fn add_record(&mut self, identifiers: Vec<Identifier>) {
        let record = self.sets.new_set();
        for identifier in identifiers {
            let first_record = *self.first_records.entry(identifier).or_insert(record);
            self.sets.union(record, first_record);
        }
    }

    /// Returns each record's id, given the id that each had in the last job.
    ///
    /// Groups that merge keep their oldest id. When a group splits, its largest part keeps the id.
    /// Any other group gets the next id after `last_id`, so no id is ever used twice.
    pub(crate) fn assign_ids(self, previous_ids: &[Option<Id>], last_id: &mut Id) -> Vec<Id> {
        let groups: Vec<Group> = self.sets.into_labeling();
        debug_assert_eq!(groups.len(), previous_ids.len(), "each record has an entry");

        let mut group_ids = inherit_ids(&groups, previous_ids);
        let mut ids = Vec::new();
        for group in groups {
            let id = group_ids.entry(group).or_insert_with(|| {
                *last_id += 1;
                *last_id
            });
            ids.push(*id);
        }
        ids
    }
}

/// Decides which groups keep an id from the last job. Both slices have an entry for each record.
fn inherit_ids(groups: &[Group], previous_ids: &[Option<Id>]) -> HashMap<Group, Id> {
    // A group claims each id that any of its records had, as strongly as many of them had it.
    let mut record_counts: BTreeMap<(Id, Group), usize> = BTreeMap::new();
    for (&group, &previous_id) in groups.iter().zip(previous_ids) {
        if let Some(id) = previous_id {
            *record_counts.entry((id, group)).or_default() += 1;
        }
    }
    let mut claims: Vec<_> = record_counts.into_iter().collect();
    claims.sort_by_key(|&((id, _), record_count)| (id, Reverse(record_count)));

    let mut group_ids = HashMap::new();
    let mut taken_ids = HashSet::new();
    for ((id, group), _) in claims {
        if !group_ids.contains_key(&group) && taken_ids.insert(id) {
            group_ids.insert(group, id);
        }
    }
    group_ids
}
