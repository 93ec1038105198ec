//! Compiles a property path into a form that is quick to follow.
//!
//! Nearly every path is one predicate, which becomes a single lookup. Any other path becomes a
//! nondeterministic automaton, as a regular expression would, whose transitions follow predicates
//! in the data. A search then visits each pair of a node and a state at most once, so its time is
//! linear in the size of the data however deeply the path nests its loops.

use crate::Path;
use crate::model::{Const, Constants};

/// A property path that is ready to be followed.
#[derive(Debug)]
pub(crate) enum CompiledPath {
    /// A single predicate, followed forwards or backwards.
    Step(Step),
    /// The transitions out of each state, indexed by state. The path leads to the nodes at which
    /// the automaton can be in [`END`](Self::END), after starting in [`START`](Self::START).
    Automaton(Vec<Vec<Transition>>),
}

/// A move from one state of an automaton to another.
#[derive(Debug)]
pub(crate) struct Transition {
    /// The step to take in the data, or `None` to stay at the same node.
    pub(crate) step: Option<Step>,
    pub(crate) next_state: usize,
}

/// A move along one triple of the data.
#[derive(Debug)]
pub(crate) enum Step {
    /// From subject to object along this predicate.
    Forward(Const),
    /// From object to subject along this predicate.
    Backward(Const),
    /// Along any predicate except these.
    Except {
        predicates: Vec<Const>,
        direction: Direction,
    },
}

/// The direction in which a path is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From subject to object.
    Forward,
    /// From object to subject.
    Backward,
}

impl Direction {
    fn reversed(self) -> Self {
        match self {
            Self::Forward => Self::Backward,
            Self::Backward => Self::Forward,
        }
    }
}

impl CompiledPath {
    /// The initial state of every automaton.
    pub(crate) const START: usize = 0;
    /// The only accepting state of every automaton.
    pub(crate) const END: usize = 1;

    /// Compiles `path`, and adds its predicates to `constants`.
    pub(crate) fn new(path: &Path, direction: Direction, constants: &mut Constants) -> Self {
        let mut builder = AutomatonBuilder {
            states: vec![Vec::new(), Vec::new()],
            constants,
        };
        builder.connect(path, direction, Self::START, Self::END);
        let mut states = builder.states;

        // Two states that are joined by one predicate need no automaton.
        if let [from_start, _] = &mut states[..]
            && let [only] = &mut from_start[..]
            && matches!(only.step, Some(Step::Forward(_) | Step::Backward(_)))
            && let Some(step) = only.step.take()
        {
            return Self::Step(step);
        }
        Self::Automaton(states)
    }

    /// Returns every step that following the path may take.
    pub(crate) fn steps(&self) -> Vec<&Step> {
        match self {
            Self::Step(step) => vec![step],
            Self::Automaton(states) => states
                .iter()
                .flatten()
                .filter_map(|transition| transition.step.as_ref())
                .collect(),
        }
    }
}

struct AutomatonBuilder<'a> {
    states: Vec<Vec<Transition>>,
    constants: &'a mut Constants,
}

impl AutomatonBuilder<'_> {
    /// Adds the states and transitions that lead from state `from` to state `to` along `path`.
    ///
    /// This never adds a transition into `from` or out of `to`, so several paths can share them.
    fn connect(&mut self, path: &Path, direction: Direction, from: usize, to: usize) {
        match path {
            Path::Predicate(iri) => {
                let predicate = self.constants.add_iri(iri);
                let step = match direction {
                    Direction::Forward => Step::Forward(predicate),
                    Direction::Backward => Step::Backward(predicate),
                };
                self.add_transition(from, Some(step), to);
            }
            Path::Except(iris) => {
                let predicates = iris.iter().map(|iri| self.constants.add_iri(iri)).collect();
                let step = Step::Except {
                    predicates,
                    direction,
                };
                self.add_transition(from, Some(step), to);
            }
            Path::Inverse(inner) => self.connect(inner, direction.reversed(), from, to),
            Path::Alternative(paths) => {
                for inner in paths {
                    self.connect(inner, direction, from, to);
                }
            }
            Path::Sequence(paths) => self.connect_sequence(paths, direction, from, to),
            Path::ZeroOrOne(inner) => {
                self.add_transition(from, None, to);
                self.connect(inner, direction, from, to);
            }
            Path::ZeroOrMore(inner) | Path::OneOrMore(inner) => {
                let loop_start = self.add_state();
                let loop_end = self.add_state();
                // Entering the loop at its end allows zero repetitions.
                let allows_zero = matches!(path, Path::ZeroOrMore(_));
                let entry = if allows_zero { loop_end } else { loop_start };

                self.add_transition(from, None, entry);
                self.connect(inner, direction, loop_start, loop_end);
                self.add_transition(loop_end, None, loop_start);
                self.add_transition(loop_end, None, to);
            }
        }
    }

    fn connect_sequence(&mut self, paths: &[Path], direction: Direction, from: usize, to: usize) {
        let mut state = from;
        for index in 0..paths.len() {
            let remaining = paths.len() - 1 - index;
            let next_state = if remaining == 0 { to } else { self.add_state() };
            let path = match direction {
                Direction::Forward => &paths[index],
                Direction::Backward => &paths[remaining],
            };
            self.connect(path, direction, state, next_state);
            state = next_state;
        }
    }

    fn add_state(&mut self) -> usize {
        self.states.push(Vec::new());
        self.states.len() - 1
    }

    fn add_transition(&mut self, from: usize, step: Option<Step>, next_state: usize) {
        debug_assert_ne!(from, CompiledPath::END, "nothing leaves the end state");
        debug_assert_ne!(
            next_state,
            CompiledPath::START,
            "nothing enters the start state"
        );
        self.states[from].push(Transition { step, next_state });
    }
}
