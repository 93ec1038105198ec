//! `DataQualityValidationRecord`s, with the ids and fields of Cognite's container of that name.

mod views;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Filing, Finding, JobError, JobRunId, Record, Task, Timestamp, Verdict};
use plimsoll_rdf::Term;
use plimsoll_runtime::JobContext;
use plimsoll_shacl::Path;
use serde_json::{Map, Value, json};

use crate::output::ResultChangelog;
use crate::row_graph::{Table, Tables};
use crate::spec::UNIQUENESS;
use crate::spec::binding::{BASE, instance_of};
use crate::spec::{Check, Recording};
use crate::spec::{SPACE, STREAM};
use crate::validation::present;

/// The container of a check's records.
pub const CONTAINER: &str = "DataQualityValidationRecord";
const EDGES: &str = "http://purl.org/cognite/dqs#EdgeExistenceConstraint";

/// One key's verdict, before and after a job.
pub(crate) struct Transition<'a> {
    pub(crate) key: &'a str,
    pub(crate) before: Option<&'a Verdict>,
    pub(crate) after: Option<&'a Verdict>,
    pub(crate) is_deleted: bool,
}

/// Which of an entity's records: its rule set, its space, how its id ends, and what it reports on.
type Slot<'a> = (&'a str, &'a str, Option<&'a str>, Subject);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// All that has no record of its own.
    Shapes,
    /// The edge rule of a connection property.
    Edges(String),
    /// The uniqueness of a view's property.
    Unique(String),
}

