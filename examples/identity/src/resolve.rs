//! Groups the records that share identifiers, and keeps the groups' ids stable.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::unionfind::UnionFind;

/// Ids are given in order, so the lower is the older.
pub(crate) type Id = u64;

#[derive(Default)]
pub(crate) struct Groups {
    sets: Option<UnionFind<usize>>,
    /// The first record to have each identifier, by its name and value.
    holders: HashMap<(String, String), usize>,
}

impl Groups {
    /// Adds the next record.
    pub(crate) fn add(&mut self, identifiers: impl Iterator<Item = (String, String)>) {
        let sets = self.sets.get_or_insert_with(UnionFind::new_empty);
        let record = sets.new_set();
        for identifier in identifiers {
            sets.union(record, *self.holders.entry(identifier).or_insert(record));
        }
    }

    /// Each record's id, given the one that it had `before`. Groups that merge keep the oldest id. Of one that splits, the
    /// largest part keeps it. Any other gets the next after `last`, so no id is ever used twice.
    pub(crate) fn ids(self, before: &[Option<Id>], last: &mut Id) -> Vec<Id> {
        let groups = self.sets.map(UnionFind::into_labeling).unwrap_or_default();
        let mut claims = BTreeMap::<(Id, usize), usize>::new();
        for (&group, id) in groups
            .iter()
            .zip(before)
            .filter_map(|(group, id)| Some((group, (*id)?)))
        {
            *claims.entry((id, group)).or_default() += 1;
        }
        let mut claims = Vec::from_iter(claims);
        claims.sort_by_key(|&((id, _), size)| (id, Reverse(size)));
        let (mut ids, mut taken) = (HashMap::new(), HashSet::new());
        for ((id, group), _) in claims {
            if !ids.contains_key(&group) && taken.insert(id) {
                ids.insert(group, id);
            }
        }
        let mut next = || {
            *last += 1;
            *last
        };
        groups
            .into_iter()
            .map(|group| *ids.entry(group).or_insert_with(&mut next))
            .collect()
    }
}
