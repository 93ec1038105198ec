//! One job of a check: every row of its dataset, or those that changes affect, validated on every core.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use foldhash::HashSet;
use plimsoll_contract::{Entity, JobError, Outcome, Outdated, Tally, Verdict};
use plimsoll_rdf::{Graph, Term, TermId};
use plimsoll_runtime::{InputReader, JobContext, Output};
use plimsoll_shacl::{NodeValidation, NodeValidator};

use crate::check::Check;
use crate::doubts::doubts;
use crate::sync::{self, Affected, Cursor};
use crate::tables::Tables;
use crate::window::Window;

/// A thread starts a new window past this many terms, which bounds its memory.
const WINDOW_TERMS: usize = 400_000;
const PAGE: usize = 4096;
/// To note a row's reads, nothing may be remembered from the row before. A thread that reads more than this for
/// each row of the inputs stops noting, so that shapes which lean on that memory stay linear.
const READS_PER_ROW: u64 = 32;

type Pages<'a> = Box<dyn Iterator<Item = Result<Vec<Entity>, JobError>> + Send + 'a>;

pub(crate) fn scan(check: &Check, job: &JobContext) -> Result<Outcome, JobError> {
    let (input, tables) = (job.input(&check.dataset)?, Tables::new(&check.namespace, job.inputs()));
    let own = tables
        .position(&check.dataset)
        .ok_or_else(|| JobError::permanent("the check's dataset is not among its inputs"))?;
    let reach = check.shapes.reach(tables.all[own].class.as_deref());
    let mut outcome = Outcome::default();
    outcome.warnings = doubts(check, job, &tables, &tables.all[own], &reach)?;

    let named = check.shapes.target_nodes().filter_map(|node| check.namespace.parse_entity(node));
    let named: BTreeSet<_> =
        named.filter(|(dataset, _)| *dataset == check.dataset).map(|(_, key)| key.into_owned()).collect();
    let (keys, tally) = match sync::affected(job, &tables, own)? {
        Some(Affected { keys, facts, tally }) => {
            outcome.outdated = Outdated::ReadsOf(facts);
            let keys = Vec::from_iter(keys);
            let tally = without(tally, &keys, job.previous())?;
            (Some(keys), tally)
        }
        None => {
            outcome.outdated = Outdated::AllReads;
            (None, Tally::default())
        }
    };
    let scan = Scan {
        check,
        job,
        tables: &tables,
        own,
        followed: &reach.forward,
        size: keys.as_ref().map_or(input.size(), |keys| keys.len() as u64),
        validation: NodeValidation::new(&check.shapes).now(job.started_at()),
        pages: Mutex::new(
            keys.as_ref().map_or_else(|| Box::new(input.pages()) as Pages<'_>, |keys| pages_of(input, keys)),
        ),
        tracked: AtomicBool::new(true),
        totals: Mutex::new(Totals { tally, ..Totals::default() }),
    };
    let totals = job.write(|output| {
        let is_due = |key: &String| keys.as_ref().is_none_or(|keys| keys.binary_search(key).is_ok());
        let totals = scan.run(named.into_iter().filter(is_due), &Mutex::new(&mut *output))?;
        let has_findings = |key: &str| totals.with_findings.contains(key);
        match &keys {
            Some(keys) => keys
                .iter()
                .filter(|key| !has_findings(key))
                .try_for_each(|key| output.put(key.clone(), None))?,
            None => output.retain(has_findings)?,
        }
        Ok(totals)
    })?;

    let standard = ["Violation", "Warning", "Info", "Debug", "Trace"];
    let custom = totals.tally.by_severity.keys().filter(|name| !standard.contains(&name.as_str()));
    outcome.warnings.extend(
        custom.map(|name| format!("findings of severity {name} hold no row back; only sh:Violation does")),
    );
    let cursor = Cursor::at(job, totals.tally.clone(), scan.tracked.load(Ordering::Relaxed));
    outcome.cursor = Some(serde_json::to_value(cursor).map_err(JobError::permanent)?);
    (outcome.read, outcome.tally) = (totals.validated, Some(totals.tally));
    Ok(outcome)
}

/// The tally, less the standing verdicts of these keys.
fn without(mut tally: Tally, keys: &[String], verdicts: &InputReader) -> Result<Tally, JobError> {
    for keys in keys.chunks(PAGE) {
        for row in verdicts.get(keys)?.into_iter().flatten() {
            tally.remove(&Verdict::from_row(&row)?);
        }
    }
    Ok(tally)
}

/// The rows of those keys that have one.
fn pages_of<'a>(input: &'a InputReader, keys: &'a [String]) -> Pages<'a> {
    Box::new(keys.chunks(PAGE).map(|keys| {
        let rows = keys.iter().zip(input.get(keys)?);
        Ok(rows.filter_map(|(key, row)| Some(Entity::new(key.clone(), row?, input.version()))).collect())
    }))
}

struct Scan<'a> {
    check: &'a Check,
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    /// The checked dataset's place among the tables.
    own: usize,
    followed: &'a BTreeSet<String>,
    size: u64,
    validation: NodeValidation<'a>,
    pages: Mutex<Pages<'a>>,
    /// Whether the reads of every row so far are noted.
    tracked: AtomicBool,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    validated: u64,
    tally: Tally,
    with_findings: HashSet<String>,
}

