//! Turns new verdicts into a job's output: the rows that stand, their tally, and the records of what changed.

use plimsoll_contract::{Finding, JobError, Outcome, Record, Row, Tally, Verdict};
use plimsoll_runtime::{JobContext, Output};

use super::records::{Recorder, Transition};
use crate::acceptance::{Acceptances, Succession};
use crate::row_graph::Tables;
use crate::spec::Check;

/// A job settles each key at most once.
pub(crate) struct VerdictWriter<'a, 'o> {
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    pub(crate) output: &'a mut Output<'o>,
    recorder: Option<Recorder<'a>>,
    acceptances: Acceptances<'a>,
    pub(crate) tally: Tally,
    /// Whether the tally counts the standing verdicts. If not, every one of those must be settled.
    continues: bool,
    /// Whether the standing rows are verdicts. The node may have been something other than a check.
    was_check: bool,
    pub(crate) validated: u64,
    recorded: u64,
}

impl<'a, 'o> VerdictWriter<'a, 'o> {
    /// `standing` is the tally to go on from.
    pub(crate) fn new(
        check: &'a Check,
        job: &'a JobContext,
        tables: &'a Tables<'a>,
        output: &'a mut Output<'o>,
        recorder: Option<Recorder<'a>>,
        standing: Option<Tally>,
    ) -> Result<Self, JobError> {
        Ok(Self {
            acceptances: Acceptances::new(check, job, tables)?,
            job,
            tables,
            output,
            recorder,
            continues: standing.is_some(),
            tally: standing.unwrap_or_default(),
            was_check: job
                .state()?
                .last_success
                .is_some_and(|last| last.outcome.tally.is_some()),
            validated: 0,
            recorded: 0,
        })
    }

    /// Replaces the verdicts of these keys. A finding that stands on keeps its age and its acceptance.
    pub(crate) fn settle(
        &mut self,
        mut verdicts: Vec<(String, Option<Verdict>)>,
    ) -> Result<(), JobError> {
        let keys: Vec<_> = verdicts.iter().map(|(key, _)| key.clone()).collect();
        let previous = self.job.previous();
        let standing = if previous.size() == 0 {
            vec![None; keys.len()]
        } else {
            previous.get(&keys)?
        };
        let cleared = verdicts
            .iter()
            .zip(&standing)
            .filter(|((_, after), before)| after.is_none() && before.is_some());
        let cleared: Vec<_> = cleared.map(|((key, _), _)| key.clone()).collect();
        let mut rows = self.tables.checked().input.get(&cleared)?.into_iter();
        if let Some(recorder) = &mut self.recorder {
            let results = verdicts
                .iter()
                .flat_map(|(_, after)| after)
                .flat_map(|own| &own.results);
            recorder.journal.prefetch(self.job, results)?;
        }
        let earlier = keys
            .iter()
            .zip(&standing)
            .map(|(key, row)| self.standing_verdict(key, row.as_ref()));
        let earlier = earlier.collect::<Result<Vec<_>, _>>()?;
        let successions = verdicts
            .iter_mut()
            .zip(&earlier)
            .filter_map(|((key, after), before)| {
                Some(Succession {
                    key,
                    before: before.as_ref()?,
                    after: after.as_mut()?,
                })
            });
        self.acceptances.carry_over(successions.collect())?;
        for (((key, after), before), row) in verdicts.into_iter().zip(earlier).zip(standing) {
            if after.is_none() && row.is_none() {
                continue;
            }
            let is_deleted = after.is_none() && rows.next().flatten().is_none();
            if let Some(recorder) = &mut self.recorder {
                let transition = Transition {
                    key: &key,
                    before: before.as_ref(),
                    after: after.as_ref(),
                    is_deleted,
                };
                let records = recorder.records(&transition)?;
                self.append(records)?;
            }
            self.replace(key, before.as_ref(), after)?;
        }
        Ok(())
    }

    fn standing_verdict(&self, key: &str, row: Option<&Row>) -> Result<Option<Verdict>, JobError> {
        match row.map(Verdict::from_row).transpose() {
            Err(_) if !self.was_check => Ok(None),
            Err(error) => Err(JobError::permanent(format!(
                "for the key `{key}`, {error}; restore the store from a backup, \
                 or give the check a new name to start afresh without its acceptances"
            ))),
            decoded => decoded,
        }
    }

