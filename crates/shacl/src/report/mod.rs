//! The outcome of a validation: a [`Report`] of [`ValidationResult`]s.
//!
//! A large graph can have millions of results, so a result is kept small. What all results of one
//! constraint have in common is in a shared [`Rule`], and what few results have is boxed.

mod rule;
mod severity;
mod turtle;

use std::cmp::Ordering;
use std::sync::Arc;

use plimsoll_rdf::{Term, TermRef};

pub use rule::Rule;
pub use severity::Severity;

use crate::Path;

/// The outcome of a validation. The same input gives the same results, in the same order.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) results: Vec<ValidationResult>,
    /// Each shape at which validation started, with the number of its focus nodes.
    pub(crate) focus_node_counts: Vec<(Term, usize)>,
}

impl Report {
    /// Returns whether the data conforms: every result, if any, has the severity Debug or Trace.
    pub fn conforms(&self) -> bool {
        !self.fails_at(&Severity::Info)
    }

    /// Returns whether some result is at least as severe as `threshold`.
    pub fn fails_at(&self, threshold: &Severity) -> bool {
        self.results
            .iter()
            .any(|result| result.rule.severity.is_at_least(threshold))
    }

    /// Returns the results, sorted by focus node and then by rule.
    pub fn results(&self) -> &[ValidationResult] {
        &self.results
    }

    /// Returns each shape that has targets, with the number of focus nodes that it validated.
    pub fn focus_node_counts(&self) -> impl Iterator<Item = (TermRef<'_>, usize)> {
        self.focus_node_counts
            .iter()
            .map(|(shape, count)| (shape.as_ref(), *count))
    }
}

/// One way in which a focus node does not conform.
#[derive(Clone, Debug)]
pub struct ValidationResult {
    pub(crate) rule: Arc<Rule>,
    pub(crate) targeting_shape: Arc<Term>,
    pub(crate) focus_node: Term,
    pub(crate) value: Option<Term>,
    pub(crate) extras: Option<Box<ResultExtras>>,
}

/// The parts of a result that most results do not have.
#[derive(Clone, Debug, Default)]
pub(crate) struct ResultExtras {
    /// A path that replaces the rule's.
    pub(crate) path: Option<Path>,
    /// Messages that replace the rule's, unless there are none.
    pub(crate) messages: Vec<Term>,
    pub(crate) annotations: Vec<(String, Term)>,
    pub(crate) details: Vec<ValidationResult>,
}

impl ValidationResult {
    /// Returns the constraint that was not met.
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// Returns the shape whose target selected the node at which validation started.
    pub fn targeting_shape(&self) -> TermRef<'_> {
        Term::as_ref(&self.targeting_shape)
    }

    /// Returns the node that does not conform.
    pub fn focus_node(&self) -> TermRef<'_> {
        self.focus_node.as_ref()
    }

    /// Returns the value that caused the result. Some results, such as those of `sh:minCount`,
    /// have none.
    pub fn value(&self) -> Option<TermRef<'_>> {
        self.value.as_ref().map(Term::as_ref)
    }

    /// Returns the path from the focus node to the value.
    pub fn path(&self) -> Option<&Path> {
        match &self.extras {
            Some(extras) if extras.path.is_some() => extras.path.as_ref(),
            _ => self.rule.path.as_ref(),
        }
    }

    /// Returns what is wrong, in words. This is the `sh:message`, in English if there are several,
    /// or else the [description](Rule::description) of the rule.
    pub fn message(&self) -> &str {
        preferred_text(self.messages()).unwrap_or(&self.rule.description)
    }

    /// Returns the messages that the shapes give for this result, in all their languages.
    pub fn messages(&self) -> &[Term] {
        match &self.extras {
            Some(extras) if !extras.messages.is_empty() => &extras.messages,
            _ => &self.rule.messages,
        }
    }

    /// Returns why the value does not conform to the shapes that a constraint such as `sh:node` or
    /// `sh:or` refers to. Details are limited in number and depth, and so may be incomplete.
    pub fn details(&self) -> &[ValidationResult] {
        match &self.extras {
            Some(extras) => &extras.details,
            None => &[],
        }
    }

    /// Returns the properties that `sh:resultAnnotation` adds, each as its IRI and its value.
    pub fn annotations(&self) -> &[(String, Term)] {
        match &self.extras {
            Some(extras) => &extras.annotations,
            None => &[],
        }
    }

    /// Compares results in the order of a report, which does not depend on how the work was
    /// divided among threads.
    pub(crate) fn report_order(&self, other: &Self) -> Ordering {
        self.focus_node
            .cmp(&other.focus_node)
            .then_with(|| self.rule.number.cmp(&other.rule.number))
            .then_with(|| self.value.cmp(&other.value))
            .then_with(|| self.path().cmp(&other.path()))
            .then_with(|| self.messages().cmp(other.messages()))
            .then_with(|| self.annotations().cmp(other.annotations()))
            .then_with(|| self.targeting_shape.cmp(&other.targeting_shape))
    }
}

/// Chooses among the translations of a text: the one without a language tag, or else the English
/// one, or else the first.
pub(crate) fn preferred_text(texts: &[Term]) -> Option<&str> {
    let text = texts.iter().min_by_key(|text| language_rank(text))?;
    Some(text.as_ref().text())
}

/// Ranks a text by its language. The lowest rank is preferred.
fn language_rank(text: &Term) -> u8 {
    let Term::Literal {
        language: Some(language),
        ..
    } = text
    else {
        return 0;
    };
    let is_english = language.split('-').next() == Some("en");
    if is_english { 1 } else { 2 }
}
