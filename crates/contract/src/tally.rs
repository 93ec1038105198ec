use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{MalformedRow, Standing, Timestamp, Verdict};

/// A check's standing verdicts, counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, remote = "Self")]
#[non_exhaustive]
pub struct Tally {
    /// The entities of the dataset that it judges, and the malformed rows of its source.
    pub rows: u64,
    /// Those of the rows that are malformed, whether or not that is accepted.
    pub malformed_rows: u64,
    /// Those that a gate holds back for a violation.
    pub failing: u64,
    /// Those outside its instance spaces.
    pub unchecked: u64,
    /// Those of the failing that are malformed rows. They could be of any partition.
    pub malformed: u64,
    /// The violations of the dataset as a whole, such as of its row count.
    pub whole: u64,
    /// The row count that a change in volume is measured against.
    pub volume: Option<u64>,
    /// Whether the row count is too far from that.
    pub is_volume_off: bool,
    /// By column, the key of the row that showed the dataset to be fresh.
    pub witnesses: BTreeMap<String, String>,
    /// When it stops being fresh.
    pub fresh_until: Option<Timestamp>,
    /// The failing entities, by the start of their partition.
    pub failing_in: BTreeMap<Timestamp, u64>,
    /// The unchecked ones likewise.
    pub unchecked_in: BTreeMap<Timestamp, u64>,
    /// The findings of each severity.
    pub by_severity: BTreeMap<String, u64>,
    /// The entities with a finding of each rule.
    pub by_rule: BTreeMap<String, u64>,
    /// The entities with a finding in each dimension.
    pub by_dimension: BTreeMap<String, u64>,
    /// The violations that are accepted.
    pub accepted: u64,
    /// How many of those stop being so at each time.
    pub expiring: BTreeMap<Timestamp, u64>,
    /// Whether some may have been accepted in a store of format 1, which did not keep
    /// [what for](crate::Finding::accepted_for). The check is due until it has taken stock of them.
    #[serde(default = "is_format_1")]
    pub has_old_acceptances: bool,
    /// The rules that those were accepted under, in a form that only the check reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_under: Option<serde_json::Value>,
    /// The rules that the dataset as a whole has a finding of, each with its dimension. They are among those
    /// [by rule](Self::by_rule), as one entity.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub whole_rules: BTreeMap<String, Option<String>>,
}

/// A stored tally that lacks the field is of format 1.
fn is_format_1() -> bool {
    true
}

impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Tally {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tally = Self::deserialize(deserializer)?;
        // A store of format 1 counted malformed rows only among the findings.
        if tally.malformed_rows == 0
            && let Some(&count) = tally.by_rule.get("malformed row")
        {
            tally.malformed_rows = count;
            tally.rows += count;
        }
        tally.has_old_acceptances &= tally.accepted > 0;
        Ok(tally)
    }
}

impl Tally {
    /// The rows that could be read, which is the size of the dataset.
    pub fn entities(&self) -> u64 {
        self.rows.saturating_sub(self.malformed_rows)
    }

    /// Counts one entity's verdict.
    pub fn add(&mut self, verdict: &Verdict) {
        self.count(verdict, 1);
    }

    /// Takes back a verdict that was counted.
    pub fn remove(&mut self, verdict: &Verdict) {
        self.count(verdict, -1);
    }

    fn count(&mut self, verdict: &Verdict, step: i64) {
        let whole = verdict
            .findings
            .iter()
            .filter(|finding| finding.holds_back() && finding.component == Verdict::WHOLE_COMPONENT)
            .count();
        self.whole = self.whole.saturating_add_signed(step * whole as i64);
        let counts = match verdict.standing() {
            Standing::Fails if whole > 0 => None,
            Standing::Fails => Some((&mut self.failing, &mut self.failing_in)),
            Standing::Unchecked => Some((&mut self.unchecked, &mut self.unchecked_in)),
            Standing::Passes => None,
        };
        if let Some((all, by_partition)) = counts {
            *all = all.saturating_add_signed(step);
            shift(by_partition, &verdict.partition, step);
        }
        let findings = || verdict.findings.iter();
        if findings()
            .any(|finding| finding.holds_back() && finding.component == MalformedRow::COMPONENT)
        {
            self.malformed = self.malformed.saturating_add_signed(step);
        }
        for finding in findings().filter(|finding| finding.component == Verdict::WHOLE_COMPONENT) {
            if step > 0 {
                self.whole_rules
                    .insert(finding.rule.clone(), finding.dimension.clone());
            } else {
                self.whole_rules.remove(&finding.rule);
            }
        }
        shift(
            &mut self.by_severity,
            findings().map(|finding| &finding.severity),
            step,
        );
        shift(
            &mut self.by_rule,
            BTreeSet::from_iter(findings().map(|finding| &finding.rule)),
            step,
        );
        let dimensions = findings().filter_map(|finding| finding.dimension.as_ref());
        shift(
            &mut self.by_dimension,
            BTreeSet::from_iter(dimensions),
            step,
        );
        for acceptance in findings().filter_map(|finding| finding.accepted.as_ref()) {
            self.accepted = self.accepted.saturating_add_signed(step);
            shift(&mut self.expiring, &acceptance.expires_at, step);
        }
    }
}

fn shift<'a, K: Ord + Clone + 'a>(
    counts: &mut BTreeMap<K, u64>,
    keys: impl IntoIterator<Item = &'a K>,
    step: i64,
) {
    for key in keys {
        match counts
            .get(key)
            .copied()
            .unwrap_or_default()
            .saturating_add_signed(step)
        {
            0 => counts.remove(key),
            count => counts.insert(key.clone(), count),
        };
    }
}

#[test]
fn malformed_rows_of_a_format_1_tally_count_among_its_rows_once() {
    let stored =
        r#"{ "rows": 4, "failing": 3, "malformed": 3, "by_rule": { "malformed row": 4 } }"#;
    let tally: Tally = serde_json::from_str(stored).unwrap();
    assert_eq!((tally.rows, tally.entities()), (8, 4));
    let stored_again = serde_json::to_string(&tally).unwrap();
    assert_eq!(serde_json::from_str::<Tally>(&stored_again).unwrap(), tally);
}