pub(crate) struct Recorder<'a> {
    check: &'a Check,
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    job_run_id: &'a JobRunId,
    version: &'a str,
    now: Timestamp,
    /// Whether findings that stand on get a record too: a scan's verdicts are new ones, under its own run id.
    restates: bool,
    /// Whether a row that is validated gets its records even if its findings are the same.
    pub(crate) records_unchanged: bool,
    /// What a row that passes has records of, with `records: all`.
    passes: Vec<Subject>,
    /// Set for a view's check.
    style: Option<views::Style<'a>>,
    /// By predicate and value.
    duplicates: HashMap<(String, String), usize>,
    pub(crate) journal: ResultChangelog,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(
        check: &'a Check,
        job: &'a JobContext,
        tables: &'a Tables<'a>,
        job_run_id: &'a JobRunId,
    ) -> Self {
        let rules = check.shapes.rules_for(tables.class());
        let paths = rules
            .iter()
            .filter(|rule| rule.component() == EDGES)
            .filter_map(|rule| rule.path().map(Path::to_string));
        let style = tables
            .binding
            .map(|binding| views::Style::new(check, binding, &rules, job_run_id));
        let shapes = style
            .as_ref()
            .is_none_or(|own| own.has_shapes)
            .then_some(Subject::Shapes);
        let passes = paths
            .map(|path| Subject::Edges(property_name(check, &path)))
            .chain(shapes)
            .collect();
        let version = check.rule_set(job).1;
        Self {
            job,
            check,
            tables,
            job_run_id,
            version,
            now: job.started_at(),
            restates: matches!(job.task(), Task::Scan(_)),
            records_unchanged: check.options.records == Recording::All,
            passes,
            style,
            duplicates: HashMap::default(),
            journal: ResultChangelog::new(
                job_run_id.to_string(),
                job.started_at(),
                check.rules.may_share,
            ),
        }
    }

    /// One for each of the entity's records whose findings changed, or with `records: all` for each that it has.
    pub(crate) fn records(&mut self, change: &Transition<'_>) -> Result<Vec<Record>, JobError> {
        let [before, after] = [change.before, change.after].map(|verdict| self.slots(verdict));
        let mut records = Vec::new();
        for slot in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let [old, new] =
                [&before, &after].map(|slots| slots.get(slot).map_or(&[][..], Vec::as_slice));
            let [earlier, standing] = [old, new]
                .map(|all| HashSet::from_iter(all.iter().map(|finding| finding.identity())));
            let resolved: Vec<_> = old
                .iter()
                .copied()
                .filter(|finding| !standing.contains(&finding.identity()))
                .collect();
            let is_same = old.len() == new.len() && earlier == standing;
            if !is_same || self.restates && !new.is_empty() || self.records_unchanged {
                records.push(self.record(
                    change,
                    slot,
                    after.get(slot).map(Vec::as_slice),
                    &resolved,
                )?);
            }
        }
        let [old, new] = [change.before, change.after]
            .map(|verdict| verdict.map_or(&[][..], |own| &own.results));
        if !old.is_empty() || !new.is_empty() {
            let focus = self
                .tables
                .namespace
                .entity(self.tables.checked().input.name(), change.key);
            records.extend(self.journal.settle(
                self.job,
                change.key,
                focus.as_ref().text(),
                old,
                new,
            )?);
        }
        Ok(records)
    }

    fn slots<'v>(&self, verdict: Option<&'v Verdict>) -> BTreeMap<Slot<'v>, Vec<&'v Finding>> {
        let Some(Verdict {
            findings,
            filing:
                Filing {
                    rule_set,
                    space,
                    suffix,
                    ..
                },
            unchecked: false,
            ..
        }) = verdict
        else {
            return BTreeMap::new();
        };
        let slot = |subject| {
            (
                rule_set.as_str(),
                space.as_str(),
                suffix.as_deref(),
                subject,
            )
        };
        let mut slots = BTreeMap::<_, Vec<_>>::new();
        if self.check.options.records == Recording::All {
            slots.extend(
                self.passes
                    .iter()
                    .cloned()
                    .map(|own| (slot(own), Vec::new())),
            );
        }
        for finding in findings {
            let subject = match finding.component.as_str() {
                EDGES => Subject::Edges(self.property(finding)),
                UNIQUENESS if self.style.is_some() => Subject::Unique(self.property(finding)),
                _ => Subject::Shapes,
            };
            slots.entry(slot(subject)).or_default().push(finding);
        }
        slots
    }

    /// `findings` is `None` if the record no longer applies.
    fn record(
        &mut self,
        change: &Transition<'_>,
        slot: &Slot<'_>,
        findings: Option<&[&Finding]>,
        resolved: &[&Finding],
    ) -> Result<Record, JobError> {
        let ((rule_set, space, suffix, subject), key, options) =
            (slot, change.key, &self.check.options);
        let mut record = Record::default();
        record.stream = options.stream_id.as_deref().unwrap_or(STREAM).into();
        record.space = if options.use_instance_space {
            space
        } else {
            options.records_space.as_deref().unwrap_or(SPACE)
        }
        .into();
        let (kind, usual_rule) = match subject {
            Subject::Shapes => (String::new(), None),
            Subject::Edges(property) => (
                format!("edge_{property}_"),
                Some(format!("edge_exists_{property}")),
            ),
            Subject::Unique(property) => (
                format!("unique_{property}_"),
                resolved.first().map(|own| own.rule.clone()),
            ),
        };
        let instance = self.style.as_ref().and_then(|_| instance_of(key));
        record.external_id = format!(
            "dq_{rule_set}_{kind}{space}_{}",
            instance.as_ref().map_or(key, |own| &own.external_id)
        );
        record
            .external_id
            .extend(suffix.map(|suffix| format!("_{suffix}")));
        (record.subject, record.container, record.closes) =
            (key.into(), CONTAINER.into(), findings.is_none());

        let is_unchecked = change.after.is_some_and(|verdict| verdict.unchecked);
        // The row's findings go on under another id, so this record must not say that it passes.
        let has_moved = findings.is_none()
            && change
                .before
                .zip(change.after)
                .is_some_and(|(before, after)| {
                    before.filing != after.filing && !after.findings.is_empty()
                });
        let resolved = if has_moved { &[] } else { resolved };
        // Nothing is claimed for a row that was not validated, unless its deletion resolves something.
        let is_judged = findings.is_some() || !is_unchecked && !resolved.is_empty();
        let findings = findings.unwrap_or_default();
        let summary = match findings.len() {
            0 if change.is_deleted => "Deleted".into(),
            0 if has_moved => "Moved to another record".into(),
            0 if !is_judged => "Not checked".into(),
            0 => "Passed all constraints".into(),
            count => format!("{count} violation(s)"),
        };
        let violations = findings
            .iter()
            .map(|finding| self.violation(finding))
            .collect::<Result<Vec<_>, _>>()?;
        let resolved = resolved.iter().map(|finding| {
            let mut described = describe(finding);
            described.insert("resolvedAt".into(), json!(self.now));
            described
        });
        let resolved = Some(Vec::from_iter(resolved)).filter(|all| !all.is_empty());
        let distinct = |field: &dyn Fn(&Finding) -> Option<String>| {
            Vec::from_iter(BTreeSet::from_iter(
                findings.iter().filter_map(|finding| field(finding)),
            ))
        };
        let focus = match instance.filter(|_| !matches!(subject, Subject::Unique(_))) {
            Some(own) => format!("{BASE}{}/{}", own.space, own.external_id),
            None => self
                .tables
                .namespace
                .entity(self.tables.checked().input.name(), key)
                .as_ref()
                .text()
                .into(),
        };
        let name = |finding: &Finding| {
            self.style
                .as_ref()
                .map_or_else(|| Some(finding.rule.clone()), |own| own.name(finding))
        };
        let special = findings
            .iter()
            .find(|finding| [UNIQUENESS, EDGES].contains(&finding.component.as_str()));
        let filled = |all: Vec<String>| Some(all).filter(|all| !all.is_empty());
        let report = [
            ("violationCount", findings.len().into()),
            ("violations", violations.into()),
            ("summary", Value::String(summary)),
            ("resolved", resolved.into()),
        ];
        record.properties = object([
            ("ruleSetId", (*rule_set).into()),
            ("ruleSetVersion", self.version.into()),
            ("jobRunId", self.job_run_id.to_string().into()),
            ("dataDomainExternalId", self.check.domain().cloned().into()),
            ("validationType", "single_violation".into()),
            (
                "ruleId",
                special
                    .map(|finding| finding.rule.clone())
                    .or(usual_rule)
                    .into(),
            ),
            ("focusNode", Value::String(focus)),
            ("focusNodeInstance", self.tables.instance(space, key).into()),
            (
                "passedValidation",
                is_judged
                    .then(|| !findings.iter().any(|finding| finding.is_violation))
                    .into(),
            ),
            (
                "resultSeverity",
                findings
                    .iter()
                    .map(|finding| finding.severity.as_str())
                    .collect(),
            ),
            (
                "failedConstraints",
                findings
                    .iter()
                    .map(|finding| self.token(finding).unwrap_or_else(|| constraint(finding)))
                    .collect(),
            ),
            (
                "failedConstraintNames",
                distinct(&|finding| self.token(finding).or_else(|| name(finding))).into(),
            ),
            (
                "sourceShape",
                filled(distinct(&|finding| finding.named_shape.clone())).into(),
            ),
            (
                "dimensions",
                filled(distinct(&|finding| finding.dimension.clone())).into(),
            ),
            ("validationReport", object(report).into()),
        ]);
        self.style
            .iter()
            .for_each(|style| style.restyle(&mut record, subject));
        Ok(record)
    }

    fn violation(&mut self, finding: &Finding) -> Result<Map<String, Value>, JobError> {
        let mut described = describe(finding);
        if let (UNIQUENESS, Some(path), Some(value)) = (
            finding.component.as_str(),
            &finding.path,
            &finding.value_text,
        ) {
            described.extend(present(json!({
                "propertyName": self.property(finding),
                "duplicateValue": value,
                "duplicateCount": self.count_duplicates(bare(path), value, finding.value.as_deref().unwrap_or_default())?,
                "ruleId": finding.rule,
            })));
        }
        self.style
            .iter()
            .for_each(|style| style.redescribe(&mut described, finding, self.token(finding)));
        Ok(described)
    }

    /// Among the rows of the class that are in the instance spaces.
    fn count_duplicates(
        &mut self,
        predicate: &str,
        cell: &str,
        term: &str,
    ) -> Result<usize, JobError> {
        let (tables, asked, mut count) = (self.tables, (predicate.to_owned(), cell.to_owned()), 0);
        if let Some(&count) = self.duplicates.get(&asked) {
            return Ok(count);
        }
        let is_peer = |table: &&Table<'_>| {
            table.class == tables.checked().class
                && (tables.binding.is_none() || std::ptr::eq(*table, tables.checked()))
        };
        for table in tables.all.iter().filter(is_peer) {
            count += tables
                .referrers(
                    table,
                    Some(&Term::Iri(predicate).to_string()),
                    term,
                    usize::MAX,
                )?
                .len();
            for column in table
                .columns
                .iter()
                .filter(|column| column.predicate == predicate)
            {
                let holders = tables.holders(table, column, &[cell.into()], usize::MAX)?;
                count += holders
                    .iter()
                    .flatten()
                    .filter(|entity| tables.is_in_scope(table, &entity.row))
                    .count();
            }
        }
        // Counting a small group again costs less than remembering every one.
        self.duplicates
            .extend((count > 8).then_some((asked, count)));
        Ok(count)
    }

    fn property(&self, finding: &Finding) -> String {
        property_name(self.check, finding.path.as_deref().unwrap_or_default())
    }

    /// What stands for a `dqs:` constraint, as its name too.
    fn token(&self, finding: &Finding) -> Option<String> {
        match finding.component.as_str() {
            UNIQUENESS => Some(format!(
                "dqs:UniquenessConstraint::{}",
                self.property(finding)
            )),
            EDGES => Some(format!("dqs:edge_existence::{}", self.property(finding))),
            _ => None,
        }
    }
}

