use std::fmt;

use plimsoll_rdf::Term;

use crate::Prefixes;
use crate::model::{Const, Constants};

/// A property path. It displays in SPARQL's syntax.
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
    /// Any predicate but these. Only SPARQL has it.
    Except(Vec<String>),
}

impl Path {
    /// The path in SPARQL's syntax, with prefixed names.
    pub fn shorten(&self, prefixes: &Prefixes) -> String {
        let operand = |path: &Path| match path {
            Path::Predicate(_) => path.shorten(prefixes),
            _ => format!("({})", path.shorten(prefixes)),
        };
        let joined = |paths: &[Path], separator| {
            paths
                .iter()
                .map(operand)
                .collect::<Vec<_>>()
                .join(separator)
        };
        match self {
            Path::Predicate(iri) => prefixes.shorten(Term::Iri(iri)),
            Path::Inverse(path) => format!("^{}", operand(path)),
            Path::Sequence(paths) => joined(paths, "/"),
            Path::Alternative(paths) => joined(paths, "|"),
            Path::ZeroOrMore(path) => format!("{}*", operand(path)),
            Path::OneOrMore(path) => format!("{}+", operand(path)),
            Path::ZeroOrOne(path) => format!("{}?", operand(path)),
            Path::Except(iris) => {
                format!(
                    "!({})",
                    joined(
                        &Vec::from_iter(iris.iter().cloned().map(Path::Predicate)),
                        "|"
                    )
                )
            }
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shorten(&Prefixes::default()))
    }
}

/// A path ready to follow.
#[derive(Debug)]
pub(crate) enum Route {
    Step(Step),
    /// The moves out of each state. Searching states and nodes together keeps any nesting of loops linear.
    Automaton(Vec<Vec<(Option<Step>, usize)>>),
}

#[derive(Debug)]
pub(crate) enum Step {
    Forward(Const),
    Backward(Const),
    Except {
        predicates: Vec<Const>,
        forward: bool,
    },
}

impl Route {
    pub(crate) fn steps(&self) -> Vec<&Step> {
        match self {
            Self::Step(step) => vec![step],
            Self::Automaton(states) => states
                .iter()
                .flatten()
                .filter_map(|(step, _)| step.as_ref())
                .collect(),
        }
    }

    pub(crate) const START: usize = 0;
    pub(crate) const END: usize = 1;

    pub(crate) fn new(path: &Path, forward: bool, constants: &mut Constants) -> Self {
        let mut builder = Builder {
            states: vec![Vec::new(), Vec::new()],
            constants,
        };
        builder.connect(path, forward, Self::START, Self::END);
        let mut states = builder.states;
        if let [start, _] = &mut states[..]
            && let [(Some(Step::Forward(_) | Step::Backward(_)), _)] = start[..]
            && let Some((Some(step), _)) = start.pop()
        {
            return Self::Step(step);
        }
        Self::Automaton(states)
    }
}

struct Builder<'a> {
    states: Vec<Vec<(Option<Step>, usize)>>,
    constants: &'a mut Constants,
}

impl Builder<'_> {
    /// Adds no move into `from` and none out of `to`, so that paths may share them.
    fn connect(&mut self, path: &Path, forward: bool, from: usize, to: usize) {
        match path {
            Path::Predicate(iri) => {
                let predicate = self.constants.iri(iri);
                self.states[from].push((
                    Some(if forward {
                        Step::Forward(predicate)
                    } else {
                        Step::Backward(predicate)
                    }),
                    to,
                ));
            }
            Path::Except(iris) => {
                let predicates = iris.iter().map(|iri| self.constants.iri(iri)).collect();
                self.states[from].push((
                    Some(Step::Except {
                        predicates,
                        forward,
                    }),
                    to,
                ));
            }
            Path::Inverse(inner) => self.connect(inner, !forward, from, to),
            Path::Alternative(paths) => paths
                .iter()
                .for_each(|inner| self.connect(inner, forward, from, to)),
            Path::Sequence(paths) => {
                let mut at = from;
                for n in 0..paths.len() {
                    let next = if n + 1 == paths.len() {
                        to
                    } else {
                        self.state()
                    };
                    self.connect(
                        &paths[if forward { n } else { paths.len() - 1 - n }],
                        forward,
                        at,
                        next,
                    );
                    at = next;
                }
            }
            Path::ZeroOrOne(inner) => {
                self.states[from].push((None, to));
                self.connect(inner, forward, from, to);
            }
            Path::ZeroOrMore(inner) | Path::OneOrMore(inner) => {
                let (before, after) = (self.state(), self.state());
                self.states[from].push((
                    None,
                    if matches!(path, Path::ZeroOrMore(_)) {
                        after
                    } else {
                        before
                    },
                ));
                self.connect(inner, forward, before, after);
                self.states[after].extend([(None, before), (None, to)]);
            }
        }
    }

    fn state(&mut self) -> usize {
        self.states.push(Vec::new());
        self.states.len() - 1
    }
}
