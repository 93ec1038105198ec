use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::Shapes;
use crate::model::{Const, Shape, ShapeId, Target, Test};
use crate::path::{Route, Step};

/// How far validation may read from a focus node. It errs on the side of more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reach {
    /// The predicates that it may follow from subject to object.
    pub forward: BTreeSet<String>,
    /// The predicates that it may follow from object to subject.
    pub backward: BTreeSet<String>,
    /// Whether it may read anything at all, as a query can.
    pub anything: bool,
}

impl Shapes {
    /// How far validation may read from a node whose only class is `class`, in data without subclasses.
    /// `None` stands for a node of any class.
    pub fn reach(&self, class: Option<&str>) -> Reach {
        let may_select = |target: &Target| match target {
            Target::Class(own) => class.is_none_or(|class| self.constants.term(*own).text() == class),
            _ => true,
        };
        let mut waiting: Vec<ShapeId> =
            self.roots.iter().copied().filter(|&id| self.shape(id).targets.iter().any(may_select)).collect();
        let (mut reach, mut seen) = (Reach::default(), HashSet::default());
        while let Some(id) = waiting.pop() {
            if seen.insert(id) {
                self.add_reach(self.shape(id), &mut reach, &mut waiting);
            }
        }
        reach
    }

    fn add_reach(&self, shape: &Shape, reach: &mut Reach, named: &mut Vec<ShapeId>) {
        let iri = |constant: &Const| self.constants.term(*constant).text().to_owned();
        let mut routes = Vec::from_iter(&shape.route);
        named.extend(&shape.properties);
        for target in &shape.targets {
            match target {
                Target::ObjectsOf(predicate) => {
                    reach.forward.insert(iri(predicate));
                    reach.backward.insert(iri(predicate));
                }
                Target::Where(condition) => named.push(*condition),
                Target::Nodes(_) | Target::Class(_) | Target::SubjectsOf(_) => {}
            }
        }
        for constraint in &shape.constraints {
            named.extend(constraint.test.references().into_iter().map(|(other, _)| other));
            match &constraint.test {
                Test::Equals(other) | Test::Disjoint(other) | Test::LessThan { other, .. } => {
                    routes.push(other)
                }
                Test::UniqueValuesFor(properties) => reach.backward.extend(properties.iter().map(iri)),
                _ => {}
            }
        }
        let steps = routes.into_iter().flat_map(|route| match route {
            Route::Step(step) => vec![step],
            Route::Automaton(states) => {
                states.iter().flatten().filter_map(|(step, _)| step.as_ref()).collect()
            }
        });
        for step in steps {
            match step {
                Step::Forward(predicate) => reach.forward.extend([iri(predicate)]),
                Step::Backward(predicate) => reach.backward.extend([iri(predicate)]),
                Step::Except { .. } => reach.anything = true,
            }
        }
    }
}
