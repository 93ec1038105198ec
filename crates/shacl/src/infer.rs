//! Runs the shapes' rules.

use plimsoll_rdf::{MemoryGraph, Term, TermId, Triple};

use crate::error::Result;
use crate::eval::{Evaluator, Settings};
use crate::model::{Inference, InferenceRule};
use crate::parallel::{CHUNK_SIZE, split_off_thread_local};
use crate::sparql::{Anchor, Stop, Template};
use crate::{Error, Options, Shapes};

const MAX_INFERRED: usize = 10_000_000;

impl Shapes {
    /// Adds to `data` what the shapes' rules infer, and returns the new triples in the order inferred.
    ///
    /// Rules run once each, in order, unless the options say to [`iterate`](Options::iterate). Each sees what the
    /// earlier ones inferred. Background nodes are their targets too, since that is how an ontology's axioms reach
    /// the data, but what is inferred about such a node is background, and is not returned.
    ///
    /// # Errors
    /// If a rule is ill-formed or cannot be evaluated, or the rules do not settle. `data` may have grown by then.
    pub fn infer(&self, data: &mut MemoryGraph, options: &Options) -> Result<Vec<Triple>, Error> {
        let rules = self.inference_rules()?;
        let (mut inferred, mut passes, size) = (Vec::new(), 0, data.len());
        loop {
            let mut last_fired = None;
            for (number, rule) in rules.iter().enumerate() {
                // The graph's size sets this rule's blank nodes apart from all before them.
                let settings = Settings {
                    now: options.time(),
                    round: data.len(),
                    targets_background: true,
                };
                for triple in self.fire((number, rule), data, settings, options.thread_count())? {
                    let triple = triple.each_ref().map(Term::as_ref);
                    let is_background = data
                        .dictionary()
                        .get(triple[0])
                        .is_some_and(|subject| data.is_only_background(subject));
                    if let Some(new) = if is_background {
                        data.insert_background(triple)
                    } else {
                        data.insert(triple)
                    } {
                        inferred.extend((!is_background).then_some(new));
                        last_fired = Some(rule);
                    }
                }
                if data.len() - size > MAX_INFERRED {
                    return Err(self.unsettled(rule, &too_many()));
                }
            }
            passes += 1;
            match (last_fired, options.max_passes) {
                (None, _) | (_, None) => return Ok(inferred),
                (Some(rule), Some(limit)) if passes >= limit.get() => {
                    return Err(self.unsettled(
                        rule,
                        &format!("it still infers new triples after {limit} passes"),
                    ));
                }
                _ => {}
            }
        }
    }

    pub(crate) fn inference_rules(&self) -> Result<&[InferenceRule]> {
        self.inference_rules
            .as_deref()
            .map_err(|ill_formed| Error::Shapes(ill_formed.clone()))
    }

    fn unsettled(&self, rule: &InferenceRule, cause: &str) -> Error {
        Error::Evaluation(Box::new(
            self.shapes_graph
                .diagnostic(rule.origin, format!("sh:rule does not settle: {cause}")),
        ))
    }

    /// What the rule infers from the graph as it stands.
    fn fire(
        &self,
        (number, rule): (usize, &InferenceRule),
        data: &MemoryGraph,
        settings: Settings<'_>,
        threads: usize,
    ) -> Result<Vec<[Term; 3]>> {
        let view = data.view();
        let mut evaluator = Evaluator::new(self, &view, settings);
        let mut nodes = evaluator.focus_nodes(rule.shape)?;
        let mut triples = Vec::new();
        if matches!(&rule.body, Inference::Construct(query, _) if !query.uses_first) {
            // Every focus node would give the same answer.
            let first = nodes.iter().find_map(|&node| {
                evaluator
                    .meets_conditions(rule, node)
                    .map(|met| met.then_some(node))
                    .transpose()
            });
            nodes = first.transpose()?.into_iter().collect();
        }
        for node in split_off_thread_local(&mut nodes, data) {
            evaluator.apply(number, node, &mut triples)?;
        }
        let found = self.map_in_parallel(
            data,
            &mut evaluator,
            &Vec::from_iter(nodes.chunks(CHUNK_SIZE)),
            threads,
            |evaluator, nodes| {
                let mut triples = Vec::new();
                nodes
                    .iter()
                    .try_for_each(|&node| evaluator.apply(number, node, &mut triples))
                    .map(|()| triples)
            },
        )?;
        triples.extend(found.into_iter().flatten());
        Ok(triples)
    }
}

