//! Compiles the constraints of SHACL-SPARQL.
//!
//! There are two kinds. A shape may hold a query directly, with `sh:sparql`. Or the shapes graph
//! may declare a constraint component, with parameters and a validator that holds the query. Any
//! shape that has values for those parameters then has a constraint of that component.
//!
//! A `Rule` here describes a constraint in its validation results, and is not a `sh:rule`.

use plimsoll_rdf::{TermId, Triple};

use super::parameters::{Argument, Parameter, argument_combinations, read_parameters};
use super::queries::QueryPurpose;
use super::shape::ShapeDraft;
use super::{Compiler, ShapesReader};
use crate::error::Result;
use crate::model::{ConstraintKind, ResultAnnotation, SparqlConstraint};
use crate::sparql::SHAPES_GRAPH;
use crate::triple::TripleExt;
use crate::vocab::{SH, local_name};

/// A constraint component that the shapes graph declares.
#[derive(Clone)]
pub(super) struct Component<'g> {
    node: TermId,
    pub(super) parameters: Vec<Parameter<'g>>,
}

/// Returns the constraint components that the shapes graph declares. Those in SHACL's namespace
/// are built in, so their declarations are ignored.
pub(super) fn read_components<'g>(reader: &ShapesReader<'g>) -> Result<Vec<Component<'g>>> {
    let mut components: Vec<Component<'g>> = Vec::new();
    for typing in reader.instance_triples("ConstraintComponent") {
        let node = typing.subject();
        let is_built_in = reader.sh_name(node).is_some();
        if is_built_in || components.iter().any(|other| other.node == node) {
            continue;
        }

        let parameters = read_parameters(reader, node)?;
        if parameters.iter().all(|parameter| parameter.is_optional) {
            let problem = "makes it a component, which needs a sh:parameter that is not optional";
            return Err(reader.ill_formed(typing, problem));
        }
        for Parameter { name, .. } in &parameters {
            if matches!(*name, "value" | "path") {
                let problem =
                    format!("makes it a component, which may not name a parameter ${name}");
                return Err(reader.ill_formed(typing, &problem));
            }
        }
        components.push(Component { node, parameters });
    }
    Ok(components)
}

