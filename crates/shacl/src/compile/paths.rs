//! Reads a property path from the shapes graph.
//!
//! An IRI is a predicate, and a list is a sequence. Any other path is a node with exactly one of
//! the [`PATH_OPERATORS`].

use plimsoll_rdf::{Term, TermId, Triple};

use super::reader::{ShapesReader, SizeLimit};
use crate::Path;
use crate::error::Result;
use crate::triple::TripleExt;

const PATH_OPERATORS: [&str; 5] = [
    "alternativePath",
    "inversePath",
    "zeroOrMorePath",
    "oneOrMorePath",
    "zeroOrOnePath",
];

impl ShapesReader<'_> {
    /// Reads the path that is the object of `triple`.
    pub(super) fn path(&self, triple: Triple) -> Result<Path> {
        let mut path_reader = PathReader {
            reader: self,
            origin: triple,
            limit: SizeLimit::default(),
        };
        path_reader.read_path(triple.object(), 0)
    }
}

struct PathReader<'r, 'g> {
    reader: &'r ShapesReader<'g>,
    /// The triple whose object is the whole path. Every error is reported there.
    origin: Triple,
    limit: SizeLimit,
}

impl PathReader<'_, '_> {
    /// Reads `node`, which is `depth` levels inside the whole path.
    fn read_path(&mut self, node: TermId, depth: usize) -> Result<Path> {
        let reader = self.reader;
        self.limit.count_part(reader, self.origin, depth)?;
        if reader.is_list(node) {
            return Ok(Path::Sequence(self.read_members(node, depth + 1)?));
        }
        if let Term::Iri(iri) = reader.term(node) {
            return Ok(Path::Predicate(iri.into()));
        }

        let (operator, operand) = self.find_operation(node)?;
        if operator == "alternativePath" {
            return Ok(Path::Alternative(self.read_members(operand, depth + 1)?));
        }
        let inner = Box::new(self.read_path(operand, depth + 1)?);
        Ok(match operator {
            "inversePath" => Path::Inverse(inner),
            "zeroOrMorePath" => Path::ZeroOrMore(inner),
            "oneOrMorePath" => Path::OneOrMore(inner),
            _ => Path::ZeroOrOne(inner),
        })
    }

    /// Returns the one path operator that `node` has, and its operand.
    fn find_operation(&self, node: TermId) -> Result<(&'static str, TermId)> {
        let mut operations = Vec::new();
        for operator in PATH_OPERATORS {
            for operand in self.reader.objects(node, operator) {
                operations.push((operator, operand));
            }
        }
        let [operation] = operations[..] else {
            let expected = format!(
                "an IRI, a list, or a node with exactly one of sh:{}",
                PATH_OPERATORS.join(", sh:")
            );
            return Err(self.reader.must_be(self.origin, &expected));
        };
        Ok(operation)
    }

    /// Reads the paths in `list`, which are `depth` levels inside the whole path.
    fn read_members(&mut self, list: TermId, depth: usize) -> Result<Vec<Path>> {
        let reader = self.reader;
        let origin = self.origin;
        // `list` reads the object of a triple, so one is made up for it. That triple may not be in
        // the graph and so has no line, which is why the error is replaced.
        let members = reader
            .list([origin.subject(), origin.predicate(), list])
            .map_err(|_| reader.ill_formed(origin, "holds an ill-formed list"))?;
        if members.is_empty() {
            return Err(reader.ill_formed(origin, "holds an empty list"));
        }

        let mut paths = Vec::new();
        for member in members {
            paths.push(self.read_path(member, depth)?);
        }
        Ok(paths)
    }
}
