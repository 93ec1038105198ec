//! Runs the shapes' rules (`sh:rule`) over a whole graph, and adds what they infer to it.
//!
//! [`RuleGraph`](crate::RuleGraph) runs the same rules on demand instead, one node at a time. Both
//! get a rule's triples from [`Evaluator::construct`].
//!
//! *Background* triples, such as those of an ontology, are read by lookups but are not data to
//! validate. A *background node* is the subject of such triples and of no others.

use plimsoll_rdf::{MemoryGraph, Term, TermId, Triple};

use crate::error::Result;
use crate::eval::{Evaluator, Settings};
use crate::model::{Inference, InferenceRule};
use crate::parallel::{CHUNK_SIZE, split_off_thread_local};
use crate::sparql::{Anchor, Query, QueryError, Row, Template};
use crate::{Error, Options, Shapes};

const MAX_INFERRED: usize = 10_000_000;
const TOO_MANY_TRIPLES: QueryError = QueryError::TooManyTriples {
    limit: MAX_INFERRED,
};

impl Shapes {
    /// Adds to `data` what the shapes' rules infer, and returns the new triples in that order.
    ///
    /// Rules run once each, in order, unless the options say to [`iterate`](Options::iterate). Each
    /// sees what the earlier ones inferred. Background nodes are their targets too, since that is
    /// how an ontology's axioms reach the data. What is inferred about such a node is background
    /// too, and is not returned.
    ///
    /// # Errors
    /// Fails if a rule is ill-formed or cannot be evaluated, or if the rules reach a limit while
    /// they still infer new triples. `data` may have grown by then.
    pub fn infer(&self, data: &mut MemoryGraph, options: &Options) -> Result<Vec<Triple>, Error> {
        let rules = self.inference_rules()?;
        let original_len = data.len();
        let mut inferred = Vec::new();
        let mut pass_count = 0;
        loop {
            let mut last_productive_rule = None;
            for (index, rule) in rules.iter().enumerate() {
                let len_before = data.len();
                for triple in self.run_rule(index, data, options)? {
                    inferred.extend(insert_inferred(data, &triple));
                }
                if data.len() > len_before {
                    last_productive_rule = Some(rule);
                }
                if data.len() - original_len > MAX_INFERRED {
                    return Err(self.unsettled_error(rule, &TOO_MANY_TRIPLES.to_string()));
                }
            }
            pass_count += 1;

            let Some(max_passes) = options.max_passes else {
                return Ok(inferred);
            };
            let Some(rule) = last_productive_rule else {
                return Ok(inferred);
            };
            if pass_count >= max_passes.get() {
                let cause = format!("it still infers new triples after {max_passes} passes");
                return Err(self.unsettled_error(rule, &cause));
            }
        }
    }

    /// Returns the rules in the order in which they run, or the error of an ill-formed one.
    pub(crate) fn inference_rules(&self) -> Result<&[InferenceRule]> {
        self.inference_rules
            .as_deref()
            .map_err(|ill_formed| Error::Shapes(ill_formed.clone()))
    }

    fn unsettled_error(&self, rule: &InferenceRule, cause: &str) -> Error {
        let message = format!("sh:rule does not settle: {cause}");
        Error::Evaluation(Box::new(self.shapes_graph.diagnostic(rule.origin, message)))
    }

    /// Returns what the rule with this index infers from the graph as it stands.
    fn run_rule(
        &self,
        index: usize,
        data: &MemoryGraph,
        options: &Options,
    ) -> Result<Vec<[Term; 3]>> {
        let rule = &self.inference_rules()?[index];
        let settings = Settings {
            now: options.time(),
            // `round` goes into the labels of new blank nodes. Using the graph's size keeps them
            // apart from those of earlier runs.
            round: data.len(),
            targets_background: true,
        };
        let view = data.view();
        let mut evaluator = Evaluator::new(self, &view, settings);
        let mut nodes = evaluator.nodes_to_run_for(rule)?;

        let thread_local_nodes = split_off_thread_local(&mut nodes, data);
        let mut triples = evaluator.infer_new_triples(index, &thread_local_nodes)?;
        let chunks: Vec<_> = nodes.chunks(CHUNK_SIZE).collect();
        let triples_by_chunk = self.map_in_parallel(
            data,
            &mut evaluator,
            &chunks,
            options.thread_count(),
            |evaluator, nodes| evaluator.infer_new_triples(index, nodes),
        )?;
        triples.extend(triples_by_chunk.into_iter().flatten());
        Ok(triples)
    }
}

/// Adds an inferred triple to the graph, and returns its ids if it is new and not background.
fn insert_inferred(data: &mut MemoryGraph, triple: &[Term; 3]) -> Option<Triple> {
    let triple = triple.each_ref().map(Term::as_ref);
    if let Some(subject) = data.dictionary().get(triple[0])
        && data.is_only_background(subject)
    {
        data.insert_background(triple);
        return None;
    }
    data.insert(triple)
}

