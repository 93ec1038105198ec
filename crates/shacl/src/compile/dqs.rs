//! Compiles the constraints of Cognite's data-quality vocabulary (`dqs:`).
//!
//! A shape links to a *block*, usually a blank node, whose properties configure the constraint:
//!
//! ```turtle
//! :Pumps sh:targetClass :Pump ;
//!     dqs:uniquenessConstraint [ dqs:property :tag ] ;
//!     dqs:edgeExistenceConstraint [
//!         dqs:connectionProperty :feeds ; dqs:edgeType "plant/feeds" ; dqs:minCount 1
//!     ] .
//! ```
//!
//! In this file, `origin` is always the triple that links the shape to the block.

use plimsoll_rdf::{Term, TermId, Triple};

use super::Compiler;
use super::shape::ShapeDraft;
use crate::error::Result;
use crate::model::{ConstraintKind, EdgeCount};
use crate::triple::TripleExt;
use crate::vocab::{DQS, RULE_ID, local_name};
use crate::{Dialect, Path, Rule};

/// The property that names the data-quality dimension, such as completeness, that a constraint
/// measures.
const DIMENSION: &str = "http://purl.org/cognite/cdf_dq/DataQuality/dimension";

/// The `dqs:` properties that the block of a uniqueness constraint may have.
const UNIQUENESS_FIELDS: &[&str] = &[
    "property",
    "ruleId",
    "schedule",
    "aggregateLimit",
    "detailLimit",
];

/// The `dqs:` properties that the block of an edge existence constraint may have.
const EDGE_FIELDS: &[&str] = &[
    "connectionProperty",
    "edgeType",
    "direction",
    "minCount",
    "maxCount",
    "ruleId",
];

