use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use plimsoll_rdf::{Term, TermRef};

use crate::Path;
use crate::vocab::SH;

/// The outcome of a validation. The same input gives the same results, in the same order.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) results: Vec<ValidationResult>,
    pub(crate) checked: Vec<(Term, usize)>,
}

impl Report {
    /// Whether there is no result, other than of severity Debug or Trace.
    pub fn conforms(&self) -> bool {
        !self.fails_at(&Severity::Info)
    }

    /// Whether any result is at least this severe.
    pub fn fails_at(&self, threshold: &Severity) -> bool {
        self.results
            .iter()
            .any(|result| result.rule.severity.is_at_least(threshold))
    }

    /// The results, by focus node and then by rule.
    pub fn results(&self) -> &[ValidationResult] {
        &self.results
    }

    /// Each shape with targets, and how many focus nodes it validated.
    pub fn checked(&self) -> impl Iterator<Item = (TermRef<'_>, usize)> {
        self.checked
            .iter()
            .map(|(shape, count)| (shape.as_ref(), *count))
    }
}

/// One way in which a focus node does not conform.
#[derive(Clone, Debug)]
pub struct ValidationResult {
    pub(crate) rule: Arc<Rule>,
    /// The shape with the target that led here.
    pub(crate) root: Arc<Term>,
    pub(crate) focus_node: Term,
    pub(crate) value: Option<Term>,
    pub(crate) own: Option<Box<Particulars>>,
}

/// What few results have, and the rest take from their rule.
#[derive(Clone, Debug, Default)]
pub(crate) struct Particulars {
    pub(crate) path: Option<Path>,
    pub(crate) messages: Vec<Term>,
    pub(crate) annotations: Vec<(String, Term)>,
    pub(crate) details: Vec<ValidationResult>,
}

impl ValidationResult {
    /// The constraint that was not met.
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// The shape whose target selected the node at which validation began.
    pub fn targeting_shape(&self) -> TermRef<'_> {
        Term::as_ref(&self.root)
    }

    /// The node that does not conform.
    pub fn focus_node(&self) -> TermRef<'_> {
        self.focus_node.as_ref()
    }

    /// The value at fault, if one is.
    pub fn value(&self) -> Option<TermRef<'_>> {
        self.value.as_ref().map(Term::as_ref)
    }

    /// The path from the focus node to the value.
    pub fn path(&self) -> Option<&Path> {
        self.own
            .as_ref()
            .and_then(|own| own.path.as_ref())
            .or(self.rule.path.as_ref())
    }

    /// What is wrong: the shape's own message, in English if it has several, or else a description of the rule.
    pub fn message(&self) -> &str {
        preferred(self.messages()).unwrap_or(&self.rule.description)
    }

    /// The shape's own messages, in all their languages.
    pub fn messages(&self) -> &[Term] {
        self.own
            .as_ref()
            .map(|own| &own.messages)
            .filter(|messages| !messages.is_empty())
            .unwrap_or(&self.rule.messages)
    }

    /// Why the value did not conform to the shapes that `sh:node`, `sh:or` or their kin name.
    pub fn details(&self) -> &[ValidationResult] {
        self.own.as_ref().map_or(&[], |own| &own.details)
    }

    /// The properties and values that a `sh:resultAnnotation` adds.
    pub fn annotations(&self) -> &[(String, Term)] {
        self.own.as_ref().map_or(&[], |own| &own.annotations)
    }

    pub(crate) fn order(&self, other: &Self) -> Ordering {
        (&self.focus_node, self.rule.number, &self.value)
            .cmp(&(&other.focus_node, other.rule.number, &other.value))
            .then_with(|| {
                (self.path(), self.messages(), self.annotations(), &self.root).cmp(&(
                    other.path(),
                    other.messages(),
                    other.annotations(),
                    &other.root,
                ))
            })
    }
}

