//! Property paths as they are written and reported. `compiled_path` has the form that is followed.

use std::fmt;

use plimsoll_rdf::Term;

use crate::Prefixes;

/// A property path. It is displayed in SPARQL's syntax.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Path {
    /// One predicate, by its IRI.
    Predicate(String),
    /// A path followed backwards.
    Inverse(Box<Path>),
    /// Paths followed one after another.
    Sequence(Vec<Path>),
    /// Any of several paths.
    Alternative(Vec<Path>),
    /// A path followed any number of times.
    ZeroOrMore(Box<Path>),
    /// A path followed at least once.
    OneOrMore(Box<Path>),
    /// A path followed at most once.
    ZeroOrOne(Box<Path>),
    /// Any predicate except these. This occurs in SPARQL queries, and never in a shape.
    Except(Vec<String>),
}

impl Path {
    /// Returns the path in SPARQL's syntax, with prefixed names in place of IRIs where possible.
    pub fn shorten(&self, prefixes: &Prefixes) -> String {
        match self {
            Path::Predicate(iri) => prefixes.shorten(Term::Iri(iri)),
            Path::Inverse(path) => format!("^{}", path.shorten_operand(prefixes)),
            Path::Sequence(paths) => join_operands(paths, "/", prefixes),
            Path::Alternative(paths) => join_operands(paths, "|", prefixes),
            Path::ZeroOrMore(path) => format!("{}*", path.shorten_operand(prefixes)),
            Path::OneOrMore(path) => format!("{}+", path.shorten_operand(prefixes)),
            Path::ZeroOrOne(path) => format!("{}?", path.shorten_operand(prefixes)),
            Path::Except(iris) => {
                let predicates: Vec<Path> = iris.iter().cloned().map(Path::Predicate).collect();
                format!("!({})", join_operands(&predicates, "|", prefixes))
            }
        }
    }

    /// Shortens the path, and puts it in parentheses unless it is a single predicate.
    fn shorten_operand(&self, prefixes: &Prefixes) -> String {
        match self {
            Path::Predicate(_) => self.shorten(prefixes),
            _ => format!("({})", self.shorten(prefixes)),
        }
    }
}

fn join_operands(paths: &[Path], separator: &str, prefixes: &Prefixes) -> String {
    let operands: Vec<String> = paths
        .iter()
        .map(|path| path.shorten_operand(prefixes))
        .collect();
    operands.join(separator)
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shorten(&Prefixes::default()))
    }
}
