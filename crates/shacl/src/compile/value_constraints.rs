//! Compiles the constraint components that are evaluated for one value node at a time.
//!
//! Each function takes the triple that declares a constraint: its subject is the shape, its
//! predicate is the parameter, and its object is the value.

use std::cmp::Ordering;

use plimsoll_rdf::Triple;
use plimsoll_rdf::xsd::Value;

use super::Compiler;
use super::constraints::Described;
use crate::error::Result;
use crate::model::ValueConstraint;
use crate::pattern::Pattern;
use crate::triple::TripleExt;

/// The local names of the values of `sh:nodeKind`.
const NODE_KINDS: [&str; 6] = [
    "IRI",
    "BlankNode",
    "Literal",
    "BlankNodeOrIRI",
    "BlankNodeOrLiteral",
    "IRIOrLiteral",
];

impl Compiler<'_, '_> {
    /// Compiles the constraint that `triple` declares with `parameter`.
    pub(super) fn compile_value_constraint(
        &mut self,
        parameter: &str,
        triple: Triple,
    ) -> Result<Described<ValueConstraint>> {
        match parameter {
            "class" | "rootClass" | "datatype" => self.compile_value_type(parameter, triple),
            "nodeKind" => self.compile_node_kind(triple),
            "minExclusive" | "minInclusive" | "maxExclusive" | "maxInclusive" => {
                self.compile_range(parameter, triple)
            }
            "minLength" => {
                let min = self.reader.count(triple)?;
                let description = format!("must have a length of at least {min}");
                Ok(Described::new(ValueConstraint::MinLength(min), description))
            }
            "maxLength" => {
                let max = self.reader.count(triple)?;
                let description = format!("must have a length of at most {max}");
                Ok(Described::new(ValueConstraint::MaxLength(max), description))
            }
            "pattern" => self.compile_pattern(triple),
            "singleLine" => Ok(Described::new(
                ValueConstraint::SingleLine,
                "must be a single line",
            )),
            "languageIn" => self.compile_language_in(triple),
            "in" => self.compile_in(triple),
            "and" | "or" | "xone" => self.compile_shape_list(parameter, triple),
            _ => self.compile_shape_reference(parameter, triple),
        }
    }

    /// Compiles `sh:class`, `sh:rootClass` or `sh:datatype`. A list gives alternatives.
    fn compile_value_type(
        &mut self,
        parameter: &str,
        triple: Triple,
    ) -> Result<Described<ValueConstraint>> {
        let iris = self.reader.iris(triple)?;
        let types = self.constants_for(&iris);
        let names = self.list_names(&iris, " or ");

        Ok(match parameter {
            "class" => Described::new(
                ValueConstraint::Class(types),
                format!("must be an instance of {names}"),
            ),
            "rootClass" => Described::new(
                ValueConstraint::RootClass(types),
                format!("must be {names}, or a subclass"),
            ),
            _ => {
                let datatypes = types
                    .into_iter()
                    .map(|datatype| self.constants.text(datatype).into())
                    .collect();
                Described::new(
                    ValueConstraint::Datatype(datatypes),
                    format!("must be a valid {names}"),
                )
            }
        })
    }

    fn compile_node_kind(&self, triple: Triple) -> Result<Described<ValueConstraint>> {
        let reader = self.reader;
        let mut iri = false;
        let mut blank = false;
        let mut literal = false;
        for member in reader.one_or_list(triple)? {
            let kind = reader.sh_name(member).unwrap_or_default();
            if !NODE_KINDS.contains(&kind) {
                let expected = format!("one of sh:{}", NODE_KINDS.join(", sh:"));
                return Err(reader.must_be(triple, &expected));
            }
            iri |= kind.contains("IRI");
            blank |= kind.contains("BlankNode");
            literal |= kind.contains("Literal");
        }

        let mut names = Vec::new();
        if iri {
            names.push("an IRI");
        }
        if blank {
            names.push("a blank node");
        }
        if literal {
            names.push("a literal");
        }
        let constraint = ValueConstraint::NodeKind {
            iri,
            blank,
            literal,
        };
        let description = format!("must be {}", names.join(" or "));
        Ok(Described::new(constraint, description))
    }

