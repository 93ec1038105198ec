//! Validates and summarises inference rules before they run: their ids, their results and their
//! dependencies.
//!
//! A rule is known by its `dqs:ruleId`, and by the `dqs:ruleId` of each result in its template.
//! Another rule can name any of those in `dqs:dependsOn`, and must then run later.
//!
//! `dqs:` is Cognite's data-quality vocabulary. A *result* is a node of the class
//! `dqs:RuleEngineResult` that a rule constructs, whose `dqs:focusNode` is the node that it is
//! about. A rule's *template* is the triples of its `CONSTRUCT` clause.

use std::collections::BTreeSet;

use plimsoll_rdf::Triple;
use plimsoll_rdf::vocab::rdf;

use super::About;
use crate::compile::ShapesReader;
use crate::error::Result;
use crate::model::{Inference, InferenceRule};
use crate::sparql::{Anchor, Query, Template};
use crate::triple::TripleExt;
use crate::vocab::{DQS, FOCUS_NODE, RESULT, RULE_ID};
use crate::{Diagnostic, Error, Shapes};

/// A summary of the inference rules of some shapes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RuleInfo {
    /// The number of active rules.
    pub count: usize,
    /// The constant `dqs:ruleId`s of the results that the rules construct.
    pub results: BTreeSet<String>,
    /// Whether some result's `dqs:ruleId` is computed, and so may not be in `results`.
    pub computes_ids: bool,
    /// Whether two nodes may give the same result, because a result need not be about the node
    /// that its rule is run for.
    pub may_share: bool,
    /// The constant predicates of the triples that the rules infer.
    pub predicates: BTreeSet<String>,
    /// Each id in a `dqs:dependsOn` that none of these rules has, with where it is named.
    pub needs: Vec<(String, Diagnostic)>,
}

/// A `dqs:dependsOn` between two rules, which are given by their indexes.
struct Dependency<'a> {
    dependent: usize,
    prerequisite: usize,
    /// The id by which the prerequisite is named.
    id: &'a str,
    origin: Triple,
}

impl Shapes {
    /// Validates the rules for use in a [`RuleGraph`](crate::RuleGraph), and summarises them.
    ///
    /// # Errors
    /// Fails if a rule is ill-formed, constructs a result that lacks a part, or does not run after
    /// the rules that it depends on.
    pub fn rule_info(&self) -> Result<RuleInfo, Error> {
        let rules = self.inference_rules()?;
        let reader = ShapesReader::new(&self.shapes_graph);
        let mut info = RuleInfo {
            count: rules.len(),
            ..RuleInfo::default()
        };

        let mut ids_by_rule = Vec::new();
        for rule in rules {
            let mut ids = BTreeSet::new();
            for result_id in self.result_ids(rule, &reader)? {
                info.computes_ids |= result_id.is_none();
                ids.extend(result_id);
            }
            info.results.extend(ids.iter().map(|&id| id.into()));
            if let Some(triple) = reader.optional(rule.origin.object(), RULE_ID)? {
                ids.insert(reader.string(triple)?);
            }
            ids_by_rule.push(ids);

            for output in self.outputs(rule) {
                info.may_share |= output.about == About::Anything;
                if let Some(predicate) = output.predicate {
                    info.predicates
                        .insert(self.constants.term(predicate).text().into());
                }
            }
        }

        let dependencies = read_dependencies(rules, &ids_by_rule, &reader, &mut info.needs)?;
        validate_order(rules, &dependencies, &reader)?;
        Ok(info)
    }

