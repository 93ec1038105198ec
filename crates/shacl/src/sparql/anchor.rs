//! Finds the variable that stands for the focus node in a rule that never mentions `$this`, so that the rule can be
//! run for one node at a time.

use plimsoll_rdf::vocab::rdf;

use super::algebra::Algebra;
use super::lower::Lowered;
use super::{At, Query, Template};
use crate::model::Constants;
use crate::vocab::{DQS, FOCUS_NODE};

#[derive(Debug)]
pub(crate) enum Anchor {
    This,
    /// With the query as it is planned when that variable is given.
    Var(usize, Box<Query>),
    None,
}

impl Lowered {
    pub(super) fn mentions_first(&self) -> bool {
        self.template
            .iter()
            .flatten()
            .any(|part| matches!(part, Template::Term(At::Var(0))))
            || self.pattern.used(&self.exists).contains(&0)
    }

    /// One that has a target class. Or else the results' focus, unless it may well be something other than a target.
    pub(super) fn anchor(&self, classes: &[&str], constants: &Constants) -> Option<usize> {
        let text = |at: At| {
            if let At::Const(constant) = at {
                constants.term(constant).text()
            } else {
                ""
            }
        };
        let focus = self.template.iter().find_map(|triple| match *triple {
            [_, Template::Term(predicate), Template::Term(At::Var(var))]
                if text(predicate) == FOCUS_NODE =>
            {
                Some(var)
            }
            _ => None,
        });
        let (mut required, certain) = (Vec::new(), self.pattern.certain());
        add_required(&self.pattern, &mut required);
        let typings = || {
            required
                .iter()
                .filter(|triple| text(triple[1]) == rdf::TYPE)
        };
        let typed = typings()
            .filter(|triple| classes.contains(&text(triple[2])))
            .filter_map(|triple| triple[0].var());
        let is_plain = |&var: &usize| {
            !typings().any(|triple| triple[0] == At::Var(var) && !classes.is_empty())
                && !required
                    .iter()
                    .any(|triple| triple[2] == At::Var(var) && !text(triple[1]).starts_with(DQS))
        };
        typed
            .filter(|var| certain.contains(var))
            .max_by_key(|&var| Some(var) == focus)
            .or(focus.filter(|var| certain.contains(var) && is_plain(var)))
    }
}

/// The triple patterns that every solution matches.
fn add_required(algebra: &Algebra, out: &mut Vec<[At; 3]>) {
    match algebra {
        Algebra::Triple(terms) => out.push(*terms),
        Algebra::Join(parts) => parts.iter().for_each(|part| add_required(part, out)),
        Algebra::Optional(inner, ..)
        | Algebra::Filter(inner, _)
        | Algebra::Extend(inner, ..)
        | Algebra::Minus(inner, _)
        | Algebra::Select(inner, ..)
        | Algebra::Group(inner, ..) => add_required(inner, out),
        Algebra::Path(..) | Algebra::Union(_) | Algebra::Values(..) | Algebra::InShapes(_) => {}
    }
}
