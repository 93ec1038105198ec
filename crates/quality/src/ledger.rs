//! Turns new verdicts into a job's output: the rows that stand, their tally, and the records of what changed.

use foldhash::HashMap;
use plimsoll_contract::{Finding, JobError, Outcome, Record, Tally, Timestamp, Verdict};
use plimsoll_runtime::{JobContext, Output};

use crate::records::{Recorder, Transition};
use crate::tables::Tables;

/// A job settles each key at most once.
pub(crate) struct Ledger<'a, 'o> {
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    pub(crate) output: &'a mut Output<'o>,
    recorder: Option<Recorder<'a>>,
    pub(crate) tally: Tally,
    /// Whether the tally counts the standing verdicts. If not, every one of those must be settled.
    continues: bool,
    pub(crate) validated: u64,
    recorded: u64,
}

impl<'a, 'o> Ledger<'a, 'o> {
    /// `standing` is the tally to go on from.
    pub(crate) fn new(
        job: &'a JobContext,
        tables: &'a Tables<'a>,
        output: &'a mut Output<'o>,
        recorder: Option<Recorder<'a>>,
        standing: Option<Tally>,
    ) -> Self {
        Self {
            job,
            tables,
            output,
            recorder,
            continues: standing.is_some(),
            tally: standing.unwrap_or_default(),
            validated: 0,
            recorded: 0,
        }
    }

    /// Replaces the verdicts of these keys. A finding that stands on keeps its age and its acceptance.
    pub(crate) fn settle(&mut self, verdicts: Vec<(String, Option<Verdict>)>) -> Result<(), JobError> {
        let keys: Vec<_> = verdicts.iter().map(|(key, _)| key.clone()).collect();
        let (previous, now) = (self.job.previous(), self.job.started_at());
        let standing = if previous.size() == 0 { vec![None; keys.len()] } else { previous.get(&keys)? };
        let cleared =
            verdicts.iter().zip(&standing).filter(|((_, after), before)| after.is_none() && before.is_some());
        let cleared: Vec<_> = cleared.map(|((key, _), _)| key.clone()).collect();
        let mut rows = self.tables.checked().input.get(&cleared)?.into_iter();
        if let Some(recorder) = &mut self.recorder {
            let results = verdicts.iter().flat_map(|(_, after)| after).flat_map(|own| &own.results);
            recorder.journal.foresee(self.job, results)?;
        }
        for ((key, mut after), before) in verdicts.into_iter().zip(standing) {
            if after.is_none() && before.is_none() {
                continue;
            }
            let is_deleted = after.is_none() && rows.next().flatten().is_none();
            // The node may have been something other than a check.
            let before = before.and_then(|row| Verdict::from_row(&row).ok());
            if let (Some(before), Some(after)) = (&before, &mut after) {
                carry_over(&before.findings, &mut after.findings, now);
            }
            if let Some(recorder) = &mut self.recorder {
                let transition =
                    Transition { key: &key, before: before.as_ref(), after: after.as_ref(), is_deleted };
                let records = recorder.records(&transition)?;
                self.append(records)?;
            }
            self.replace(key, before.as_ref(), after)?;
        }
        Ok(())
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
            for entity in page?.into_iter().filter(|entity| except.binary_search(&entity.key).is_err()) {
                let before = Verdict::from_row(&entity.row)?;
                let mut after = before.clone();
                after.findings.iter_mut().for_each(|finding| edit(&entity.key, finding));
                if after != before {
                    changed +=
                        before.findings.iter().zip(&after.findings).filter(|(old, new)| old != new).count()
                            as u64;
                    self.replace(entity.key, Some(&before), Some(after))?;
                }
            }
        }
        Ok(changed)
    }

    fn append(&mut self, records: Vec<Record>) -> Result<(), JobError> {
        self.recorded += records.len() as u64;
        records.into_iter().try_for_each(|record| self.output.append(record))
    }

    /// A verdict is in its row's partition, so that a gate's reader is touched only there.
    fn replace(
        &mut self,
        key: String,
        before: Option<&Verdict>,
        after: Option<Verdict>,
    ) -> Result<(), JobError> {
        before.filter(|_| self.continues).inspect(|before| self.tally.remove(before));
        let Some(mut after) = after else { return self.output.put(key, None) };
        let partition = self.tables.checked().input.partition_of(&key)?;
        after.partition = partition.map(|window| window.from);
        self.tally.add(&after);
        self.output.put_in(partition, key, after.to_row()?)
    }

    pub(crate) fn close(mut self, mut warnings: Vec<String>) -> Result<Outcome, JobError> {
        if let Some(recorder) = &mut self.recorder {
            let mut records = recorder.journal.close(self.job, |row| Ok(Verdict::from_row(row)?.results))?;
            records.extend(recorder.groups(&self.tally)?);
            self.append(records)?;
        }
        let (input, standard) =
            (self.tables.checked().input, ["Violation", "Warning", "Info", "Debug", "Trace"]);
        self.tally.rows = input.size();
        let custom = self.tally.by_severity.keys().filter(|name| !standard.contains(&name.as_str()));
        warnings.extend(
            custom
                .map(|name| format!("findings of severity {name} hold no row back; only sh:Violation does")),
        );
        if let Some(spaces) =
            self.tables.scope.filter(|_| self.tally.rows > 0 && self.tally.unchecked == self.tally.rows)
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
        outcome.expires_at = self.tally.expiring.keys().copied().chain(self.tally.fresh_until).min();
        (outcome.read, outcome.tally, outcome.warnings) = (self.validated, Some(self.tally), warnings);
        Ok(outcome)
    }
}

pub(crate) fn drop_expired(finding: &mut Finding, now: Timestamp) {
    finding.accepted.take_if(|acceptance| acceptance.expires_at.is_some_and(|time| time <= now));
}

/// Each earlier finding stands for one new one, so a second of the same fault is new.
fn carry_over(before: &[Finding], after: &mut [Finding], now: Timestamp) {
    let mut earlier: HashMap<_, Vec<_>> = HashMap::default();
    before.iter().rev().for_each(|finding| earlier.entry(finding.identity()).or_default().push(finding));
    let pairs: Vec<_> =
        after.iter().map(|finding| earlier.get_mut(&finding.identity()).and_then(Vec::pop)).collect();
    let pasts: Vec<_> = pairs
        .into_iter()
        .map(|earlier| earlier.map(|earlier| (earlier.first_seen, earlier.accepted.clone())))
        .collect();
    for (finding, past) in after.iter_mut().zip(pasts) {
        if let Some(past) = past {
            (finding.first_seen, finding.accepted) = past;
            drop_expired(finding, now);
        }
    }
}
