//! A check's pass rates over time, from the jobs that have not been pruned.
//!
//! Each successful job stores a *tally*, which holds the totals of the check's verdicts at that
//! time.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{JobStatus, Tally, Timestamp};
use plimsoll_quality::status::whole_dataset_rules;
use plimsoll_store::JobQuery;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Survey;
use crate::error::Result;
use crate::survey::require_check;

/// The names of the rules about a dataset as a whole, each with its dimension if it has one.
type DatasetRules = BTreeMap<String, Option<String>>;

impl Survey {
    /// Returns a sample for each of a check's successful jobs, oldest first. Of several in a row
    /// that have the same counts, only the first and the last are kept.
    pub fn rates(&self, check: &str) -> Result<Vec<RateSample>> {
        require_check(&self.project, check)?;
        let dataset_rules = whole_dataset_rules(&self.project, check);

        let mut query = JobQuery::default();
        query.node = Some(check.into());
        query.statuses = vec![JobStatus::Completed, JobStatus::Warning];
        let newest_first = self.store()?.jobs(&query)?;

        let mut samples: Vec<RateSample> = Vec::new();
        for job in newest_first.into_iter().rev() {
            let Some((ended_at, tally)) = job.ended_at.zip(job.outcome.tally) else {
                continue;
            };
            let sample = RateSample::new(ended_at, tally, &dataset_rules);
            if let [.., before_last, last] = samples.as_slice()
                && before_last.has_same_counts(last)
                && last.has_same_counts(&sample)
            {
                samples.pop();
            }
            samples.push(sample);
        }
        Ok(samples)
    }

    /// Returns the sample of a check's last successful job.
    pub fn latest_sample(&self, check: &str) -> Option<RateSample> {
        let job = self.state(check).last_success.as_ref()?;
        let ended_at = job.ended_at?;
        let tally = job.outcome.tally.clone()?;
        let dataset_rules = whole_dataset_rules(&self.project, check);
        Some(RateSample::new(ended_at, tally, &dataset_rules))
    }
}

/// The counts of a check's findings after one job.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Sample")]
#[non_exhaustive]
pub struct RateSample {
    /// When the job ended.
    #[schemars(with = "crate::schema::Time")]
    pub at: Timestamp,
    /// The number of rows that were checked.
    pub rows: u64,
    /// The number of rows that fail the check, which a gate holds back.
    pub failing: u64,
    /// The number of rows with a finding, for each rule that has any.
    pub by_rule: BTreeMap<String, u64>,
    /// The number of rows with a finding, for each quality dimension that has any.
    pub by_dimension: BTreeMap<String, u64>,
    /// The rules about the dataset as a whole that had a finding. These count for no row.
    pub whole_dataset: Vec<String>,
}

impl RateSample {
    fn new(ended_at: Timestamp, tally: Tally, declared_rules: &DatasetRules) -> Self {
        // A tally from a store of format 1 does not name its dataset rules, so those that the
        // project declares are added.
        let mut dataset_rules = declared_rules.clone();
        dataset_rules.extend(tally.dataset_rules);

        let mut sample = Self {
            at: ended_at,
            rows: tally.rows.saturating_sub(tally.unchecked),
            failing: tally.failing,
            by_rule: tally.by_rule,
            by_dimension: tally.by_dimension,
            whole_dataset: Vec::new(),
        };
        sample.separate_dataset_findings(&dataset_rules);
        sample
    }

    /// Takes the verdict on the whole dataset, which a tally counts as a row, out of the counts.
    fn separate_dataset_findings(&mut self, dataset_rules: &DatasetRules) {
        let mut dimensions = BTreeSet::new();
        for (rule, dimension) in dataset_rules {
            let Some(count) = self.by_rule.remove(rule) else {
                continue;
            };
            // A SQL rule may have found rows as well.
            if count > 1 {
                self.by_rule.insert(rule.clone(), count - 1);
            }
            self.whole_dataset.push(rule.clone());
            dimensions.extend(dimension);
        }

        for dimension in dimensions {
            if let Some(count) = self.by_dimension.get_mut(dimension) {
                *count = count.saturating_sub(1);
            }
        }
        self.by_dimension.retain(|_, count| *count > 0);
    }

    fn has_same_counts(&self, other: &Self) -> bool {
        self.rows == other.rows
            && self.failing == other.failing
            && self.by_rule == other.by_rule
            && self.by_dimension == other.by_dimension
            && self.whole_dataset == other.whole_dataset
    }
}
