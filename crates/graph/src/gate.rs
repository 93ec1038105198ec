use std::fmt;
use std::str::FromStr;

use plimsoll_contract::{Filled, Tally};

/// Lets a dataset through only on a check's current verdicts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gate {
    /// The check.
    pub check: String,
    /// What happens when entities fail it.
    pub on_failure: OnFailure,
    /// How many may fail before [`OnFailure::Block`] stops the reader. Up to there it sees them, and warns.
    pub tolerance: Tolerance,
    /// Whether an entity that was sent, and is then quarantined, stays as it was sent.
    pub keeps_last_good: bool,
}

impl Gate {
    /// A gate that tolerates nothing.
    pub fn new(check: impl Into<String>, on_failure: OnFailure) -> Self {
        Self {
            check: check.into(),
            on_failure,
            tolerance: Tolerance::Count(0),
            keeps_last_good: false,
        }
    }

    /// Whether the reader sees the entities that fail, if it runs.
    pub fn passes_failures(&self) -> bool {
        self.on_failure == OnFailure::Warn
            || self.on_failure == OnFailure::Block && self.tolerance != Tolerance::Count(0)
    }

    /// What it does with failing entities, as text that differs whenever that does.
    pub(crate) fn mode(&self) -> String {
        match self.on_failure {
            OnFailure::Block => format!("block over {}", self.tolerance),
            OnFailure::Quarantine => "quarantine".into(),
            OnFailure::Warn => "warn".into(),
        }
    }

    /// Why the reader may not run on these verdicts.
    pub(crate) fn objection(&self, dataset: &str, tally: Option<Counts>) -> Option<String> {
        let (check, rows) = (&self.check, |count| {
            if count == 1 {
                "1 row".into()
            } else {
                format!("{count} rows")
            }
        });
        let Some(tally) = tally else {
            return Some(format!("{check} gave no verdicts"));
        };
        if tally.whole > 0 && self.on_failure != OnFailure::Warn {
            Some(format!("{check} fails {dataset} as a whole"))
        } else if self.on_failure != OnFailure::Block {
            None
        } else if tally.unchecked > 0 {
            Some(format!(
                "{check} has no verdict on {} of {dataset}, outside its instance spaces",
                rows(tally.unchecked)
            ))
        } else if self.tolerance.covers(tally.failing, tally.rows) {
            None
        } else if self.passes_failures() {
            Some(format!(
                "{check} fails {} of {dataset}, and the gate tolerates {}",
                rows(tally.failing),
                self.tolerance
            ))
        } else {
            Some(format!(
                "{check} fails {} of {dataset}",
                rows(tally.failing)
            ))
        }
    }
}

/// The entities that a reader would read, counted.
#[derive(Clone, Copy)]
pub(crate) struct Counts {
    rows: u64,
    failing: u64,
    unchecked: u64,
    whole: u64,
}

impl Counts {
    /// Of the whole dataset.
    pub(crate) fn of(tally: &Tally) -> Self {
        Self {
            rows: tally.rows,
            failing: tally.failing,
            unchecked: tally.unchecked,
            whole: tally.whole,
        }
    }

    /// The findings that belong to no partition. They count against every partition, since a row whose time is wrong
    /// or unreadable could be of any.
    pub(crate) fn unplaced(tally: &Tally) -> Self {
        let failing = tally
            .failing
            .saturating_sub(tally.failing_in.values().sum());
        let unchecked = tally
            .unchecked
            .saturating_sub(tally.unchecked_in.values().sum());
        Self {
            rows: failing + unchecked,
            failing,
            unchecked,
            whole: tally.whole,
        }
    }

    /// These counts, together with those of some partitions.
    pub(crate) fn with_partitions(mut self, tally: &Tally, partitions: &[Filled]) -> Self {
        for partition in partitions {
            let start = &partition.window.from;
            self.rows += partition.len;
            self.failing += tally.failing_in.get(start).unwrap_or(&0);
            self.unchecked += tally.unchecked_in.get(start).unwrap_or(&0);
        }
        self
    }

    pub(crate) fn has_findings(self) -> bool {
        self.failing + self.unchecked + self.whole > 0
    }
}

/// What a gate does when entities fail its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// The reader does not run.
    Block,
    /// The reader sees only the others.
    Quarantine,
    /// The reader sees them all, and ends with a warning.
    Warn,
}

/// An amount of entities, written `25` or `0.5%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tolerance {
    /// So many.
    Count(u64),
    /// So many in a hundred million.
    Share(u32),
}

/// The decimals of a percentage that a share keeps.
const DECIMALS: usize = 6;
const PERCENT: u32 = 1_000_000;

impl Tolerance {
    /// Whether `failing` of `all` is within it.
    pub fn covers(self, failing: u64, all: u64) -> bool {
        match self {
            Self::Count(count) => failing <= count,
            Self::Share(share) => {
                u128::from(failing) * u128::from(100 * PERCENT)
                    <= u128::from(all) * u128::from(share)
            }
        }
    }
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let share = |percent: &str| {
            let (whole, decimals) = percent.split_once('.').unwrap_or((percent, ""));
            let share = format!("{whole}{decimals:0<DECIMALS$}").parse().ok()?;
            (!whole.is_empty() && decimals.len() <= DECIMALS && share <= 100 * PERCENT)
                .then_some(Self::Share(share))
        };
        let tolerance = text.strip_suffix('%').map_or_else(
            || text.parse().ok().map(Self::Count),
            |percent| share(percent.trim_end()),
        );
        tolerance.ok_or_else(|| {
            format!("`{text}` must be a count of rows, such as `25`, or a share, such as `0.5%`")
        })
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Share(share) => write!(f, "{}%", f64::from(share) / f64::from(PERCENT)),
        }
    }
}

#[test]
fn a_share_is_exact() {
    let share: Tolerance = "0.7%".parse().unwrap();
    assert!(
        share.covers(7, 1000)
            && !share.covers(8, 1000)
            && !share.covers(7, 999)
            && share.covers(0, 0)
    );
    assert_eq!(
        (share.to_string().as_str(), "25".parse()),
        ("0.7%", Ok(Tolerance::Count(25)))
    );
    assert!(
        ["0.5", "-1", "101%", "%", "0.0000001%", "few"]
            .iter()
            .all(|text| text.parse::<Tolerance>().is_err())
    );
}
