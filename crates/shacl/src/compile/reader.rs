//! Typed access to the shapes graph, with errors that point at the offending triple.
//!
//! Two conventions hold throughout:
//!
//! - A property or class is given either as a full IRI, or as the local name of a SHACL term. So
//!   `"minCount"` means `sh:minCount`.
//! - Lookups return whole triples, and methods such as [`ShapesReader::count`] then read the
//!   triple's object. That way an error can name the triple's property, file and line.

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::{rdf, rdfs, xsd};
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{MemoryGraph, Term, TermId, TermRef, Triple, annotation_node};

use crate::closure::transitive_closure;
use crate::error::Result;
use crate::load::ShapesGraph;
use crate::report::preferred_text;
use crate::triple::TripleExt;
use crate::vocab::SH;
use crate::{Diagnostic, Error, Severity};

/// Reads a shapes graph.
pub(crate) struct ShapesReader<'g> {
    pub(crate) shapes_graph: &'g ShapesGraph,
    pub(crate) graph: &'g MemoryGraph,
    /// The `sh:` terms that occur in the graph, keyed by local name.
    pub(super) sh_terms: HashMap<&'g str, TermId>,
}

/// These methods look up terms and triples.
impl<'g> ShapesReader<'g> {
    pub(crate) fn new(shapes_graph: &'g ShapesGraph) -> Self {
        let dictionary = shapes_graph.graph.dictionary();
        let mut sh_terms = HashMap::default();
        for id in dictionary.ids() {
            if let Term::Iri(iri) = dictionary.term(id)
                && let Some(name) = iri.strip_prefix(SH)
            {
                sh_terms.insert(name, id);
            }
        }
        Self {
            shapes_graph,
            graph: &shapes_graph.graph,
            sh_terms,
        }
    }

    pub(crate) fn term(&self, id: TermId) -> TermRef<'g> {
        self.graph.dictionary().term(id)
    }

    /// Returns a term as messages show it, with a prefix where possible.
    pub(crate) fn shorten(&self, id: TermId) -> String {
        self.shapes_graph.prefixes.shorten(self.term(id))
    }

    /// Returns the local name of a term in SHACL's namespace, or `None` for any other term.
    pub(crate) fn sh_name(&self, id: TermId) -> Option<&'g str> {
        match self.term(id) {
            Term::Iri(iri) => iri.strip_prefix(SH),
            _ => None,
        }
    }

    /// Returns the id of a property or class, or `None` if it does not occur in the graph.
    fn id(&self, name: &str) -> Option<TermId> {
        let is_full_iri = name.contains(':');
        if is_full_iri {
            self.graph.dictionary().get(Term::Iri(name))
        } else {
            self.sh_terms.get(name).copied()
        }
    }

    /// Returns the triples that give `node` a value for `property`.
    pub(crate) fn triples(&self, node: TermId, property: &str) -> Vec<Triple> {
        match self.id(property) {
            Some(predicate) => self.graph.triples([Some(node), Some(predicate), None]),
            None => Vec::new(),
        }
    }

    /// Returns the one triple that gives `node` a value for `property`, if there is any. Fails if
    /// there are several.
    pub(crate) fn optional(&self, node: TermId, property: &str) -> Result<Option<Triple>> {
        match self.triples(node, property)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            [_, second, ..] => Err(self.ill_formed(second, "may have only one value")),
        }
    }

    /// Returns whether `node` has a value for `property`.
    pub(super) fn has(&self, node: TermId, property: &str) -> bool {
        !self.triples(node, property).is_empty()
    }

    /// Returns the triples whose subject is `node`.
    pub(super) fn triples_about(&self, node: TermId) -> Vec<Triple> {
        self.graph.triples([Some(node), None, None])
    }

    /// Returns whether `node` is the subject of any triple.
    pub(super) fn is_described(&self, node: TermId) -> bool {
        !self.triples_about(node).is_empty()
    }

    pub(crate) fn triples_with_property(&self, property: &str) -> Vec<Triple> {
        match self.id(property) {
            Some(predicate) => self.graph.triples([None, Some(predicate), None]),
            None => Vec::new(),
        }
    }

    pub(crate) fn objects(&self, node: TermId, property: &str) -> Vec<TermId> {
        match self.id(property) {
            Some(predicate) => self.graph.objects(node, predicate).collect(),
            None => Vec::new(),
        }
    }

    pub(super) fn subjects(&self, property: &str, object: TermId) -> Vec<TermId> {
        match self.id(property) {
            Some(predicate) => self.graph.subjects(predicate, object).collect(),
            None => Vec::new(),
        }
    }

    /// Returns the `rdf:type` triples of the instances of `class` and of its subclasses.
    pub(crate) fn instance_triples(&self, class: &str) -> Vec<Triple> {
        let Some(class) = self.id(class) else {
            return Vec::new();
        };
        let Some(rdf_type) = self.id(rdf::TYPE) else {
            return Vec::new();
        };
        transitive_closure(class, |class| self.subjects(rdfs::SUB_CLASS_OF, class))
            .into_iter()
            .flat_map(|class| self.graph.triples([None, Some(rdf_type), Some(class)]))
            .collect()
    }

    /// Returns the node that holds the annotations of `triple` (`{| ... |}` in Turtle), if any.
    pub(super) fn annotation_node(&self, triple: Triple) -> Option<TermId> {
        let node = annotation_node(triple.map(|id| self.term(id)));
        self.graph.dictionary().get(node.as_ref())
    }
}

