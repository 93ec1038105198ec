//! Keeps two rows from sharing a record id.
//!
//! An id is `dq_{rule set}_{space}_{key}`. Two checks may have the same rule set and space, and a
//! `_` within a part makes different parts read the same. Of two such rows, one gets a suffix.
//! Which of them does follows from the project and the data alone, never from the order in which
//! they came.

use plimsoll_contract::{Digest, RecordIdParts};
use plimsoll_handler::JobContext;

use crate::spec::Check;

/// What one check needs to know in order to give each of its rows a distinct id.
pub(super) struct IdClashes {
    node: String,
    dataset: String,
    rivals: Vec<Rival>,
    has_space_column: bool,
}

/// Another check whose record ids may be the same as those of this one.
struct Rival {
    rule_set: String,
    /// How its ids start, after `dq_`, if its dataset has no space column.
    prefix: String,
    /// Whether its name sorts before this check's. Where all else is equal, it keeps the plain id.
    goes_first: bool,
}

impl IdClashes {
    pub(super) fn new(check: &Check, job: &JobContext) -> Self {
        let mut rivals = Vec::new();
        for (name, publisher) in job.records().rival_publishers() {
            if let Some(ids) = publisher.ids {
                rivals.push(Rival {
                    prefix: format!("{}_{}_", publisher.rule_set, ids.dataset),
                    rule_set: publisher.rule_set,
                    goes_first: name.as_str() < job.node(),
                });
            }
        }

        let dataset = &check.options.dataset;
        let mut inputs = job.inputs();
        let has_space_column = check.binding.is_none()
            && inputs.any(|input| input.name() == dataset && input.schema().space_column.is_some());
        Self {
            node: job.node().into(),
            dataset: dataset.clone(),
            rivals,
            has_space_column,
        }
    }

    /// Returns the parts of the ids of a row's records, with a suffix if they could clash.
    ///
    /// `has_row` says whether the checked dataset has a row with a given space and key.
    pub(super) fn id_parts(
        &self,
        rule_set: &str,
        space: &str,
        key: &str,
        has_row: impl Fn(&str, &str) -> bool,
    ) -> RecordIdParts {
        let mut rivals = self.rivals.iter();
        let needs_suffix = self.clashes_within_dataset(space, key, has_row)
            || rivals.any(|rival| self.yields_to(rival, rule_set, space));

        let mut parts = RecordIdParts::new(rule_set, space);
        if needs_suffix {
            let check_name = if self.rivals.is_empty() {
                ""
            } else {
                &self.node
            };
            let digest = Digest::from_parts([check_name, space]);
            parts.suffix = Some(format!("{:.8}", digest.as_str()));
        }
        parts
    }

    /// Returns whether a row in a space with a shorter name has the same id. For example, the row
    /// `1` in `north_a` and the row `a_1` in `north` both give `north_a_1`.
    fn clashes_within_dataset(
        &self,
        space: &str,
        key: &str,
        has_row: impl Fn(&str, &str) -> bool,
    ) -> bool {
        if !self.has_space_column {
            return false;
        }
        space.match_indices('_').any(|(index, _)| {
            let other_key = format!("{}_{key}", &space[index + 1..]);
            has_row(&space[..index], &other_key)
        })
    }

    /// Returns whether this check's rows in the space must leave the plain ids to the rival.
    fn yields_to(&self, rival: &Rival, rule_set: &str, space: &str) -> bool {
        let prefix = format!("{rule_set}_{space}_");
        if space == self.dataset && !self.has_space_column {
            if prefix == rival.prefix {
                return rival.goes_first;
            }
            return prefix.starts_with(&rival.prefix);
        }
        // The rival's rows cannot be seen from here, and may be in any space.
        (rival.goes_first && rival.rule_set == rule_set)
            || prefix.starts_with(&rival.prefix)
            || rival.prefix.starts_with(&prefix)
    }
}
