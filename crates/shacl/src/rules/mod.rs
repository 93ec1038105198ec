//! Rules, run for one node at a time, and the `dqs:RuleEngineResult`s that they construct.

mod graph;
mod info;
mod results;

pub use graph::RuleGraph;
pub use info::RuleInfo;
pub use results::{Cause, RuleResult};

use crate::Shapes;
use crate::model::{Const, Inference, InferenceRule, NodeExpression};
use crate::sparql::{Anchor, At, Template};
use crate::vocab::FOCUS_NODE;

/// One triple of a rule's template.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) about: About,
    /// Its predicate and object, where they are constant.
    constants: [Option<Const>; 2],
}

/// What a constructed triple's subject is, which says how to find the nodes that could construct it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum About {
    /// The node that the rule is run for.
    Focus,
    /// Something whose `dqs:focusNode` is that node.
    Result,
    Anything,
}

impl Shapes {
    pub(crate) fn outputs(&self, rule: &InferenceRule) -> Vec<Output> {
        let query = match &rule.body {
            Inference::Construct(query, _) => query,
            Inference::Triple([subject, predicate, object]) => {
                let constants = [predicate, object].map(|part| {
                    if let NodeExpression::Constant(own) = part {
                        Some(*own)
                    } else {
                        None
                    }
                });
                return vec![Output {
                    about: if matches!(subject, NodeExpression::Focus) {
                        About::Focus
                    } else {
                        About::Anything
                    },
                    constants,
                }];
            }
        };
        let focus = match query.anchor {
            Anchor::This => Some(Template::Term(At::Var(0))),
            Anchor::Var(var, _) => Some(Template::Term(At::Var(var))),
            Anchor::None => None,
        };
        let output = |&[subject, predicate, object]: &[Template; 3]| {
            let is_link = |own: &[Template; 3]| {
                own[0] == subject && self.text(own[1]) == Some(FOCUS_NODE) && Some(own[2]) == focus
            };
            let about = match Some(subject) == focus {
                true => About::Focus,
                false if query.template.iter().any(is_link) && constant(subject).is_none() => {
                    About::Result
                }
                false => About::Anything,
            };
            Output {
                about,
                constants: [predicate, object].map(constant),
            }
        };
        query.template.iter().map(output).collect()
    }

    fn text(&self, part: Template) -> Option<&str> {
        constant(part).map(|own| self.constants.term(own).text())
    }
}

fn constant(part: Template) -> Option<Const> {
    if let Template::Term(At::Const(own)) = part {
        Some(own)
    } else {
        None
    }
}
