//! One thread's evaluation of shapes against a graph.

mod constraints;
mod data;
mod expressions;
mod queries;
mod recursion;
mod targets;
mod values;

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::{Graph, Term, TermId, Triple};

pub(crate) use data::{Data, sorted};
use recursion::Solver;

use crate::error::Result;
use crate::model::{Constraint, Nesting, ShapeId};
use crate::report::Particulars;
use crate::sparql::QueryState;
use crate::{Error, Shapes, ValidationResult};

/// Details explain a result; they are not the verdict. So they are cut short, or recursion would multiply them.
const MAX_DETAIL_DEPTH: usize = 4;
const MAX_DETAILS: usize = 50;
/// Remembered verdicts on non-recursive shapes are only a cache, and are dropped past this many.
const MAX_REMEMBERED: usize = 1 << 20;

/// A node, and a shape that it should conform to.
type Goal = (ShapeId, TermId);

pub(crate) struct Evaluator<'a> {
    pub(crate) shapes: &'a Shapes,
    pub(crate) data: Data<'a>,
    pub(crate) settings: Settings<'a>,
    pub(crate) queries: QueryState<'a>,
    /// By number, the nodes that each query target selects. Evaluators of the same data may share them.
    pub(crate) selections: Arc<[Selection]>,
    /// How many triples its rules have given.
    pub(crate) emitted: usize,
    remembered: HashMap<Goal, bool>,
    /// The values that are known not to be unique, with their shape and property.
    shared: HashSet<(ShapeId, TermId, TermId)>,
    solver: Solver,
    /// How many more details the current result may have.
    details_left: usize,
}

pub(crate) type Selection = OnceLock<Result<Vec<Term>, String>>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Settings<'a> {
    /// What `NOW()` gives.
    pub(crate) now: Option<&'a str>,
    /// Sets new blank nodes apart from those of other rounds.
    pub(crate) round: usize,
    pub(crate) targets_background: bool,
}

/// Where failures go.
pub(crate) struct Sink<'s> {
    /// `None` when only the verdict is wanted.
    results: Option<&'s mut Vec<ValidationResult>>,
    root: ShapeId,
    depth: usize,
    failed: bool,
}

impl Sink<'_> {
    fn verdict(root: ShapeId) -> Self {
        Self {
            results: None,
            root,
            depth: 0,
            failed: false,
        }
    }
}

