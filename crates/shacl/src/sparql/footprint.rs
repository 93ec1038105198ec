//! Whether a query reaches all that it reads from its pre-bound variables.

use plimsoll_rdf::vocab::rdf;

use super::algebra::{Algebra, At, Expr, Vars};
use crate::Footprint;
use crate::compiled_path::Step;
use crate::model::Constants;

pub(super) struct Walk<'a> {
    pub(super) exists: &'a [Algebra],
    pub(super) pre_bound: usize,
    pub(super) constants: &'a Constants,
    pub(super) footprint: Footprint,
}

impl Walk<'_> {
    /// Adds to `known` the variables that every solution binds to what has been reached.
    pub(super) fn pattern(&mut self, algebra: &Algebra, known: &mut Vars) {
        match algebra {
            Algebra::Triple([subject, At::Const(predicate), object]) => {
                let predicate = self.constants.term(*predicate).text();
                self.footprint.queried.insert(predicate.into());
                self.footprint.has_wildcard |= predicate == rdf::TYPE && object.var().is_some();
                if self.join([*subject, *object], known) == 1 {
                    self.footprint.is_unanchored |= predicate == rdf::TYPE;
                    self.footprint.backward.insert(predicate.into());
                }
            }
            Algebra::Triple(_) => {
                (self.footprint.is_unanchored, self.footprint.has_wildcard) = (true, true)
            }
            Algebra::Path(ends, routes) => {
                let from = self.join(*ends, known);
                self.footprint.add_path(&routes[from], self.constants);
                for step in routes[from].steps() {
                    if let Step::Forward(predicate) | Step::Backward(predicate) = step {
                        self.footprint
                            .queried
                            .insert(self.constants.term(*predicate).text().into());
                    }
                }
            }
            Algebra::Join(parts) => {
                let mut waiting = Vec::from_iter(parts);
                while !waiting.is_empty() {
                    let next = [0, 1]
                        .into_iter()
                        .find_map(|end| waiting.iter().position(|own| starts_at(own, end, known)));
                    self.pattern(waiting.remove(next.unwrap_or(0)), known);
                }
            }
            Algebra::Union(branches) => {
                let each =
                    Vec::from_iter(branches.iter().map(|own| self.aside(own, known.clone())));
                *known = each
                    .into_iter()
                    .reduce(|all, own| &all & &own)
                    .unwrap_or_default();
            }
            Algebra::Optional(left, right, conditions) => {
                self.pattern(left, known);
                let inner = self.aside(right, known.clone());
                conditions
                    .iter()
                    .for_each(|own| self.expression(own, &inner));
            }
            Algebra::Minus(left, right) => {
                self.pattern(left, known);
                self.aside(right, known.clone());
            }
            Algebra::Filter(inner, conditions) => {
                self.pattern(inner, known);
                conditions
                    .iter()
                    .for_each(|own| self.expression(own, known));
            }
            Algebra::Extend(inner, _, value) => {
                self.pattern(inner, known);
                self.expression(value, known);
            }
            Algebra::Select(inner, returned, modifiers) => {
                let inner = self.aside(inner, (0..self.pre_bound).collect());
                modifiers
                    .order
                    .iter()
                    .for_each(|(own, _)| self.expression(own, &inner));
                known.extend(returned.iter().filter(|var| inner.contains(var)));
            }
            Algebra::Group(inner, _, aggregates) => {
                self.pattern(inner, known);
                aggregates
                    .iter()
                    .flat_map(|own| &own.argument)
                    .for_each(|own| self.expression(own, known));
            }
            Algebra::Values(..) | Algebra::InShapes(_) => {}
        }
    }

    fn aside(&mut self, algebra: &Algebra, mut known: Vars) -> Vars {
        self.pattern(algebra, &mut known);
        known
    }

    /// Returns the end that it is followed from.
    fn join(&mut self, ends: [At; 2], known: &mut Vars) -> usize {
        let from = ends
            .iter()
            .position(|end| end.var().is_some_and(|var| known.contains(&var)));
        self.footprint.is_unanchored |= from.is_none();
        known.extend(ends.into_iter().filter_map(At::var));
        from.unwrap_or(0)
    }

    fn expression(&mut self, expression: &Expr, known: &Vars) {
        match expression {
            Expr::Term(_) => {}
            Expr::Exists(number) => drop(self.aside(&self.exists[*number], known.clone())),
            Expr::Apply(_, arguments) => {
                arguments.iter().for_each(|own| self.expression(own, known))
            }
        }
    }
}

fn starts_at(algebra: &Algebra, end: usize, known: &Vars) -> bool {
    let (Algebra::Triple([subject, _, object]) | Algebra::Path([subject, object], _)) = algebra
    else {
        return false;
    };
    [subject, object][end]
        .var()
        .is_some_and(|var| known.contains(&var))
}
