//! Runs inference rules on demand, for one node at a time.
//!
//! [`RuleGraph`] is a graph together with its inferences, and [`RuleResult`] is a
//! `dqs:RuleEngineResult` among them. [`RuleInfo`] validates and summarises the rules beforehand.
//! They rest on the analysis in this file: which triples a rule can construct, and about what.
//!
//! `dqs:` is Cognite's data-quality vocabulary. A *result* is a node of the class
//! `dqs:RuleEngineResult` that a rule constructs, whose `dqs:focusNode` is the node that it is
//! about.

mod graph;
mod info;
mod layer;
mod results;

pub use graph::RuleGraph;
pub use info::RuleInfo;
pub use results::{Cause, RuleResult, RuleResultError};

use crate::Shapes;
use crate::model::{Const, Inference, InferenceRule, NodeExpression};
use crate::sparql::{Anchor, Operand, Query, THIS_SLOT, Template};
use crate::vocab::FOCUS_NODE;

/// Describes one triple that a rule constructs, such as a triple of its `CONSTRUCT` template.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) about: About,
    /// The predicate, if it is a constant.
    predicate: Option<Const>,
    /// The object, if it is a constant.
    object: Option<Const>,
}

/// What the subject of a constructed triple is. It tells which nodes could construct the triple.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum About {
    /// The subject is the node that the rule is run for.
    Focus,
    /// The subject has that node as its `dqs:focusNode`.
    Result,
    /// The subject may be any node.
    Anything,
}

impl Shapes {
    /// Describes each triple that a rule constructs.
    pub(crate) fn outputs(&self, rule: &InferenceRule) -> Vec<Output> {
        match &rule.body {
            Inference::Triple(expressions) => vec![triple_rule_output(expressions)],
            Inference::Construct(query, _) => {
                let describe = |&[subject, predicate, object]: &[Template; 3]| Output {
                    about: self.classify_subject(subject, query),
                    predicate: template_constant(predicate),
                    object: template_constant(object),
                };
                query.template.iter().map(describe).collect()
            }
        }
    }

    fn classify_subject(&self, subject: Template, query: &Query) -> About {
        let focus_slot = match query.anchor {
            Anchor::This => THIS_SLOT,
            Anchor::Var(slot, _) => slot,
            Anchor::None => return About::Anything,
        };
        let focus = Template::Term(Operand::Var(focus_slot));
        if subject == focus {
            return About::Focus;
        }

        let names_focus = query
            .template
            .iter()
            .any(|&[other_subject, predicate, object]| {
                other_subject == subject
                    && self.template_text(predicate) == Some(FOCUS_NODE)
                    && object == focus
            });
        // A constant subject is shared by all focus nodes.
        if names_focus && template_constant(subject).is_none() {
            About::Result
        } else {
            About::Anything
        }
    }

    /// Returns the text of a part of a template, if it is a constant.
    fn template_text(&self, part: Template) -> Option<&str> {
        let constant = template_constant(part)?;
        Some(self.constants.term(constant).text())
    }
}

fn triple_rule_output([subject, predicate, object]: &[NodeExpression; 3]) -> Output {
    let constant = |expression: &NodeExpression| match expression {
        NodeExpression::Constant(constant) => Some(*constant),
        _ => None,
    };
    let about = match subject {
        NodeExpression::Focus => About::Focus,
        _ => About::Anything,
    };
    Output {
        about,
        predicate: constant(predicate),
        object: constant(object),
    }
}

fn template_constant(part: Template) -> Option<Const> {
    match part {
        Template::Term(Operand::Const(constant)) => Some(constant),
        _ => None,
    }
}