/// The text without a language, or else the English one, or else the first.
pub(crate) fn preferred(texts: &[Term]) -> Option<&str> {
    let rank = |text: &&Term| match text {
        Term::Literal {
            language: Some(language),
            ..
        } => 2 - u8::from(language.split('-').next() == Some("en")),
        _ => 0,
    };
    texts
        .iter()
        .min_by_key(rank)
        .map(|text| text.as_ref().text())
}

/// One constraint of one shape.
#[derive(Debug)]
pub struct Rule {
    pub(crate) number: usize,
    pub(crate) fingerprint: u64,
    pub(crate) shape: Term,
    pub(crate) name: Option<String>,
    pub(crate) dimension: Option<String>,
    pub(crate) component: String,
    pub(crate) constraint: Option<Term>,
    pub(crate) path: Option<Path>,
    pub(crate) severity: Severity,
    pub(crate) messages: Vec<Term>,
    pub(crate) description: String,
}

impl Rule {
    /// A number that tells this rule from the others of the same [`Shapes`](crate::Shapes).
    pub fn number(&self) -> usize {
        self.number
    }

    /// Stands for its component and for the value of its parameter, wherever in a file they are. Messages and names are
    /// no part of it. It is the same in every release.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// The shape that declares it.
    pub fn shape(&self) -> TermRef<'_> {
        self.shape.as_ref()
    }

    /// The shape's `sh:name`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The `dq:dimension` of the constraint, or else of its shape, or else of the one shape that has it as a property.
    pub fn dimension(&self) -> Option<&str> {
        self.dimension.as_deref()
    }

    /// The IRI of its constraint component.
    pub fn component(&self) -> &str {
        &self.component
    }

    /// The component's local name, such as `MinCountConstraintComponent`.
    pub fn component_name(&self) -> &str {
        local_name(&self.component)
    }

    /// The node that holds its query or expression, if it has one.
    pub fn source_constraint(&self) -> Option<TermRef<'_>> {
        self.constraint.as_ref().map(Term::as_ref)
    }

    /// The shape's path.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_ref()
    }

    /// How much it matters.
    pub fn severity(&self) -> &Severity {
        &self.severity
    }

    /// What it asks for, in words.
    pub fn description(&self) -> &str {
        &self.description
    }
}

pub(crate) fn local_name(iri: &str) -> &str {
    iri.rsplit(['#', '/', ':'])
        .next()
        .filter(|name| !name.is_empty())
        .unwrap_or(iri)
}

/// How much a result matters. It displays as its local name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// `sh:Trace`, which still conforms.
    Trace,
    /// `sh:Debug`, which still conforms.
    Debug,
    /// `sh:Info`.
    Info,
    /// `sh:Warning`.
    Warning,
    /// `sh:Violation`, the default.
    Violation,
    /// Any other IRI. Since its meaning is unknown, it ranks with a violation.
    Other(String),
}

impl Severity {
    const STANDARD: [Self; 5] = [
        Self::Trace,
        Self::Debug,
        Self::Info,
        Self::Warning,
        Self::Violation,
    ];

    pub(crate) fn from_iri(iri: &str) -> Self {
        Self::STANDARD
            .into_iter()
            .find(|known| known.iri() == iri)
            .unwrap_or_else(|| Self::Other(iri.into()))
    }

    /// Its IRI.
    pub fn iri(&self) -> String {
        match self {
            Self::Other(iri) => iri.clone(),
            standard => format!("{SH}{standard}"),
        }
    }

    /// Whether it matters as much as `other`, or more.
    pub fn is_at_least(&self, other: &Self) -> bool {
        let rank = |severity| {
            Self::STANDARD
                .iter()
                .position(|known| known == severity)
                .unwrap_or(Self::STANDARD.len() - 1)
        };
        rank(self) >= rank(other)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Trace => "Trace",
            Self::Debug => "Debug",
            Self::Info => "Info",
            Self::Warning => "Warning",
            Self::Violation => "Violation",
            Self::Other(iri) => local_name(iri),
        })
    }
}
