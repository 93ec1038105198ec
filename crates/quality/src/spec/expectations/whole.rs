//! The lines about a whole dataset, which no shape can express: its size, its age, and queries.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{
    Digest, Finding, JobError, Period, Row, Tally, Timestamp, Verdict, join_key,
};
use plimsoll_rdf::Term;
use plimsoll_runtime::{InputReader, JobContext, Namespace};

use super::options::{Count, Severity, Test};
use super::shacl::between;
use super::{Entry, Expectations};
use crate::spec::analysis::reach::reads_sibling_rows;

const QUERY: &str = "urn:plimsoll:QueryConstraintComponent";

/// What a job finds beside the shapes' results.
#[derive(Default)]
pub(crate) struct Extras {
    /// By key.
    pub(crate) findings: BTreeMap<String, Vec<Finding>>,
    /// Only what it has to remember.
    memo: Tally,
    has_queries: bool,
    /// Whether a query may read other rows than the one that it judges.
    reads_other_rows: bool,
}

struct Work<'a> {
    lines: &'a Expectations,
    job: &'a JobContext,
    input: &'a InputReader,
    namespace: &'a Namespace,
    now: Timestamp,
    before: Tally,
    memo: Tally,
    findings: BTreeMap<String, Vec<Finding>>,
}

impl Expectations {
    pub(crate) fn extras(
        &self,
        job: &JobContext,
        namespace: &Namespace,
        now: Timestamp,
    ) -> Result<Extras, JobError> {
        let (input, before) = (
            job.input(&self.dataset)?,
            job.state()?
                .last_success
                .and_then(|own| own.outcome.tally)
                .unwrap_or_default(),
        );
        let mut work = Work {
            lines: self,
            job,
            input,
            namespace,
            now,
            before,
            memo: Tally::default(),
            findings: BTreeMap::new(),
        };
        let size = input.size();
        for (entry, test) in self.tests() {
            let problem = match test {
                Test::RowCount(Count { min, max }) => {
                    (!(min.unwrap_or(0)..=max.unwrap_or(u64::MAX)).contains(&size)).then(|| {
                        (
                            size.to_string(),
                            format!("must have {} rows", between(&[*min, *max])),
                        )
                    })
                }
                Test::VolumeChange(limit) => {
                    let usual = work.usual_volume()?;
                    (usual > 0 && !limit.covers(size.abs_diff(usual), usual)).then(|| {
                        (
                            size.to_string(),
                            format!("must not differ by more than {limit} from {usual} rows"),
                        )
                    })
                }
                Test::Freshness(column, within) => work.staleness(entry, column, *within)?,
                Test::Query => work.query(entry, test).map(|()| None)?,
                _ => None,
            };
            if let Some((value, message)) = problem {
                work.memo.is_volume_off |= matches!(test, Test::VolumeChange(_))
                    && entry.line.severity == Severity::Violation;
                work.add(entry, test, Verdict::WHOLE, value, message);
            }
        }
        let has_joins = self
            .all
            .iter()
            .flat_map(Entry::queried)
            .any(|dataset| dataset != self.dataset);
        let mut queries = self
            .all
            .iter()
            .filter_map(|entry| entry.line.sql.as_deref());
        let reads_siblings =
            queries.any(|query| reads_sibling_rows(query, &self.dataset, &input.schema().key));
        Ok(Extras {
            findings: work.findings,
            memo: work.memo,
            reads_other_rows: has_joins || reads_siblings,
            has_queries: self.all.iter().any(|entry| entry.query.is_some()),
        })
    }
}

