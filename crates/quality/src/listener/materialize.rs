//! Runs a listener's rules for some focus nodes, and stores the results with their dependencies.
//!
//! A listener *consumes* rule results from a stream of records, and its own rules *derive* further
//! results from them. Each result is about one focus node. A node's *dependencies* are all that the
//! rules have read for it.

use std::collections::BTreeSet;

use plimsoll_contract::{JobError, Record};
use plimsoll_handler::{JobContext, Output};
use plimsoll_rdf::{Graph, TermId};
use plimsoll_shacl::{NodeValidation, RuleGraph};
use serde_json::{Value, json};

use super::Listener;
use super::derive::ResultSink;
use super::result_graph::ResultGraph;
use super::state::{FocusState, FocusStates, consumed_record_key};
use crate::output::ResultChangelog;
use crate::row_graph::{GraphLimit, RowGraph, Tables};
use crate::validation::{external_id, result_key, text_property};

/// How many focus nodes have their rows and states fetched together.
const BATCH_SIZE: usize = 1024;

/// Runs the rules during one job of a listener.
pub(super) struct Materializer<'a> {
    listener: &'a Listener,
    job: &'a JobContext,
    /// Compares the results with those of the last job, so that only changes become records.
    changelog: ResultChangelog,
    /// Whether all dependencies of every focus node so far have been noted.
    pub(super) is_tracked: bool,
    /// The number of focus nodes that no rule's shape targets, and the first of them.
    untargeted_count: u64,
    first_untargeted: Option<String>,
}

/// The graphs that rules are run on: the project's rows, the consumed results, and what the rules
/// infer. Each adds triples to the one before it.
struct Layers<'a> {
    rows: &'a RowGraph<'a>,
    results: &'a ResultGraph<'a>,
    rules: &'a RuleGraph<'a>,
}

impl<'a> Materializer<'a> {
    pub(super) fn new(
        listener: &'a Listener,
        job: &'a JobContext,
        changelog: ResultChangelog,
    ) -> Self {
        Self {
            listener,
            job,
            changelog,
            is_tracked: true,
            untargeted_count: 0,
            first_untargeted: None,
        }
    }

    /// Writes the rows of the focus nodes to `output`, and the changed results to `sink`.
    ///
    /// The thread needs a stack of [`plimsoll_shacl::STACK_BYTES`].
    pub(super) fn run(
        &mut self,
        tables: &Tables<'_>,
        states: &FocusStates<'_>,
        focus_nodes: &[String],
        output: &mut Output<'_>,
        sink: &mut ResultSink,
    ) -> Result<(), JobError> {
        let shapes = &self.listener.shapes;
        let validation = NodeValidation::new(shapes).now(self.job.details().started_at());
        let vocabulary: BTreeSet<String> = shapes.mentioned_iris().map(String::from).collect();

        // The graphs keep all that they have fetched, so they are replaced once they grow large.
        let mut batches = focus_nodes.chunks(BATCH_SIZE);
        'graphs: loop {
            let rows = &RowGraph::new(tables);
            let results = &ResultGraph::new(rows, states);
            let rules = validation
                .with_rules(results)
                .map_err(JobError::permanent)?;
            let layers = Layers {
                rows,
                results,
                rules: rules.start(),
            };

            let mut limit = GraphLimit::default();
            while limit.allows(rows) {
                let Some(batch) = batches.next() else {
                    break 'graphs;
                };
                rows.prefetch(batch, &vocabulary)?;
                self.run_batch(&layers, states, batch, output, sink)?;
            }
        }