fn property_name(check: &Check, path: &str) -> String {
    let iri = bare(path);
    if iri.starts_with(check.namespace.as_str()) {
        check.namespace.text(Term::Iri(iri)).into()
    } else {
        iri.rsplit(['#', '/', ':']).next().unwrap_or(iri).into()
    }
}

/// A path that is one IRI, without its brackets.
fn bare(path: &str) -> &str {
    path.strip_prefix('<')
        .and_then(|rest| rest.strip_suffix('>'))
        .filter(|iri| !iri.contains('<'))
        .unwrap_or(path)
}

fn constraint(finding: &Finding) -> String {
    finding
        .path
        .as_deref()
        .map_or(finding.component.clone(), |path| {
            format!("{}::{}", finding.component, bare(path))
        })
}

fn describe(finding: &Finding) -> Map<String, Value> {
    object([
        (
            "sourceConstraintComponent",
            finding.component.as_str().into(),
        ),
        ("resultMessage", finding.message.as_str().into()),
        ("resultSeverity", finding.severity.as_str().into()),
        ("resultPath", finding.path.as_deref().map(bare).into()),
        ("value", finding.value_text.as_deref().into()),
        ("dimension", finding.dimension.as_deref().into()),
        ("shaclName", finding.rule.as_str().into()),
        ("sourceShape", finding.named_shape.as_deref().into()),
        ("firstSeen", finding.first_seen.to_string().into()),
    ])
}

/// Of the fields that are not null. Unlike `json!`, it copies no value.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.into(), value))
        .collect()
}
