//! The rule sets under which nodes write records, and which nodes could give a record the same id.

use crate::JobContext;

/// A node that writes records.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publisher {
    /// The rule set that its records name.
    pub rule_set: String,
    /// Set if it writes a record for each row, with an id made of the rule set, the row's space and its key.
    pub ids: Option<RecordIds>,
}

impl Publisher {
    /// A publisher.
    pub fn new(rule_set: String, ids: Option<RecordIds>) -> Self {
        Self { rule_set, ids }
    }

    /// Whether the two could give a record the same id, whatever their rows are.
    pub(crate) fn may_share_ids_with(&self, other: &Self) -> bool {
        let (Some(ids), Some(other_ids)) = (&self.ids, &other.ids) else {
            return false;
        };
        let prefix = format!("{}_{}_", self.rule_set, ids.dataset);
        let other_prefix = format!("{}_{}_", other.rule_set, other_ids.dataset);
        let prefixes_overlap =
            prefix.starts_with(&other_prefix) || other_prefix.starts_with(&prefix);
        let spaces_differ = match (&ids.instance_spaces, &other_ids.instance_spaces) {
            (Some(spaces), Some(other_spaces)) => spaces.iter().all(|space| {
                other_spaces
                    .iter()
                    .all(|other| !space.starts_with(other) && !other.starts_with(space))
            }),
            _ => false,
        };
        ids.target == other_ids.target
            && !spaces_differ
            && (self.rule_set == other.rule_set || prefixes_overlap)
    }
}

/// What the ids of a node's records are made of, beside its rule set and the rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordIds {
    /// Stands for the stream and the space that the records go to.
    pub target: String,
    /// The dataset of the rows. Its name is their space, unless a column holds that.
    pub dataset: String,
    /// The only spaces whose rows get records, or `None` for all.
    pub instance_spaces: Option<Vec<String>>,
}

impl RecordIds {
    /// The ids of a dataset's rows.
    pub fn new(target: String, dataset: String, instance_spaces: Option<Vec<String>>) -> Self {
        Self {
            target,
            dataset,
            instance_spaces,
        }
    }
}

impl JobContext {
    /// The other nodes that could give a record the same id as this one does, each with its name.
    pub fn rival_publishers(&self) -> Vec<(String, Publisher)> {
        let project = &self.0.around.project;
        let publisher = |name: &str| project.handler(name)?.publisher(name, project.tables());
        let Some(this) = publisher(self.node()) else {
            return Vec::new();
        };
        let names = project
            .dag()
            .nodes()
            .iter()
            .map(|node| &node.name)
            .filter(|&name| name != self.node());
        let others = names.filter_map(|name| Some((name.clone(), publisher(name)?)));
        others
            .filter(|(_, other)| this.may_share_ids_with(other))
            .collect()
    }
}
