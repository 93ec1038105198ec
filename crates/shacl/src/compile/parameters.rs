//! Reads the parameters (`sh:parameter`) of a constraint component, a target type or a function,
//! and the arguments that a shape or a target gives for them.
//!
//! Each parameter becomes a *pre-bound* variable of a SPARQL query: one that has its value before
//! the query runs.

use plimsoll_rdf::{TermId, Triple};

use super::ShapesReader;
use crate::error::Result;
use crate::triple::TripleExt;
use crate::vocab::local_name;

/// The variables that SHACL gives a meaning in every query.
const RESERVED_VARIABLES: [&str; 4] = ["this", "shapesGraph", "currentShape", "PATH"];

/// The limit on [`argument_combinations`]. Each combination compiles a query.
const MAX_COMBINATIONS: usize = 10_000;

#[derive(Clone)]
pub(super) struct Parameter<'g> {
    /// The IRI of the property that gives the parameter its value.
    pub(super) property: &'g str,
    /// The name of the SPARQL variable, which is the local name of the property.
    pub(super) name: &'g str,
    pub(super) is_optional: bool,
    order: f64,
}

/// One value of one parameter.
#[derive(Clone, Copy)]
pub(super) struct Argument<'g> {
    /// The name of the parameter's variable.
    pub(super) name: &'g str,
    /// The triple whose object is the value.
    pub(super) triple: Triple,
}

impl Argument<'_> {
    pub(super) fn value(&self) -> TermId {
        self.triple.object()
    }
}

/// Returns the parameters that `node` declares, sorted by `sh:order` and then by name.
pub(super) fn read_parameters<'g>(
    reader: &ShapesReader<'g>,
    node: TermId,
) -> Result<Vec<Parameter<'g>>> {
    let mut parameters: Vec<Parameter<'g>> = Vec::new();
    for triple in reader.triples(node, "parameter") {
        let declaration = triple.object();
        let Some(path) = reader.optional(declaration, "path")? else {
            return Err(reader.ill_formed(triple, "needs a sh:path"));
        };
        let property = reader.iri(path)?;
        let is_optional = reader.is_true(declaration, "optional")?;

        let name = local_name(property);
        let is_repeated = parameters.iter().any(|other| other.name == name);
        if is_repeated || RESERVED_VARIABLES.contains(&name) {
            let problem = format!("would make a second variable named ${name}");
            return Err(reader.ill_formed(path, &problem));
        }
        parameters.push(Parameter {
            property,
            name,
            is_optional,
            order: reader.order(declaration)?,
        });
    }
    parameters.sort_by(|a, b| a.order.total_cmp(&b.order).then(a.name.cmp(b.name)));
    Ok(parameters)
}

/// Returns every way to choose one of `node`'s values for each parameter.
///
/// An optional parameter without a value is left out of the combinations. If a required parameter
/// has no value, there is no combination.
pub(super) fn argument_combinations<'g>(
    reader: &ShapesReader<'g>,
    node: TermId,
    parameters: &[Parameter<'g>],
) -> Result<Vec<Vec<Argument<'g>>>> {
    let mut combinations = vec![Vec::new()];
    for parameter in parameters {
        let triples = reader.triples(node, parameter.property);
        if triples.is_empty() && parameter.is_optional {
            continue;
        }
        if triples.len() * combinations.len() > MAX_COMBINATIONS {
            let problem = format!("makes more than {MAX_COMBINATIONS} combinations of parameters");
            return Err(reader.ill_formed(triples[0], &problem));
        }

        let mut extended = Vec::new();
        for combination in &combinations {
            for &triple in &triples {
                let mut arguments = combination.clone();
                arguments.push(Argument {
                    name: parameter.name,
                    triple,
                });
                extended.push(arguments);
            }
        }
        combinations = extended;
    }
    Ok(combinations)
}