impl<'g> Compiler<'_, 'g> {
    /// Adds the constraint that the `sh:sparql` triple `origin` declares.
    pub(super) fn add_sparql_constraint(
        &mut self,
        draft: &mut ShapeDraft,
        origin: Triple,
    ) -> Result<()> {
        let reader = self.reader;
        let node = origin.object();
        if reader.is_deactivated(node)? {
            return Ok(());
        }

        let component = format!("{SH}SPARQLConstraintComponent");
        let description = "must satisfy its SPARQL constraint".into();
        let mut rule = self.new_rule(draft, origin, component, description)?;
        rule.source_constraint = Some(reader.term(node).into_owned());
        if let Some(name) = reader.preferred_text(node, "name") {
            rule.name = Some(name);
        }
        self.override_severity_and_messages(&mut rule, node)?;

        let query = self.find_query(node, &["select"], origin)?;
        let kind = self.compile_query_constraint(draft, query, &[])?;
        draft.add_constraint(kind, rule, origin);
        Ok(())
    }

    /// Adds a constraint of `component` for each combination of the shape's values for the
    /// component's parameters.
    pub(super) fn add_custom_constraints(
        &mut self,
        draft: &mut ShapeDraft,
        component: &Component<'g>,
    ) -> Result<()> {
        let reader = self.reader;
        for arguments in argument_combinations(reader, draft.node, &component.parameters)? {
            let Some(first_argument) = arguments.first() else {
                continue;
            };
            let origin = first_argument.triple;
            let Some(validator) = self.choose_validator(draft, component.node, origin)? else {
                continue;
            };

            let iri = reader.term(component.node).text();
            let description = format!("must satisfy {}", local_name(iri));
            let mut rule = self.new_rule(draft, origin, iri.into(), description)?;
            // The shape's messages come first, then the validator's, and then the component's.
            for fallback in [validator.object(), component.node] {
                if rule.messages.is_empty() {
                    rule.messages = reader.sorted_values(fallback, "message");
                }
            }

            let query = self.find_query(validator.object(), &["select", "ask"], validator)?;
            let kind = self.compile_query_constraint(draft, query, &arguments)?;
            draft.add_constraint(kind, rule, origin);
        }
        Ok(())
    }

    /// Returns the triple that links `component` to its validator for this kind of shape.
    ///
    /// If the component has a validator only for the other kind of shape, the constraint has no
    /// effect. This then warns and returns `None`.
    fn choose_validator(
        &mut self,
        draft: &ShapeDraft,
        component: TermId,
        origin: Triple,
    ) -> Result<Option<Triple>> {
        let reader = self.reader;
        let (this_kind, other_kind) = match draft.path {
            Some(_) => ("propertyValidator", "nodeValidator"),
            None => ("nodeValidator", "propertyValidator"),
        };
        for property in [this_kind, "validator"] {
            if let Some(validator) = find_sparql_validator(reader, component, property) {
                return Ok(Some(validator));
            }
        }

        let name = reader.shorten(component);
        if find_sparql_validator(reader, component, other_kind).is_none() {
            let problem = format!("cannot be evaluated: {name} has no SPARQL validator");
            return Err(reader.ill_formed(origin, &problem));
        }
        let problem = format!("has no effect here: {name} has no sh:{this_kind}");
        self.warn(origin, &problem);
        Ok(None)
    }

    /// Compiles the `sh:select` or `sh:ask` triple `query_triple` into a constraint.
    fn compile_query_constraint(
        &mut self,
        draft: &ShapeDraft,
        query_triple: Triple,
        arguments: &[Argument<'_>],
    ) -> Result<ConstraintKind> {
        let reader = self.reader;
        let is_ask = reader.sh_name(query_triple.predicate()) == Some("ask");

        // These variables get their values before the query runs. The evaluator supplies the values
        // in this same order.
        let mut pre_bound = vec!["this"];
        if is_ask {
            pre_bound.push("value");
        }
        pre_bound.extend(["shapesGraph", "currentShape"]);
        let mut constants = vec![
            self.constants.add_iri(SHAPES_GRAPH),
            self.constant(draft.node),
        ];
        for argument in arguments {
            pre_bound.push(argument.name);
            constants.push(self.constant(argument.value()));
        }

        let annotations = read_result_annotations(reader, query_triple.subject())?;
        let purpose = QueryPurpose::Constraint {
            path: draft.path.as_ref(),
        };
        let query = self.compile_query(query_triple, &pre_bound, purpose)?;
        Ok(ConstraintKind::Sparql(Box::new(SparqlConstraint {
            failure_slot: query.slot("failure"),
            query,
            is_ask,
            constants,
            annotations,
        })))
    }
}

/// Returns the first triple that links `component`, by `property`, to a validator with a query.
fn find_sparql_validator(
    reader: &ShapesReader<'_>,
    component: TermId,
    property: &str,
) -> Option<Triple> {
    let has_query = |validator| reader.has(validator, "select") || reader.has(validator, "ask");
    let triples = reader.triples(component, property);
    triples
        .into_iter()
        .find(|triple| has_query(triple.object()))
}

/// Reads the `sh:resultAnnotation`s of the node that holds a query.
fn read_result_annotations(
    reader: &ShapesReader<'_>,
    query_node: TermId,
) -> Result<Vec<ResultAnnotation>> {
    let mut annotations = Vec::new();
    for triple in reader.triples(query_node, "resultAnnotation") {
        let node = triple.object();
        let Some(property) = reader.optional(node, "annotationProperty")? else {
            return Err(reader.ill_formed(triple, "needs a sh:annotationProperty"));
        };
        let property = reader.iri(property)?;
        let variable = reader.optional_string(node, "annotationVarName")?;

        annotations.push(ResultAnnotation {
            property: property.into(),
            variable: variable.unwrap_or(local_name(property)).into(),
            defaults: reader.sorted_values(node, "annotationValue"),
        });
    }
    Ok(annotations)
}