        // A result that several focus nodes may share is decided only after all have been run.
        let stored_results = |row: &_| Ok(FocusState::from_row(Some(row))?.derived);
        for record in self.changelog.finish(self.job, stored_results)? {
            sink.push(output, record)?;
        }
        Ok(())
    }

    /// Returns a warning if some focus nodes have results for which no rule is run.
    pub(super) fn untargeted_warning(&self) -> Option<String> {
        let first = self.first_untargeted.as_ref()?;
        Some(format!(
            "no rule's shape targets {} of the focus nodes, such as {first}; see that their rows \
             are in the project, or narrow the `filter`",
            self.untargeted_count
        ))
    }

    fn run_batch(
        &mut self,
        layers: &Layers<'_>,
        states: &FocusStates<'_>,
        focus_nodes: &[String],
        output: &mut Output<'_>,
        sink: &mut ResultSink,
    ) -> Result<(), JobError> {
        let states = states.get(focus_nodes)?;
        let mut all_derived = Vec::new();
        for (focus, state) in focus_nodes.iter().zip(&states) {
            let derived = self.derive(layers, focus, &state.consumed)?;
            let reads = layers.rows.finish_tracking();
            self.is_tracked &= reads.is_some();

            let dependencies = reads
                .into_iter()
                .flat_map(|reads| reads.dependencies)
                .chain(derived.iter().map(result_key))
                .chain(state.consumed.iter().map(consumed_record_key));
            output.note_dependencies(dependencies.map(|key| (key, focus.clone())).collect())?;
            all_derived.push(derived);
        }

        self.changelog
            .prefetch(self.job, all_derived.iter().flatten())?;
        for ((focus, state), derived) in focus_nodes.iter().zip(states).zip(all_derived) {
            for record in self
                .changelog
                .settle(self.job, focus, focus, &state.derived, &derived)?
            {
                sink.push(output, record)?;
            }
            output.put(focus.clone(), state.to_row(&derived)?)?;
        }
        Ok(())
    }

    /// Runs the rules for one focus node. The row graph is left tracking what they have read.
    fn derive(
        &mut self,
        layers: &Layers<'_>,
        focus: &str,
        consumed: &[Record],
    ) -> Result<Vec<Record>, JobError> {
        self.start_tracking(layers);
        // The rules run for the focus node, and for each consumed result as a node.
        let mut nodes: Vec<TermId> = Vec::new();
        if !consumed.is_empty() {
            nodes = layers.results.set_focus(focus, consumed);
        }

        let inferred: Result<Vec<_>, _> = nodes
            .iter()
            .map(|&node| layers.rules.results(node))
            .collect();
        // A failed lookup says more than the engine's error about it.
        if let Some(error) = layers.rows.first_error() {
            return Err(error);
        }
        let inferred = inferred.map_err(JobError::permanent)?;
        let results: Vec<_> = inferred.into_iter().flatten().collect();

        if results.is_empty()
            && !nodes.is_empty()
            && !nodes.iter().any(|&node| layers.rules.targets(node))
        {
            self.untargeted_count += 1;
            self.first_untargeted.get_or_insert_with(|| focus.into());
        }

        let focus_instance = |iri: &str| {
            if iri == focus
                && let Some(instance) = stated_instance(consumed)
            {
                return Some(instance.clone());
            }
            layers.rows.instance(iri)
        };
        let cause = |iri: &str| {
            let reference = layers.results.record_reference(iri);
            reference.or_else(|| find_by_result_iri(consumed, iri))
        };
        self.listener
            .result_builder
            .records(&results, focus_instance, cause)
    }

    fn start_tracking(&mut self, layers: &Layers<'_>) {
        // The caches are cleared, so that every read reaches the row graph and is noted there.
        self.is_tracked = self.is_tracked && layers.rules.forget();
        if !self.is_tracked {
            layers.rows.start_tracking(None);
            return;
        }
        layers.results.clear();
        // The row graph does not note reads of its focus. A listener depends on its focus node's
        // row like on any other, so the row graph is given a dummy focus.
        layers
            .rows
            .start_tracking(Some(layers.results.terms().iri("")));
    }
}

/// Returns the `focusNodeInstance` that the consumed results give their focus node.
fn stated_instance(consumed: &[Record]) -> Option<&Value> {
    consumed
        .iter()
        .find_map(|record| record.properties.get("focusNodeInstance"))
}

/// Returns a reference to the consumed record of the result that an earlier rule gave this IRI.
///
/// A rule may spell out that IRI as a cause, in place of matching the result's node.
fn find_by_result_iri(consumed: &[Record], iri: &str) -> Option<Value> {
    for record in consumed {
        if let Some(rule_set) = text_property(record, "ruleSetId")
            && let Some(rule) = text_property(record, "ruleId")
            && external_id(rule_set, rule, iri) == record.external_id
        {
            return Some(json!({ "space": record.space, "externalId": record.external_id }));
        }
    }
    None
}
