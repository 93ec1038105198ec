//! Compiles the targets of a shape, including the SPARQL-based ones of SHACL Advanced Features.

use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_rdf::{TermId, Triple};

use super::Compiler;
use super::parameters::{Argument, argument_combinations, read_parameters};
use super::queries::QueryPurpose;
use crate::closure::transitive_closure;
use crate::error::Result;
use crate::model::{Const, QueryTarget, Target};
use crate::triple::TripleExt;

/// The local names of the properties that declare a target.
pub(super) const TARGET_PROPERTIES: [&str; 6] = [
    "targetNode",
    "targetClass",
    "targetSubjectsOf",
    "targetObjectsOf",
    "targetWhere",
    "target",
];

impl Compiler<'_, '_> {
    pub(super) fn compile_targets(&mut self, shape: TermId) -> Result<Vec<Target>> {
        let reader = self.reader;
        let mut targets = Vec::new();
        if self.classes.contains(&shape) {
            targets.push(Target::Class(self.constant(shape)));
        }

        let nodes = self.constants_for(&reader.objects(shape, "targetNode"));
        if !nodes.is_empty() {
            targets.push(Target::Nodes(self.constants.add_set(nodes)));
        }

        for triple in reader.triples(shape, "targetClass") {
            targets.push(Target::Class(self.iri_constant(triple)?));
        }
        for triple in reader.triples(shape, "targetSubjectsOf") {
            targets.push(Target::SubjectsOf(self.iri_constant(triple)?));
        }
        for triple in reader.triples(shape, "targetObjectsOf") {
            targets.push(Target::ObjectsOf(self.iri_constant(triple)?));
        }
        for triple in reader.triples(shape, "targetWhere") {
            targets.push(Target::Where(self.shape_id(triple.object(), triple)?));
        }
        for triple in reader.triples(shape, "target") {
            targets.extend(self.compile_query_targets(triple)?);
        }
        Ok(targets)
    }

    /// Returns the constant for the object of `triple`, which must be an IRI.
    fn iri_constant(&mut self, triple: Triple) -> Result<Const> {
        let iri = self.reader.iri(triple)?;
        Ok(self.constants.add_iri(iri))
    }

    /// Compiles the value of a `sh:target`, which is a `sh:SPARQLTarget` or an instance of a
    /// `sh:SPARQLTargetType`. An instance gives one target for each combination of its arguments.
    fn compile_query_targets(&mut self, triple: Triple) -> Result<Vec<Target>> {
        let reader = self.reader;
        let target_node = triple.object();
        let Some(query_node) = self.find_target_query_node(target_node) else {
            let problem = "cannot be evaluated: neither it nor its type has a sh:select";
            return Err(reader.ill_formed(triple, problem));
        };

        let parameters = read_parameters(reader, query_node)?;
        let combinations = argument_combinations(reader, target_node, &parameters)?;
        if combinations.is_empty() {
            return Err(reader.ill_formed(triple, "lacks a parameter that its type requires"));
        }

        let select = self.find_query(query_node, &["select"], triple)?;
        let mut targets = Vec::new();
        for arguments in combinations {
            let target = self.compile_query_target(select, &arguments)?;
            targets.push(Target::Query(Box::new(target)));
        }
        Ok(targets)
    }

    /// Returns the node that has the target's `sh:select`. That is the target itself, or else one
    /// of its types or their superclasses.
    fn find_target_query_node(&self, target_node: TermId) -> Option<TermId> {
        let reader = self.reader;
        if reader.has(target_node, "select") {
            return Some(target_node);
        }
        let superclasses = |class| reader.objects(class, rdfs::SUB_CLASS_OF);
        reader
            .objects(target_node, rdf::TYPE)
            .into_iter()
            .flat_map(|class| transitive_closure(class, superclasses))
            .find(|&class| reader.has(class, "select"))
    }

    fn compile_query_target(
        &mut self,
        select: Triple,
        arguments: &[Argument<'_>],
    ) -> Result<QueryTarget> {
        let pre_bound: Vec<&str> = arguments.iter().map(|argument| argument.name).collect();
        let query = self.compile_query(select, &pre_bound, QueryPurpose::TargetOrFunction)?;
        let Some(this_slot) = query.slot("this") else {
            return Err(self.reader.ill_formed(select, "must return ?this"));
        };
        let arguments = arguments
            .iter()
            .map(|argument| self.constant(argument.value()))
            .collect();

        let index = self.query_target_count;
        self.query_target_count += 1;
        Ok(QueryTarget {
            index,
            query,
            this_slot,
            arguments,
            origin: select,
        })
    }
}
