//! Keeps two rows from sharing a record id.
//!
//! An id is `dq_{rule set}_{space}_{key}`. Two checks may have the same rule set and space, and a `_` within
//! a part makes different parts read the same. Of two such rows, one gets a suffix. Which one follows from
//! the project and the data alone, never from the order in which they came.

use plimsoll_contract::{Digest, Filing};
use plimsoll_runtime::JobContext;

use crate::spec::Check;

/// Another check whose record ids may be those of this one.
struct Rival {
    rule_set: String,
    /// How its ids start if its dataset has no space column.
    prefix: String,
    /// Whether its name sorts before this check's. Where all else is equal, it keeps the plain id.
    goes_first: bool,
}

/// What one check needs in order to give its rows ids of their own.
pub(crate) struct IdClashes {
    node: String,
    dataset: String,
    rivals: Vec<Rival>,
    has_space_column: bool,
}

impl IdClashes {
    pub(crate) fn new(check: &Check, job: &JobContext) -> Self {
        let dataset = &check.options.dataset;
        let rivals = job
            .rival_publishers()
            .into_iter()
            .filter_map(|(name, publisher)| {
                Some(Rival {
                    prefix: format!("{}_{}_", publisher.rule_set, publisher.ids?.dataset),
                    rule_set: publisher.rule_set,
                    goes_first: name.as_str() < job.node(),
                })
            });
        let has_space_column = check.binding.is_none()
            && job
                .inputs()
                .any(|input| input.name() == dataset && input.schema().space.is_some());
        Self {
            node: job.node().into(),
            dataset: dataset.clone(),
            rivals: rivals.collect(),
            has_space_column,
        }
    }

    /// Where a row's records go. `has_row` says whether the dataset has a row with this space and key.
    pub(crate) fn filing(
        &self,
        rule_set: &str,
        (space, key): (&str, &str),
        has_row: impl Fn(&str, &str) -> bool,
    ) -> Filing {
        // The row `1` in `north_a` reads as the row `a_1` in `north` does.
        let has_twin = self.has_space_column
            && space
                .match_indices('_')
                .any(|(at, _)| has_row(&space[..at], &format!("{}_{key}", &space[at + 1..])));
        let mut filing = Filing::new(rule_set, space);
        if has_twin
            || self
                .rivals
                .iter()
                .any(|rival| self.yields_to(rival, rule_set, space))
        {
            let checker = if self.rivals.is_empty() {
                ""
            } else {
                &self.node
            };
            filing.suffix = Some(format!("{:.8}", Digest::of([checker, space]).as_str()));
        }
        filing
    }

    fn yields_to(&self, rival: &Rival, rule_set: &str, space: &str) -> bool {
        let prefix = format!("{rule_set}_{space}_");
        if space == self.dataset && !self.has_space_column {
            return if prefix == rival.prefix {
                rival.goes_first
            } else {
                prefix.starts_with(&rival.prefix)
            };
        }
        // The rival's rows cannot be seen from here, and may be in any space.
        rival.goes_first && rival.rule_set == rule_set
            || prefix.starts_with(&rival.prefix)
            || rival.prefix.starts_with(&prefix)
    }
}