    /// Returns the `dqs:ruleId` of each result in a rule's template, or `None` if it is computed.
    fn result_ids(
        &self,
        rule: &InferenceRule,
        reader: &ShapesReader<'_>,
    ) -> Result<Vec<Option<&str>>> {
        let Inference::Construct(query, _) = &rule.body else {
            return Ok(Vec::new());
        };
        let mut ids = Vec::new();
        for &[subject, predicate, object] in &query.template {
            let is_result = self.template_text(predicate) == Some(rdf::TYPE)
                && self.template_text(object) == Some(RESULT);
            if !is_result {
                continue;
            }
            let required_part = |predicate: &str| {
                self.template_object(query, subject, predicate)
                    .ok_or_else(|| {
                        let name = predicate.trim_start_matches(DQS);
                        let problem = format!(
                            "constructs a result without a dqs:{name}; add one to its template"
                        );
                        reader.ill_formed(rule.origin, &problem)
                    })
            };
            required_part(FOCUS_NODE)?;
            let id = required_part(RULE_ID)?;
            if matches!(query.anchor, Anchor::None) {
                let problem = "does not say which variable is its shape's target; \
                    call that $this, or give it the target class, as in `?o a ex:Order`";
                return Err(reader.ill_formed(rule.origin, problem));
            }
            ids.push(self.template_text(id));
        }
        Ok(ids)
    }

    /// Returns the first object that a query's template gives a subject and predicate.
    fn template_object(
        &self,
        query: &Query,
        subject: Template,
        predicate: &str,
    ) -> Option<Template> {
        let is_match = |triple: &&[Template; 3]| {
            triple[0] == subject && self.template_text(triple[1]) == Some(predicate)
        };
        let &[_, _, object] = query.template.iter().find(is_match)?;
        Some(object)
    }
}

/// Returns the dependencies among the rules, and adds each id that no rule has to `unknown`.
fn read_dependencies<'g>(
    rules: &[InferenceRule],
    ids_by_rule: &[BTreeSet<&str>],
    reader: &ShapesReader<'g>,
    unknown: &mut Vec<(String, Diagnostic)>,
) -> Result<Vec<Dependency<'g>>> {
    let depends_on = format!("{DQS}dependsOn");
    let mut dependencies = Vec::new();
    for (dependent, rule) in rules.iter().enumerate() {
        for origin in reader.triples(rule.origin.object(), &depends_on) {
            for term in reader.one_or_list(origin)? {
                let id = reader.term(term).text();
                let prerequisites: Vec<usize> = (0..rules.len())
                    .filter(|&index| ids_by_rule[index].contains(id))
                    .collect();
                if prerequisites.is_empty() {
                    unknown.push((
                        id.into(),
                        reader.diagnostic(origin, &format!("names `{id}`")),
                    ));
                }
                for prerequisite in prerequisites {
                    dependencies.push(Dependency {
                        dependent,
                        prerequisite,
                        id,
                        origin,
                    });
                }
            }
        }
    }
    Ok(dependencies)
}

/// Fails if a rule does not run after one that it depends on.
fn validate_order(
    rules: &[InferenceRule],
    dependencies: &[Dependency<'_>],
    reader: &ShapesReader<'_>,
) -> Result<()> {
    let is_out_of_order = |dependency: &&Dependency<'_>| {
        rules[dependency.prerequisite].order >= rules[dependency.dependent].order
    };
    let Some(dependency) = dependencies.iter().find(is_out_of_order) else {
        return Ok(());
    };

    let id = dependency.id;
    let problem = if is_in_cycle(dependency, dependencies) {
        format!("names `{id}`, which makes a cycle; a rule can only depend on earlier ones")
    } else {
        format!(
            "names `{id}`, which does not run first; \
             give that rule a lower sh:order than this one's"
        )
    };
    Err(reader.ill_formed(dependency.origin, &problem))
}

fn is_in_cycle(dependency: &Dependency<'_>, all: &[Dependency<'_>]) -> bool {
    let mut reached = BTreeSet::from([dependency.prerequisite]);
    while let Some(next) = all
        .iter()
        .find(|next| reached.contains(&next.dependent) && !reached.contains(&next.prerequisite))
    {
        reached.insert(next.prerequisite);
    }
    reached.contains(&dependency.dependent)
}
