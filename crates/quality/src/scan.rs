//! One job of a check: every row of its dataset, validated on every core.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use foldhash::HashSet;
use plimsoll_contract::{Entity, JobError, Outcome, Tally};
use plimsoll_rdf::{Graph, Term};
use plimsoll_runtime::{JobContext, Output, suggestion};
use plimsoll_shacl::{NodeValidation, NodeValidator};

use crate::check::Check;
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
    let followed = check.shapes.reach(tables.all[own].class.as_deref()).forward;
    let totals = job.write(|output| {
        let scan = Scan {
            check,
            job,
            tables: &tables,
            own,
            followed: &followed,
            validation: NodeValidation::new(&check.shapes),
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
        let totals = std::mem::take(&mut *lock(&scan.totals));
        output.retain(|key| totals.with_findings.contains(key)).map(|()| totals)
    })?;

    let mut outcome = Outcome::default();
    outcome.warnings.extend(check.shapes.warnings().iter().map(ToString::to_string));
    let dataset = &check.dataset;
    if totals.targeted == 0 && totals.scanned > 0 {
        let class =
            tables.all[own].class.as_deref().map(|class| format!("they are of class {}", Term::Iri(class)));
        let hint = class.unwrap_or_else(|| "its source gives them no `class`".into());
        return Err(JobError::permanent(format!(
            "no shape targets the rows of {dataset}, so nothing was checked; {hint}"
        )));
    }
    if totals.targeted < totals.scanned {
        outcome
            .warnings
            .push(format!("no shape targets {} of the rows of {dataset}", totals.scanned - totals.targeted));
    }
    outcome.warnings.extend(unknown_columns(&tables, &followed));
    let custom = totals
        .tally
        .by_severity
        .keys()
        .filter(|name| !["Violation", "Warning", "Info", "Debug", "Trace"].contains(&name.as_str()));
    outcome.warnings.extend(
        custom.map(|name| format!("findings of severity {name} hold no row back; only sh:Violation does")),
    );
    (outcome.read, outcome.tally) = (totals.targeted, Some(totals.tally));
    Ok(outcome)
}

/// A misspelt path has no values, and so passes almost any constraint.
fn unknown_columns(tables: &Tables<'_>, followed: &BTreeSet<String>) -> Vec<String> {
    let columns = || tables.all.iter().flat_map(|table| &table.columns);
    let unknown = followed.iter().filter(|&predicate| columns().all(|column| column.predicate != *predicate));
    let names = || {
        tables
            .all
            .iter()
            .flat_map(|table| table.input.schema().current_columns())
            .map(|(_, column)| column.name.as_str())
    };
    let warn = |predicate: &String| {
        let name = tables.namespace.text(Term::Iri(predicate));
        format!("the shapes name `{name}`, which is no column; {}", suggestion(&name, names()))
    };
    unknown
        .filter(|&predicate| {
            predicate != plimsoll_rdf::vocab::rdf::TYPE
                && predicate != plimsoll_rdf::vocab::rdfs::SUB_CLASS_OF
        })
        .map(warn)
        .collect()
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
    scanned: u64,
    targeted: u64,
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
                let outcome = page.and_then(|page| self.validate(page, &window, &mut validator, output));
                // The job has failed, so the other threads can stop.
                outcome.inspect_err(|_| *lock(&self.pages) = Box::new(std::iter::empty()))?;
            }
        }
    }

    fn validate(
        &self,
        page: Vec<Entity>,
        window: &Window<'_>,
        validator: &mut NodeValidator<'_>,
        output: &Mutex<&mut Output<'_>>,
    ) -> Result<(), JobError> {
        let nodes = window.admit(self.own, &page, self.followed)?;
        let (scanned, mut targeted, mut keys, mut found) = (page.len() as u64, 0, Vec::new(), Vec::new());
        for (entity, node) in page.into_iter().zip(nodes) {
            let results = validator
                .validate(node, |value| window.table_of(value) == Some(self.own))
                .map_err(JobError::permanent)?;
            targeted += u64::from(results.is_some());
            if let Some(results) = results.filter(|results| !results.is_empty()) {
                keys.push(entity.key);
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
        (totals.scanned, totals.targeted) = (totals.scanned + scanned, totals.targeted + targeted);
        verdicts.iter().for_each(|verdict| totals.tally.add(verdict));
        totals.with_findings.extend(keys);
        self.job.progress(totals.scanned, self.tables.all[self.own].input.size());
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
