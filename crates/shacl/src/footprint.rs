//! How the shapes find the nodes that they read, for a caller who must fetch those beforehand.

use std::collections::BTreeSet;

use crate::Shapes;
use crate::model::{Constants, Inference, Target, Test};
use crate::path::{Route, Step};

/// Of all the shapes and their queries. It errs on the side of more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// The predicates that are followed from object to subject.
    pub backward: BTreeSet<String>,
    /// The predicates that its queries follow, in either direction.
    pub queried: BTreeSet<String>,
    /// Whether a node may be read that no named predicates lead to from the focus.
    pub is_unanchored: bool,
    /// Whether properties or classes may be read that are not named, of a node other than the focus.
    pub has_wildcard: bool,
}

impl Footprint {
    pub(crate) fn follow(&mut self, route: &Route, constants: &Constants) {
        for step in route.steps() {
            match step {
                Step::Forward(_) => {}
                Step::Backward(predicate) => self
                    .backward
                    .extend([constants.term(*predicate).text().into()]),
                Step::Except { .. } => (self.is_unanchored, self.has_wildcard) = (true, true),
            }
        }
    }
}

impl Shapes {
    /// How they find the nodes that they read.
    pub fn footprint(&self) -> Footprint {
        let mut footprint = self.constants.footprint.clone();
        let tests = || {
            self.shapes
                .iter()
                .flat_map(|shape| &shape.constraints)
                .map(|own| &own.test)
        };
        let referred = BTreeSet::from_iter(tests().flat_map(Test::references).map(|(id, _)| id.0));
        for (id, shape) in self.shapes.iter().enumerate() {
            shape
                .route
                .iter()
                .for_each(|route| footprint.follow(route, &self.constants));
            for target in &shape.targets {
                if let Target::ObjectsOf(predicate) = target {
                    footprint
                        .backward
                        .insert(self.constants.term(*predicate).text().into());
                }
            }
            for constraint in &shape.constraints {
                match &constraint.test {
                    Test::Equals(route)
                    | Test::Disjoint(route)
                    | Test::LessThan { other: route, .. } => {
                        footprint.follow(route, &self.constants)
                    }
                    Test::Closed { .. } => {
                        footprint.has_wildcard |= shape.route.is_some() || referred.contains(&id)
                    }
                    Test::UniqueValuesFor(_) | Test::Expression(_) => {
                        footprint.is_unanchored = true
                    }
                    _ => {}
                }
            }
        }
        footprint.is_unanchored |= self
            .rules()
            .unwrap_or_default()
            .iter()
            .any(|rule| matches!(rule.body, Inference::Triple(_)));
        footprint
    }
}
