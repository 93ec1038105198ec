//! Runs a listener's rules for some of its focus nodes.

use plimsoll_contract::{DependencyKey, JobError, Record};
use plimsoll_rdf::Graph;
use plimsoll_runtime::{JobContext, Output};
use plimsoll_shacl::{NodeValidation, RuleGraph};
use serde_json::json;

use super::Listener;
use super::known::{Known, States};
use crate::output::ResultChangelog;
use crate::row_graph::Tables;
use crate::row_graph::{GraphLimit, RowGraph};
use crate::validation::result_key;
use crate::validation::{external_id, text_property};

const BATCH: usize = 1024;

/// Finds the focus node of a consumed record, since its tombstone does not say, and its next version may have another.
pub(super) fn record_fact(record: &Record) -> DependencyKey {
    DependencyKey::of(&["record", &record.space, &record.external_id])
}

pub(super) struct Materializer<'a> {
    pub(super) listener: &'a Listener,
    pub(super) job: &'a JobContext,
    pub(super) journal: ResultChangelog,
    /// Whether all that each focus node's results rest on is noted.
    pub(super) is_tracked: bool,
    /// How many focus nodes no rule is run for, and the first.
    pub(super) untargeted: Option<(u64, String)>,
}

impl Materializer<'_> {
    /// It needs the stack that the engine asks for.
    pub(super) fn run(
        &mut self,
        tables: &Tables<'_>,
        states: &States<'_>,
        keys: &[String],
        output: &mut Output<'_>,
        emit: &mut dyn FnMut(&mut Output<'_>, Record) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let (shapes, mut batches) = (&self.listener.shapes, keys.chunks(BATCH));
        let validation = NodeValidation::new(shapes).now(self.job.started_at());
        let followed = shapes.vocabulary().map(String::from).collect();
        loop {
            let (window, mut limit) = (&RowGraph::new(tables), GraphLimit::default());
            let known = &Known::new(window, states);
            let rules = validation.with_rules(known).map_err(JobError::permanent)?;
            let rules = rules.start();
            while limit.allows(window) {
                let Some(batch) = batches.next() else {
                    return Ok(());
                };
                window.prefetch(batch, &followed)?;
                let (before, mut after) = (states.get(batch)?, Vec::new());
                for (focus, state) in batch.iter().zip(&before) {
                    let derived = self.derive(window, known, rules, focus, &state.consumed)?;
                    let noted = window.finish_tracking();
                    self.is_tracked &= noted.is_some();
                    let facts = noted
                        .into_iter()
                        .flat_map(|reads| reads.dependencies)
                        .chain(derived.iter().map(result_key))
                        .chain(state.consumed.iter().map(record_fact));
                    output.note_reads(facts.map(|fact| (fact, focus.clone())).collect())?;
                    after.push(derived);
                }
                self.journal.prefetch(self.job, after.iter().flatten())?;
                for ((focus, state), derived) in batch.iter().zip(before).zip(after) {
                    self.journal
                        .settle(self.job, focus, focus, &state.derived, &derived)?
                        .into_iter()
                        .try_for_each(|record| emit(output, record))?;
                    output.put(focus.clone(), state.row_with(&derived)?)?;
                }
            }
        }
    }

    /// The window is left with the notes of what that read.
    fn derive(
        &mut self,
        window: &RowGraph<'_>,
        known: &Known<'_>,
        rules: &RuleGraph<'_>,
        focus: &str,
        consumed: &[Record],
    ) -> Result<Vec<Record>, JobError> {
        self.is_tracked = self.is_tracked && rules.forget();
        self.is_tracked.then(|| known.forget());
        // Its own row is noted too, so the window's focus is something else.
        window.start_tracking(self.is_tracked.then(|| known.terms().iri("")));
        let nodes = if consumed.is_empty() {
            Vec::new()
        } else {
            known.turn_to(focus, consumed)
        };
        let results = nodes
            .iter()
            .map(|&node| rules.results(node))
            .collect::<Result<Vec<_>, _>>();
        let results = window
            .first_error()
            .map_or(results.map_err(JobError::permanent), Err)?;
        let results = Vec::from_iter(results.into_iter().flatten());
        if results.is_empty() && !nodes.is_empty() && !nodes.iter().any(|&node| rules.targets(node))
        {
            self.untargeted.get_or_insert_with(|| (0, focus.into())).0 += 1;
        }
        let given = |iri: &str| {
            consumed
                .iter()
                .filter(|_| iri == focus)
                .find_map(|own| own.properties.get("focusNodeInstance"))
                .cloned()
        };
        // A rule may spell out the IRI that the earlier stage gave its result.
        let named = |iri: &str| {
            let is_it = |own: &&Record| {
                text_property(own, "ruleSetId")
                    .zip(text_property(own, "ruleId"))
                    .is_some_and(|(set, rule)| external_id(set, rule, iri) == own.external_id)
            };
            consumed
                .iter()
                .find(is_it)
                .map(|own| json!({ "space": own.space, "externalId": own.external_id }))
        };
        self.listener.author.records(
            &results,
            |iri| given(iri).or_else(|| window.instance(iri)),
            |iri| known.relation(iri).or_else(|| named(iri)),
        )
    }
}
