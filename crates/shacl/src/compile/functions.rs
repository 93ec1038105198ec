//! Resolves the functions that queries and node expressions call by IRI.
//!
//! An IRI names a function written in Rust, or else an XSD cast, or else a `sh:SPARQLFunction` of
//! the shapes graph. The last kind is compiled only if something calls it.
//!
//! A function of the shapes graph is identified by its `rdf:type` triple, called `typing` here.

use plimsoll_rdf::{Term, Triple};

use super::Compiler;
use super::parameters::read_parameters;
use super::queries::QueryPurpose;
use crate::error::Result;
use crate::model::Constants;
use crate::sparql::{Callee, CompileError, Environment, Function};
use crate::triple::TripleExt;

/// The start of the IRIs of Cognite's time-series functions, which this engine does not have.
const TIME_SERIES_FUNCTIONS: &str = "https://cognite.com/cdf/";

impl Environment for Compiler<'_, '_> {
    fn constants(&mut self) -> &mut Constants {
        &mut self.constants
    }

    fn function(&mut self, iri: &str, argument_count: usize) -> Result<Callee, CompileError> {
        if let Some(native) = self.native_functions.get(iri) {
            return Ok(Callee::Native(native.clone()));
        }
        if let Some(cast) = Callee::cast(iri, argument_count) {
            return Ok(cast);
        }
        let typing = self.find_declared_function(iri, argument_count)?;
        Ok(Callee::Declared(self.declared_function_index(typing)))
    }
}

impl Compiler<'_, '_> {
    /// Returns the `rdf:type` triple of the `sh:SPARQLFunction` named `iri`, if there is one and it
    /// accepts `argument_count` arguments.
    fn find_declared_function(
        &self,
        iri: &str,
        argument_count: usize,
    ) -> Result<Triple, CompileError> {
        let reader = self.reader;
        let name = reader.shapes_graph.prefixes.shorten(Term::Iri(iri));
        let typing = reader
            .instance_triples("SPARQLFunction")
            .into_iter()
            .find(|typing| reader.term(typing.subject()) == Term::Iri(iri));
        let Some(typing) = typing else {
            if iri.starts_with(TIME_SERIES_FUNCTIONS) {
                return Err(format!("the time-series function {name} is not supported").into());
            }
            return Err(format!("the function {name} is not defined").into());
        };

        let parameters = read_parameters(reader, typing.subject())
            .map_err(|error| CompileError::from(error.to_string()))?;
        let accepts_arguments = match parameters.get(argument_count..) {
            Some(omitted) => omitted.iter().all(|parameter| parameter.is_optional),
            None => false,
        };
        if !accepts_arguments {
            let parameter_count = parameters.len();
            let problem = format!(
                "the function {name} has {parameter_count} parameters, \
                 and is given {argument_count}"
            );
            return Err(problem.into());
        }
        Ok(typing)
    }

    /// Returns the index that a function will have among the compiled ones, and queues the function
    /// if this is its first call.
    fn declared_function_index(&mut self, typing: Triple) -> usize {
        let called = &mut self.called_functions;
        if let Some(index) = called.iter().position(|&other| other == typing) {
            return index;
        }
        called.push(typing);
        called.len() - 1
    }

    /// Compiles every `sh:SPARQLFunction` that has been called, and those that these call in turn.
    pub(super) fn compile_called_functions(&mut self) -> Result<Vec<Function>> {
        let mut functions = Vec::new();
        while let Some(&typing) = self.called_functions.get(functions.len()) {
            functions.push(self.compile_function(typing)?);
        }
        Ok(functions)
    }

    fn compile_function(&mut self, typing: Triple) -> Result<Function> {
        let reader = self.reader;
        let parameters = read_parameters(reader, typing.subject())?;
        let query_triple = self.find_query(typing.subject(), &["select", "ask"], typing)?;
        let pre_bound: Vec<&str> = parameters.iter().map(|parameter| parameter.name).collect();
        let query = self.compile_query(query_triple, &pre_bound, QueryPurpose::TargetOrFunction)?;

        let is_ask = reader.sh_name(query_triple.predicate()) == Some("ask");
        let returned_slots: Vec<usize> = query.returned().collect();
        let result = if is_ask {
            None
        } else if let [slot] = returned_slots[..] {
            Some(slot)
        } else {
            return Err(reader.ill_formed(query_triple, "must return exactly one variable"));
        };

        let required = parameters
            .iter()
            .map(|parameter| !parameter.is_optional)
            .collect();
        Ok(Function {
            query,
            result,
            required,
        })
    }
}