/// A constraint applied to one focus node.
#[derive(Clone, Copy)]
pub(crate) struct Check<'a> {
    pub(crate) shape: ShapeId,
    pub(crate) constraint: &'a Constraint,
    pub(crate) focus: TermId,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(shapes: &'a Shapes, graph: &'a dyn Graph, settings: Settings<'a>) -> Self {
        Self {
            shapes,
            data: Data::new(shapes, graph),
            settings,
            queries: QueryState::default(),
            selections: shapes.new_selections(),
            emitted: 0,
            remembered: HashMap::default(),
            shared: HashSet::default(),
            solver: Solver::default(),
            details_left: 0,
        }
    }

    /// Appends the results of validating a focus node against a shape.
    pub(crate) fn validate(
        &mut self,
        shape: ShapeId,
        focus: TermId,
        results: &mut Vec<ValidationResult>,
    ) -> Result<()> {
        if self.remembered.len() > MAX_REMEMBERED {
            self.remembered.clear();
        }
        self.report(
            (shape, focus),
            &mut Sink {
                results: Some(results),
                root: shape,
                depth: 0,
                failed: false,
            },
        )
    }

    /// Appends the results of one constraint of a shape.
    pub(crate) fn validate_constraint(
        &mut self,
        check: Check<'a>,
        results: &mut Vec<ValidationResult>,
    ) -> Result<()> {
        let mut values = Vec::new();
        match &self.shapes.shape(check.shape).route {
            Some(route) => self.data.follow(route, check.focus, &mut values),
            None => values.push(check.focus),
        }
        let mut sink = Sink {
            results: Some(results),
            root: check.shape,
            depth: 0,
            failed: false,
        };
        self.check(check, &values, &mut sink)
    }

    /// Drops every cache that rests on the data.
    pub(crate) fn forget(&mut self) {
        self.remembered = HashMap::default();
        self.solver = Solver::default();
        self.shared.clear();
        self.queries.forget();
        self.data.forget();
    }

    /// Whether the node conforms to the shape.
    pub(crate) fn conforms(&mut self, shape: ShapeId, node: TermId) -> Result<bool> {
        match self.shapes.shape(shape).nesting {
            Nesting::Leaf => self.decide((shape, node)),
            Nesting::Recursive { group, negated } => self.solve((shape, node), group, negated),
            Nesting::Branch => {
                if let Some(&known) = self.remembered.get(&(shape, node)) {
                    return Ok(known);
                }
                let conforms = self.decide((shape, node))?;
                self.remembered.insert((shape, node), conforms);
                Ok(conforms)
            }
        }
    }

    /// Works out a verdict from the shape's own constraints and the verdicts on the shapes that it names.
    fn decide(&mut self, (id, focus): Goal) -> Result<bool> {
        let mut sink = Sink::verdict(id);
        let values = self.check_constraints((id, focus), &mut sink)?;
        'properties: for &property in &self.shapes.shape(id).properties {
            for &value in &values {
                if self.is_settled(&sink) {
                    break 'properties;
                }
                sink.failed |= !self.conforms(property, value)?;
            }
        }
        self.data.recycle(values);
        Ok(!sink.failed)
    }

    /// Reports on a shape and its property shapes. Those may be recursive, so they wait in a list, not on the stack.
    fn report(&mut self, start: Goal, sink: &mut Sink<'_>) -> Result<()> {
        let (mut next, mut waiting, mut seen) = (Some(start), Vec::new(), HashSet::default());
        while let Some(goal) = next.filter(|_| !self.is_settled(sink)) {
            let values = self.check_constraints(goal, sink)?;
            for &property in &self.shapes.shape(goal.0).properties {
                let shape = self.shapes.shape(property);
                for &value in &values {
                    if shape.properties.is_empty() {
                        let inner = self.check_constraints((property, value), sink)?;
                        self.data.recycle(inner);
                    } else if !self.conforms(property, value)?
                        && (shape.nesting == Nesting::Branch
                            || (property, value) != start && seen.insert((property, value)))
                    {
                        waiting.push((property, value));
                    }
                }
            }
            self.data.recycle(values);
            next = waiting.pop();
        }
        Ok(())
    }

    /// Returns the value nodes, in a buffer to recycle.
    fn check_constraints(&mut self, (id, focus): Goal, sink: &mut Sink<'_>) -> Result<Vec<TermId>> {
        let shape = self.shapes.shape(id);
        let mut values = self.data.buffer();
        match &shape.route {
            Some(route) => self.data.follow(route, focus, &mut values),
            None => values.push(focus),
        }
        for constraint in &shape.constraints {
            if self.is_settled(sink) {
                break;
            }
            self.check(
                Check {
                    shape: id,
                    constraint,
                    focus,
                },
                &values,
                sink,
            )?;
        }
        Ok(values)
    }

    /// Whether further failures would add nothing.
    pub(crate) fn is_settled(&self, sink: &Sink<'_>) -> bool {
        match sink.results {
            None => sink.failed && !self.solver.is_exhaustive(),
            Some(_) => sink.depth > 0 && self.details_left == 0,
        }
    }

    pub(crate) fn fail(&mut self, check: Check<'_>, value: Option<TermId>, sink: &mut Sink<'_>) {
        self.fail_with(check, value, sink, |_| None);
    }

    #[cold]
    pub(crate) fn fail_with(
        &mut self,
        check: Check<'_>,
        value: Option<TermId>,
        sink: &mut Sink<'_>,
        particulars: impl FnOnce(&Self) -> Option<Particulars>,
    ) {
        sink.failed = true;
        if !self.is_settled(sink)
            && let Some(results) = &mut sink.results
        {
            self.details_left -= usize::from(sink.depth > 0);
            results.push(ValidationResult {
                rule: Arc::clone(&check.constraint.rule),
                root: Arc::clone(&self.shapes.shape(sink.root).node),
                focus_node: self.data.term(check.focus).into_owned(),
                value: value.map(|value| self.data.term(value).into_owned()),
                own: particulars(self).map(Box::new),
            });
        }
    }

    /// Fails, with the results of `causes` as details.
    fn fail_because(
        &mut self,
        check: Check<'_>,
        value: Option<TermId>,
        causes: impl IntoIterator<Item = Goal>,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let before = sink.results.as_ref().map(|results| results.len());
        self.fail(check, value, sink);
        let result = sink
            .results
            .as_mut()
            .zip(before)
            .and_then(|(results, at)| results.get_mut(at));
        let Some(result) = result.filter(|_| sink.depth < MAX_DETAIL_DEPTH) else {
            return Ok(());
        };
        if sink.depth == 0 {
            self.details_left = MAX_DETAILS;
        }
        let mut details = Vec::new();
        for goal in causes {
            self.report(
                goal,
                &mut Sink {
                    results: Some(&mut details),
                    root: sink.root,
                    depth: sink.depth + 1,
                    failed: false,
                },
            )?;
        }
        details.sort_by(ValidationResult::order);
        result.own = (!details.is_empty()).then(|| {
            Box::new(Particulars {
                details,
                ..Particulars::default()
            })
        });
        Ok(())
    }

    /// `origin` is the triple in the shapes that could not be evaluated.
    pub(crate) fn cannot_evaluate(
        &self,
        origin: Triple,
        node: Option<TermId>,
        cause: &str,
    ) -> Error {
        let source = &self.shapes.source;
        let what = source
            .prefixes
            .shorten(source.graph.dictionary().term(origin[1]));
        let on = node
            .map(|node| format!(" on {}", source.prefixes.shorten(self.data.term(node))))
            .unwrap_or_default();
        Error::Evaluation(Box::new(
            source.diagnostic(origin, format!("{what} cannot be evaluated{on}: {cause}")),
        ))
    }

    /// Withholds an outcome that rests on a lookup that failed.
    pub(crate) fn unless_faulted<T>(&self, outcome: Result<T>) -> Result<T> {
        self.data
            .graph
            .fault()
            .map_or(outcome, |fault| Err(Error::Graph(fault)))
    }
}

impl Shapes {
    pub(crate) fn new_selections(&self) -> Arc<[Selection]> {
        (0..self.query_targets).map(|_| Selection::new()).collect()
    }
}