/// How much a rule that never mentions `$this` constructs when it is run for one node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// It constructs everything that its query finds in the graph.
    WholeGraph,
    /// It constructs only what is about the node, if the rule has an [`Anchor`]: a variable that
    /// stands for the node.
    FocusNode,
}

/// Receives a constructed triple. If it keeps the triple, it adds one to [`Evaluator::emitted`].
type TripleSink<'s, 'a> = &'s mut dyn FnMut(&mut Evaluator<'a>, Triple);

impl<'a> Evaluator<'a> {
    /// Returns whether the node conforms to every `sh:condition` of the rule.
    pub(crate) fn meets_conditions(&mut self, rule: &InferenceRule, focus: TermId) -> Result<bool> {
        for &condition in &rule.conditions {
            if !self.conforms(condition, focus)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns the rule's focus nodes, or just one of them if all would give the same triples.
    fn nodes_to_run_for(&mut self, rule: &InferenceRule) -> Result<Vec<TermId>> {
        let nodes = self.focus_nodes(rule.shape)?;
        let is_same_for_all =
            matches!(&rule.body, Inference::Construct(query, _) if !query.depends_on_this);
        if !is_same_for_all {
            return Ok(nodes);
        }
        for node in nodes {
            if self.meets_conditions(rule, node)? {
                return Ok(vec![node]);
            }
        }
        Ok(Vec::new())
    }

    /// Returns the triples that a rule constructs for these nodes and the data lacks. They are
    /// terms rather than ids, since the id of a computed term has a meaning only on this thread.
    fn infer_new_triples(&mut self, rule_index: usize, nodes: &[TermId]) -> Result<Vec<[Term; 3]>> {
        let rule = &self.shapes.inference_rules()?[rule_index];
        let mut triples = Vec::new();
        for &node in nodes {
            self.construct(rule, node, Extent::WholeGraph, &mut |this, triple| {
                if !this.data.contains(triple) {
                    this.emitted += 1;
                    triples.push(triple.map(|id| this.data.term(id).into_owned()));
                }
            })?;
        }
        Ok(triples)
    }

    /// Gives `sink` the triples that a rule constructs for a node, if that meets its conditions.
    pub(crate) fn construct(
        &mut self,
        rule: &'a InferenceRule,
        focus: TermId,
        extent: Extent,
        sink: TripleSink<'_, 'a>,
    ) -> Result<()> {
        if !self.meets_conditions(rule, focus)? {
            return Ok(());
        }
        self.queries.start_focus_node(focus);
        let outcome = match &rule.body {
            Inference::Triple(expressions) => self
                .combinations(expressions, focus, rule.origin)?
                .try_for_each(|ids| self.emit([ids[0], ids[1], ids[2]], sink)),
            Inference::Construct(query, [shapes_graph, current_shape]) => {
                let mut pre_bound = vec![
                    Some(focus),
                    Some(self.data.constant_id(*shapes_graph)),
                    Some(self.data.constant_id(*current_shape)),
                ];
                let mut query = query;
                if extent == Extent::FocusNode
                    && let Anchor::Var(slot, anchored_query) = &query.anchor
                {
                    pre_bound.resize(pre_bound.len().max(slot + 1), None);
                    pre_bound[*slot] = Some(focus);
                    query = anchored_query;
                }
                self.query(query, &pre_bound, &mut |this, row| {
                    Ok(this.fill_template(query, row, sink)?)
                })
            }
        };
        outcome.map_err(|cause| self.cannot_evaluate(rule.origin, Some(focus), &cause))
    }

    /// Emits the triples of a `CONSTRUCT` template for one solution.
    fn fill_template(
        &mut self,
        query: &Query,
        row: &Row,
        sink: TripleSink<'_, 'a>,
    ) -> Result<(), QueryError> {
        let mut blank_nodes = Vec::new();
        for triple in &query.template {
            let ids = triple.map(|part| match part {
                Template::Term(operand) => self.operand_value(operand, row),
                Template::Blank(number) => {
                    while blank_nodes.len() <= number {
                        blank_nodes.push(self.new_blank_node(None));
                    }
                    Some(blank_nodes[number])
                }
            });
            self.emit(ids, sink)?;
        }
        Ok(())
    }

    /// Gives `sink` a triple. As in SPARQL, one with an unbound or misplaced term is left out.
    fn emit(
        &mut self,
        ids: [Option<TermId>; 3],
        sink: TripleSink<'_, 'a>,
    ) -> Result<(), QueryError> {
        if let [Some(subject), Some(predicate), Some(object)] = ids
            && !self.data.term(subject).is_literal()
            && self.data.term(predicate).is_iri()
        {
            sink(self, [subject, predicate, object]);
        }
        if self.emitted > MAX_INFERRED {
            return Err(TOO_MANY_TRIPLES);
        }
        Ok(())
    }
}
