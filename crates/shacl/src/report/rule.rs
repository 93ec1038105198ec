//! [`Rule`], the description of a constraint that its validation results share.

use plimsoll_rdf::{Term, TermRef};

use crate::vocab::local_name;
use crate::{Path, Severity};

/// One constraint of one shape, such as the `sh:minCount 1` of a property shape.
///
/// This is not a `sh:rule`, which this crate calls an inference rule.
#[derive(Debug)]
pub struct Rule {
    pub(crate) number: usize,
    pub(crate) fingerprint: u64,
    pub(crate) shape: Term,
    pub(crate) name: Option<String>,
    pub(crate) dimension: Option<String>,
    pub(crate) component: String,
    pub(crate) source_constraint: Option<Term>,
    pub(crate) path: Option<Path>,
    pub(crate) severity: Severity,
    pub(crate) messages: Vec<Term>,
    pub(crate) description: String,
}

impl Rule {
    /// Returns a number that no other rule of the same [`Shapes`](crate::Shapes) has. Editing the
    /// shapes may change it.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Returns a hash of the rule's constraint component and of the value of its parameter.
    ///
    /// The hash does not depend on where the rule is written, or on its messages and names. It is
    /// the same in every release, so it can be stored.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Returns the shape that declares the rule.
    pub fn shape(&self) -> TermRef<'_> {
        self.shape.as_ref()
    }

    /// Returns the rule's name. This is the `sh:name` of its shape, unless a SPARQL constraint or a
    /// `dqs:` constraint has a name itself.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Returns the `dq:dimension` of the constraint, or else that of its shape, or else that of
    /// the one shape that has this shape as a `sh:property`.
    pub fn dimension(&self) -> Option<&str> {
        self.dimension.as_deref()
    }

    /// Returns the IRI of the rule's constraint component.
    pub fn component(&self) -> &str {
        &self.component
    }

    /// Returns the local name of the constraint component, such as `MinCountConstraintComponent`.
    pub fn component_name(&self) -> &str {
        local_name(&self.component)
    }

    /// Returns the node that holds the rule's query or expression, if it has one.
    pub fn source_constraint(&self) -> Option<TermRef<'_>> {
        self.source_constraint.as_ref().map(Term::as_ref)
    }

    /// Returns the path of the rule's shape, or the property that a `dqs:` constraint is about.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_ref()
    }

    /// Returns the severity of the rule's results.
    pub fn severity(&self) -> &Severity {
        &self.severity
    }

    /// Returns what the rule requires, in words such as "must be at most 10".
    pub fn description(&self) -> &str {
        &self.description
    }
}
