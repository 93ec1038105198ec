//! Validates rows, a batch at a time, and notes what each verdict rests on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use plimsoll_contract::{
    ClockReading, DependencyKey, Entity, Filing, Finding, JobError, MalformedRow, Record,
    Timestamp, Verdict,
};
use plimsoll_rdf::{Graph, Term, TermId};
use plimsoll_runtime::JobContext;
use plimsoll_shacl::{NodeValidation, NodeValidator, RuleGraph, Shapes, ValidationResult};

use super::record_ids::IdClashes;
use crate::row_graph::Tables;
use crate::row_graph::{GraphLimit, RowGraph};
use crate::spec::UNIQUENESS;
use crate::spec::expectations::Extras;
use crate::spec::malformed;
use crate::spec::{Check, Recording};
use crate::validation::ResultBuilder;
use crate::validation::result_key;

/// To note a row's reads, nothing may be remembered from the row before. A job that reads more than this for each row
/// of its inputs stops noting, so that shapes which lean on that memory stay linear.
const READS_PER_ROW: u64 = 32;

/// What the threads of one job share.
pub(crate) struct RowValidator {
    pub(crate) check: Arc<Check>,
    validation: NodeValidation<Arc<Shapes>>,
    pub(crate) now: Timestamp,
    author: ResultBuilder,
    id_clashes: IdClashes,
    followed: BTreeSet<String>,
    /// The keys that a `sh:targetNode` names. That one is missing is often the very thing to find.
    targets: BTreeSet<String>,
    /// By their places.
    flaws: BTreeMap<String, MalformedRow>,
    /// The keys of both: those that get a verdict without having a row.
    pub(crate) named: BTreeSet<String>,
    pub(crate) extras: Extras,
    /// Whether a shape is known to target some entity.
    has_target: AtomicBool,
    tracked: AtomicBool,
    spent: AtomicU64,
    allowance: u64,
}

/// Keys to judge.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) rows: Vec<Entity>,
    /// Those without a row.
    pub(crate) absent: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Judged {
    /// For each key of the batch, in order, the verdict if there is one to keep.
    pub(crate) verdicts: Vec<(String, Option<Verdict>)>,
    pub(crate) reads: Vec<(DependencyKey, String)>,
    pub(crate) validated: u64,
}

impl RowValidator {
    /// `now` is the time for queries and new findings.
    pub(crate) fn new(check: &Arc<Check>, job: &JobContext, now: Timestamp) -> Self {
        if check.shapes.reads_clock() {
            job.depends_on_clock(ClockReading::new(now, None));
        }
        let class = check.class_iri(job.tables());
        let (rule_set, version) = check.rule_set(job);
        let (dataset, namespace) = (&check.options.dataset, check.namespace.among(job.tables()));
        let targets = BTreeSet::from_iter(
            check
                .shapes
                .target_nodes()
                .filter_map(|node| Some(namespace.key_in(dataset, node)?.into_owned())),
        );
        let flaws = job
            .inputs()
            .filter(|input| input.name() == dataset)
            .flat_map(|input| &input.schema().flaws);
        let flaws = BTreeMap::from_iter(flaws.map(|flaw| (flaw.place(), flaw.clone())));
        Self {
            check: Arc::clone(check),
            validation: NodeValidation::new(Arc::clone(&check.shapes)).now(now),
            now,
            author: ResultBuilder {
                target: check.results_target(),
                rule_set: rule_set.into(),
                version: version.into(),
                domain: check.domain().cloned(),
            },
            id_clashes: IdClashes::new(check, job),
            followed: check.shapes.reach(class.as_deref()).forward,
            named: targets.iter().chain(flaws.keys()).cloned().collect(),
            targets,
            flaws,
            extras: Extras::default(),
            has_target: AtomicBool::new(false),
            tracked: AtomicBool::new(true),
            spent: AtomicU64::new(0),
            allowance: READS_PER_ROW
                * job
                    .inputs()
                    .map(|input| input.size())
                    .sum::<u64>()
                    .max(10_000),
        }
    }

    /// Adds what the check's lines find about the dataset as a whole, or through queries.
    pub(crate) fn with_extras(mut self, job: &JobContext) -> Result<Self, JobError> {
        if let Some(lines) = &self.check.expectations {
            self.extras = lines.extras(job, &self.check.namespace, self.now)?;
            self.named.extend(self.extras.findings.keys().cloned());
        }
        Ok(self)
    }

