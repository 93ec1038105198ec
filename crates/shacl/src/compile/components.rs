//! SHACL-SPARQL: `sh:sparql` constraints, and components with validators of their own.

use std::sync::Arc;

use plimsoll_rdf::{Term, TermId, Triple};

use super::queries::{Parameter, Purpose};
use super::{Compiler, Draft};
use crate::error::Result;
use crate::model::{Annotation, Const, Constraint, QueryTest, Test};
use crate::report::{local_name, preferred};
use crate::sparql::SHAPES_GRAPH;
use crate::vocab::SH;
use crate::{Rule, Severity};

/// A shape with several values for several parameters declares a constraint for each combination.
const MAX_COMBINATIONS: usize = 10_000;

/// A constraint component that the shapes graph declares.
#[derive(Clone)]
pub(super) struct Component<'g> {
    node: TermId,
    pub(super) parameters: Vec<Parameter<'g>>,
}

/// A value for each parameter that has one.
pub(super) type Arguments<'g> = Vec<(&'g str, Triple)>;

impl<'g> Compiler<'_, 'g> {
    /// The standard ones are built in, whatever the graph says of them.
    pub(super) fn find_components(&self) -> Result<Vec<Component<'g>>> {
        let reader = self.reader;
        let mut components: Vec<Component<'_>> = Vec::new();
        for typing in reader
            .instances("ConstraintComponent")
            .into_iter()
            .filter(|typing| reader.local(typing[0]).is_none())
        {
            let parameters = self.parameters(typing[0])?;
            if parameters.iter().all(|parameter| parameter.optional) {
                return Err(reader.ill_formed(
                    typing,
                    "makes it a component, which needs a sh:parameter that is not optional",
                ));
            }
            if let Some(parameter) = parameters
                .iter()
                .find(|parameter| ["value", "path"].contains(&parameter.name))
            {
                return Err(reader.ill_formed(
                    typing,
                    &format!(
                        "makes it a component, which may not name a parameter ${}",
                        parameter.name
                    ),
                ));
            }
            if components.iter().all(|other| other.node != typing[0]) {
                components.push(Component {
                    node: typing[0],
                    parameters,
                });
            }
        }
        Ok(components)
    }

    pub(super) fn sparql_constraint(&mut self, draft: &mut Draft, triple: Triple) -> Result<()> {
        let (reader, node) = (self.reader, triple[2]);
        if reader.flag(node, "deactivated")? {
            return Ok(());
        }
        let component = format!("{SH}SPARQLConstraintComponent");
        let mut rule = self.rule(
            draft,
            triple,
            component,
            "must satisfy its SPARQL constraint".into(),
        )?;
        rule.constraint = Some(reader.term(node).into_owned());
        rule.name = preferred(&reader.texts(node, "name"))
            .map(String::from)
            .or(rule.name);
        rule.messages = Some(reader.texts(node, "message"))
            .filter(|own| !own.is_empty())
            .unwrap_or(rule.messages);
        if let Some(severity) = reader.optional(node, "severity")? {
            rule.severity = Severity::from_iri(reader.iri(severity)?);
        }
        self.add_query_test(
            draft,
            rule,
            triple,
            self.executable(node, &["select"], triple)?,
            &[],
        )
    }

    pub(super) fn custom_constraints(
        &mut self,
        draft: &mut Draft,
        component: &Component<'g>,
    ) -> Result<()> {
        let (reader, node) = (self.reader, component.node);
        for arguments in self.arguments(draft.node, &component.parameters)? {
            let Some(&(_, origin)) = arguments.first() else {
                continue;
            };
            let [own, other] = if draft.path.is_some() {
                ["propertyValidator", "nodeValidator"]
            } else {
                ["nodeValidator", "propertyValidator"]
            };
            let is_sparql = |validator: &Triple| {
                ["select", "ask"]
                    .iter()
                    .any(|form| !reader.all(validator[2], form).is_empty())
            };
            let Some(validator) = [own, "validator"]
                .into_iter()
                .flat_map(|kind| reader.all(node, kind))
                .find(is_sparql)
            else {
                if !reader.all(node, other).iter().any(is_sparql) {
                    return Err(reader.ill_formed(
                        origin,
                        &format!(
                            "cannot be evaluated: {} has no SPARQL validator",
                            reader.show(node)
                        ),
                    ));
                }
                self.warnings.push(reader.remark(
                    origin,
                    &format!("has no effect here: {} has no sh:{own}", reader.show(node)),
                ));
                continue;
            };
            let iri = reader.term(node).text();
            let mut rule = self.rule(
                draft,
                origin,
                iri.into(),
                format!("must satisfy {}", local_name(iri)),
            )?;
            for holder in [validator[2], node] {
                if rule.messages.is_empty() {
                    rule.messages = reader.texts(holder, "message");
                }
            }
            self.add_query_test(
                draft,
                rule,
                origin,
                self.executable(validator[2], &["select", "ask"], validator)?,
                &arguments,
            )?;
        }
        Ok(())
    }

    /// Each combination of the node's values for the parameters. There is none if it lacks one that is required.
    pub(super) fn arguments(
        &self,
        node: TermId,
        parameters: &[Parameter<'g>],
    ) -> Result<Vec<Arguments<'g>>> {
        let mut combinations = vec![Vec::new()];
        for parameter in parameters {
            let values = self.reader.all(node, parameter.property);
            if values.len() * combinations.len() > MAX_COMBINATIONS {
                return Err(self.reader.ill_formed(
                    values[0],
                    &format!("makes more than {MAX_COMBINATIONS} combinations of parameters"),
                ));
            }
            if !values.is_empty() || !parameter.optional {
                let extend = |so_far: &Arguments<'g>| {
                    Vec::from_iter(
                        values
                            .iter()
                            .map(|&value| [&so_far[..], &[(parameter.name, value)]].concat()),
                    )
                };
                combinations = combinations.iter().flat_map(extend).collect();
            }
        }
        Ok(combinations)
    }

    fn add_query_test(
        &mut self,
        draft: &mut Draft,
        rule: Rule,
        origin: Triple,
        query: Triple,
        arguments: &[(&str, Triple)],
    ) -> Result<()> {
        let is_ask = self.reader.local(query[1]) == Some("ask");
        let mut names = if is_ask {
            vec!["this", "value"]
        } else {
            vec!["this"]
        };
        names.extend(
            ["shapesGraph", "currentShape"]
                .into_iter()
                .chain(arguments.iter().map(|(name, _)| *name)),
        );
        let mut constants: Vec<Const> = vec![
            self.constants.add(Term::Iri(SHAPES_GRAPH)),
            self.constant(draft.node),
        ];
        constants.extend(arguments.iter().map(|(_, value)| self.constant(value[2])));
        let annotations = self.result_annotations(query[0])?;
        let query = self.query(query, &names, Purpose::Constraint(draft.path.as_ref()))?;
        let test = Test::Query(Box::new(QueryTest {
            failure: query.slot("failure"),
            query,
            is_ask,
            constants,
            annotations,
        }));
        draft.constraints.push(Constraint {
            test,
            rule: Arc::new(rule),
            origin,
        });
        Ok(())
    }

    fn result_annotations(&self, executable: TermId) -> Result<Vec<Annotation>> {
        let reader = self.reader;
        let annotation = |triple: Triple| {
            let property = reader
                .optional(triple[2], "annotationProperty")?
                .ok_or_else(|| reader.ill_formed(triple, "needs a sh:annotationProperty"))?;
            let property = reader.iri(property)?;
            let variable = reader
                .optional(triple[2], "annotationVarName")?
                .map_or(Ok(local_name(property)), |name| reader.string(name))?;
            Ok(Annotation {
                property: property.into(),
                variable: variable.into(),
                defaults: reader.texts(triple[2], "annotationValue"),
            })
        };
        reader
            .all(executable, "resultAnnotation")
            .into_iter()
            .map(annotation)
            .collect()
    }
}