impl Work<'_> {
    fn add(
        &mut self,
        entry: &Entry,
        test: &Test,
        key: &str,
        value: String,
        message: String,
    ) -> &mut Finding {
        let (line, mut finding) = (&entry.line, Finding::default());
        finding.component = if key == Verdict::WHOLE {
            Verdict::WHOLE_COMPONENT
        } else {
            QUERY
        }
        .into();
        finding.fingerprint = match test {
            Test::VolumeChange(limit) => limit.to_string(),
            _ => Digest::of([line.sql.as_ref().unwrap_or(&message)])
                .as_str()
                .into(),
        };
        (finding.rule, finding.dimension) = (entry.name(test), Some(entry.dimension(test)));
        (finding.focus_node, finding.shape) = (
            self.namespace.entity(self.input.name(), key).to_string(),
            Term::Iri(&finding.component).to_string(),
        );
        (finding.severity, finding.is_violation) = (
            format!("{:?}", line.severity),
            line.severity == Severity::Violation,
        );
        finding.value_text = Some(value).filter(|own| !own.is_empty());
        finding.value = finding
            .value_text
            .as_deref()
            .map(|own| Term::string(own).to_string());
        finding.column = if let Test::Freshness(column, _) = test {
            Some(column.clone())
        } else {
            None
        };
        (finding.message, finding.first_seen) = (line.message.clone().unwrap_or(message), self.now);
        self.findings
            .entry(key.into())
            .or_default()
            .push_mut(finding)
    }

    /// The last row count that was let through, so that a second load as bad as the first does not pass.
    fn usual_volume(&mut self) -> Result<u64, JobError> {
        // From the tally, since a rehearsal has no verdicts.
        let was_stopped = self.before.whole > 0 && self.before.is_volume_off;
        let usual = match self.before.volume {
            Some(usual) if was_stopped || self.input.size() == self.before.entities() => usual,
            Some(_) => self.before.entities(),
            None => self.input.size(),
        };
        Ok(*self.memo.volume.insert(usual))
    }

    /// The row that showed the data to be fresh before usually still does, and spares reading the others.
    fn staleness(
        &mut self,
        entry: &Entry,
        column: &str,
        within: Period,
    ) -> Result<Option<(String, String)>, JobError> {
        let place = (!self.input.schema().columns.is_empty())
            .then(|| entry.column((self.input.name(), self.input.schema()), column))
            .transpose()?;
        // A time in the future is a mistake, and would keep the data fresh for good.
        let (zone, latest) = (&self.lines.zone, Period::days(1).after(self.now));
        let any_time = |row: &Row| zone.instant(row.cell(place?)?);
        let time = |row: &Row| any_time(row).filter(|&time| time <= latest);
        let witness = Vec::from_iter(self.before.witnesses.get(column).cloned());
        let mut newest = self
            .input
            .get(&witness)?
            .into_iter()
            .zip(witness)
            .find_map(|(row, key)| Some((time(&row?)?, key)))
            .filter(|(time, _)| self.now < within.after(*time));
        let mut next_to_count = None;
        if newest.is_none() {
            for page in self.input.pages() {
                for entity in page? {
                    match any_time(&entity.row) {
                        Some(time) if time <= latest => {
                            newest = newest.max(Some((time, entity.key)))
                        }
                        future => next_to_count = next_to_count.into_iter().chain(future).min(),
                    }
                }
            }
        }
        match newest {
            Some((time, key)) if self.now < within.after(time) => {
                self.memo.witnesses.insert(column.into(), key);
                self.memo.fresh_until = self
                    .memo
                    .fresh_until
                    .into_iter()
                    .chain([within.after(time)])
                    .min();
                Ok(None)
            }
            _ => {
                // The verdict also changes when a time in the future comes near enough to count.
                let counts_from = next_to_count.map(|time| Period::days(1).before(time));
                self.memo.fresh_until = self.memo.fresh_until.into_iter().chain(counts_from).min();
                let found = newest.map(|(time, _)| time.to_string()).unwrap_or_default();
                Ok(Some((
                    found,
                    format!("must have a {column} within the last {within}"),
                )))
            }
        }
    }

    /// A row that has the dataset's key is a finding of that row. Any others are one of the whole dataset.
    fn query(&mut self, entry: &Entry, test: &Test) -> Result<(), JobError> {
        let Some((schema, rows)) = entry
            .query
            .as_ref()
            .map(|query| query.view(self.job))
            .transpose()?
        else {
            return Ok(());
        };
        let places = self
            .input
            .schema()
            .key
            .iter()
            .map(|name| schema.place(name))
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default();
        let key = |row: &Row| {
            Some(join_key(
                places
                    .iter()
                    .map(|&place| row.cell(place))
                    .collect::<Option<Vec<_>>>()?
                    .into_iter(),
            ))
            .filter(|_| !places.is_empty())
        };
        let keys = Vec::from_iter(BTreeSet::from_iter(
            rows.iter().filter_map(|(_, row)| key(row)),
        ));
        let found = BTreeSet::from_iter(
            self.input
                .get(&keys)?
                .into_iter()
                .zip(&keys)
                .filter_map(|(row, key)| row.map(|_| key)),
        );
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (_, row) in &rows {
            groups
                .entry(key(row).filter(|key| found.contains(key)))
                .or_default()
                .push(row);
        }
        for (key, rows) in groups {
            let finding = match key {
                Some(key) => self.add(
                    entry,
                    test,
                    &key,
                    String::new(),
                    "must not be returned by the query".into(),
                ),
                None => {
                    let cells = schema.current_columns().map(|(place, own)| {
                        format!("{} = {}", own.name, rows[0].cell(place).unwrap_or("null"))
                    });
                    let message = format!(
                        "the query must return no rows; the first has {:.300}",
                        Vec::from_iter(cells).join(", ")
                    );
                    self.add(entry, test, Verdict::WHOLE, rows.len().to_string(), message)
                }
            };
            // A finding is of these very rows.
            let returned = BTreeSet::from_iter(
                rows.iter()
                    .map(|row| format!("{:?}", Vec::from_iter(row.cells()))),
            );
            finding.query_rows = Some(Digest::of(&returned).as_str().into());
            finding.fingerprint = Digest::of([&finding.fingerprint].into_iter().chain(&returned))
                .as_str()
                .into();
        }
        Ok(())
    }
}