    /// Whether the reads of every row so far are noted.
    pub(crate) fn is_tracked(&self) -> bool {
        self.tracked.load(Ordering::Relaxed)
    }

    /// Judges batches on this thread, which needs the stack that the engine asks for.
    pub(crate) fn work(
        &self,
        tables: &Tables<'_>,
        mut batches: impl Iterator<Item = Result<Batch, JobError>>,
        mut deliver: impl FnMut(Judged) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        loop {
            let window = &RowGraph::new(tables);
            let rules = (self.check.rules.count > 0)
                .then(|| self.validation.with_rules(window))
                .transpose()
                .map_err(JobError::permanent)?;
            let rules = rules.as_ref().map(RuleGraph::start);
            let validator = self
                .validation
                .on(rules.map_or(window as &dyn Graph, |rules| rules));
            let (mut turn, mut limit) = (
                Turn {
                    judge: self,
                    tables,
                    window,
                    rules,
                    validator,
                    spent: 0,
                },
                GraphLimit::default(),
            );
            while limit.allows(window) {
                let Some(batch) = batches.next() else {
                    return Ok(());
                };
                let judged = turn.batch(batch?);
                // A lookup that failed is the cause of whatever followed.
                deliver(window.first_error().map_or(judged, Err)?)?;
            }
        }
    }
}

/// One thread's tools, for as long as its window lasts.
struct Turn<'a, 'r> {
    rules: Option<&'a RuleGraph<'r>>,
    judge: &'a RowValidator,
    tables: &'a Tables<'a>,
    window: &'a RowGraph<'a>,
    validator: NodeValidator<'a>,
    /// Reads not yet added to the job's.
    spent: u64,
}

impl Turn<'_, '_> {
    fn batch(&mut self, batch: Batch) -> Result<Judged, JobError> {
        let (tables, mut judged) = (self.tables, Judged::default());
        let nodes =
            self.window
                .load_page(tables.checked_index, &batch.rows, &self.judge.followed)?;
        for (node, Entity { key, row, .. }) in nodes.into_iter().zip(batch.rows) {
            let verdict = if tables.is_in_scope(tables.checked(), &row) {
                self.validate(node, &key, tables.checked().space(&row), &mut judged)?
            } else {
                let mut verdict = Verdict::default();
                verdict.unchecked = true;
                Some(verdict)
            };
            judged.verdicts.push((key, verdict));
        }
        for key in batch.absent {
            let node = self
                .judge
                .targets
                .contains(&key)
                .then(|| self.window.node(tables.checked_index, &key));
            let verdict = node
                .map(|node| self.validate(node, &key, tables.checked().input.name(), &mut judged))
                .transpose()?;
            judged.verdicts.push((key, verdict.flatten()));
        }
        let (judge, dataset) = (self.judge, tables.checked().input.name());
        for (key, verdict) in &mut judged.verdicts {
            let flaw = judge
                .flaws
                .get(key)
                .map(|flaw| malformed(flaw, &tables.namespace.entity(dataset, key), judge.now));
            for finding in flaw.into_iter().chain(
                judge
                    .extras
                    .findings
                    .get(key)
                    .into_iter()
                    .flatten()
                    .cloned(),
            ) {
                verdict
                    .get_or_insert_with(|| {
                        let filing = judge.id_clashes.filing(
                            &judge.author.rule_set,
                            (dataset, key),
                            |_, _| false,
                        );
                        Verdict::new(Vec::new(), filing)
                    })
                    .findings
                    .push(finding);
            }
        }
        Ok(judged)
    }

