//! Conformance to shapes that name each other, without recursion on the stack.
//!
//! Without negation, a node conforms unless some chain of constraints shows that it does not (the greatest fixed
//! point). With negation there may be no such answer, so the data must not lead a goal back to itself.
//! Either way the verdict does not depend on where validation started.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::{Evaluator, Goal};
use crate::Error;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Solver {
    settled: HashMap<Goal, bool>,
    /// The groups being solved, innermost last. A group only ever asks about those below it.
    active: Vec<Active>,
}

struct Active {
    group: usize,
    negated: bool,
    /// The unsettled goals that the current attempt has taken to conform.
    assumed: Vec<Goal>,
}

impl Solver {
    /// Whether no test may be cut short, so that what a goal asks about does not depend on the answers.
    #[inline]
    pub(super) fn is_exhaustive(&self) -> bool {
        self.active.last().is_some_and(|active| active.negated)
    }
}

impl Evaluator<'_> {
    pub(super) fn solve(&mut self, goal: Goal, group: usize, negated: bool) -> Result<bool> {
        if let Some(&known) = self.solver.settled.get(&goal) {
            return Ok(known);
        }
        if let Some(active) = self
            .solver
            .active
            .last_mut()
            .filter(|active| active.group == group)
        {
            active.assumed.push(goal);
            return Ok(true);
        }
        self.solver.active.push(Active {
            group,
            negated,
            assumed: Vec::new(),
        });
        let outcome = if negated {
            self.solve_bottom_up(goal)
        } else {
            self.solve_by_refutation(goal)
        };
        self.solver.active.pop();
        outcome.map(|()| self.solver.settled.get(&goal) == Some(&true))
    }

    /// The goal's verdict if all that is unsettled conforms, and the goals for which that was assumed.
    fn attempt(&mut self, goal: Goal) -> Result<(bool, Vec<Goal>)> {
        let conforms = self.decide(goal)?;
        Ok((
            conforms,
            self.solver
                .active
                .last_mut()
                .map(|active| std::mem::take(&mut active.assumed))
                .unwrap_or_default(),
        ))
    }

    fn solve_by_refutation(&mut self, start: Goal) -> Result<()> {
        // Each goal that still stands, with those that rely on it.
        let mut standing: HashMap<Goal, Vec<Goal>> = HashMap::from_iter([(start, Vec::new())]);
        let (mut queue, mut queued) = (VecDeque::from([start]), HashSet::from_iter([start]));
        while let Some(goal) = queue.pop_front() {
            queued.remove(&goal);
            let (conforms, assumed) = self.attempt(goal)?;
            let mut due = Vec::new();
            if conforms {
                for other in assumed {
                    let reliant = standing.entry(other).or_insert_with(|| {
                        due.push(other);
                        Vec::new()
                    });
                    reliant.push(goal);
                }
            } else {
                self.solver.settled.insert(goal, false);
                due = standing.remove(&goal).unwrap_or_default();
            }
            queue.extend(
                due.into_iter()
                    .filter(|other| standing.contains_key(other) && queued.insert(*other)),
            );
        }
        self.solver
            .settled
            .extend(standing.into_keys().map(|goal| (goal, true)));
        Ok(())
    }

    fn solve_bottom_up(&mut self, start: Goal) -> Result<()> {
        let (mut stack, mut waiting) = (vec![start], HashSet::default());
        while let Some(&goal) = stack.last() {
            if self.solver.settled.contains_key(&goal) {
                stack.pop();
                continue;
            }
            let (conforms, assumed) = self.attempt(goal)?;
            if assumed.is_empty() {
                self.solver.settled.insert(goal, conforms);
                continue;
            }
            waiting.insert(goal);
            if assumed.iter().any(|other| waiting.contains(other)) {
                return Err(self.paradox(start));
            }
            stack.extend(assumed);
        }
        Ok(())
    }

    fn paradox(&self, (shape, node): Goal) -> Error {
        let nesting = self.shapes.shape(shape).nesting;
        let group = self
            .shapes
            .shapes
            .iter()
            .filter(|other| other.nesting == nesting);
        let negates =
            |&(other, negated): &(_, bool)| negated && self.shapes.shape(other).nesting == nesting;
        let negation = group
            .flat_map(|other| &other.constraints)
            .find(|constraint| constraint.test.references().iter().any(negates));
        let cause = "the shape is recursive through a negation, and the data leads in a circle";
        negation.map_or_else(
            || Error::Graph(cause.into()),
            |negation| self.cannot_evaluate(negation.origin, Some(node), cause),
        )
    }
}