impl<'g> Compiler<'_, 'g> {
    /// Adds the constraint that `origin` declares, if its property is a `dqs:` constraint.
    pub(super) fn add_dqs_constraint(
        &mut self,
        draft: &mut ShapeDraft,
        origin: Triple,
    ) -> Result<()> {
        let reader = self.reader;
        if self.dialect == Dialect::CogniteBatch {
            return Ok(());
        }
        let Some(name) = reader.term(origin.predicate()).text().strip_prefix(DQS) else {
            return Ok(());
        };

        let block = origin.object();
        let (kind, rule) = match name {
            "uniquenessConstraint" | "unique" => self.compile_uniqueness(draft, origin)?,
            "edgeExistenceConstraint" => self.compile_edge_existence(draft, origin)?,
            // A literal cannot be a block, so this is not an attempt at a constraint.
            _ if reader.term(block).is_literal() => return Ok(()),
            // Ignoring a misspelt constraint would let every node pass.
            _ => {
                let problem = "is not a constraint; expected dqs:uniquenessConstraint or \
                    dqs:edgeExistenceConstraint";
                return Err(reader.ill_formed(origin, problem));
            }
        };
        if !reader.is_deactivated(block)? {
            draft.add_constraint(kind, rule, origin);
        }
        Ok(())
    }

    /// Returns the dimension of any constraint, as [`Rule::dimension`] describes it. `declaration`
    /// is the triple that declares the constraint.
    pub(super) fn constraint_dimension(
        &self,
        draft: &ShapeDraft,
        declaration: Triple,
    ) -> Option<String> {
        let reader = self.reader;
        let mut candidates = Vec::new();

        // The value of a core parameter, such as a class, does not describe the constraint.
        let parameter = reader.sh_name(declaration.predicate());
        if matches!(parameter, None | Some("sparql")) {
            candidates.push(declaration.object());
        }
        candidates.push(draft.node);
        if let [only_parent] = reader.subjects("property", draft.node)[..] {
            candidates.push(only_parent);
        }

        candidates
            .into_iter()
            .find_map(|node| reader.preferred_text(node, DIMENSION))
    }

    fn compile_uniqueness(
        &mut self,
        draft: &ShapeDraft,
        origin: Triple,
    ) -> Result<(ConstraintKind, Rule)> {
        let reader = self.reader;
        self.reject_unknown_fields(origin.object(), UNIQUENESS_FIELDS)?;
        let property = self.constrained_property(draft, origin, "property")?;

        let description = "must be unique".into();
        let mut rule = self.new_dqs_rule(draft, origin, "UniquenessConstraint", description)?;
        let default_name = match reader.term(origin.object()) {
            Term::Iri(block) => local_name(block).into(),
            _ => format!("unique_{}", local_name(&property)),
        };
        rule.name.get_or_insert(default_name);
        // For this constraint alone, the shape's dimension wins over the block's.
        if let Some(dimension) = reader.preferred_text(draft.node, DIMENSION) {
            rule.dimension = Some(dimension);
        }
        rule.dimension.get_or_insert_with(|| "Uniqueness".into());

        let kind = ConstraintKind::Unique(self.constants.add_iri(&property));
        rule.path = Some(Path::Predicate(property));
        Ok((kind, rule))
    }

    fn compile_edge_existence(
        &mut self,
        draft: &ShapeDraft,
        origin: Triple,
    ) -> Result<(ConstraintKind, Rule)> {
        let block = origin.object();
        self.reject_unknown_fields(block, EDGE_FIELDS)?;
        let property = self.constrained_property(draft, origin, "connectionProperty")?;
        let edge_type = self.edge_type(origin)?;
        let inwards = self.is_inwards(block)?;

        let min = self.edge_limit(block, "minCount")?.unwrap_or(0);
        let max = self.edge_limit(block, "maxCount")?;
        if max.is_some_and(|max| max < min) {
            let problem = "has a maxCount below its minCount";
            return Err(self.reader.ill_formed(origin, problem));
        }
        if min == 0 && max.is_none() {
            let problem = "has no minCount or maxCount, so every node passes it";
            self.warn(origin, problem);
        }

        let amount = describe_amount(min, max);
        let direction = if inwards { "incoming" } else { "outgoing" };
        let is_singular = max.unwrap_or(min) == 1;
        let noun = if is_singular { "edge" } else { "edges" };
        let description = format!("must have {amount} {direction} {noun} of type {edge_type}");

        let mut rule = self.new_dqs_rule(draft, origin, "EdgeExistenceConstraint", description)?;
        let default_name = format!("edge_exists_{}", local_name(&property));
        rule.name.get_or_insert(default_name);
        rule.path = Some(Path::Predicate(property));

        let edges = EdgeCount {
            edge_type: edge_type.into(),
            inwards,
            allowed: min..=max.unwrap_or(usize::MAX),
        };
        Ok((ConstraintKind::Edges(edges), rule))
    }

    fn edge_type(&self, origin: Triple) -> Result<&'g str> {
        let triple = self.required_field(origin, "edgeType")?;
        let edge_type = self.reader.string(triple)?;
        match edge_type.split_once('/') {
            Some((space, id)) if !space.is_empty() && !id.is_empty() => Ok(edge_type),
            _ => Err(self.reader.must_be(triple, "`space/externalId`")),
        }
    }

    /// Returns whether the block's `dqs:direction` is `inwards`. The default is `outwards`.
    fn is_inwards(&self, block: TermId) -> Result<bool> {
        let Some(triple) = self.optional_field(block, "direction")? else {
            return Ok(false);
        };
        match self.reader.string(triple)? {
            "outwards" => Ok(false),
            "inwards" => Ok(true),
            _ => Err(self.reader.must_be(triple, "`outwards` or `inwards`")),
        }
    }

    /// Reads the block's `minCount` or `maxCount`, which may have the prefix `dqs:` or `sh:`.
    fn edge_limit(&self, block: TermId, name: &str) -> Result<Option<usize>> {
        let reader = self.reader;
        let dqs_limit = self.optional_field(block, name)?;
        let sh_limit = reader.optional(block, name)?;
        match (dqs_limit, sh_limit) {
            (Some(_), Some(repeat)) => {
                Err(reader.ill_formed(repeat, &format!("repeats dqs:{name}")))
            }
            (Some(triple), None) | (None, Some(triple)) => Ok(Some(reader.count(triple)?)),
            (None, None) => Ok(None),
        }
    }

    /// Returns the IRI of the property that the block's `field` names. Fails unless the block is
    /// on a node shape that targets a class.
    fn constrained_property(
        &self,
        draft: &ShapeDraft,
        origin: Triple,
        field: &str,
    ) -> Result<String> {
        let reader = self.reader;
        let triple = self.required_field(origin, field)?;

        let target_classes = reader.objects(draft.node, "targetClass");
        let targets_class = !target_classes.is_empty() || self.classes.contains(&draft.node);
        if !targets_class || draft.path.is_some() {
            return Err(reader.ill_formed(origin, "must be on a node shape that targets a class"));
        }

        let name = match reader.term(triple.object()) {
            Term::Iri(iri) if self.dialect == Dialect::Standard => return Ok(iri.into()),
            Term::Iri(iri) => local_name(iri),
            _ => reader.string(triple)?,
        };
        // A bare name is in the namespace of the target class.
        let class = target_classes.first().copied().unwrap_or(draft.node);
        let class_iri = reader.term(class).text();
        let namespace = class_iri
            .strip_suffix(local_name(class_iri))
            .unwrap_or(class_iri);
        Ok(format!("{namespace}{name}"))
    }

    /// Creates the rule for a block. Its name is the block's `dqs:ruleId`, or `None` if there is
    /// none. The block's severity and messages win over those of the shape.
    fn new_dqs_rule(
        &mut self,
        draft: &ShapeDraft,
        origin: Triple,
        component_name: &str,
        description: String,
    ) -> Result<Rule> {
        let block = origin.object();
        let component = format!("{DQS}{component_name}");
        let mut rule = self.new_rule(draft, origin, component, description)?;
        rule.name = self
            .reader
            .optional_string(block, RULE_ID)?
            .map(String::from);
        self.override_severity_and_messages(&mut rule, block)?;
        Ok(rule)
    }

    fn reject_unknown_fields(&self, block: TermId, known_fields: &[&str]) -> Result<()> {
        let reader = self.reader;
        for triple in reader.triples_about(block) {
            if let Some(field) = reader.term(triple.predicate()).text().strip_prefix(DQS)
                && !known_fields.contains(&field)
            {
                let expected = known_fields.join(", dqs:");
                let problem = format!("is unknown here; expected dqs:{expected}");
                return Err(reader.ill_formed(triple, &problem));
            }
        }
        Ok(())
    }

    fn optional_field(&self, block: TermId, field: &str) -> Result<Option<Triple>> {
        self.reader.optional(block, &format!("{DQS}{field}"))
    }

    fn required_field(&self, origin: Triple, field: &str) -> Result<Triple> {
        match self.optional_field(origin.object(), field)? {
            Some(triple) => Ok(triple),
            None => Err(self
                .reader
                .ill_formed(origin, &format!("needs a dqs:{field}"))),
        }
    }
}

/// Describes a range of counts in words, such as "at most 3".
fn describe_amount(min: usize, max: Option<usize>) -> String {
    match max {
        Some(max) if max == min => format!("exactly {max}"),
        Some(max) if min == 0 => format!("at most {max}"),
        Some(max) => format!("{min} to {max}"),
        None => format!("at least {min}"),
    }
}
