//! Decides conformance to recursive shapes, without recursion on the stack.
//!
//! A *group* is a set of shapes that refer to each other, and a [`Goal`] asks whether one node
//! conforms to one shape. The solver makes *attempts* at goals. During an attempt, any unsolved
//! goal of the same group is assumed to conform and is noted, instead of being evaluated. The noted
//! goals then go on a work list. So a chain of any length in the data needs no more stack.
//!
//! - Without negation, a node conforms unless some chain of constraints shows that it does not.
//!   This is the greatest fixed point.
//! - With negation there may be no consistent answer. So the data must not lead a goal back to
//!   itself, and it is an error if it does.
//!
//! Either way, a verdict does not depend on the node at which validation started.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::mem;

use foldhash::{HashMap, HashSet};

use super::{Evaluator, Goal};
use crate::Error;
use crate::error::Result;
use crate::model::{Constraint, Nesting};

/// An evaluator's state for recursive shapes.
#[derive(Default)]
pub(super) struct RecursionSolver {
    /// The final verdict of each goal that has been solved.
    verdicts: HashMap<Goal, bool>,
    /// The groups that are being solved, innermost last. A group never refers back to one that
    /// is further out, so only the last one needs to be looked at.
    active_groups: Vec<ActiveGroup>,
}

struct ActiveGroup {
    group: usize,
    has_negation: bool,
    /// The unsolved goals that the current attempt has assumed to conform.
    assumptions: Vec<Goal>,
}

/// The outcome of evaluating a goal on the assumption that all unsolved goals conform.
struct Attempt {
    conforms: bool,
    /// The goals for which that assumption was used.
    assumptions: Vec<Goal>,
}

impl RecursionSolver {
    /// Returns whether a constraint may stop as soon as its outcome is known.
    ///
    /// Inside a group with negation it may not. The goals that an attempt asks about would then
    /// depend on the answers, and a cycle could be found from one starting node but not another.
    #[inline]
    pub(super) fn allows_short_circuit(&self) -> bool {
        let innermost = self.active_groups.last();
        innermost.is_none_or(|active| !active.has_negation)
    }
}

impl Evaluator<'_> {
    /// Returns whether `goal` holds, where its shape belongs to the recursive `group`. Inside an
    /// attempt at that group, the answer may be an assumption.
    pub(super) fn solve_recursive(
        &mut self,
        goal: Goal,
        group: usize,
        has_negation: bool,
    ) -> Result<bool> {
        if let Some(&verdict) = self.solver.verdicts.get(&goal) {
            return Ok(verdict);
        }
        if let Some(active) = self.solver.active_groups.last_mut()
            && active.group == group
        {
            active.assumptions.push(goal);
            return Ok(true);
        }

        self.solver.active_groups.push(ActiveGroup {
            group,
            has_negation,
            assumptions: Vec::new(),
        });
        let outcome = if has_negation {
            self.solve_bottom_up(goal)
        } else {
            self.solve_by_refutation(goal)
        };
        self.solver.active_groups.pop();
        outcome?;

        let verdict = self.solver.verdicts.get(&goal);
        debug_assert!(verdict.is_some(), "solving a goal gives it a verdict");
        Ok(verdict == Some(&true))
    }

    fn attempt(&mut self, goal: Goal) -> Result<Attempt> {
        let conforms = self.compute_verdict(goal)?;
        let assumptions = match self.solver.active_groups.last_mut() {
            Some(active) => mem::take(&mut active.assumptions),
            None => Vec::new(),
        };
        Ok(Attempt {
            conforms,
            assumptions,
        })
    }

    /// Solves a group without negation.
    ///
    /// A goal that fails even on the best assumptions is refuted for good, and the goals that
    /// assumed it are attempted again. When nothing is left to attempt, the rest conform.
    fn solve_by_refutation(&mut self, start: Goal) -> Result<()> {
        // Each goal that has not been refuted, with the goals that have assumed it.
        let mut unrefuted: HashMap<Goal, Vec<Goal>> = HashMap::default();
        unrefuted.insert(start, Vec::new());
        let mut queue = VecDeque::from([start]);
        let mut queued = HashSet::default();

        while let Some(goal) = queue.pop_front() {
            queued.remove(&goal);
            let attempt = self.attempt(goal)?;

            let mut goals_to_attempt = Vec::new();
            if attempt.conforms {
                for assumed in attempt.assumptions {
                    let entry = unrefuted.entry(assumed);
                    if matches!(entry, Entry::Vacant(_)) {
                        goals_to_attempt.push(assumed);
                    }
                    entry.or_default().push(goal);
                }
            } else {
                self.solver.verdicts.insert(goal, false);
                goals_to_attempt = unrefuted.remove(&goal).unwrap_or_default();
            }

            for other in goals_to_attempt {
                if unrefuted.contains_key(&other) && queued.insert(other) {
                    queue.push_back(other);
                }
            }
        }

        let conforming = unrefuted.into_keys().map(|goal| (goal, true));
        self.solver.verdicts.extend(conforming);
        Ok(())
    }

    /// Solves a group with negation.
    ///
    /// An attempt counts only if it needed no assumptions. Otherwise the assumed goals are solved
    /// first, depth first, and the goal is attempted again.
    fn solve_bottom_up(&mut self, start: Goal) -> Result<()> {
        let mut stack = vec![start];
        // The goals that have had to wait for others. A solved goal is never assumed again, so
        // assuming one of these means that the data has a cycle.
        let mut waiting = HashSet::default();

        while let Some(&goal) = stack.last() {
            if self.solver.verdicts.contains_key(&goal) {
                stack.pop();
                continue;
            }
            let attempt = self.attempt(goal)?;
            if attempt.assumptions.is_empty() {
                self.solver.verdicts.insert(goal, attempt.conforms);
                continue;
            }

            waiting.insert(goal);
            if attempt
                .assumptions
                .iter()
                .any(|other| waiting.contains(other))
            {
                return Err(self.negation_cycle_error(start));
            }
            stack.extend(attempt.assumptions);
        }
        Ok(())
    }

    fn negation_cycle_error(&self, goal: Goal) -> Error {
        let cause = "the shape is recursive through a negation, and the data leads in a circle";
        match self.find_negation(self.shapes.shape(goal.shape).nesting) {
            Some(negation) => self.cannot_evaluate(negation.origin, Some(goal.node), &cause),
            // A group with negation has such a constraint, so this is only a fallback.
            None => Error::Graph(cause.into()),
        }
    }

    /// Returns a constraint by which a shape of a recursive group negates a shape of that group.
    fn find_negation(&self, group: Nesting) -> Option<&Constraint> {
        let shapes = self.shapes;
        let members = shapes.shapes.iter().filter(|shape| shape.nesting == group);
        for constraint in members.flat_map(|shape| &shape.constraints) {
            for reference in constraint.kind.shape_references() {
                if reference.is_negated && shapes.shape(reference.shape).nesting == group {
                    return Some(constraint);
                }
            }
        }
        None
    }
}