/// These methods read the object of a triple as a value of some type.
impl<'g> ShapesReader<'g> {
    /// Reads a boolean. The specification speaks of the exact term `true`, so `"1"^^xsd:boolean`
    /// counts as false.
    pub(super) fn boolean(&self, triple: Triple) -> Result<bool> {
        let term = self.term(triple.object());
        match term {
            Term::Literal {
                lexical,
                datatype: xsd::BOOLEAN,
                ..
            } if Value::of(term).is_some() => Ok(lexical == "true"),
            _ => Err(self.must_be(triple, "true or false")),
        }
    }

    /// Reads a whole number that is not negative.
    pub(super) fn count(&self, triple: Triple) -> Result<usize> {
        let term = self.term(triple.object());
        let digits = term.text().trim_start_matches('+');
        if !is_number(term) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(self.must_be(triple, "a whole number that is not negative"));
        }
        // Parsing fails only for a number that is too large, and so beyond any real count.
        Ok(digits.parse().unwrap_or(usize::MAX))
    }

    /// Reads the lexical form of a literal of any datatype.
    pub(crate) fn string(&self, triple: Triple) -> Result<&'g str> {
        match self.term(triple.object()) {
            Term::Literal { lexical, .. } => Ok(lexical),
            _ => Err(self.must_be(triple, "a string")),
        }
    }

    pub(super) fn iri(&self, triple: Triple) -> Result<&'g str> {
        match self.term(triple.object()) {
            Term::Iri(iri) => Ok(iri),
            _ => Err(self.must_be(triple, "an IRI")),
        }
    }

    /// Reads one IRI, or a list of IRIs.
    pub(super) fn iris(&self, triple: Triple) -> Result<Vec<TermId>> {
        let members = self.one_or_list(triple)?;
        if !members.iter().all(|&member| self.term(member).is_iri()) {
            return Err(self.must_be(triple, "an IRI, or a list of IRIs"));
        }
        Ok(members)
    }

    pub(super) fn is_list(&self, node: TermId) -> bool {
        self.term(node) == Term::Iri(rdf::NIL) || self.has(node, rdf::FIRST)
    }

    /// Reads the members of an RDF list.
    pub(super) fn list(&self, triple: Triple) -> Result<Vec<TermId>> {
        let mut members = Vec::new();
        let mut seen = HashSet::default();
        let mut cell = triple.object();
        while self.term(cell) != Term::Iri(rdf::NIL) {
            if !seen.insert(cell) {
                return Err(self.ill_formed(triple, "is a list that never ends"));
            }
            let firsts = self.objects(cell, rdf::FIRST);
            let rests = self.objects(cell, rdf::REST);
            if firsts.len() != 1 || rests.len() != 1 {
                return Err(self.must_be(triple, "a well-formed list, such as ( a b )"));
            }
            members.push(firsts[0]);
            cell = rests[0];
        }
        Ok(members)
    }

    /// Reads the members of a list. Any other object is read as a list of one.
    pub(crate) fn one_or_list(&self, triple: Triple) -> Result<Vec<TermId>> {
        if self.is_list(triple.object()) {
            self.list(triple)
        } else {
            Ok(vec![triple.object()])
        }
    }
}

/// These methods read a property of a node as a value of some type.
impl<'g> ShapesReader<'g> {
    /// Returns whether `node` has the value `true` for `property`.
    pub(super) fn is_true(&self, node: TermId, property: &str) -> Result<bool> {
        match self.optional(node, property)? {
            Some(triple) => self.boolean(triple),
            None => Ok(false),
        }
    }

