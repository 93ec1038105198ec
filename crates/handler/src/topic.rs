//! Topics, by which the nodes that read records are connected to those that write them.
//!
//! A *record* is the result of one rule for one subject. A *channel* is a place that records go
//! to, such as one container in one stream.

use std::collections::BTreeSet;

/// The records of some rules on one channel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordTopic {
    /// The channel that the records are on.
    pub channel: String,
    /// The rules that the records belong to.
    pub rule_ids: BTreeSet<String>,
    /// Whether the records may belong to any other rule too.
    pub is_open: bool,
    /// The only rule sets (named groups of rules) that a subscriber reads. It is empty if the
    /// subscriber reads all.
    pub rule_set_ids: BTreeSet<String>,
}

impl RecordTopic {
    /// Creates a topic that covers every rule set.
    pub fn new(channel: String, rule_ids: BTreeSet<String>, is_open: bool) -> Self {
        Self {
            channel,
            rule_ids,
            is_open,
            rule_set_ids: BTreeSet::new(),
        }
    }

    /// Returns whether one record could belong to both topics, going by channel and rule.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.channel == other.channel
            && (self.is_open || other.is_open || !self.rule_ids.is_disjoint(&other.rule_ids))
    }
}