    fn compile_range(
        &mut self,
        parameter: &str,
        triple: Triple,
    ) -> Result<Described<ValueConstraint>> {
        let reader = self.reader;
        let bound = triple.object();
        // A bound that cannot be compared even with itself would fail every value.
        let value = Value::of(reader.term(bound));
        let is_comparable = value.is_some_and(|value| value.compare(&value).is_some());
        if !is_comparable {
            let expected = "a valid number, date, time, duration, string or boolean";
            return Err(reader.must_be(triple, expected));
        }

        let (side, relation) = match parameter {
            "minExclusive" => (Ordering::Greater, "greater than"),
            "minInclusive" => (Ordering::Greater, "at least"),
            "maxExclusive" => (Ordering::Less, "less than"),
            _ => (Ordering::Less, "at most"),
        };
        let constraint = ValueConstraint::Range {
            bound: self.constant(bound),
            side,
            inclusive: parameter.ends_with("Inclusive"),
        };
        let description = format!("must be {relation} {}", reader.shorten(bound));
        Ok(Described::new(constraint, description))
    }

    fn compile_pattern(&self, triple: Triple) -> Result<Described<ValueConstraint>> {
        let reader = self.reader;
        let text = reader.string(triple)?;
        let flags = reader.optional_string(triple.subject(), "flags")?;
        let pattern = Pattern::new(text, flags.unwrap_or_default())
            .map_err(|error| reader.ill_formed(triple, &format!("is not valid: {error}")))?;
        Ok(Described::new(
            ValueConstraint::Pattern(pattern),
            format!("must match {text}"),
        ))
    }

    fn compile_language_in(&self, triple: Triple) -> Result<Described<ValueConstraint>> {
        let reader = self.reader;
        let members = reader.list(triple)?;
        let mut ranges = Vec::new();
        for &member in &members {
            let range = reader.term(member);
            if !range.is_literal() {
                return Err(reader.must_be(triple, "a list of strings"));
            }
            ranges.push(range.text().to_ascii_lowercase());
        }

        let names = self.list_names(&members, ", ");
        Ok(Described::new(
            ValueConstraint::LanguageIn(ranges),
            format!("must be in one of the languages {names}"),
        ))
    }

    fn compile_in(&mut self, triple: Triple) -> Result<Described<ValueConstraint>> {
        let members = self.reader.list(triple)?;
        let constants = self.constants_for(&members);
        Ok(Described::new(
            ValueConstraint::In(self.constants.add_set(constants)),
            format!("must be one of {}", self.list_names(&members, ", ")),
        ))
    }

    /// Compiles `sh:and`, `sh:or` or `sh:xone`.
    fn compile_shape_list(
        &mut self,
        parameter: &str,
        triple: Triple,
    ) -> Result<Described<ValueConstraint>> {
        let mut shapes = Vec::new();
        for member in self.reader.list(triple)? {
            shapes.push(self.shape_id(member, triple)?);
        }
        let (constraint, quantity) = match parameter {
            "and" => (ValueConstraint::And(shapes), "all"),
            "or" => (ValueConstraint::Or(shapes), "at least one"),
            _ => (ValueConstraint::Xone(shapes), "exactly one"),
        };
        let description = format!("must conform to {quantity} of the listed shapes");
        Ok(Described::new(constraint, description))
    }

    /// Compiles a parameter whose value is one shape.
    fn compile_shape_reference(
        &mut self,
        parameter: &str,
        triple: Triple,
    ) -> Result<Described<ValueConstraint>> {
        debug_assert!(
            matches!(
                parameter,
                "not" | "memberShape" | "node" | "nodeByExpression"
            ),
            "sh:{parameter} is listed as a parameter, but nothing compiles it"
        );
        let reader = self.reader;
        let node = triple.object();
        // The only expression that `sh:nodeByExpression` supports is a constant.
        let is_computed = reader.term(node).is_blank() || reader.sh_name(node) == Some("this");
        if parameter == "nodeByExpression" && is_computed {
            return Err(reader.must_be(triple, "the IRI of a shape"));
        }

        let shape = self.shape_id(node, triple)?;
        let name = self.shape_name(node);
        Ok(match parameter {
            "not" => Described::new(
                ValueConstraint::Not(shape),
                format!("must not conform to {name}"),
            ),
            "memberShape" => Described::new(
                ValueConstraint::Members(shape),
                format!("must be a list whose members conform to {name}"),
            ),
            _ => Described::new(
                ValueConstraint::And(vec![shape]),
                format!("must conform to {name}"),
            ),
        })
    }
}