    fn validate(
        &mut self,
        node: TermId,
        key: &str,
        space: &str,
        judged: &mut Judged,
    ) -> Result<Option<Verdict>, JobError> {
        let Self {
            judge,
            tables,
            window,
            ..
        } = *self;
        tables.beat();
        window.start_tracking(
            (judge.is_tracked()
                && self.validator.forget()
                && self.rules.is_none_or(RuleGraph::forget))
            .then_some(node),
        );
        let results = match self.results(node)? {
            Some(results) => results,
            // RDF mixes what is to be checked with what only describes it.
            None if tables.checked().graph.is_some()
                && judge.has_target.load(Ordering::Relaxed) =>
            {
                Vec::new()
            }
            None if tables.checked().graph.is_some() && self.finds_a_target()? => {
                return self.validate(node, key, space, judged);
            }
            None => return Err(self.untargeted(key)),
        };
        let findings: Vec<_> = results
            .iter()
            .map(|result| judge.check.finding(result, judge.now))
            .collect();
        let derived = self.derive(node, (space, key), &findings)?;
        judged.reads.extend(
            derived
                .iter()
                .map(|record| (result_key(record), key.into())),
        );
        let is_kept = !findings.is_empty()
            || !derived.is_empty()
            || judge.check.options.records == Recording::All
            || judge.extras.findings.contains_key(key);
        // It may look for another row, so it comes before the reads are taken.
        let filing = is_kept.then(|| self.filing(space, key));
        match window
            .finish_tracking()
            .filter(|reads| self.can_afford(reads.cost))
        {
            Some(reads) => judged.reads.extend(
                reads
                    .dependencies
                    .into_iter()
                    .map(|fact| (fact, key.into())),
            ),
            None => judge.tracked.store(false, Ordering::Relaxed),
        }
        judged.validated += 1;
        Ok(filing.map(|filing| {
            let mut verdict = Verdict::new(findings, filing);
            verdict.results = derived;
            verdict
        }))
    }

    fn filing(&self, space: &str, key: &str) -> Filing {
        let has_row = |space: &str, key: &str| {
            self.window
                .space_of(self.window.node(self.tables.checked_index, key))
                .is_some_and(|found| found == space)
        };
        self.judge
            .id_clashes
            .filing(&self.judge.author.rule_set, (space, key), has_row)
    }

    /// `None` if no shape targets the entity, or any blank node of it.
    fn results(&mut self, entity: TermId) -> Result<Option<Vec<ValidationResult>>, JobError> {
        let (own, window, mut all) = (self.tables.checked_index, self.window, None::<Vec<_>>);
        for node in [entity].into_iter().chain(window.blanks(own, entity)) {
            match (
                self.validator
                    .validate(node, |value| window.is_in(own, value))
                    .map_err(JobError::permanent)?,
                &mut all,
            ) {
                (Some(results), Some(all)) => all.extend(results),
                (results @ Some(_), None) => all = results,
                (None, _) => {}
            }
        }
        Ok(all)
    }

    fn finds_a_target(&mut self) -> Result<bool, JobError> {
        self.window.start_tracking(None);
        for page in self.tables.checked().input.pages() {
            for entity in page? {
                self.tables.beat();
                let nodes = self.window.load_page(
                    self.tables.checked_index,
                    &[entity],
                    &self.judge.followed,
                )?;
                if self.results(nodes[0])?.is_some() {
                    self.judge.has_target.store(true, Ordering::Relaxed);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn derive(
        &self,
        node: TermId,
        (space, key): (&str, &str),
        findings: &[Finding],
    ) -> Result<Vec<Record>, JobError> {
        let (RowValidator { check, author, .. }, own) =
            (self.judge, self.window.terms().term(node).text());
        let instance = |focus: &str| {
            if focus == own {
                self.tables.instance(space, key)
            } else {
                self.window.instance(focus)
            }
        };
        let results = self
            .rules
            .map_or(Ok(Vec::new()), |rules| rules.results(node))
            .map_err(JobError::permanent)?;
        let mut records = author.records(&results, instance, |_| None)?;
        let duplicates = findings
            .iter()
            .filter(|finding| check.options.uniqueness_results && finding.component == UNIQUENESS);
        records
            .extend(duplicates.map(|finding| author.duplicate(finding, (key, own), instance(own))));
        Ok(records)
    }

    fn can_afford(&mut self, cost: u64) -> bool {
        self.spent += cost;
        self.spent < 4096 || {
            let spent = std::mem::take(&mut self.spent);
            self.judge.spent.fetch_add(spent, Ordering::Relaxed) + spent <= self.judge.allowance
        }
    }

    fn untargeted(&self, key: &str) -> JobError {
        let own = self.tables.checked();
        let hint = match &own.class {
            Some(class) => format!(
                "a shape with `sh:targetClass {}` covers them all",
                Term::Iri(class)
            ),
            None if let Some(class) = self.tables.class() => {
                format!("no shape has `sh:targetClass {}`", Term::Iri(class))
            }
            None if own.graph.is_some() => "in fact no shape targets any of its subjects".into(),
            None => "give its source a `class` for a shape to target".into(),
        };
        JobError::permanent(format!(
            "{} has rows that no shape targets, such as `{key}`; {hint}",
            own.input.name()
        ))
    }
}