    /// Edits the standing findings, other than those of the sorted keys `except`. It leaves no records, since nothing
    /// new is known about the data. Returns how many findings changed.
    pub(crate) fn amend(
        &mut self,
        except: &[String],
        edit: impl Fn(&str, &mut Finding),
    ) -> Result<u64, JobError> {
        let mut changed = 0;
        for page in self.job.previous().pages() {
            let mut edited = Vec::new();
            for entity in page?
                .into_iter()
                .filter(|entity| except.binary_search(&entity.key).is_err())
            {
                let before = Verdict::from_row(&entity.row)?;
                let mut after = before.clone();
                after
                    .findings
                    .iter_mut()
                    .for_each(|finding| edit(&entity.key, finding));
                if after != before {
                    changed += before
                        .findings
                        .iter()
                        .zip(&after.findings)
                        .filter(|(old, new)| old != new)
                        .count() as u64;
                    edited.push((entity.key, before, after));
                }
            }
            self.acceptances.note_bases(
                edited
                    .iter_mut()
                    .map(|(key, _, after)| (key.as_str(), after)),
            )?;
            for (key, before, after) in edited {
                self.replace(key, Some(&before), Some(after))?;
            }
        }
        Ok(changed)
    }

    fn append(&mut self, records: Vec<Record>) -> Result<(), JobError> {
        self.recorded += records.len() as u64;
        records
            .into_iter()
            .try_for_each(|record| self.output.append(record))
    }

    /// A verdict is in its row's partition, so that a gate's reader is touched only there.
    fn replace(
        &mut self,
        key: String,
        before: Option<&Verdict>,
        after: Option<Verdict>,
    ) -> Result<(), JobError> {
        before
            .filter(|_| self.continues)
            .inspect(|before| self.tally.remove(before));
        let Some(mut after) = after else {
            return self.output.put(key, None);
        };
        let partition = self.tables.checked().input.partition_of(&key)?;
        after.partition = partition.map(|window| window.from);
        self.tally.add(&after);
        self.output.put_in(partition, key, after.to_row()?)
    }

    pub(crate) fn finish(mut self, mut warnings: Vec<String>) -> Result<Outcome, JobError> {
        if let Some(recorder) = &mut self.recorder {
            let mut records = recorder
                .journal
                .finish(self.job, |row| Ok(Verdict::from_row(row)?.results))?;
            records.extend(recorder.groups(&self.tally)?);
            self.append(records)?;
        }
        let (input, standard) = (
            self.tables.checked().input,
            ["Violation", "Warning", "Info", "Debug", "Trace"],
        );
        self.tally.malformed_rows = input.schema().flaws.len() as u64;
        self.tally.rows = input.size() + self.tally.malformed_rows;
        let custom = self
            .tally
            .by_severity
            .keys()
            .filter(|name| !standard.contains(&name.as_str()));
        warnings.extend(custom.map(|name| {
            format!("findings of severity {name} hold no row back; only sh:Violation does")
        }));
        if let Some(spaces) = self
            .tables
            .scope
            .filter(|_| input.size() > 0 && self.tally.unchecked == input.size())
        {
            warnings.push(format!(
                "no row of {} is in the instance spaces `{}`, so none is checked",
                input.name(),
                spaces.join("`, `")
            ));
        }
        if self.tables.binding.is_some() && self.tally.rows == 0 {
            warnings.push(format!(
                "{} has no instance, so nothing is checked; see that its instance spaces are right",
                input.name()
            ));
        }
        let mut outcome = Outcome::default();
        // A view's records are sent on, even those of verdicts that stay the same.
        if self.tables.binding.is_some() && self.recorded > 0 {
            (outcome.is_news, outcome.written) = (true, self.recorded);
        }
        outcome.expires_at = self
            .tally
            .expiring
            .keys()
            .copied()
            .chain(self.tally.fresh_until)
            .min();
        (outcome.read, outcome.tally, outcome.warnings) =
            (self.validated, Some(self.tally), warnings);
        Ok(outcome)
    }
}
