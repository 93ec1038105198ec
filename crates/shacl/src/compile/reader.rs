//! Typed access to the shapes graph. Values come as whole triples, so that an error can name their place.

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::{rdf, rdfs, xsd};
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{MemoryGraph, Term, TermId, TermRef, Triple, annotation_node};

use crate::error::Result;
use crate::load::ShapesGraph;
use crate::vocab::SH;
use crate::{Diagnostic, Error, Path};

const MAX_PATH_DEPTH: usize = 64;
const MAX_PATH_PARTS: usize = 1000;

pub(crate) struct Reader<'g> {
    pub(crate) source: &'g ShapesGraph,
    pub(crate) graph: &'g MemoryGraph,
    /// The `sh:` terms in use, by local name.
    pub(crate) sh: HashMap<&'g str, TermId>,
}

impl<'g> Reader<'g> {
    pub(crate) fn new(source: &'g ShapesGraph) -> Self {
        let terms = source.graph.dictionary();
        let iris = terms.ids().filter(|&id| terms.term(id).is_iri());
        let sh = iris
            .filter_map(|id| Some((terms.term(id).text().strip_prefix(SH)?, id)))
            .collect();
        Self {
            source,
            graph: &source.graph,
            sh,
        }
    }

    pub(crate) fn term(&self, id: TermId) -> TermRef<'g> {
        self.graph.dictionary().term(id)
    }

    pub(crate) fn show(&self, id: TermId) -> String {
        self.source.prefixes.shorten(self.term(id))
    }

    /// The local name of a `sh:` term.
    pub(crate) fn local(&self, id: TermId) -> Option<&'g str> {
        Some(self.term(id))
            .filter(Term::is_iri)?
            .text()
            .strip_prefix(SH)
    }

    /// The id of an IRI, or of a `sh:` term by its local name.
    pub(crate) fn id(&self, name: &str) -> Option<TermId> {
        if name.contains(':') {
            self.graph.dictionary().get(Term::Iri(name))
        } else {
            self.sh.get(name).copied()
        }
    }

    pub(crate) fn all(&self, node: TermId, property: &str) -> Vec<Triple> {
        self.id(property).map_or_else(Vec::new, |p| {
            self.graph.triples([Some(node), Some(p), None])
        })
    }

    pub(crate) fn objects(&self, node: TermId, property: &str) -> Vec<TermId> {
        self.id(property)
            .map_or_else(Vec::new, |p| self.graph.objects(node, p).collect())
    }

    pub(crate) fn subjects(&self, property: &str, object: TermId) -> Vec<TermId> {
        self.id(property)
            .map_or_else(Vec::new, |p| self.graph.subjects(p, object).collect())
    }

    /// Every use of a property.
    pub(crate) fn uses(&self, property: &str) -> Vec<Triple> {
        self.id(property)
            .map_or_else(Vec::new, |p| self.graph.triples([None, Some(p), None]))
    }

    pub(crate) fn optional(&self, node: TermId, property: &str) -> Result<Option<Triple>> {
        match self.all(node, property)[..] {
            [] => Ok(None),
            [one] => Ok(Some(one)),
            [_, second, ..] => Err(self.ill_formed(second, "may have only one value")),
        }
    }

    /// The typing triples of the instances of a class, and of its subclasses.
    pub(crate) fn instances(&self, class: &str) -> Vec<Triple> {
        let (Some(class), Some(a)) = (self.id(class), self.id(rdf::TYPE)) else {
            return Vec::new();
        };
        let classes = closure(class, |class| self.subjects(rdfs::SUB_CLASS_OF, class));
        classes
            .into_iter()
            .flat_map(|class| self.graph.triples([None, Some(a), Some(class)]))
            .collect()
    }

    /// The node that holds the triple's annotations, if it has any.
    pub(crate) fn annotations(&self, triple: Triple) -> Option<TermId> {
        self.graph
            .dictionary()
            .get(annotation_node(triple.map(|id| self.term(id))).as_ref())
    }

    /// Whether the property is `true`. The specification names that very term, so `"1"^^xsd:boolean` is not.
    pub(crate) fn flag(&self, node: TermId, property: &str) -> Result<bool> {
        self.optional(node, property)?
            .map_or(Ok(false), |triple| self.boolean(triple))
    }

    pub(crate) fn boolean(&self, triple: Triple) -> Result<bool> {
        match self.term(triple[2]) {
            term @ Term::Literal {
                lexical,
                datatype: xsd::BOOLEAN,
                ..
            } if Value::of(term).is_some() => Ok(lexical == "true"),
            _ => Err(self.must_be(triple, "true or false")),
        }
    }

    pub(crate) fn count(&self, triple: Triple) -> Result<usize> {
        let term = self.term(triple[2]);
        let is_number = Value::of(term)
            .zip(Value::of(Term::typed("0", xsd::INTEGER)))
            .and_then(|(n, zero)| n.compare(&zero));
        let digits = term.text().trim_start_matches('+');
        if is_number.is_none() || !digits.bytes().all(|b| b.is_ascii_digit()) {
            return Err(self.must_be(triple, "a whole number that is not negative"));
        }
        Ok(digits.parse().unwrap_or(usize::MAX))
    }

    /// The node's `sh:order`, which is 0 by default.
    pub(crate) fn order(&self, node: TermId) -> Result<f64> {
        let Some(triple) = self.optional(node, "order")? else {
            return Ok(0.0);
        };
        self.string(triple)?
            .parse()
            .map_err(|_| self.must_be(triple, "a number"))
    }

    pub(crate) fn string(&self, triple: Triple) -> Result<&'g str> {
        Some(self.term(triple[2]))
            .filter(Term::is_literal)
            .map(Term::text)
            .ok_or_else(|| self.must_be(triple, "a string"))
    }

    pub(crate) fn iri(&self, triple: Triple) -> Result<&'g str> {
        Some(self.term(triple[2]))
            .filter(Term::is_iri)
            .map(Term::text)
            .ok_or_else(|| self.must_be(triple, "an IRI"))
    }

    /// The property's values, sorted.
    pub(crate) fn texts(&self, node: TermId, property: &str) -> Vec<Term> {
        let mut texts: Vec<_> = self
            .objects(node, property)
            .into_iter()
            .map(|id| self.term(id).into_owned())
            .collect();
        texts.sort();
        texts
    }

    pub(crate) fn is_list(&self, node: TermId) -> bool {
        self.term(node) == Term::Iri(rdf::NIL) || !self.all(node, rdf::FIRST).is_empty()
    }

    pub(crate) fn list(&self, triple: Triple) -> Result<Vec<TermId>> {
        let (mut members, mut seen, mut cell) = (Vec::new(), HashSet::default(), triple[2]);
        while self.term(cell) != Term::Iri(rdf::NIL) {
            if !seen.insert(cell) {
                return Err(self.ill_formed(triple, "is a list that never ends"));
            }
            let (&[first], &[rest]) = (
                &self.objects(cell, rdf::FIRST)[..],
                &self.objects(cell, rdf::REST)[..],
            ) else {
                return Err(self.must_be(triple, "a well-formed list, such as ( a b )"));
            };
            members.push(first);
            cell = rest;
        }
        Ok(members)
    }

    /// The members of a list, or else the one value.
    pub(crate) fn one_or_list(&self, triple: Triple) -> Result<Vec<TermId>> {
        if self.is_list(triple[2]) {
            self.list(triple)
        } else {
            Ok(vec![triple[2]])
        }
    }

    pub(crate) fn path(&self, triple: Triple) -> Result<Path> {
        self.path_at(triple, triple[2], 0, &mut 0)
    }

    fn path_at(
        &self,
        origin: Triple,
        node: TermId,
        depth: usize,
        parts: &mut usize,
    ) -> Result<Path> {
        *parts += 1;
        if depth > MAX_PATH_DEPTH || *parts > MAX_PATH_PARTS {
            let limits = format!(
                "contains itself, is nested more than {MAX_PATH_DEPTH} deep, or has more than {MAX_PATH_PARTS} parts"
            );
            return Err(self.ill_formed(origin, &limits));
        }
        let mut members = |list: TermId| {
            let members = self
                .list([origin[0], origin[1], list])
                .map_err(|_| self.ill_formed(origin, "holds an ill-formed list"))?;
            if members.is_empty() {
                return Err(self.ill_formed(origin, "holds an empty list"));
            }
            members
                .into_iter()
                .map(|member| self.path_at(origin, member, depth + 1, parts))
                .collect()
        };
        if self.is_list(node) {
            return members(node).map(Path::Sequence);
        }
        if let Term::Iri(iri) = self.term(node) {
            return Ok(Path::Predicate(iri.into()));
        }
        let kinds = [
            "alternativePath",
            "inversePath",
            "zeroOrMorePath",
            "oneOrMorePath",
            "zeroOrOnePath",
        ];
        let found: Vec<_> = kinds
            .iter()
            .flat_map(|&kind| {
                self.objects(node, kind)
                    .into_iter()
                    .map(move |inner| (kind, inner))
            })
            .collect();
        let (wrap, inner): (fn(Box<Path>) -> Path, _) = match found[..] {
            [("alternativePath", list)] => return members(list).map(Path::Alternative),
            [("inversePath", inner)] => (Path::Inverse, inner),
            [("zeroOrMorePath", inner)] => (Path::ZeroOrMore, inner),
            [("oneOrMorePath", inner)] => (Path::OneOrMore, inner),
            [("zeroOrOnePath", inner)] => (Path::ZeroOrOne, inner),
            _ => {
                return Err(self.must_be(
                    origin,
                    "an IRI, a list, or a node with exactly one of sh:inversePath and its kin",
                ));
            }
        };
        Ok(wrap(Box::new(self.path_at(
            origin,
            inner,
            depth + 1,
            parts,
        )?)))
    }

    pub(crate) fn must_be(&self, triple: Triple, expected: &str) -> Error {
        let found = if self.term(triple[2]).is_blank() {
            String::new()
        } else {
            format!(", not {}", self.show(triple[2]))
        };
        self.ill_formed(triple, &format!("must be {expected}{found}"))
    }

    pub(crate) fn ill_formed(&self, triple: Triple, complaint: &str) -> Error {
        Error::Shapes(Box::new(self.remark(triple, complaint)))
    }

    /// `complaint` follows the name of the triple's property.
    pub(crate) fn remark(&self, triple: Triple, complaint: &str) -> Diagnostic {
        let of = if self.term(triple[0]).is_iri() {
            format!(" of {}", self.show(triple[0]))
        } else {
            String::new()
        };
        self.source
            .diagnostic(triple, format!("{}{of} {complaint}", self.show(triple[1])))
    }
}

/// `start` and all that `next` leads to from it, each once.
pub(crate) fn closure(start: TermId, mut next: impl FnMut(TermId) -> Vec<TermId>) -> Vec<TermId> {
    let (mut found, mut seen, mut at) = (vec![start], HashSet::from_iter([start]), 0);
    while let Some(&node) = found.get(at) {
        found.extend(next(node).into_iter().filter(|&other| seen.insert(other)));
        at += 1;
    }
    found
}
