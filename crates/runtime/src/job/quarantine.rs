//! What an input's gate holds back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use plimsoll_contract::{Entity, JobError, MalformedRow, Row, Standing, Verdict};

use super::input::admits;
use crate::InputReader;

/// An entity that a gate holds back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Withheld {
    /// Its key.
    pub key: String,
    /// Its values. A malformed row has none, and nor has one that is missing.
    pub row: Option<Row>,
    /// Why.
    pub verdict: Verdict,
}

#[allow(clippy::missing_errors_doc, reason = "each fails if the store does")]
impl InputReader {
    /// Whether its gate says `keep_last_good`.
    pub fn keeps_last_good(&self) -> bool {
        self.gate
            .as_ref()
            .is_some_and(|(gate, _)| gate.keeps_last_good)
    }

    /// The check of its gate, if it has one.
    pub fn check(&self) -> Option<&str> {
        self.gate.as_ref().map(|(gate, _)| gate.check.as_str())
    }

    /// Hands `take` what its gate holds back, a page at a time, in byte order of the keys.
    pub fn withheld(
        &self,
        mut take: impl FnMut(Vec<Withheld>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let Some((gate, version)) = &self.gate else {
            return Ok(());
        };
        for page in Self::open(Arc::clone(&self.store), &gate.check, *version)?.pages() {
            let (keys, verdicts): (Vec<_>, Vec<_>) = page?
                .into_iter()
                .filter(|verdict| !admits(gate, Standing::of(&verdict.row)))
                .map(|Entity { key, row, .. }| (key, row))
                .unzip();
            let rows = self.store()?.get(self.name(), self.version(), &keys)?;
            let each = keys.into_iter().zip(rows).zip(verdicts);
            take(
                each.map(|((key, row), verdict)| {
                    Ok(Withheld {
                        key,
                        row,
                        verdict: Verdict::from_row(&verdict)?,
                    })
                })
                .collect::<Result<_, JobError>>()?,
            )?;
        }
        Ok(())
    }

    /// A warning if its gate lets it through although the dataset fails as a whole, or has malformed rows.
    pub(super) fn waved_whole(&self) -> Result<Option<String>, JobError> {
        let Some((gate, version)) = self
            .gate
            .as_ref()
            .filter(|(gate, _)| gate.passes_failures())
        else {
            return Ok(None);
        };
        let keys = Vec::from_iter(
            self.schema()
                .flaws
                .iter()
                .map(MalformedRow::place)
                .chain([Verdict::WHOLE.into()]),
        );
        let failing = self
            .store
            .get(&gate.check, *version, &keys)?
            .into_iter()
            .flatten()
            .find(|row| Standing::of(row) == Standing::Fails);
        failing
            .map(|row| {
                Ok(format!(
                    "passed on {} although {} finds: {}",
                    self.name(),
                    gate.check,
                    Verdict::from_row(&row)?.reasons()
                ))
            })
            .transpose()
    }

    /// Counts what its gate holds back or waves through for the job's outcome, as reading all its [pages](Self::pages) does.
    pub fn take_stock(&self) -> Result<(), JobError> {
        let Some((gate, version)) = &self.gate else {
            return Ok(());
        };
        let (mut held, mut waved) = (0, 0);
        for page in Self::open(Arc::clone(&self.store), &gate.check, *version)?.pages() {
            for standing in page?
                .iter()
                .filter(|verdict| verdict.key != Verdict::WHOLE)
                .map(|verdict| Standing::of(&verdict.row))
                .filter(|&own| own != Standing::Passes)
            {
                *if admits(gate, standing) {
                    &mut waved
                } else {
                    &mut held
                } += 1;
            }
        }
        self.held.fetch_max(held, Ordering::Relaxed);
        self.waved.fetch_max(waved, Ordering::Relaxed);
        Ok(())
    }
}