/// Takes a triple, and counts it as [emitted](Evaluator::emitted) if it keeps it.
type Emit<'e, 'a> = &'e mut dyn FnMut(&mut Evaluator<'a>, Triple);

fn too_many() -> String {
    format!("more than {MAX_INFERRED} triples are inferred")
}

impl<'a> Evaluator<'a> {
    pub(crate) fn meets_conditions(&mut self, rule: &InferenceRule, focus: TermId) -> Result<bool> {
        rule.conditions.iter().try_fold(true, |met, &condition| {
            Ok(met && self.conforms(condition, focus)?)
        })
    }

    fn apply(&mut self, rule: usize, focus: TermId, out: &mut Vec<[Term; 3]>) -> Result<()> {
        self.construct(
            &self.shapes.inference_rules()?[rule],
            focus,
            false,
            &mut |this, triple| {
                if !this.data.contains(triple) {
                    this.emitted += 1;
                    out.push(triple.map(|id| this.data.term(id).into_owned()));
                }
            },
        )
    }

    /// With `is_anchored`, a rule that never mentions `$this` gives only what is about this node.
    pub(crate) fn construct(
        &mut self,
        rule: &'a InferenceRule,
        focus: TermId,
        is_anchored: bool,
        out: Emit<'_, 'a>,
    ) -> Result<()> {
        if !self.meets_conditions(rule, focus)? {
            return Ok(());
        }
        self.queries.blank_nodes = (Some(focus), 0);
        let outcome = match &rule.body {
            Inference::Triple(parts) => self
                .combinations(parts, focus, rule.origin)?
                .try_for_each(|ids| self.emit([ids[0], ids[1], ids[2]], out)),
            Inference::Construct(query, constants) => {
                let (mut pre_bound, mut query) = (
                    [
                        focus,
                        self.data.constant_id(constants[0]),
                        self.data.constant_id(constants[1]),
                    ]
                    .map(Some)
                    .to_vec(),
                    query,
                );
                if let (Anchor::Var(var, anchored), true) = (&query.anchor, is_anchored) {
                    pre_bound.resize(pre_bound.len().max(var + 1), None);
                    (pre_bound[*var], query) = (Some(focus), anchored);
                }
                self.query(query, &pre_bound, &mut |this, row| {
                    let mut blanks = Vec::new();
                    for triple in &query.template {
                        let ids = triple.map(|part| match part {
                            Template::Term(at) => this.value_at(at, row),
                            Template::Blank(number) => {
                                blanks.resize_with(blanks.len().max(number + 1), || {
                                    this.new_blank_node(None)
                                });
                                Some(blanks[number])
                            }
                        });
                        this.emit(ids, out).map_err(Stop::Failed)?;
                    }
                    Ok(())
                })
            }
        };
        outcome.map_err(|cause| self.cannot_evaluate(rule.origin, Some(focus), &cause))
    }

    /// As in SPARQL, what is not a triple is left out.
    fn emit(&mut self, ids: [Option<TermId>; 3], out: Emit<'_, 'a>) -> Result<(), String> {
        if let [Some(subject), Some(predicate), Some(object)] = ids
            && !self.data.term(subject).is_literal()
            && self.data.term(predicate).is_iri()
        {
            out(self, [subject, predicate, object]);
        }
        if self.emitted > MAX_INFERRED {
            Err(too_many())
        } else {
            Ok(())
        }
    }
}