    pub(crate) fn is_deactivated(&self, node: TermId) -> Result<bool> {
        self.is_true(node, "deactivated")
    }

    pub(crate) fn optional_string(&self, node: TermId, property: &str) -> Result<Option<&'g str>> {
        match self.optional(node, property)? {
            Some(triple) => Ok(Some(self.string(triple)?)),
            None => Ok(None),
        }
    }

    /// Returns the `sh:order` of `node`, which is 0 by default.
    pub(super) fn order(&self, node: TermId) -> Result<f64> {
        let Some(triple) = self.optional(node, "order")? else {
            return Ok(0.0);
        };
        let text = self.string(triple)?;
        text.parse().map_err(|_| self.must_be(triple, "a number"))
    }

    /// Returns the `sh:severity` of `node`, if it has one.
    pub(super) fn severity(&self, node: TermId) -> Result<Option<Severity>> {
        match self.optional(node, "severity")? {
            Some(triple) => Ok(Some(Severity::from_iri(self.iri(triple)?))),
            None => Ok(None),
        }
    }

    /// Returns the values of `property`, sorted so that the order of triples does not matter.
    pub(super) fn sorted_values(&self, node: TermId, property: &str) -> Vec<Term> {
        let mut values: Vec<Term> = self
            .objects(node, property)
            .into_iter()
            .map(|id| self.term(id).into_owned())
            .collect();
        values.sort();
        values
    }

    /// Returns one value of `property`, which [`preferred_text`] chooses by its language.
    pub(super) fn preferred_text(&self, node: TermId, property: &str) -> Option<String> {
        preferred_text(&self.sorted_values(node, property)).map(String::from)
    }
}

/// These methods word errors and warnings.
impl ShapesReader<'_> {
    /// Returns a message about `triple`. The message starts with the triple's property and subject,
    /// and `problem` completes the sentence, as in "sh:minCount of :S" + "needs a sh:path".
    pub(crate) fn diagnostic(&self, triple: Triple, problem: &str) -> Diagnostic {
        let property = self.shorten(triple.predicate());
        let message = if self.term(triple.subject()).is_iri() {
            let subject = self.shorten(triple.subject());
            format!("{property} of {subject} {problem}")
        } else {
            format!("{property} {problem}")
        };
        self.shapes_graph.diagnostic(triple, message)
    }

    /// Returns an error about `triple`, worded as [`diagnostic`](Self::diagnostic) describes.
    pub(crate) fn ill_formed(&self, triple: Triple, problem: &str) -> Error {
        Error::Shapes(Box::new(self.diagnostic(triple, problem)))
    }

    /// Returns the error for a triple whose object is not of the `expected` kind.
    pub(super) fn must_be(&self, triple: Triple, expected: &str) -> Error {
        let problem = if self.term(triple.object()).is_blank() {
            format!("must be {expected}")
        } else {
            format!("must be {expected}, not {}", self.shorten(triple.object()))
        };
        self.ill_formed(triple, &problem)
    }
}

/// Returns whether `term` is a literal that can be compared with a number.
fn is_number(term: TermRef<'_>) -> bool {
    let zero = Term::typed("0", xsd::INTEGER);
    match (Value::of(term), Value::of(zero)) {
        (Some(value), Some(zero)) => value.compare(&zero).is_some(),
        _ => false,
    }
}

/// Limits the size of one path or node expression while it is read.
///
/// These are trees, but they are written as a graph. So one can contain itself, or share its parts
/// in a way that makes the tree exponentially larger than the text.
#[derive(Default)]
pub(super) struct SizeLimit {
    part_count: usize,
}

impl SizeLimit {
    const MAX_DEPTH: usize = 64;
    const MAX_PARTS: usize = 1000;

    /// Counts a part that is `depth` levels inside the object of `origin`. Fails if the part is too
    /// deep, or one too many.
    pub(super) fn count_part(
        &mut self,
        reader: &ShapesReader<'_>,
        origin: Triple,
        depth: usize,
    ) -> Result<()> {
        self.part_count += 1;
        if depth <= Self::MAX_DEPTH && self.part_count <= Self::MAX_PARTS {
            return Ok(());
        }
        let problem = format!(
            "contains itself, is nested more than {} deep, or has more than {} parts",
            Self::MAX_DEPTH,
            Self::MAX_PARTS
        );
        Err(reader.ill_formed(origin, &problem))
    }
}
