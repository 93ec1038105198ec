//! One job of a check: every row of its dataset, validated on every core.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use foldhash::HashSet;
use plimsoll_contract::{Entity, JobError, Outcome, Tally};
use plimsoll_rdf::{Graph, Term, TermId};
use plimsoll_runtime::{JobContext, Output};
use plimsoll_shacl::{NodeValidation, NodeValidator};

use crate::check::Check;
use crate::doubts::doubts;
use crate::tables::Tables;
use crate::window::Window;

/// A thread starts a new window past this many terms, which bounds its memory.
const WINDOW_TERMS: usize = 400_000;

type Pages<'a> = Box<dyn Iterator<Item = Result<Vec<Entity>, JobError>> + Send + 'a>;

pub(crate) fn scan(check: &Check, job: &JobContext) -> Result<Outcome, JobError> {
    let (input, tables) = (job.input(&check.dataset)?, Tables::new(&check.namespace, job.inputs()));
    let own = tables
        .position(&check.dataset)
        .ok_or_else(|| JobError::permanent("the check's dataset is not among its inputs"))?;
    let reach = check.shapes.reach(tables.all[own].class.as_deref());
    let mut outcome = Outcome::default();
    outcome.warnings = doubts(check, job, &tables, &tables.all[own], &reach)?;
    let totals = job.write(|output| {
        let scan = Scan {
            check,
            job,
            tables: &tables,
            own,
            followed: &reach.forward,
            validation: NodeValidation::new(&check.shapes).now(job.started_at()),
            pages: Mutex::new(Box::new(input.pages())),
            totals: Mutex::default(),
        };
        let shared = Mutex::new(&mut *output);
        thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let spawn = |_| {
                thread::Builder::new()
                    .stack_size(plimsoll_shacl::STACK_BYTES)
                    .spawn_scoped(scope, || scan.work(&shared))
            };
            let workers =
                (0..cores).map(spawn).collect::<Result<Vec<_>, _>>().map_err(JobError::temporary)?;
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        scan.validate_absent(&shared)?;
        let totals = std::mem::take(&mut *lock(&scan.totals));
        output.retain(|key| totals.with_findings.contains(key)).map(|()| totals)
    })?;

    let custom = totals
        .tally
        .by_severity
        .keys()
        .filter(|name| !["Violation", "Warning", "Info", "Debug", "Trace"].contains(&name.as_str()));
    outcome.warnings.extend(
        custom.map(|name| format!("findings of severity {name} hold no row back; only sh:Violation does")),
    );
    (outcome.read, outcome.tally) = (totals.validated, Some(totals.tally));
    Ok(outcome)
}

struct Scan<'a> {
    check: &'a Check,
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    /// The checked dataset's place among the tables.
    own: usize,
    followed: &'a BTreeSet<String>,
    validation: NodeValidation<'a>,
    pages: Mutex<Pages<'a>>,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    validated: u64,
    tally: Tally,
    with_findings: HashSet<String>,
}

impl Scan<'_> {
    fn work(&self, output: &Mutex<&mut Output<'_>>) -> Result<(), JobError> {
        loop {
            let window = Window::new(self.tables);
            let mut validator = self.validation.on(&window);
            while window.terms().added() < WINDOW_TERMS {
                let Some(page) = lock(&self.pages).next() else { return Ok(()) };
                let outcome = page.and_then(|page| {
                    let nodes = window.admit(self.own, &page, self.followed)?;
                    self.validate(
                        page.into_iter().map(|entity| entity.key).zip(nodes),
                        &window,
                        &mut validator,
                        output,
                    )
                });
                // The job has failed, so the other threads can stop.
                outcome.inspect_err(|_| *lock(&self.pages) = Box::new(std::iter::empty()))?;
            }
        }
    }

    /// A `sh:targetNode` may name a key that the dataset lacks, which is often the very thing to find.
    fn validate_absent(&self, output: &Mutex<&mut Output<'_>>) -> Result<(), JobError> {
        let window = Window::new(self.tables);
        let named = self.check.shapes.target_nodes().filter_map(|node| {
            let (dataset, key) = self.check.namespace.parse_entity(node)?;
            (dataset == self.check.dataset).then(|| (key.into_owned(), window.terms().intern(node)))
        });
        let absent: BTreeSet<_> = named.filter(|(_, node)| window.table_of(*node).is_none()).collect();
        self.validate(absent.into_iter(), &window, &mut self.validation.on(&window), output)
    }

    fn untargeted(&self, key: &str) -> JobError {
        let hint = match &self.tables.all[self.own].class {
            Some(class) => format!("a shape with `sh:targetClass {}` covers them all", Term::Iri(class)),
            None => "give its source a `class` for a shape to target".into(),
        };
        JobError::permanent(format!(
            "{} has rows that no shape targets, such as `{key}`; {hint}",
            self.check.dataset
        ))
    }

    fn validate(
        &self,
        rows: impl Iterator<Item = (String, TermId)>,
        window: &Window<'_>,
        validator: &mut NodeValidator<'_>,
        output: &Mutex<&mut Output<'_>>,
    ) -> Result<(), JobError> {
        let (mut validated, mut keys, mut found) = (0, Vec::new(), Vec::new());
        for (key, node) in rows {
            let results = validator.validate(node, |value| window.table_of(value) == Some(self.own));
            let results = results.map_err(JobError::permanent)?.ok_or_else(|| self.untargeted(&key))?;
            validated += 1;
            if !results.is_empty() {
                keys.push(key);
                found.push(results);
            }
        }
        let before = self.job.previous().get(&keys)?;
        let verdicts: Vec<_> = found
            .iter()
            .zip(&before)
            .map(|(results, before)| self.check.verdict(results, before.as_ref(), self.job.started_at()))
            .collect();
        for (key, verdict) in keys.iter().zip(&verdicts) {
            let row = verdict.to_row()?;
            lock(output).put(key.clone(), Some(row))?;
        }
        let totals = &mut *lock(&self.totals);
        totals.validated += validated;
        verdicts.iter().for_each(|verdict| totals.tally.add(verdict));
        totals.with_findings.extend(keys);
        self.job.progress(totals.validated, self.tables.all[self.own].input.size());
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
