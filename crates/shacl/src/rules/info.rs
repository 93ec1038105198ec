//! What the rules say of themselves: their ids, their results and what they depend on.

use std::collections::BTreeSet;

use plimsoll_rdf::vocab::rdf;

use super::About;
use crate::compile::ShapesReader;
use crate::error::Result;
use crate::model::{Inference, InferenceRule};
use crate::sparql::{Anchor, Template};
use crate::vocab::{DQS, FOCUS_NODE, RESULT, RULE_ID};
use crate::{Diagnostic, Error, Shapes};

/// The rules of some shapes, as other rules see them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RuleInfo {
    /// How many are active.
    pub count: usize,
    /// The `dqs:ruleId`s of their results.
    pub results: BTreeSet<String>,
    /// Whether a result may have another, since its id is computed.
    pub computes_ids: bool,
    /// Whether two nodes may give the same result, since it need not be about the node that its rule is run for.
    pub may_share: bool,
    /// The predicates that they infer.
    pub predicates: BTreeSet<String>,
    /// Each `dqs:dependsOn` that names none of them, with where it does.
    pub needs: Vec<(String, Diagnostic)>,
}

impl Shapes {
    /// Verifies the rules for use in a [`RuleGraph`](crate::RuleGraph).
    ///
    /// # Errors
    /// If one is ill-formed, constructs a result that lacks a part, or does not run after those that it depends on.
    pub fn rule_info(&self) -> Result<RuleInfo, Error> {
        let (rules, reader, mut names) = (
            self.inference_rules()?,
            ShapesReader::new(&self.shapes_graph),
            Vec::new(),
        );
        let mut info = RuleInfo {
            count: rules.len(),
            ..RuleInfo::default()
        };
        for rule in rules {
            let mut own = self.result_ids(rule, &reader, &mut info.computes_ids)?;
            info.may_share |= self
                .outputs(rule)
                .iter()
                .any(|output| output.about == About::Anything);
            info.results.extend(own.iter().map(|&id| id.into()));
            info.predicates
                .extend(self.outputs(rule).iter().filter_map(|output| {
                    Some(self.constants.term(output.constants[0]?).text().into())
                }));
            own.extend(
                reader
                    .optional(rule.origin[2], RULE_ID)?
                    .map(|id| reader.string(id))
                    .transpose()?,
            );
            names.push(own);
        }
        let named =
            |id: &str| Vec::from_iter((0..rules.len()).filter(|&at| names[at].contains(id)));
        let mut edges = Vec::new();
        for (at, rule) in rules.iter().enumerate() {
            for triple in reader.triples(rule.origin[2], &format!("{DQS}dependsOn")) {
                for id in reader
                    .one_or_list(triple)?
                    .into_iter()
                    .map(|id| reader.term(id).text())
                {
                    let others = named(id);
                    info.needs.extend(others.is_empty().then(|| {
                        (
                            id.into(),
                            reader.diagnostic(triple, &format!("names `{id}`")),
                        )
                    }));
                    edges.extend(others.into_iter().map(|other| (at, other, id, triple)));
                }
            }
        }
        let Some(&(at, other, id, triple)) = edges
            .iter()
            .find(|&&(at, other, ..)| rules[other].order >= rules[at].order)
        else {
            return Ok(info);
        };
        let mut reached = BTreeSet::from([other]);
        while let Some(edge) = edges
            .iter()
            .find(|edge| reached.contains(&edge.0) && !reached.contains(&edge.1))
        {
            reached.insert(edge.1);
        }
        let complaint = if reached.contains(&at) {
            format!("names `{id}`, which makes a cycle; a rule can only depend on earlier ones")
        } else {
            format!(
                "names `{id}`, which does not run first; give that rule a lower sh:order than this one's"
            )
        };
        Err(reader.ill_formed(triple, &complaint))
    }

    fn result_ids(
        &self,
        rule: &InferenceRule,
        reader: &ShapesReader<'_>,
        computes_ids: &mut bool,
    ) -> Result<BTreeSet<&str>> {
        let (Inference::Construct(query, _), mut ids) = (&rule.body, BTreeSet::new()) else {
            return Ok(BTreeSet::new());
        };
        let is_typing = |triple: &&[Template; 3]| {
            (self.text(triple[1]), self.text(triple[2])) == (Some(rdf::TYPE), Some(RESULT))
        };
        for [result, ..] in query.template.iter().filter(is_typing) {
            let part = |predicate: &str| {
                let found = query
                    .template
                    .iter()
                    .find(|own| own[0] == *result && self.text(own[1]) == Some(predicate));
                let name = predicate.trim_start_matches(DQS);
                found.ok_or_else(|| {
                    reader.ill_formed(
                        rule.origin,
                        &format!(
                            "constructs a result without a dqs:{name}; add one to its template"
                        ),
                    )
                })
            };
            let id = part(FOCUS_NODE)
                .and(part(RULE_ID))
                .map(|triple| self.text(triple[2]))?;
            if matches!(query.anchor, Anchor::None) {
                let complaint = "does not say which variable is its shape's target; call that $this, or give it the target class, as in `?o a ex:Order`";
                return Err(reader.ill_formed(rule.origin, complaint));
            }
            *computes_ids |= id.is_none();
            ids.extend(id);
        }
        Ok(ids)
    }
}
