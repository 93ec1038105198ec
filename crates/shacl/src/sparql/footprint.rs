//! Works out what a query reads, for the shapes' [`Footprint`].
//!
//! A variable is *reached* if a chain of triple patterns and paths connects it to a pre-bound
//! variable, which is one such as `$this` that has its value before the query starts. A pattern
//! with no reached end can match anywhere in the graph, which makes the footprint *unanchored*.

use plimsoll_rdf::vocab::rdf;

use super::algebra::{Algebra, Expr, Operand, Vars, aggregate_arguments};
use super::lower::Lowered;
use crate::Footprint;
use crate::compiled_path::{CompiledPath, Step};
use crate::model::{Const, Constants};

/// The indexes of the two ends of a triple pattern or a path.
const SUBJECT: usize = 0;
const OBJECT: usize = 1;

/// Adds what the query reads to the footprint in `constants`.
pub(super) fn record(query: &Lowered, constants: &mut Constants) {
    let footprint = std::mem::take(&mut constants.footprint);
    let mut walker = Walker {
        query,
        constants,
        footprint,
    };
    walker.visit(&query.pattern, &mut query.pre_bound_vars());
    constants.footprint = walker.footprint;
}

struct Walker<'a> {
    query: &'a Lowered,
    constants: &'a Constants,
    footprint: Footprint,
}

impl Walker<'_> {
    /// Records what a pattern reads, and adds to `reached` what every solution of it reaches.
    fn visit(&mut self, algebra: &Algebra, reached: &mut Vars) {
        match algebra {
            Algebra::Triple([subject, Operand::Const(predicate), object]) => {
                self.visit_triple(*subject, *predicate, *object, reached);
            }
            Algebra::Triple([_, Operand::Var(_), _]) => {
                self.footprint.is_unanchored = true;
                self.footprint.has_wildcard = true;
            }
            Algebra::Path(ends, paths) => {
                let start = self.connect(*ends, reached);
                self.record_path(&paths[start]);
            }
            Algebra::Join(parts) => self.visit_join(parts, reached),
            Algebra::Union(branches) => {
                *reached = branches
                    .iter()
                    .map(|branch| self.visit_separately(branch, reached))
                    .reduce(|common, branch| &common & &branch)
                    .unwrap_or_default();
            }
            Algebra::Optional(left, right, conditions) => {
                self.visit(left, reached);
                let reached_inside = self.visit_separately(right, reached);
                self.visit_expressions(conditions, &reached_inside);
            }
            Algebra::Minus(left, right) => {
                self.visit(left, reached);
                self.visit_separately(right, reached);
            }
            Algebra::Filter(inner, conditions) => {
                self.visit(inner, reached);
                self.visit_expressions(conditions, reached);
            }
            Algebra::Extend(inner, _, value) => {
                self.visit(inner, reached);
                self.visit_expression(value, reached);
            }
            Algebra::Select(inner, returned, modifiers) => {
                // A nested query sees only the pre-bound variables.
                let reached_inside = self.visit_separately(inner, &self.query.pre_bound_vars());
                self.visit_expressions(modifiers.sort_expressions(), &reached_inside);
                reached.extend(returned.iter().filter(|var| reached_inside.contains(var)));
            }
            Algebra::Group(inner, _, aggregates) => {
                self.visit(inner, reached);
                self.visit_expressions(aggregate_arguments(aggregates), reached);
            }
            Algebra::Values(..) | Algebra::InShapes(_) => {}
        }
    }

    /// Like [`Self::visit`], but returns what is reached inside the pattern as a new set.
    fn visit_separately(&mut self, algebra: &Algebra, reached: &Vars) -> Vars {
        let mut reached = reached.clone();
        self.visit(algebra, &mut reached);
        reached
    }

    fn visit_triple(
        &mut self,
        subject: Operand,
        predicate: Const,
        object: Operand,
        reached: &mut Vars,
    ) {
        let predicate = self.constants.term(predicate).text();
        let is_typing = predicate == rdf::TYPE;
        self.footprint.queried.insert(predicate.into());
        self.footprint.has_wildcard |= is_typing && object.var().is_some();
        if self.connect([subject, object], reached) == OBJECT {
            // The instances of a class can be anywhere.
            self.footprint.is_unanchored |= is_typing;
            self.footprint.backward.insert(predicate.into());
        }
    }

    fn record_path(&mut self, path: &CompiledPath) {
        self.footprint.add_path(path, self.constants);
        for step in path.steps() {
            if let Step::Forward(predicate) | Step::Backward(predicate) = step {
                let predicate = self.constants.term(*predicate).text();
                self.footprint.queried.insert(predicate.into());
            }
        }
    }

    /// Visits first the parts that can be followed forwards, and then backwards.
    fn visit_join(&mut self, parts: &[Algebra], reached: &mut Vars) {
        let mut waiting: Vec<&Algebra> = parts.iter().collect();
        while !waiting.is_empty() {
            let find = |end| {
                waiting
                    .iter()
                    .position(|part| has_reached_end(part, end, reached))
            };
            let next = find(SUBJECT).or_else(|| find(OBJECT)).unwrap_or(0);
            self.visit(waiting.remove(next), reached);
        }
    }

    /// Marks both ends as reached, and returns the one from which the other is looked up.
    fn connect(&mut self, ends: [Operand; 2], reached: &mut Vars) -> usize {
        let start = ends.iter().position(|end| end.is_in(reached));
        self.footprint.is_unanchored |= start.is_none();
        reached.extend(ends.into_iter().filter_map(Operand::var));
        start.unwrap_or(SUBJECT)
    }

    fn visit_expressions<'e>(
        &mut self,
        expressions: impl IntoIterator<Item = &'e Expr>,
        reached: &Vars,
    ) {
        for expression in expressions {
            self.visit_expression(expression, reached);
        }
    }

    fn visit_expression(&mut self, expression: &Expr, reached: &Vars) {
        for index in expression.exists_indexes() {
            self.visit_separately(&self.query.exists[index], reached);
        }
    }
}

fn has_reached_end(algebra: &Algebra, end: usize, reached: &Vars) -> bool {
    let ends = match algebra {
        Algebra::Triple([subject, _, object]) => [*subject, *object],
        Algebra::Path(ends, _) => *ends,
        _ => return false,
    };
    ends[end].is_in(reached)
}