/// One thread's tools.
struct Worker<'w, 'o, 'j> {
    window: &'w Window<'w>,
    validator: NodeValidator<'w>,
    reads_left: &'w mut u64,
    output: &'w Mutex<&'o mut Output<'j>>,
}

impl Scan<'_> {
    /// `named` are the keys that a `sh:targetNode` names. That one is missing is often the very thing to find.
    fn run(
        &self,
        named: impl Iterator<Item = String>,
        output: &Mutex<&mut Output<'_>>,
    ) -> Result<Totals, JobError> {
        thread::scope(|scope| {
            let cores =
                thread::available_parallelism().map_or(1, usize::from).min(self.size as usize / PAGE + 1);
            let spawn = |_| {
                thread::Builder::new()
                    .stack_size(plimsoll_shacl::STACK_BYTES)
                    .spawn_scoped(scope, || self.work(output))
            };
            let workers =
                (0..cores).map(spawn).collect::<Result<Vec<_>, _>>().map_err(JobError::temporary)?;
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        let window = &Window::new(self.tables);
        let named = named.map(|key| (window.node(self.own, &key), key));
        let absent: Vec<_> = named.filter(|(node, _)| window.table_of(*node).is_none()).collect();
        self.validate(
            absent,
            &mut Worker {
                window,
                validator: self.validation.on(window),
                reads_left: &mut self.allowance(),
                output,
            },
        )?;
        window.fault().map_or_else(
            || Ok(std::mem::take(&mut *lock(&self.totals))),
            |fault| Err(JobError::temporary(fault)),
        )
    }

    fn allowance(&self) -> u64 {
        READS_PER_ROW * self.tables.all.iter().map(|table| table.input.size()).sum::<u64>().max(10_000)
    }

    fn work(&self, output: &Mutex<&mut Output<'_>>) -> Result<(), JobError> {
        let mut reads_left = self.allowance();
        loop {
            let window = &Window::new(self.tables);
            let mut worker =
                Worker { window, validator: self.validation.on(window), reads_left: &mut reads_left, output };
            while window.terms().added() < WINDOW_TERMS {
                let Some(page) = lock(&self.pages).next() else { return Ok(()) };
                let outcome = page.and_then(|page| {
                    let nodes = window.admit(self.own, &page, self.followed)?;
                    self.validate(
                        nodes.into_iter().zip(page.into_iter().map(|entity| entity.key)),
                        &mut worker,
                    )
                });
                // The job has failed, so the other threads can stop.
                outcome.inspect_err(|_| *lock(&self.pages) = Box::new(std::iter::empty()))?;
            }
        }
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
        rows: impl IntoIterator<Item = (TermId, String)>,
        worker: &mut Worker<'_, '_, '_>,
    ) -> Result<(), JobError> {
        let Worker { window, validator, reads_left, output } = worker;
        let (mut validated, mut keys, mut found, mut reads) = (0, Vec::new(), Vec::new(), Vec::new());
        for (node, key) in rows {
            let is_tracked = self.tracked.load(Ordering::Relaxed) && validator.forget();
            window.start_noting(is_tracked.then_some(node));
            let results = validator.validate(node, |value| window.table_of(value) == Some(self.own));
            let results = results.map_err(JobError::permanent)?.ok_or_else(|| self.untargeted(&key))?;
            match window.noted(reads_left) {
                Some(facts) => reads.extend(facts.into_iter().map(|fact| (fact, key.clone()))),
                None => self.tracked.store(false, Ordering::Relaxed),
            }
            validated += 1;
            if !results.is_empty() {
                keys.push(key);
                found.push(results);
            }
        }
        lock(output).note_reads(reads)?;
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
        self.job.progress(totals.validated, self.size);
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
