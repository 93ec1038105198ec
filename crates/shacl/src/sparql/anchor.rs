//! Finds the variable that stands for the focus node in an inference rule that never mentions
//! `$this`.
//!
//! Such a rule describes the whole graph at once. Once this variable, the *anchor*, is known, the
//! rule can be run for one node at a time by giving the variable that node as its value.

use plimsoll_rdf::vocab::rdf;

use super::algebra::Algebra;
use super::lower::Lowered;
use super::{Operand, Query, Template};
use crate::model::Constants;
use crate::vocab::{DQS, FOCUS_NODE};

/// What stands for the focus node in a query.
#[derive(Debug)]
pub(crate) enum Anchor {
    /// `$this` stands for the focus node.
    This,
    /// Another variable does. This holds its slot (its index in a row), and the query as it is
    /// planned when that variable starts with a value.
    Var(usize, Box<Query>),
    /// Nothing does, so the query can only be run for the whole graph.
    None,
}

/// Returns the slot of the anchor of a rule whose shape targets `target_classes`.
///
/// The first choice is a variable that the query requires to have a target class. Failing that, it
/// is the object of `dqs:focusNode` in the `CONSTRUCT` template, unless that is likely to be
/// something other than a target.
pub(super) fn find(
    query: &Lowered,
    target_classes: &[&str],
    constants: &Constants,
) -> Option<usize> {
    let text = |operand: Operand| match operand {
        Operand::Const(constant) => constants.term(constant).text(),
        Operand::Var(_) => "",
    };
    let result_focus = query.template.iter().find_map(|triple| match *triple {
        [_, Template::Term(predicate), Template::Term(object)] if text(predicate) == FOCUS_NODE => {
            object.var()
        }
        _ => None,
    });
    let certain = query.pattern.certain_vars();
    let mut required = Vec::new();
    collect_required_triples(&query.pattern, &mut required);

    let typed_as_target = required
        .iter()
        .filter(|&&[_, predicate, class]| {
            text(predicate) == rdf::TYPE && target_classes.contains(&text(class))
        })
        .filter_map(|&[subject, _, _]| subject.var())
        .filter(|var| certain.contains(var))
        .max_by_key(|&var| Some(var) == result_focus);
    if typed_as_target.is_some() {
        return typed_as_target;
    }

    let var = result_focus?;
    let focus = Operand::Var(var);
    let has_other_class = !target_classes.is_empty()
        && required
            .iter()
            .any(|&[subject, predicate, _]| subject == focus && text(predicate) == rdf::TYPE);
    let is_value_in_data = required
        .iter()
        .any(|&[_, predicate, object]| object == focus && !text(predicate).starts_with(DQS));
    if !certain.contains(&var) || has_other_class || is_value_in_data {
        return None;
    }
    Some(var)
}

/// Appends the triple patterns that every solution matches.
fn collect_required_triples(algebra: &Algebra, out: &mut Vec<[Operand; 3]>) {
    match algebra {
        Algebra::Triple(terms) => out.push(*terms),
        Algebra::Join(parts) => {
            for part in parts {
                collect_required_triples(part, out);
            }
        }
        Algebra::Optional(inner, ..)
        | Algebra::Filter(inner, _)
        | Algebra::Extend(inner, ..)
        | Algebra::Minus(inner, _)
        | Algebra::Select(inner, ..)
        | Algebra::Group(inner, ..) => collect_required_triples(inner, out),
        Algebra::Path(..) | Algebra::Union(_) | Algebra::Values(..) | Algebra::InShapes(_) => {}
    }
}
