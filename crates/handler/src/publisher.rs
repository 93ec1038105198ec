//! How a node names the records that it writes, and whether two nodes' names could collide.
//!
//! A record's id is made of its rule set, its row's instance space and its row's key, joined with
//! `_`. Since each of those may contain `_` too, different parts can give the same id.
//!
//! A *rule set* is the named group of rules that a record says it comes from.

/// A node that writes records.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordPublisher {
    /// The rule set that the node's records name.
    pub rule_set: String,
    /// What the ids are made of, if the node writes a record for each row.
    pub ids: Option<RecordIds>,
}

impl RecordPublisher {
    /// Describes a node that writes the records of `rule_set`.
    pub fn new(rule_set: String, ids: Option<RecordIds>) -> Self {
        Self { rule_set, ids }
    }

    /// Returns whether some rows could make both nodes write a record with the same id.
    pub fn may_share_ids_with(&self, other: &Self) -> bool {
        let Some(ids) = &self.ids else {
            return false;
        };
        let Some(other_ids) = &other.ids else {
            return false;
        };
        if ids.target != other_ids.target || ids.has_distinct_spaces_from(other_ids) {
            return false;
        }

        let prefix = format!("{}_{}_", self.rule_set, ids.dataset);
        let other_prefix = format!("{}_{}_", other.rule_set, other_ids.dataset);
        self.rule_set == other.rule_set || one_starts_the_other(&prefix, &other_prefix)
    }
}

/// What the ids of a node's records are made of, besides its rule set and the rows' keys.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordIds {
    /// Identifies the stream and the space that the records go to.
    pub target: String,
    /// The dataset of the rows. Its name is their instance space, unless a column holds that.
    pub dataset: String,
    /// The only instance spaces whose rows get records, or `None` for all.
    pub instance_spaces: Option<Vec<String>>,
}

impl RecordIds {
    /// Describes the ids of the records for a dataset's rows.
    pub fn new(target: String, dataset: String, instance_spaces: Option<Vec<String>>) -> Self {
        Self {
            target,
            dataset,
            instance_spaces,
        }
    }

    /// Returns whether the instance spaces alone keep these ids apart from the others.
    fn has_distinct_spaces_from(&self, other: &Self) -> bool {
        let Some(spaces) = &self.instance_spaces else {
            return false;
        };
        let Some(other_spaces) = &other.instance_spaces else {
            return false;
        };
        spaces.iter().all(|space| {
            other_spaces
                .iter()
                .all(|other_space| !one_starts_the_other(space, other_space))
        })
    }
}

fn one_starts_the_other(first: &str, second: &str) -> bool {
    first.starts_with(second) || second.starts_with(first)
}