fn is_extra(finding: &&Finding) -> bool {
    [QUERY, Verdict::WHOLE_COMPONENT].contains(&finding.component.as_str())
}

impl Extras {
    /// Adds, to keys that are in order, those whose standing verdicts have other such findings than these.
    pub(crate) fn add_changed(
        &self,
        standing: &InputReader,
        keys: &mut Vec<String>,
    ) -> Result<(), JobError> {
        let whole = [Verdict::WHOLE.to_owned()];
        let mut stored = Vec::from_iter(
            standing
                .get(&whole)?
                .into_iter()
                .flatten()
                .map(|row| (Verdict::WHOLE.to_owned(), row)),
        );
        for page in standing.pages().take_while(|_| self.has_queries) {
            stored.extend(
                page?
                    .into_iter()
                    .filter(|own| {
                        own.key != Verdict::WHOLE
                            && own
                                .row
                                .cell(1)
                                .is_some_and(|findings| findings.contains(QUERY))
                    })
                    .map(|own| (own.key, own.row)),
            );
        }
        let mut changed = BTreeSet::from_iter(self.findings.keys().cloned());
        for (key, row) in stored {
            let (verdict, new) = (
                Verdict::from_row(&row)?,
                self.findings.get(&key).into_iter().flatten(),
            );
            let said = |own: &Finding| {
                (
                    own.identity().map(|part| part.map(String::from)),
                    own.message.clone(),
                )
            };
            // An acceptance also rests on the other rows that a query reads, which no read is noted for.
            let rests_on_other_rows = self.reads_other_rows
                && verdict
                    .findings
                    .iter()
                    .any(|found| found.component == QUERY && found.accepted.is_some());
            if !rests_on_other_rows
                && verdict
                    .findings
                    .iter()
                    .filter(is_extra)
                    .map(said)
                    .eq(new.map(said))
            {
                changed.remove(&key)
            } else {
                changed.insert(key)
            };
        }
        keys.extend(changed);
        keys.sort_unstable();
        keys.dedup();
        Ok(())
    }

    pub(crate) fn remember(&self, tally: &mut Tally) {
        let memo = self.memo.clone();
        tally.is_volume_off = memo.is_volume_off;
        (tally.volume, tally.witnesses, tally.fresh_until) =
            (memo.volume, memo.witnesses, memo.fresh_until);
    }
}
