//! A check's pass rates over time, from the jobs that are kept.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{JobStatus, Tally, Timestamp};
use plimsoll_quality::status::whole_dataset_rules;
use plimsoll_store::JobQuery;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Survey;
use crate::error::Result;

/// What a check found as of one job.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Sample {
    /// When the job ended.
    #[schemars(with = "crate::schema::Time")]
    pub at: Timestamp,
    /// The rows that were checked.
    pub rows: u64,
    /// Those that a gate holds back.
    pub failing: u64,
    /// Those with a finding of each rule that has any.
    pub by_rule: BTreeMap<String, u64>,
    /// The same for each dimension.
    pub by_dimension: BTreeMap<String, u64>,
    /// The rules about the dataset as a whole that had a finding. They count for no row.
    pub whole_dataset: Vec<String>,
}

impl Sample {
    fn of(at: Timestamp, tally: Tally, declared_whole: &BTreeMap<String, Option<String>>) -> Self {
        // A tally of store format 1 does not name the rules of such findings.
        let mut whole_rules = declared_whole.clone();
        whole_rules.extend(tally.whole_rules);
        let mut sample = Self {
            at,
            rows: tally.rows.saturating_sub(tally.unchecked),
            failing: tally.failing,
            by_rule: tally.by_rule,
            by_dimension: tally.by_dimension,
            whole_dataset: Vec::new(),
        };
        sample.set_apart(&whole_rules);
        sample
    }

    /// Takes the verdict on the whole dataset out of the counts of rows. `rules` has each rule's dimension.
    fn set_apart(&mut self, rules: &BTreeMap<String, Option<String>>) {
        let mut dimensions = BTreeSet::new();
        for (rule, dimension) in rules {
            if let Some(count) = self.by_rule.remove(rule) {
                // A query may have found rows as well.
                self.by_rule
                    .extend((count > 1).then(|| (rule.clone(), count - 1)));
                self.whole_dataset.push(rule.clone());
                dimensions.extend(dimension);
            }
        }
        self.by_dimension.retain(|dimension, count| {
            *count = count.saturating_sub(u64::from(dimensions.contains(dimension)));
            *count > 0
        });
    }
}

impl Survey {
    /// What a check's last success found.
    pub fn latest_sample(&self, check: &str) -> Option<Sample> {
        let job = self.state(check).last_success.as_ref()?;
        Some(Sample::of(
            job.ended_at?,
            job.outcome.tally.clone()?,
            &whole_dataset_rules(&self.project, check),
        ))
    }

    /// Oldest first. Of a stretch in which nothing changed, it has only the ends.
    pub fn rates(&self, check: &str) -> Result<Vec<Sample>> {
        Self::judged_by(&self.project, check)?;
        let (mut query, mut samples) = (JobQuery::default(), Vec::<Sample>::new());
        (query.node, query.statuses) = (
            Some(check.into()),
            vec![JobStatus::Completed, JobStatus::Warning],
        );
        let whole_rules = whole_dataset_rules(&self.project, check);
        let is_same = |a: &Sample, b: &Sample| {
            (
                a.rows,
                a.failing,
                &a.by_rule,
                &a.by_dimension,
                &a.whole_dataset,
            ) == (
                b.rows,
                b.failing,
                &b.by_rule,
                &b.by_dimension,
                &b.whole_dataset,
            )
        };
        for (at, tally) in self
            .store()?
            .jobs(&query)?
            .into_iter()
            .rev()
            .filter_map(|job| job.ended_at.zip(job.outcome.tally))
        {
            let sample = Sample::of(at, tally, &whole_rules);
            if matches!(&samples[..], [.., before, last] if is_same(before, last) && is_same(last, &sample))
            {
                samples.pop();
            }
            samples.push(sample);
        }
        Ok(samples)
    }
}
